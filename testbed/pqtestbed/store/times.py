"""How stored rows become a cell's times and loss draws. The states and the analysis must agree on that."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pqtestbed.model import Cell
from pqtestbed.pooling.pool import DRAW_COLUMNS, UNCOUNTED, Floats

# Columns as numbers, with NaN for null. `ok` and `late` are 1 or 0.
Rows = Mapping[str, Floats]

COLUMNS = ("outcome", "tcp_ms", "handshake_ms", "first_byte_ms", "total_ms", "unfinished_ms", *DRAW_COLUMNS)
# What was reached before such an end was reached in good order.
_LATE_ENDS = ("timeout", "truncated", "unfinished")


def rows_of(table: pa.Table) -> dict[str, Floats]:
    """Of all its columns that hold numbers."""
    outcomes = np.array(table["outcome"].to_pylist(), dtype=object)
    rows = {"ok": outcomes == "ok", "late": np.isin(outcomes, _LATE_ENDS)}
    numeric = (field.name for field in table.schema if field.type in (pa.int64(), pa.float64()))
    return {name: flags.astype(np.float64) for name, flags in rows.items()} | {
        name: _floats(table[name].cast(pa.float64(), safe=False).combine_chunks()) for name in numeric
    }


def times_of(cell: Cell, column: str, rows: Rows) -> Floats:
    """Infinite for an attempt that did not get so far."""
    times = rows["handshake_ms"] - _tcp_ms(cell, rows) if column == "tls_ms" else rows[column]
    counts = rows["ok"] if ends_attempt(cell, column) else rows["ok"] + rows["late"]
    return np.where((counts > 0) & ~np.isnan(times), times, np.inf)


def ends_attempt(cell: Cell, column: str) -> bool:
    """If so, only an attempt that is `ok` has that time."""
    return column in (cell.time_column(), "total_ms") or (column, cell.workload.kind) == (
        "tls_ms",
        "handshake",
    )


def unfinished_of(cell: Cell, column: str, rows: Rows) -> Floats:
    """How long that time had run when the run stopped waiting, and NaN if it is known."""
    ages = np.where(np.isinf(times_of(cell, column, rows)), rows["unfinished_ms"], np.nan)
    return ages - np.fmin(_tcp_ms(cell, rows), ages) if column == "tls_ms" else ages


def draws_of(rows: Rows) -> NDArray[np.int32]:
    return np.nan_to_num(np.column_stack([rows[name] for name in DRAW_COLUMNS]), nan=UNCOUNTED).astype(
        np.int32
    )


def _tcp_ms(cell: Cell, rows: Rows) -> Floats:
    return np.zeros_like(rows["tcp_ms"]) if cell.is_quic else rows["tcp_ms"]


def _floats(array: Any) -> Floats:
    # From its buffers, because Arrow's own conversion imports pandas.
    validity, values = array.buffers()
    floats = np.frombuffer(values or b"", np.float64, len(array), 8 * array.offset)
    if validity is None:
        return floats
    known = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
    return np.where(known[array.offset :][: len(array)], floats, np.nan)
