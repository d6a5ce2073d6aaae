"""Gathering each cell's times from the sample files, one file at a time and in little memory."""

import itertools
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pqtestbed.model import Cell, Statistics
from pqtestbed.model.cell import MODES
from pqtestbed.pooling.families import why_direct
from pqtestbed.pooling.pool import DRAW_COLUMNS, Attempts
from pqtestbed.store.manifest import Manifest
from pqtestbed.store.rows import Rows, distinct, draws_of, rows_of, times_of, unfinished_of
from pqtestbed.store.samples import read_tables

Times = NDArray[np.float64]

COUNTS = ("bytes_sent", "bytes_received", "segments_sent")
PAGE_COUNTS = ("connections", "paint_handshakes", "load_handshakes")
_JOINED_ROWS = 30_000
_NUMBERED = ("lane", "recording")
# Each part numbers its own.
_NUMBERS_PER_PART = 1 << 32


class Waterfall(NamedTuple):
    """Of one load of a page. `time_ms` is the time that percentiles describe."""

    time_ms: float
    first_paint_ms: float
    total_ms: float
    bars: str


class Gathered:
    """One cell's valid attempts on one back end, in the order in which they were stored."""

    def __init__(self, name: str, cell: Cell, backend: str | None, statistics: Statistics) -> None:
        """`name` is the cell's in the manifest."""
        self.name, self.cell, self.backend = name, cell, backend
        self.count = self.disturbed = self.failed = self.unfinished = 0
        self.has_mismatch = False
        self.parts: set[str] = set()
        self.column = cell.time_column(statistics.metric)
        self._times = {self.column: array("d")}
        if cell.has_first_byte:
            self._times["first_byte_ms"] = array("d")
        if cell.workload.har:
            self._times |= {name: array("d") for name in ("total_ms", "first_paint_ms", "handshake_ms")}
        if cell.rtt_column:
            self._times[cell.rtt_column] = array("d")
        # By column, then by position: how long each unfinished attempt had taken.
        self._unfinished_ms: dict[str, dict[int, float]] = defaultdict(dict)
        self._shared = {MODES[cell.mode].spell_column: array("d")}
        if cell.is_coupled:
            self._shared["lane"] = array("d")
        self._draws = array("i") if statistics.estimator == "pooled" and not why_direct(cell) else None
        # Each attempt's user, and that user's values as they are stored.
        self.users, self.user_values = array("q"), list[str]()
        self.waterfalls: list[Waterfall] = []
        # Sizes take few values, so counts keep their memory flat.
        self._sizes: dict[str, Counter[float]] = defaultdict(Counter)

    @property
    def columns(self) -> list[str]:
        """The times that say something about this cell."""
        return list(self._times)

    def times(self, column: str) -> Times:
        """Infinite where an attempt did not get so far."""
        return np.frombuffer(self._times[column])

    def unfinished_ms(self, column: str) -> Times:
        """NaN for an attempt that the run waited for."""
        ages, known = np.full(len(self._times[column]), np.nan), self._unfinished_ms[column]
        ages[list(known)] = list(known.values())
        return ages

    def attempts(self, column: str | None = None) -> Attempts:
        draws = np.frombuffer(self._draws or b"", np.int32).reshape(-1, len(DRAW_COLUMNS))
        return Attempts(self.times(column or self.column), draws)

    def shared(self) -> dict[str, Times]:
        """Each attempt's `recording` or else `started_s`, and its `lane` if that matters."""
        return {name: np.frombuffer(values) for name, values in self._shared.items()}

    def median_count(self, column: str) -> float | None:
        """Over the attempts that succeeded."""
        counts, seen = self._sizes[column], 0
        for value in sorted(counts):
            seen += counts[value]
            if 2 * seen >= counts.total():
                return value
        return None

    def add(self, rows: Rows) -> None:
        cell = self.cell
        self.count += len(rows["ok"])
        for column, kept in self._times.items():
            times, ages = times_of(cell, column, rows), unfinished_of(cell, column, rows)
            cut = np.flatnonzero(~np.isnan(ages))
            self._unfinished_ms[column].update(
                zip((len(kept) + cut).tolist(), ages[cut].tolist(), strict=True)
            )
            kept.frombytes(times.tobytes())
            if column == self.column:
                self.unfinished += len(cut)
                self.failed += int(np.isinf(times).sum()) - len(cut)
        # What a row shares with others is known only if it has its lane.
        started = np.where(np.isnan(rows["lane"]), np.nan, rows["started_s"])
        for name in self._shared:
            self._shared[name].frombytes((started if name == "started_s" else rows[name]).tobytes())
        if self._draws is not None:
            self._draws.frombytes(draws_of(rows).tobytes())
        for name in (*COUNTS, *PAGE_COUNTS) if cell.workload.har else COUNTS:
            values = rows[name][rows["ok"] > 0]
            self._sizes[name].update(values[~np.isnan(values)].tolist())

    @classmethod
    def joined(cls, cell: Cell, several: Sequence["Gathered"], statistics: Statistics) -> "Gathered":
        """The counts of a population's strata. Their sizes count by weight."""
        whole = cls(cell.id, cell, several[0].backend, statistics)
        for name in ("count", "disturbed", "failed", "unfinished"):
            setattr(whole, name, sum(getattr(each, name) for each in several))
        whole.waterfalls = [waterfall for each in several for waterfall in each.waterfalls]
        for each, name in itertools.product(several, (*COUNTS, *PAGE_COUNTS)):
            for size, count in each._sizes[name].items():
                whole._sizes[name][size] += round(1e9 * each.cell.weight_pct * count / each.count)
        return whole

    def forget_rows(self) -> None:
        """Once its distributions are made, only the counts are needed."""
        self._times, self._draws = {name: array("d") for name in self._times}, None
        self._shared.clear()


