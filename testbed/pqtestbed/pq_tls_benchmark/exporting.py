"""Writing a run as pq-tls-benchmark's raw files: a row for each loss rate, the rate first, then the times."""

import math
import os
import sys
from collections import defaultdict
from pathlib import Path
from urllib.parse import quote

from pqtestbed.errors import InputError
from pqtestbed.model import Cell, content_id, rules, shown_columns
from pqtestbed.model.quantities import TIME
from pqtestbed.pq_tls_benchmark import names
from pqtestbed.store.manifest import Manifest, cells_of, read_manifest, statistics_of
from pqtestbed.store.reading import groups_of
from pqtestbed.store.samples import read_tables
from pqtestbed.system.files import write_atomically

# Handshake times by cell, back end, and the name of a cell that is an earlier one.
Times = dict[tuple[Cell, str, str], list[float]]

_HELD_BY_FORMAT = {"cell", "kex", "sig", "rtt_ms", "loss_pct"}
_LONGEST_FOLDER_NAME = 200


def export_raw(run_dir: Path, out_dir: Path, earlier: bool = False) -> list[Path]:
    """Give the files written. An axis that the format lacks becomes a folder for each of its values."""
    if out_dir.exists() and not out_dir.is_dir():
        raise InputError(f"{out_dir}: is a file; this format needs a directory")
    notes: list[str] = []
    manifest = read_manifest(run_dir)
    entries = manifest["cells"]
    cells = {name: c for name, c in cells_of(manifest).items() if earlier or "earlier" not in entries[name]}
    rules.require(
        cells.values(), rules.RAW_EXPORT, f"{run_dir}: use --format csv in place of pq-tls-benchmark"
    )
    times = _read_times(run_dir, manifest, cells, notes)
    if not times:
        notes.append(f"{run_dir}: has no valid samples; for imported percentiles use --what summary")
        raise InputError("\n".join(notes))
    files = {out_dir / name: content for name, content in _lay_out(times, notes).items()}
    for path, content in files.items():
        if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == content):
            raise InputError(f"{path}: already exists, and nothing is overwritten; name a new directory")
    for path, content in files.items():
        write_atomically(path, content)
    print(*notes, f"wrote {len(files):,} file(s) to {out_dir}", sep="\n", file=sys.stderr)
    return list(files)


def _trusted(manifest: Manifest, cells: dict[str, Cell], notes: list[str]) -> dict[str, Cell]:
    """By id. The files can't carry a state, and an incomplete cell's samples are few but true."""
    trusted = {}
    for cell_id, cell in cells.items():
        entry = manifest["cells"][cell_id]
        if entry["state"] in ("ok", "incomplete"):
            trusted[cell_id] = cell
        if entry["state"] != "ok":
            notes.append(
                f"cell {cell_id} ({cell.suite.label}, {TIME.format(cell.link.rtt_ns)}, "
                f"{cell.link.loss_up_pct:g}% loss) is {entry['state']}"
                f"{'' if cell_id in trusted else ', and is left out'}: {entry.get('reason', '')}"
            )
    return trusted


def _read_times(run_dir: Path, manifest: Manifest, cells: dict[str, Cell], notes: list[str]) -> Times:
    by_id = _trusted(manifest, cells, notes)
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    invalid = failed = unfinished = 0
    for table in filter(len, read_tables(run_dir, notes)):
        rows = list(
            zip(*table.select(["valid", "outcome", "handshake_ms"]).to_pydict().values(), strict=True)
        )
        for name, backend, _, own in (group for group in groups_of(table, manifest) if group[0] in cells):
            for valid, outcome, time_ms in map(rows.__getitem__, own):
                if not valid or name not in by_id:
                    invalid += 1
                    continue
                failed += outcome not in ("ok", "unfinished")
                unfinished += outcome == "unfinished"
                times[name, backend].append(time_ms if outcome == "ok" else math.inf)
    if failed:
        notes.append(f"{failed:,} failed attempt(s) are written as inf, so that percentiles still count them")
    if unfinished:
        notes.append(f"{unfinished:,} unfinished attempt(s) are written as inf, which is too slow beyond p99")
    if statistics_of(manifest).estimator == "pooled":
        notes.append("the run is pooled, but each row has only its own rate's attempts, which may be few")
    if invalid:
        notes.append(f"{invalid:,} invalid sample(s) are left out")
    if empty := by_id.keys() - {cell_id for cell_id, _ in times}:
        notes.append(f"{len(empty):,} cell(s) without valid samples are left out")
    if any(cell.workload.kind == "fetch" for cell in by_id.values()):
        notes.append("the times are those of the handshake; the fetch after it is left out")
    return {
        (by_id[name], backend, name if "earlier" in manifest["cells"][name] else "no"): values
        for (name, backend), values in times.items()
    }


def _lay_out(times: Times, notes: list[str]) -> dict[Path, bytes]:
    cells = [cell for cell, _, _ in times]
    sig_sweep = {cell.suite.kex for cell in cells} == {names.SIG_SWEEP_KEX} and any(
        cell.suite.sig != names.KEX_SWEEP_SIG for cell in cells
    )
    others = [name for name in shown_columns(cells) if name not in _HELD_BY_FORMAT] + ["backend"]
    settings = {key: key[0].columns() | {"backend": key[1], "earlier": key[2]} for key in times}
    if any(row["earlier"] != "no" for row in settings.values()):
        others.append("earlier")
    varying = [name for name in others if len({row[name] for row in settings.values()}) > 1]
    any_row = next(iter(settings.values()))
    if fixed := [f"{name}={any_row[name]}" for name in others if name not in varying]:
        notes.append(f"the files don't record {', '.join(fixed)}")
    if varying:
        notes.append(f"the format has no place for {', '.join(varying)}, so each value has its own folder")

    rows: dict[Path, dict[float, list[float]]] = defaultdict(dict)
    for key, values in times.items():
        cell = key[0]
        folder = ",".join(f"{name}={quote(str(settings[key][name]), safe='')}" for name in varying)
        if len(folder) > _LONGEST_FOLDER_NAME:
            folder = f"{folder[:_LONGEST_FOLDER_NAME]}-{content_id(folder)}"
        path = Path(folder, names.write_name(cell.suite, cell.link.rtt_ns, sig_sweep=sig_sweep))
        if rows[path].setdefault(cell.link.loss_up_pct, values) is not values:
            raise InputError(f"{path}: two cells would share a row of this file; use --format csv")
    return {
        path: "".join(_line(*row) for row in sorted(rows[path].items())).encode() for path in sorted(rows)
    }


def _line(loss_pct: float, times_ms: list[float]) -> str:
    return ",".join([f"{loss_pct:.12g}", *map(repr, times_ms)]) + "\n"
