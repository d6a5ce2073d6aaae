"""Finding an experiment and reading it."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pqtestbed.config.axes import Found, read_keys, read_list, read_value
from pqtestbed.config.grid import Grid
from pqtestbed.config.nodes import Node, from_python, to_python
from pqtestbed.config.schemes import Schemes
from pqtestbed.config.yaml_file import read_yaml
from pqtestbed.errors import InputError
from pqtestbed.model import Cell, Experiment, limits
from pqtestbed.model.experiment import AXES, ENDINGS, LISTS, SECTIONS, SETTINGS
from pqtestbed.model.keys import field_names
from pqtestbed.model.spelling import nearest
from pqtestbed.model.user_files import UserFile
from pqtestbed.model.values import Context
from pqtestbed.system.files import OUR_NAMES

BUNDLED = Path(__file__).parent.parent / "experiments"
_DIRECTORY_NAME_BYTES = 100
_TOP_LEVEL = (*SETTINGS, *LISTS, "schemes", "users", *AXES, *SECTIONS)


def load_experiment(
    source: str | Path | Mapping[str, Any], *, serving: bool = False, is_whole: bool = True
) -> Experiment:
    """Read a file, a bundled experiment by name, or a dict whose paths start at the working directory.

    With `serving`, a target's bundle or ca need not exist. Unless it `is_whole`, it needs no cell that
    can be measured.
    """
    if isinstance(source, Mapping):
        return _read(from_python(source), None, serving, is_whole)
    path = find_experiment(source)
    return _read(read_yaml(path), path.absolute(), serving, is_whole)


def read_schemes(source: str | Path) -> Any:
    """Only the `schemes` of an experiment, checked, in plain JSON values."""
    root = read_yaml(find_experiment(source))
    found = read_keys(root, _TOP_LEVEL) if root.keys is not None else {}
    if "schemes" not in found:
        raise root.error("has no `schemes`")
    Schemes(node := found["schemes"][1], Context(Path()))
    return to_python(node)


def bundled_experiments() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED.glob("*.yaml"))}


def find_experiment(source: str | Path) -> Path:
    """The user's own file wins over a bundled experiment of the same name."""
    if os.path.exists(source) and not os.path.isdir(source):  # noqa: PTH110, PTH112 (these never raise)
        return Path(source)
    bundled = bundled_experiments()
    if str(source) in bundled:
        return bundled[str(source)]
    guess = nearest(Path(source).stem, bundled)
    hint = f"did you mean the bundled {guess}?" if guess else f"the bundled ones are {', '.join(bundled)}"
    raise InputError(f"{source}: no such experiment file; {hint}")


def directory_name(name: str) -> str:
    """One harmless path component. A name that had to change gets a hash, so two names never share one."""
    kept = re.sub(r"[^\w.+-]+", "-", name).encode()[:_DIRECTORY_NAME_BYTES].decode(errors="ignore")
    kept = re.sub(r"\.\.+", ".", kept).strip(".+-")
    if kept and kept == name:
        return name
    return f"{kept or 'run'}-{hashlib.sha256(name.encode(errors='backslashreplace')).hexdigest()[:8]}"


def _read(root: Node, file: Path | None, serving: bool, is_whole: bool) -> Experiment:
    default_name, directory = (file.stem, file.parent) if file else ("experiment", Path.cwd())
    if root.keys is None:
        raise root.error("an experiment is lines of `key: value`; `pqtestbed new` writes one to start from")
    found = read_keys(root, _TOP_LEVEL)
    context = Context(directory)
    settings: dict[str, Any] = {"name": default_name.encode(errors="replace").decode()}
    for name in filter(found.get, SETTINGS):
        if found[name][1].is_list:
            raise found[name][0].error(f"{name}: holds for the whole run, so it can't be a list")
        settings[name] = read_value(name, SETTINGS[name], found[name][1], context)
    settings |= _ending(settings, found)
    if "percentiles" in found:
        settings["percentiles"] = _percentiles(found["percentiles"][1], context)
    providers = tuple(file.path for _, file in _files("providers", found, context))
    grid = Grid(found, Context(directory, bool(providers), serving))
    experiment = Experiment(
        **{field_names(Experiment)[name]: value for name, value in settings.items()},
        providers=providers,
        share=tuple(_shared(node, file, grid.cells) for node, file in _files("share", found, context)),
        cells=grid.cells,
        members=grid.members,
        source=to_python(root),
        file=file,
    )
    if is_whole and not experiment.measurable:
        first = next(cell for cell in grid.cells if experiment.breaks(cell))
        raise grid.error(first, experiment.breaks(first))
    return experiment


def _ending(settings: dict[str, Any], found: Found) -> dict[str, Any]:
    """The settings that follow from the key which says when the run ends."""
    first, *others = [name for name in ENDINGS if name in settings] or ["samples"]
    if others:
        raise found[others[0]][0].error(
            f"{others[0]}: {first} and {others[0]} each say when the run ends; keep one"
        )
    if "users" in found and first != "samples":
        return {"samples": None}
    if first != "effective_samples":
        return (
            {"samples": None, "estimator": settings.get("estimator", "pooled")} if first == "budget" else {}
        )
    if settings.get("estimator") == "direct":
        raise found["estimator"][0].error("estimator: effective_samples pools; for direct, write `samples`")
    return {"samples": None, "estimator": "pooled"}


def _percentiles(node: Node, context: Context) -> tuple[float, ...]:
    if len(items := read_list("percentiles", node)) > limits.PERCENTILES:
        raise node.error(f"percentiles: has {len(items):,} values; the limit is {limits.PERCENTILES}")
    values = [read_value("percentiles", LISTS["percentiles"], item, context) for item in items]
    if max(values) < 1:
        raise node.error(f"percentiles: are in per cent; for {values[0]:g} write {100 * values[0]:.10g}")
    return tuple(dict.fromkeys(int(q) if q.is_integer() else q for q in values))


def _files(name: str, found: Found, context: Context) -> list[tuple[Node, UserFile]]:
    # This list is no axis, so an empty one simply means none.
    if name not in found or ((node := found[name][1]).is_list and not node.items):
        return []
    files = {read_value(name, LISTS[name], item, context): item for item in read_list(name, node)}
    return [(item, file) for file, item in files.items()]


def _shared(node: Node, file: UserFile, cells: Sequence[Cell]) -> UserFile:
    """Its copy keeps its place, since commands run in the experiment's folder."""
    first = Path(os.path.normpath(node.text or "")).parts[0]
    if first in ("/", "..") or first.startswith("~"):
        raise node.error("share: takes files within the experiment's folder, by their paths from there")
    if first in OUR_NAMES:
        raise node.error(f"share: a run has a {first} of its own; move or rename the file")
    if any(cell.workload.har and cell.workload.har.path == file.path for cell in cells):
        raise node.error(
            "share: a HAR file holds cookies and tokens; the run keeps its shape without being told"
        )
    return file
