"""Gathering each cell's times from the sample files, one file at a time and in little memory."""

import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pqtestbed.analysis.wording import printable
from pqtestbed.model import Cell, Statistics
from pqtestbed.pooling.families import why_direct
from pqtestbed.pooling.pool import DRAW_COLUMNS
from pqtestbed.store.manifest import Part
from pqtestbed.store.samples import read_tables
from pqtestbed.store.times import Rows, draws_of, rows_of, times_of, unfinished_of

Times = NDArray[np.float64]

COUNTS = ("bytes_sent", "bytes_received", "segments_sent")
_JOINED_ROWS = 30_000
_NUMBERED = ("lane", "recording")
# Each part numbers its own.
_NUMBERS_PER_PART = 1 << 32


class Gathered:
    """One cell's valid attempts on one back end, in the order in which they were stored."""

    def __init__(self, cell: Cell, statistics: Statistics) -> None:
        self.cell, self.disturbed, self.failed, self.unfinished = cell, 0, 0, 0
        self.parts: set[str] = set()
        self.column = cell.time_column(statistics.metric)
        others = [*["first_byte_ms"] * cell.has_first_byte, *[cell.rtt_column] * bool(cell.target)]
        self._times = {name: array("d") for name in (self.column, *others)}
        # By column, then by position: how long each unfinished attempt had taken.
        self._unfinished_ms: dict[str, dict[int, float]] = defaultdict(dict)
        self._shared: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self._draws = array("i") if statistics.estimator == "pooled" and not why_direct(cell) else None
        # Sizes take few values, so tallies keep their memory flat.
        self._tallies: dict[str, Counter[float]] = defaultdict(Counter)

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

    def draws(self) -> NDArray[np.int32]:
        return np.frombuffer(self._draws or b"", np.int32).reshape(-1, len(DRAW_COLUMNS))

    def shared(self) -> dict[str, Times]:
        """Each attempt's `recording` or else `started_s`, and its `lane` if that matters."""
        return {name: np.frombuffer(values) for name, values in self._shared.items()}

    def median_count(self, column: str) -> float | None:
        """Over the attempts that succeeded."""
        tally, seen = self._tallies[column], 0
        for value in sorted(tally):
            seen += tally[value]
            if 2 * seen >= tally.total():
                return value
        return None

    def add(self, rows: Rows) -> None:
        cell = self.cell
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
        # Rows of the first release have no lane, and keep the intervals of independent samples.
        started = np.where(np.isnan(rows["lane"]), np.nan, rows["started_s"])
        shared = {"recording": rows["recording"]} if cell.mode == "replay" else {"started_s": started}
        for name, values in (shared | ({"lane": rows["lane"]} if cell.is_coupled else {})).items():
            self._shared[name].frombytes(values.tobytes())
        if self._draws is not None:
            self._draws.frombytes(draws_of(rows).tobytes())
        for name in COUNTS:
            values = rows[name][rows["ok"] > 0]
            self._tallies[name].update(values[~np.isnan(values)].tolist())

    def forget_rows(self) -> None:
        """Once its distributions are made, only the counts are needed."""
        self._times, self._draws = {name: array("d") for name in self._times}, None
        self._shared.clear()


def gather(
    run_dir: Path,
    parts: Sequence[Part],
    cells: Mapping[str, Cell],
    statistics: Statistics,
    damaged: list[str],
) -> dict[str, dict[str | None, Gathered]]:
    """Give the attempts by cell id, then by back end."""
    found: dict[str, dict[str | None, Gathered]] = {name: {} for name in cells}
    strays, first_numbers = 0, {part["id"]: at * _NUMBERS_PER_PART for at, part in enumerate(parts)}
    # Whole files are read, so that damage to any column leaves the file out here as it does in an export.
    for table in _joined(read_tables(run_dir, damaged)):
        numbers = rows_of(table)
        valid = pc.equal(table["valid"], pa.scalar(True)).fill_null(False).to_numpy()
        keys = table.select(["cell", "backend", "part"]).to_pandas(
            strings_to_categorical=True, use_threads=False
        )
        groups: dict[Any, Any] = keys.groupby(list(keys), dropna=False, observed=True).indices
        for (name, backend, part_id), rows in groups.items():
            if name not in cells:
                strays += len(rows)
                continue
            if backend not in found[name]:
                found[name][backend] = Gathered(cells[name], statistics)
            kept, gathered = rows[valid[rows]], found[name][backend]
            gathered.disturbed += len(rows) - len(kept)
            if len(kept):
                own = {column: values[kept] for column, values in numbers.items()}
                gathered.add(
                    own | {column: own[column] + first_numbers.get(part_id, 0) for column in _NUMBERED}
                )
                gathered.parts.add(str(part_id))
    if strays:
        damaged.append(f"{run_dir}: {strays} samples belong to no cell of the manifest, and are left out")
    return found


def _joined(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """A file has a few rows of every cell, and each cell of each table takes time however few."""
    waiting: list[pa.Table] = []
    for table in tables:
        waiting.append(table)
        if sum(map(len, waiting)) >= _JOINED_ROWS:
            yield pa.concat_tables(waiting)
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting)


def announce(damaged: list[str]) -> None:
    for message in damaged:
        print(printable(message), file=sys.stderr)
