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


def encode(rows: Iterable[Mapping[str, ColumnValue]]) -> bytes:
    """Give a Parquet file's bytes. A column that a row lacks is null."""
    # By way of CSV, because building Arrow arrays from Python values imports pandas.
    text = "".join(",".join([_field(row.get(name)) for name in _COLUMNS]) + "\n" for row in rows)
    table = pyarrow.csv.read_csv(
        io.BytesIO(text.encode()),
        read_options=pyarrow.csv.ReadOptions(column_names=list(_COLUMNS), use_threads=False),
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(
            column_types=SCHEMA, null_values=[""], strings_can_be_null=True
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
