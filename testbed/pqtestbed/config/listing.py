"""Cells as lines of text, for `run --dry-run`."""

import json
import re
import textwrap
from collections.abc import Sequence

from pqtestbed.model import Cell, ColumnValue, shown_columns
from pqtestbed.model.cell import COLUMNS
from pqtestbed.model.quantities import FACTOR, MILLION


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


def describe_commands(cells: Sequence[Cell]) -> list[str]:
    """Each command whole, as its shell will get it."""
    commands = dict.fromkeys(pair for cell in cells for pair in cell.stack.commands.items())
    return [
        f"{side}.command, run by {command.shell} in {command.folder}:\n"
        + textwrap.indent(command.text, "    ")
        for side, command in commands
    ]


def _pair(column: str, value: ColumnValue) -> str:
    if isinstance(value, str):
        plain = re.fullmatch(r"[\w.:/+-]+", value)
        return f"{column}={value if plain else json.dumps(value, ensure_ascii=False)}"
    if isinstance(value, bool) or value is None:
        return f"{column}={json.dumps(value)}"
    unit = COLUMNS[column].key.unit
    if unit.dimension is None:
        return f"{column}={FACTOR.format(round(value * MILLION))}"
    text = "unlimited" if value == float("inf") else unit.dimension.format(round(value * unit.base_units))
    return f"{column.removesuffix(unit.suffix)}={text}"