def gather(
    run_dir: Path, manifest: Manifest, cells: Mapping[str, Cell], statistics: Statistics, damaged: list[str]
) -> dict[str, list[Gathered]]:
    """By the names of `cells` in the manifest: the attempts on each back end. No list is empty."""
    found: dict[str, dict[str | None, Gathered]] = {name: {} for name in cells}
    parts, strays = manifest["parts"], 0
    first_numbers = {part["id"]: at * _NUMBERS_PER_PART for at, part in enumerate(parts)}
    # Whole files are read, so that damage to any column leaves the file out here as it does in an export.
    for table in _joined(read_tables(run_dir, damaged)):
        numbers, user_values = rows_of(table), None
        for name, backend, part_id, rows in groups_of(table, manifest):
            if name not in cells:
                strays += 0 if name in manifest["cells"] else len(rows)
                continue
            if backend not in found[name]:
                found[name][backend] = Gathered(name, cells[name], backend, statistics)
            kept, gathered = rows[numbers["valid"][rows] > 0], found[name][backend]
            gathered.disturbed += len(rows) - len(kept)
            gathered.has_mismatch |= bool(numbers["mismatch"][rows].any())
            if len(kept):
                own = {column: values[kept] for column, values in numbers.items()}
                gathered.add(
                    own | {column: own[column] + first_numbers.get(part_id, 0) for column in _NUMBERED}
                )
                gathered.parts.add(str(part_id))
            if len(kept) and cells[name].workload.har:
                times = (
                    times_of(cells[name], each, own)
                    for each in (gathered.column, "first_paint_ms", "total_ms")
                )
                bars = (table["waterfall"][row].as_py() for row in kept.tolist())
                gathered.waterfalls += [
                    Waterfall(*each) for each in zip(*times, bars, strict=True) if each[-1]
                ]
            if len(kept) and cells[name].users:
                values, places = user_values = user_values or distinct(table, "user_values")
                gathered.users.extend(numbers["user"][kept].astype(int).tolist())
                gathered.user_values += [values[place] for place in places[kept]]
    if strays:
        damaged.append(f"{run_dir}: {strays} samples belong to no cell of the manifest, and are left out")
    last_backend = parts[-1]["backend"] if parts else None
    return {
        name: list(backends.values()) or [Gathered(name, cells[name], last_backend, statistics)]
        for name, backends in found.items()
    }


def groups_of(table: pa.Table, manifest: Manifest) -> Iterator[tuple[str, str, str, NDArray[np.intp]]]:
    """The positions of its rows, by their cell's name in the manifest, their back end and their part."""
    renamed = {
        (entry["superseded"]["cell"], part_id): name
        for name, entry in manifest["cells"].items()
        if "superseded" in entry
        for part_id in entry["superseded"]["parts"]
    }
    values, places = zip(*(distinct(table, name) for name in ("cell", "backend", "part")), strict=True)
    keys = np.asarray(np.ravel_multi_index(places, tuple(map(len, values))))
    order = keys.argsort(kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        cell_id, backend, part_id = (each[at[rows[0]]] for each, at in zip(values, places, strict=True))
        yield renamed.get((cell_id, part_id), cell_id), backend, part_id, rows


def _joined(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """A file has a few rows of every cell, and each cell of each table takes time however few."""
    waiting: list[pa.Table] = []
    for table in filter(len, tables):
        waiting.append(table)
        if sum(map(len, waiting)) >= _JOINED_ROWS:
            yield pa.concat_tables(waiting)
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting)
