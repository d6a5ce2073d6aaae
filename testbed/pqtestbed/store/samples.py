"""Sample files: their columns, and reading and writing them."""

import hashlib
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet

from pqtestbed.model import ColumnValue
from pqtestbed.system.files import write_atomically

Folder = Literal["samples", "controls"]

# What is stored for each attempt. A cell's other columns are in the manifest, under its id.
# A file may lack any that is not in `_ESSENTIAL`, so one that is added here is null in older files.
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
    "lane": pa.int64(),
    "recording": pa.int64(),
    "packets_up": pa.int64(),
    "packets_down": pa.int64(),
    "lost_up": pa.int64(),
    "lost_down": pa.int64(),
    "unfinished_ms": pa.float64(),
    "min_rtt_ms": pa.float64(),
    "user": pa.int64(),
    # JSON: by column, what sets that user apart from the others.
    "user_values": pa.string(),
    "first_paint_ms": pa.float64(),
    "connections": pa.int64(),
    # Those on the critical path to a page's first paint, and to its load event.
    "paint_handshakes": pa.int64(),
    "load_handshakes": pa.int64(),
    # JSON: the bars of pages/waterfall.py.
    "waterfall": pa.string(),
}
SCHEMA = pa.schema(_COLUMNS)
# Without these, a row can't be counted.
_ESSENTIAL = {"cell", "valid", "outcome"}
_encode_row = json.JSONEncoder(check_circular=False, separators=(",", ":")).encode
_ONE_THREAD = pyarrow.json.ReadOptions(use_threads=False)
_AS_SAMPLES = pyarrow.json.ParseOptions(explicit_schema=SCHEMA, unexpected_field_behavior="error")
_OUR_NAME = re.compile(r"[0-9a-f]{8}-\d{5,}")


class Packed(NamedTuple):
    """Compressed lines of JSON, which take little memory while they wait to be judged and stored."""

    rows: int
    lines: bytes


def pack(rows: Sequence[Mapping[str, ColumnValue]]) -> Packed:
    """A column that a row lacks is null."""
    return Packed(len(rows), zlib.compress("\n".join(map(_encode_row, rows)).encode(), level=1))


def encode(judged: Iterable[tuple[Packed, bool]]) -> bytes:
    """The bytes of one Parquet file, of rows and whether they are valid. There must be some."""
    tables, sink = [], io.BytesIO()
    for rows, valid in judged:
        # Arrow imports pandas when it is given Python's values, and the measuring half does without that.
        table = pyarrow.json.read_json(io.BytesIO(zlib.decompress(rows.lines)), _ONE_THREAD, _AS_SAMPLES)
        flags = table["cell"].is_valid() if valid else table["cell"].is_null()
        tables.append(table.set_column(SCHEMA.get_field_index("valid"), "valid", flags))
    pyarrow.parquet.write_table(pa.concat_tables(tables), sink, compression="zstd", write_page_checksum=True)
    return sink.getvalue()


def add_file(run_dir: Path, folder: Folder, part: str, content: bytes) -> Path:
    """Store `content` under a new name: a stored file is never replaced."""
    names = (run_dir / folder / f"{part}-{number:05}.parquet" for number in itertools.count())
    path = next(name for name in names if not name.exists())
    write_atomically(path, content)
    return path


def read_tables(run_dir: Path, damaged: list[str], folder: Folder = "samples") -> Iterator[pa.Table]:
    """Give each file's table. A file that is left out is named in `damaged`, with the cause."""
    # By their content, and by their names as we gave them.
    originals: dict[str, Path] = {}
    # A copy has the longer name, and so comes after its original.
    for path in sorted((run_dir / folder).glob("*.parquet"), key=lambda path: (len(path.name), path.name)):
        try:
            content = path.read_bytes()
            with pyarrow.parquet.ParquetFile(
                pa.BufferReader(content), page_checksum_verification=True
            ) as file:
                stored = {field.name: field.type for field in file.schema_arrow}
                table = file.read([name for name in SCHEMA.names if name in stored], use_threads=False)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            damaged.append(f"{path}: damaged, left out: {error}")
            continue
        if _ESSENTIAL - stored.keys() or any(_COLUMNS.get(n, kind) != kind for n, kind in stored.items()):
            damaged.append(f"{path}: damaged, left out: its columns are not those of a sample file")
            continue
        marks = [hashlib.sha256(content).hexdigest(), *_OUR_NAME.findall(path.name)]
        if original := next((originals[mark] for mark in marks if mark in originals), None):
            damaged.append(f"{path}: a copy of {original.name}, left out")
            continue
        originals |= dict.fromkeys(marks, path)
        arrays = [table[f.name] if f.name in stored else pa.nulls(len(table), f.type) for f in SCHEMA]
        yield pa.Table.from_arrays(arrays, schema=SCHEMA)
