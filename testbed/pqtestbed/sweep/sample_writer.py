"""Turns attempts into rows, and holds each window back until storing it can't bias the tail."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import get_args

import pyarrow as pa

from pqtestbed import algorithms
from pqtestbed.model import NS_PER_MS, NS_PER_S, ColumnValue, Suite
from pqtestbed.pages.waterfall import critical_handshakes, from_text
from pqtestbed.store import samples
from pqtestbed.store.manifest import Part
from pqtestbed.store.samples import Folder, Packed
from pqtestbed.sweep.job import Sink
from pqtestbed.sweep.scheduling.attempts import Completed
from pqtestbed.sweep.scheduling.windows import Window
from pqtestbed.sweep.storable import storable

_STORE_EVERY_NS = 10 * NS_PER_S
_ROWS_PER_FILE = 15_000
# Rows wait a whole timeout before they are stored, and as Python objects they would be most of our memory.
ROWS_PACKED = 250


class SampleWriter:
    def __init__(
        self,
        part: Part,
        sink: Sink,
        epoch_ns: int,
        now_ns: Callable[[], int],
        before_storing: Callable[[], None],
    ) -> None:
        self._origin: dict[str, ColumnValue] = {
            "backend": part["backend"],
            "host": part["host"],
            "part": part["id"],
        }
        self._part_id, self._sink, self._before_storing = part["id"], sink, before_storing
        self._epoch_ns, self._now_ns, self._stored_ns = epoch_ns, now_ns, now_ns()
        self._held: dict[Window, dict[Folder, list[Packed]]] = {}
        self._cell_columns: dict[str, dict[str, ColumnValue]] = {}
        # Thousands of attempts a second may fail in the same words.
        self._storable = functools.lru_cache(maxsize=4096)(storable)

    def take(self, attempts: list[Completed]) -> list[Packed]:
        """Move the attempts out of the list, if there are any."""
        packed = [samples.pack(list(map(self._row, attempts)))] if attempts else []
        attempts.clear()
        return packed

    def store(self, folder: Folder, valid: Sequence[Packed], invalid: Sequence[Packed] = ()) -> None:
        """In one file, so that a kill keeps all or none, and never only the quick attempts."""
        if judged := [*((rows, True) for rows in valid), *((rows, False) for rows in invalid)]:
            self._sink.put_file(folder, self._part_id, samples.encode(judged))

    def hold(self, windows: Iterable[Window]) -> None:
        """Take these judged windows, whose attempts may still be coming in. Call it at every step."""
        self._held |= {window: {"samples": [], "controls": []} for window in windows}
        for window, rows in self._held.items():
            if window.is_finished or len(window.completed) >= ROWS_PACKED:
                rows["samples"] += self.take(window.completed)
                rows["controls"] += self.take(window.controls)

    def store_if_due(self) -> None:
        if self._now_ns() >= self._stored_ns + _STORE_EVERY_NS:
            self.store_safe()

    def store_safe(self) -> None:
        """Store what may be kept if the run is cut off now."""
        self._store_windows([window for window in self._held if window.is_safe(self._now_ns())])

    def store_all(self) -> None:
        """Store everything. Every attempt must have finished or timed out."""
        assert all(window.is_finished for window in self._held)
        self._store_windows(list(self._held))

    def _store_windows(self, windows: list[Window]) -> None:
        self._stored_ns = self._now_ns()
        if not windows:
            return
        self._before_storing()
        self.hold([])
        # Forgotten first: an interrupt in between then loses these rows rather than storing them twice.
        held = {window: self._held.pop(window) for window in windows}
        for folder in get_args(Folder):
            valid, invalid = list[Packed](), list[Packed]()
            # No window is split between files.
            for window, rows in held.items():
                (valid if window.valid else invalid).extend(rows[folder])
                if sum(each.rows for each in (*valid, *invalid)) >= _ROWS_PER_FILE:
                    self.store(folder, valid, invalid)
                    valid, invalid = [], []
            self.store(folder, valid, invalid)
        pa.default_memory_pool().release_unused()

    def _row(self, attempt: Completed) -> dict[str, ColumnValue]:
        cell, sample = attempt.ready.cell, attempt.sample
        if cell.id not in self._cell_columns:
            own = {name: value for name, value in cell.columns().items() if name in samples.SCHEMA.names}
            self._cell_columns[cell.id] = own | self._origin
        # Under load, the wait for a start is part of what users feel.
        origin_ns = sample.started_ns if cell.workload.is_paced else sample.scheduled_ns
        row = self._cell_columns[cell.id] | {
            "started_s": (sample.started_ns - self._epoch_ns) / NS_PER_S,
            "outcome": sample.outcome,
            "tcp_ms": _since(origin_ns, sample.tcp_ns),
            "handshake_ms": _since(origin_ns, sample.handshake_ns),
            "first_byte_ms": _since(origin_ns, sample.first_byte_ns),
            "total_ms": _since(origin_ns, sample.total_ns),
            "lag_ms": _since(sample.scheduled_ns, sample.started_ns),
            "detail": self._storable(sample.detail, cell) if sample.detail else None,
            "lane": attempt.ready.lanes.addresses.index(attempt.address),
            "recording": attempt.request.recording,
            "packets_up": sample.packets_up,
            "packets_down": sample.packets_down,
            "lost_up": sample.lost_up,
            "lost_down": sample.lost_down,
        }
        if attempt.visit:
            row |= attempt.visit.columns(cell)
        if cell.workload.har:
            row |= {
                "first_paint_ms": _since(origin_ns, sample.first_paint_ns),
                "connections": sample.connections,
            }
        if sample.waterfall:
            row["paint_handshakes"], row["load_handshakes"] = critical_handshakes(from_text(sample.waterfall))
            row["waterfall"] = sample.waterfall
        if sample.rtt_ns:
            row["min_rtt_ms"] = sample.rtt_ns / NS_PER_MS
        if sample.outcome == "unfinished":
            row["unfinished_ms"] = _since(origin_ns, sample.finished_ns)
        if sample.handshake_ns:
            negotiated = attempt.request.recorded or sample
            row |= {
                "group": _group_name(negotiated.group, cell.suite),
                "hello_retry": bool(negotiated.hello_retry),
                "resumed": bool(negotiated.resumed),
                # A client that does not count them gives 0.
                "bytes_sent": sample.bytes_sent or None,
                "bytes_received": sample.bytes_received or None,
                "segments_sent": sample.segments_sent or None,
            }
        elif sample.group:
            row |= {
                "group": _group_name(sample.group, cell.suite),
                "hello_retry": bool(sample.hello_retry),
            }
        return row


def _since(origin_ns: int, instant_ns: int) -> float | None:
    return (instant_ns - origin_ns) / NS_PER_MS if instant_ns else None


@functools.cache
def _group_name(negotiated: str, suite: Suite) -> str | None:
    """As our table spells it or, for a provider's group, as the user did. The wire gives a code point."""
    asked = suite.kex
    if (own := suite.find(asked)) and own.tls_name == negotiated:
        return own.name
    candidates = filter(None, [own, *algorithms.all_algorithms()])
    for each in candidates if negotiated.startswith("0x") else ():
        if each.kind == "kex" and each.code_point == int(negotiated, 16):
            return each.name
    if algorithm := algorithms.find(negotiated):
        return algorithm.name
    return asked if asked.lower() == negotiated.lower() else negotiated or None
