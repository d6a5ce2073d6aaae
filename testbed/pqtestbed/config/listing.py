"""Cells as lines of text, for `run --dry-run`."""

import json
import re
from collections.abc import Sequence

from pqtestbed.config.quantities import FACTOR, MILLION, PERCENT, RATE, SIZE, TIME
from pqtestbed.model import NS_PER_MS, NS_PER_S, Cell, ColumnValue, shown_columns

# A column's suffix gives its dimension, and how many base units its own unit is.
_UNITS = {
    "ms": (TIME, NS_PER_MS),
    "s": (TIME, NS_PER_S),
    "pct": (PERCENT, MILLION),
    "mbit": (RATE, 10**6),
    "bytes": (SIZE, 1),
}


def describe(cells: Sequence[Cell]) -> list[str]:
    """A line for each cell: its id, then `key=value` for every column that matters in this grid."""
    names = [name for name in shown_columns(tuple(cells)) if name != "cell"]
    lines = []
    for cell in cells:
        row = cell.columns()
        lines.append(
            " ".join([cell.id, *(_pair(name, row[name]) for name in names if row[name] is not None)])
        )
    return lines


def _pair(column: str, value: ColumnValue) -> str:
    if isinstance(value, str):
        plain = re.fullmatch(r"[\w.:/+-]+", value)
        return f"{column}={value if plain else json.dumps(value, ensure_ascii=False)}"
    if isinstance(value, bool) or value is None:
        return f"{column}={json.dumps(value)}"
    key, _, suffix = column.rpartition("_")
    if suffix not in _UNITS:
        return f"{column}={FACTOR.format(round(value * MILLION))}"
    dimension, scale = _UNITS[suffix]
    return f"{key}={'unlimited' if value == float('inf') else dimension.format(round(value * scale))}"
