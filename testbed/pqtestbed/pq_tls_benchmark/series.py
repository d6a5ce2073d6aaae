"""One file's content: for each loss rate, either its samples or its percentiles."""

import math
import re
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from pqtestbed.errors import InputError
from pqtestbed.pq_tls_benchmark.table import Row, Sheet, is_number, read_table

_PUBLISHED_COLUMNS = 7
_WIDEST_HEADER = 20
_LOSS_HEADINGS = ("pktloss", "packetloss", "loss", "losspct")


@dataclass(frozen=True)
class LossRow:
    """A failed attempt is an infinite time."""

    place: str
    loss_pct: float
    times_ms: list[float] = field(default_factory=list)
    percentiles_ms: dict[str, float] = field(default_factory=dict)


def read_series(path: Path, rtt_ms: float, notes: list[str]) -> list[LossRow]:
    table = read_table(path, rtt_ms)
    rows = [row for row in table.rows if not _is_comment(row)]
    for index, row in enumerate(rows):
        if _is_header(row):
            return _read_percentiles(table, row, rows[index + 1 :], notes)
        if sum(map(is_number, row.fields[:_WIDEST_HEADER])) > 1 or is_number(row.fields[0]):
            return _read_samples(table, rows[index:], rows[index - 1] if index else None)
        notes.append(f"{row.place}: taken as a title, and skipped")
    raise InputError(f"{table.rows[0].place}: no row holds a loss rate and times, separated by commas")


def _is_header(row: Row) -> bool:
    return len(row.fields) > 1 and any(map(_percentile_of, row.fields[:_WIDEST_HEADER]))


def _is_comment(row: Row) -> bool:
    """The space matters: a spreadsheet writes #N/A in place of a number. NumPy puts # before a header."""
    return row.fields[0].partition(" ")[0] == "#" and not _is_header(row)


def _read_samples(table: Sheet, rows: list[Row], title: Row | None) -> list[LossRow]:
    # Percentiles must never pass for samples, whatever became of their header.
    if title and len(title.fields) == len(rows[0].fields) and all(title.fields):
        raise InputError(
            f"{title.place}: this header names no percentile such as percent095, and raw files have none"
        )
    points = []
    for row in rows:
        loss_pct = _loss(table, row, 0)
        if len(row.fields) == 1:
            raise InputError(f"{row.place}: there are no times after the loss rate")
        times_ms = [
            math.inf if row.fields[column].lower() == "inf" else table.number(row, column, "ms")
            for column in range(1, len(row.fields))
        ]
        points.append(LossRow(row.place, loss_pct, times_ms))
    if all(map(_starts_like_a_time, points)) and not all(map(_starts_like_a_rate, points)):
        raise InputError(
            f"{rows[0].place}: the loss column seems to be missing: {rows[0].fields[0]} is like the times "
            "after it. Start each row with its loss rate in per cent, such as 0"
        )
    if len(points) > 1 and all(_could_be_published(point.times_ms) for point in points):
        raise InputError(
            f"{rows[0].place}: every row holds {_PUBLISHED_COLUMNS} rising times, like percentiles without "
            "their header; put back the line that starts with pktloss"
        )
    return points


def _starts_like_a_time(point: LossRow) -> bool:
    return point.loss_pct >= 0.8 * min(point.times_ms)


def _starts_like_a_rate(point: LossRow) -> bool:
    """A rate was chosen, so it is rounder than what was measured."""
    return point.loss_pct <= 50 and _is_round(point.loss_pct) and not all(map(_is_round, point.times_ms))


def _is_round(number: float) -> bool:
    return (number * 2).is_integer() or float(f"{number:.2g}") == number


def _could_be_published(times_ms: list[float]) -> bool:
    return len(times_ms) == _PUBLISHED_COLUMNS and times_ms == sorted(set(times_ms))


def _read_percentiles(table: Sheet, header: Row, rows: list[Row], notes: list[str]) -> list[LossRow]:
    columns: dict[str, int] = {}
    for column, heading in enumerate(header.fields):
        name = "loss" if re.sub(r"[^a-z]", "", heading.lower()) in _LOSS_HEADINGS else _percentile_of(heading)
        if name is None:
            notes.append(f"{header.place}: column {column + 1}, {heading[:40]!r}, is no percentile: left out")
        elif columns.setdefault(name, column) != column:
            raise InputError(f"{header.place}: columns {columns[name] + 1} and {column + 1} mean the same")
    if "loss" not in columns:
        raise InputError(f"{header.place}: no column is named pktloss")
    if not rows:
        raise InputError(f"{header.place}: there are no rows below the header")
    loss_column = columns.pop("loss")
    points = []
    for row in rows:
        if len(row.fields) > len(header.fields):
            raise InputError(
                f"{row.place}: has {len(row.fields)} columns, and the header {len(header.fields)}"
            )
        loss_pct = _loss(table, row, loss_column)
        percentiles = {name: table.number(row, columns[name], "ms") for name in sorted(columns, key=float)}
        if list(percentiles.values()) != sorted(percentiles.values()):
            raise InputError(f"{row.place}: a higher percentile has a lower time; check the columns")
        points.append(LossRow(row.place, loss_pct, percentiles_ms=percentiles))
    return points


def _percentile_of(heading: str) -> str | None:
    """`percent0375` is the fraction 0.375. Early files have `25pct` and `median`."""
    name = re.sub(r"[\s_-]", "", heading.lower())
    if match := re.fullmatch(r"percent0([0-9]{1,6})", name):
        return f"{(Decimal('0.' + match[1]) * 100).normalize():f}"
    if match := re.fullmatch(r"([1-9][0-9]?)pct", name):
        return match[1]
    return "50" if name == "median" else None


def _loss(table: Sheet, row: Row, column: int) -> float:
    loss_pct = table.number(row, column, "%")
    if loss_pct >= 100:
        raise InputError(
            f"{row.place}: column {column + 1} must be a loss rate below 100%, not {loss_pct:g}; "
            "is the loss column missing?"
        )
    return loss_pct
