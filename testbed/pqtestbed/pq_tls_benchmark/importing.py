"""Making a run of pq-tls-benchmark's files."""

import math
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from pqtestbed import algorithms
from pqtestbed.errors import InputError
from pqtestbed.model import NS_PER_MS, Cell, ColumnValue, Link, Suite
from pqtestbed.pq_tls_benchmark import names
from pqtestbed.pq_tls_benchmark.round_trips import shared_rtts
from pqtestbed.pq_tls_benchmark.series import LossRow, read_series
from pqtestbed.store import samples
from pqtestbed.store.manifest import Part, new_manifest, write_manifest
from pqtestbed.store.state import Evidence, new_entry

IMPORTED = "imported"


def import_files(source: Path, run_dir: Path) -> None:
    """Read one file or a folder tree. Nothing is written unless every file can be read."""
    if run_dir.exists() and (not run_dir.is_dir() or any(run_dir.iterdir())):
        raise InputError(f"{run_dir}: already exists, and nothing is overwritten; name a new directory")
    notes: list[str] = []
    files = _find_files(source, notes)
    points = _read_points(files, notes)

    read = [str(path.relative_to(source)) if source.is_dir() else path.name for path in files]
    manifest = new_manifest(run_dir.resolve().name, {"imported": read}, seed=0)
    manifest["parts"].append(_part())
    for cell, point in points.items():
        evidence = Evidence(valid_samples=len(point.times_ms), has_percentiles=bool(point.percentiles_ms))
        entry = manifest["cells"][cell.id] = new_entry(cell, evidence)
        if point.percentiles_ms:
            entry["percentiles"] = point.percentiles_ms
        else:
            samples.add_file(
                run_dir, "samples", IMPORTED, samples.encode([(samples.pack(list(_rows(cell, point))), True)])
            )
    write_manifest(run_dir, manifest)

    if count := sum(len(point.times_ms) for point in points.values()):
        notes.append("pq-tls-benchmark retries a failed handshake unrecorded, so its tails may be too short")
    notes.append(f"imported {len(points):,} cells and {count:,} samples from {len(files):,} file(s)")
    print(*notes, sep="\n", file=sys.stderr)


def _find_files(source: Path, notes: list[str]) -> list[Path]:
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    if not source.is_dir():
        return [source]
    files = []
    for path in sorted(source.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(source).parts)
        if hidden or path.is_dir() or path.suffix.lower() != ".csv":
            continue
        if names.PATTERN.fullmatch(path.name):
            files.append(path)
        else:
            notes.append(f"{path}: left out: its name is not like prime256v1_31p169ms.csv")
    if not files:
        raise InputError(f"{source}: holds no file with a name like prime256v1_31p169ms.csv")
    return files


def _read_points(files: list[Path], notes: list[str]) -> dict[Cell, LossRow]:
    points: dict[Cell, LossRow] = {}
    named = {path: names.read_name(path, notes) for path in files}
    rtts_ns = shared_rtts(sorted(set(named.values()), key=lambda name: (_order(name.suite), name[1:])))
    for path, name in named.items():
        suite, rtt_ns = name.suite, rtts_ns[name]
        if rtt_ns != name.rtt_ns:
            notes.append(
                f"{path}: its RTT is taken as {rtt_ns / NS_PER_MS:g} ms, that of the other suites: "
                "the harness pings one link anew for each. If it was another link, import it by itself"
            )
        series = read_series(path, rtt_ns / NS_PER_MS, notes)
        for point in series:
            link = Link(rtt_ns=rtt_ns, loss_up_pct=point.loss_pct, loss_down_pct=point.loss_pct)
            cell = Cell(link=link, suite=suite, mode="imported")
            if cell in points:
                raise InputError(
                    f"{point.place}: {suite.label} at this RTT and {point.loss_pct:g}% loss is also at "
                    f"{points[cell].place}; remove one, or import them as separate runs"
                )
            points[cell] = point
        fastest_ms = min(min(point.times_ms or point.percentiles_ms.values()) for point in series)
        if fastest_ms < rtt_ns / NS_PER_MS:
            notes.append(
                f"{path}: {fastest_ms:g} ms is less than one round trip; check the units and the name"
            )
    cells = sorted(points, key=lambda cell: (_order(cell.suite), cell.link.rtt_ns, cell.link.loss_up_pct))
    return {cell: points[cell] for cell in cells}


def _order(suite: Suite) -> tuple[int, str]:
    """The smallest suite comes first, because a run's first suite is the baseline of its comparisons."""
    used = [algorithms.find(name) for name in suite.algorithms]
    size_bytes = sum(known.public_key_bytes + known.output_bytes if known else sys.maxsize for known in used)
    return size_bytes, suite.label


def _rows(cell: Cell, point: LossRow) -> Iterator[dict[str, ColumnValue]]:
    shared = {name: value for name, value in cell.columns().items() if name in samples.SCHEMA.names}
    shared |= {"backend": IMPORTED, "host": IMPORTED, "part": IMPORTED}
    for time_ms in point.times_ms:
        if math.isinf(time_ms):
            yield shared | {"outcome": "timeout", "detail": "a failure of unknown kind, written as inf"}
        else:
            yield shared | {"outcome": "ok", "handshake_ms": time_ms}


def _part() -> Part:
    """The files say nothing about the machine that measured them."""
    return Part(
        id=IMPORTED,
        host=IMPORTED,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        duration_s=0.0,
        kernel="unknown",
        cpu="unknown",
        cores=0,
        backend=IMPORTED,
        toolchain="pq-tls-benchmark",
        versions={},
        settings={},
        checks=[],
    )
