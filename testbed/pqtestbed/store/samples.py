"""Sample files: their columns, and reading and writing them."""

import io
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from pqtestbed.model import ColumnValue
from pqtestbed.store.files import write_atomically

Folder = Literal["samples", "controls"]

OUTCOMES = ("ok", "timeout", "connect_error", "tls_error", "mismatch", "http_error", "truncated")

# What is stored for each attempt. A cell's other columns are in the manifest, under its id.
_COLUMNS: dict[str, Any] = {
    "cell": pa.string(),
    "kex": pa.string(),
    "sig": pa.string(),
    "rtt_ms": pa.float64(),
    "loss_pct": pa.float64(),
    "mode": pa.string(),
    "backend": pa.string(),
    "host": pa.string(),
    "part": pa.string(),
    "started_s": pa.float64(),
    "valid": pa.bool_(),
    "outcome": pa.string(),
    "tcp_ms": pa.float64(),
    "handshake_ms": pa.float64(),
    "first_byte_ms": pa.float64(),
    "total_ms": pa.float64(),
    "group": pa.string(),
    "hello_retry": pa.bool_(),
    "resumed": pa.bool_(),
    "bytes_sent": pa.int64(),
    "bytes_received": pa.int64(),
    "segments_sent": pa.int64(),
    "lag_ms": pa.float64(),
    "detail": pa.string(),
}
SCHEMA = pa.schema(_COLUMNS)
_LINE_COLUMNS = [name for name in _COLUMNS if name != "valid"]


def to_line(row: Mapping[str, ColumnValue]) -> str:
    """A row as a sweep holds it in memory, while its validity is still open. A missing column is null."""
    return ",".join([_field(row.get(name)) for name in _LINE_COLUMNS])


def encode(rows: Iterable[Mapping[str, ColumnValue]]) -> bytes:
    return encode_lines((to_line(row), bool(row["valid"])) for row in rows)


def encode_lines(lines: Iterable[tuple[str, bool]]) -> bytes:
    """Give the bytes of a Parquet file with these rows, each with its validity."""
    # By way of CSV, because building Arrow arrays from Python values imports pandas.
    text = "".join([f"{line},{valid}\n" for line, valid in lines])
    table = pyarrow.csv.read_csv(
        io.BytesIO(text.encode()),
        read_options=pyarrow.csv.ReadOptions(column_names=[*_LINE_COLUMNS, "valid"], use_threads=False),
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(
            column_types=SCHEMA, include_columns=list(_COLUMNS), null_values=[""], strings_can_be_null=True
        ),
    )
    sink = io.BytesIO()
    pyarrow.parquet.write_table(table, sink, compression="zstd", write_page_checksum=True)
    return sink.getvalue()


def add_file(run_dir: Path, folder: Folder, part: str, content: bytes) -> Path:
    """Store `content` under a new name: a stored file is never replaced."""
    names = (run_dir / folder / f"{part}-{number:05}.parquet" for number in itertools.count())
    path = next(name for name in names if not name.exists())
    write_atomically(path, content)
    return path


def read_tables(
    run_dir: Path, damaged: list[str], columns: Sequence[str] | None = None, folder: Folder = "samples"
) -> Iterator[pa.Table]:
    """Give each file's table. A file that cannot be read is named in `damaged`, with the cause."""
    wanted = list(columns or _COLUMNS)
    for path in sorted((run_dir / folder).glob("*.parquet")):
        try:
            with pyarrow.parquet.ParquetFile(path, page_checksum_verification=True) as file:
                table = file.read(wanted, use_threads=False)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            damaged.append(f"{path}: damaged, left out: {error}")
            continue
        if table.schema.equals(pa.schema([SCHEMA.field(name) for name in wanted])):
            yield table
        else:
            damaged.append(f"{path}: damaged, left out: its columns are not those of a sample file")


def _field(value: ColumnValue) -> str:
    if value is None:
        return ""
    return '"' + value.replace('"', '""') + '"' if isinstance(value, str) else str(value)
