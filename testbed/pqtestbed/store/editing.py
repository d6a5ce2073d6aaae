"""What becomes of a run's stored cells when its experiment is run again, perhaps after an edit."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from pqtestbed.model import Cell, Experiment
from pqtestbed.model.commands import files_of
from pqtestbed.model.user_files import Command, short_digest
from pqtestbed.store.manifest import MANIFEST, Manifest, Superseded, cells_of, read_manifest
from pqtestbed.store.state import Evidence, new_entry


def enter_cells(manifest: Manifest, cells: Mapping[str, Cell], added: Collection[str], anew: bool) -> None:
    """Make these the run's cells. Those that the experiment no longer has stay, behind them and marked.

    With `anew`, no stored sample counts for a cell that could have changed unseen.
    """
    entries = manifest["cells"]
    for name, stored in cells_of(manifest).items():
        # An id leaves defaults out, so after one has changed, another cell has the stored one's id.
        is_outdated = stored.id != name or (anew and stored.has_hidden_inputs)
        if is_outdated and "superseded" not in entries[name]:
            _supersede(manifest, name)
    for name, cell in cells.items():
        entry = entries.setdefault(name, new_entry(cell, Evidence()) | {"since_part": len(manifest["parts"])})
        entry.pop("earlier", None)
        entry.pop("added", None)
        if name in added:
            entry["added"] = True
    for name in entries.keys() - cells.keys():
        entries[name]["earlier"] = True
        # It stands for none of today's users.
        entries[name]["spec"]["link"]["weight_pct"] = None
    manifest["cells"] = {name: entries[name] for name in (*cells, *entries)}


def _supersede(manifest: Manifest, name: str) -> None:
    entry = manifest["cells"].pop(name)
    parts, new_name = manifest["parts"][entry.get("since_part", 0) :], f"{name}-{len(manifest['parts'])}"
    if parts:
        entry["superseded"] = Superseded(cell=name, parts=[part["id"] for part in parts])
        manifest["cells"][new_name] = entry
    for part in parts:
        for names in (part.get("taken_on_trust", []), *(check["cells"] for check in part["checks"])):
            names[:] = [new_name if each == name else each for each in names]


class CommandOutputs:
    """Tells the files that commands write from those that they read, by seeing them change."""

    def __init__(self, experiment: Experiment) -> None:
        self._commands = {each for cell in experiment.cells for each in cell.stack.commands.values()}
        self._before = self._look()

    def written(self) -> set[str]:
        """Digests of their names."""
        return {name for name, _ in self._before ^ self._look()}

    def _look(self) -> set[tuple[str, int]]:
        return {
            (short_digest(os.fsencode(name)), path.stat().st_mtime_ns)
            for command in self._commands
            for name, path in files_of(command.text, Path(command.folder)).items()
        }


def as_stored(experiment: Experiment, run_dir: Path) -> Experiment:
    """A command keeps its stored digest if only files that it writes have changed since."""
    if not (run_dir / MANIFEST).exists():
        return experiment
    manifest = read_manifest(run_dir)
    if not (outputs := set(manifest.get("command_outputs", ()))):
        return experiment

    def inputs(command: Command) -> object:
        return command.text, *(file for file in command.files if file[0] not in outputs)

    stored = (each for cell in reversed(cells_of(manifest).values()) for each in cell.stack.commands.values())
    digests = {inputs(command): command.digest for command in stored}

    def known(cell: Cell) -> Cell:
        for side, command in cell.stack.commands.items():
            command = replace(command, digest=digests.get(inputs(command), command.digest))
            cell = replace(cell, **{side: replace(getattr(cell, side), command=command)})
        return cell

    return replace(experiment, cells=tuple(map(known, experiment.cells)))
