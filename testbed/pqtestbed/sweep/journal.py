"""Turns rows into stored samples, and holds each back until storing it can't bias the tail."""

import time
from collections.abc import Iterable

from pqtestbed import algorithms
from pqtestbed.model import NS_PER_MS, NS_PER_S, Cell, ColumnValue
from pqtestbed.store import samples
from pqtestbed.store.manifest import Check, Part
from pqtestbed.store.samples import Folder
from pqtestbed.sweep.dispatcher import Result
from pqtestbed.sweep.job import Sink
from pqtestbed.sweep.stretches import Stretch

_STORE_EVERY_NS = 10 * NS_PER_S
_ROWS_PER_FILE = 15_000
_NOISE_REMEDY = "stop other work on this machine and run the same command again, or raise `tolerance`"


class Journal:
    def __init__(self, part: Part, sink: Sink, epoch_s: float) -> None:
        self.part = part
        self.sink = sink
        self.done = 0
        self._began_ns = time.monotonic_ns()
        self._epoch_ns = self._began_ns - round((time.time() - epoch_s) * NS_PER_S)
        self._stored_ns = self._began_ns
        self._held: list[Stretch] = []
        self._cell_columns: dict[str, dict[str, ColumnValue]] = {}

    def line(self, result: Result) -> str:
        cell, row = result.station.cell, result.row
        if cell.id not in self._cell_columns:
            columns = cell.columns()
            self._cell_columns[cell.id] = {
                **{name: columns[name] for name in ("cell", "kex", "sig", "rtt_ms", "loss_pct", "mode")},
                **{"backend": self.part["backend"], "host": self.part["host"], "part": self.part["id"]},
            }
        # Under load, the wait for a start is part of what users feel.
        origin_ns = row.scheduled_ns if cell.workload.kind == "throughput" else row.started_ns
        columns = self._cell_columns[cell.id] | {
            "started_s": (row.started_ns - self._epoch_ns) / NS_PER_S,
            "outcome": row.outcome,
            "tcp_ms": _since(origin_ns, row.tcp_ns),
            "handshake_ms": _since(origin_ns, row.handshake_ns),
            "first_byte_ms": _since(origin_ns, row.first_byte_ns),
            "total_ms": _since(origin_ns, row.total_ns),
            "lag_ms": _since(row.scheduled_ns, row.started_ns),
            "detail": row.detail or None,
        }
        if row.handshake_ns:
            negotiated = result.recorded or row
            columns |= {
                "group": cell.suite.kex if row.outcome != "mismatch" else _canonical(negotiated.group),
                "hello_retry": bool(negotiated.hello_retry),
                "resumed": bool(negotiated.resumed),
                "bytes_sent": row.bytes_sent,
                "bytes_received": row.bytes_received,
                "segments_sent": row.segments_sent,
            }
        return samples.to_line(columns)

    def hold(self, stretch: Stretch) -> None:
        self._held.append(stretch)

    def store_if_due(self) -> None:
        if time.monotonic_ns() >= self._stored_ns + _STORE_EVERY_NS:
            self.store_safe()

    def store_safe(self) -> None:
        """Store what may be kept if the run is cut off now."""
        now_ns = time.monotonic_ns()
        self._store([stretch for stretch in self._held if stretch.is_safe(now_ns)])

    def store_all(self) -> None:
        """Store everything. Every attempt must have finished or timed out."""
        assert all(stretch.is_finished for stretch in self._held)
        self._store(list(self._held))

    def store_lines(self, folder: Folder, lines: list[tuple[str, bool]]) -> None:
        """Store them in one file, so that a kill keeps all or none and never only the quick attempts."""
        if lines:
            self.sink.put_file(folder, self.part["id"], samples.encode_lines(lines))

    def add_check(self, check: Check) -> None:
        self.part["checks"].append(check)
        if not check["passed"]:
            reason = f"a {check['kind']} check failed: {check['detail']}"
            for cell in check["cells"]:
                self.sink.update_cell(cell, {"state": "invalid", "reason": f"{reason}; {_NOISE_REMEDY}"})

    def give_up_for_noise(self, cells: Iterable[Cell], why: str) -> None:
        for cell in cells:
            self.sink.update_cell(cell.id, {"state": "invalid", "reason": f"{why}; {_NOISE_REMEDY}"})

    def report(self, activity: str) -> None:
        self.sink.show_progress(self.part["id"], self.done, activity)

    def save_part(self) -> None:
        self.part["duration_s"] = round((time.monotonic_ns() - self._began_ns) / NS_PER_S, 3)
        self.sink.put_part(self.part)

    def _store(self, stretches: list[Stretch]) -> None:
        self._stored_ns = time.monotonic_ns()
        # Forgotten first: an interrupt in between then loses these rows rather than storing them twice.
        self._held = [stretch for stretch in self._held if stretch not in stretches]
        for folder in ("samples", "controls"):
            self._store_whole(folder, stretches)
        if stretches:
            self.save_part()

    def _store_whole(self, folder: Folder, stretches: list[Stretch]) -> None:
        """No stretch is split between files."""
        rows: list[tuple[str, bool]] = []
        for stretch in stretches:
            rows += [(line, bool(stretch.valid)) for line in stretch.lines_for(folder)]
            if len(rows) >= _ROWS_PER_FILE:
                self.store_lines(folder, rows)
                rows = []
        self.store_lines(folder, rows)


def _since(origin_ns: int, instant_ns: int) -> float | None:
    return (instant_ns - origin_ns) / NS_PER_MS if instant_ns else None


def _canonical(group: str) -> str:
    algorithm = algorithms.find(group)
    return algorithm.name if algorithm else group
