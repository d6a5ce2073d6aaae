"""How stored rows become a cell's times and loss draws."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pqtestbed.model import Cell
from pqtestbed.pooling.pool import DRAW_COLUMNS, UNCOUNTED, Floats

# Columns as numbers, with NaN for null. `ok`, `late`, `mismatch` and `valid` are 1 or 0.
Rows = Mapping[str, Floats]

# What was reached before such an end was reached in good order.
_LATE_ENDS = ("timeout", "truncated", "unfinished")


def rows_of(table: pa.Table) -> dict[str, Floats]:
    """Of all its columns that hold numbers."""
    numeric = [field.name for field in table.schema if field.type in (pa.int64(), pa.float64())]
    (batch,) = table.select(numeric).combine_chunks().to_batches()
    # As a tensor, because Arrow's other ways to NumPy import pandas.
    rows = dict(zip(numeric, batch.to_tensor(null_to_nan=True, row_major=False).to_numpy().T, strict=True))
    outcomes, places = distinct(table, "outcome")
    for name, own in (("ok", ("ok",)), ("late", _LATE_ENDS), ("mismatch", ("mismatch",))):
        rows[name] = np.array([outcome in own for outcome in outcomes], float)[places]
    flags, places = distinct(table, "valid")
    rows["valid"] = np.array([flag is True for flag in flags], float)[places]
    return rows


def distinct(table: pa.Table, column: str) -> tuple[list[Any], NDArray[Any]]:
    """The column's values, and each row's place among them."""
    encoded = table[column].combine_chunks().dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), np.from_dlpack(encoded.indices)


def times_of(cell: Cell, column: str, rows: Rows) -> Floats:
    """Infinite for an attempt that did not get so far."""
    times = rows["handshake_ms"] - _tcp_ms(cell, rows) if column == "tls_ms" else rows[column]
    counts = rows["ok"] if ends_attempt(cell, column) else rows["ok"] + rows["late"]
    return np.where((counts > 0) & ~np.isnan(times), times, np.inf)


def ends_attempt(cell: Cell, column: str) -> bool:
    """If so, only an attempt that is `ok` has that time."""
    is_bare_tls = column == "tls_ms" and cell.workload.page_bytes is None
    return is_bare_tls or column in (cell.time_column(), "total_ms")


def unfinished_of(cell: Cell, column: str, rows: Rows) -> Floats:
    """How long that time had run when the run stopped waiting, and NaN if it is known."""
    ages = np.where(np.isinf(times_of(cell, column, rows)), rows["unfinished_ms"], np.nan)
    return ages - np.fmin(_tcp_ms(cell, rows), ages) if column == "tls_ms" else ages


def draws_of(rows: Rows) -> NDArray[np.int32]:
    return np.nan_to_num(np.column_stack([rows[name] for name in DRAW_COLUMNS]), nan=UNCOUNTED).astype(
        np.int32
    )


def _tcp_ms(cell: Cell, rows: Rows) -> Floats:
    return rows["tcp_ms"] if cell.stack.transport.connects_first else np.zeros_like(rows["tcp_ms"])
