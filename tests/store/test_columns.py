"""The store can grow: a sample file need not have exactly today's columns."""

import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from pqtestbed import load
from pqtestbed.store.samples import SCHEMA, read_tables

STORED = Path(__file__).parent / "released/da55786"


def rewritten(tmp_path, change):
    run_dir = shutil.copytree(STORED, tmp_path / "run")
    for path in run_dir.glob("samples/*.parquet"):
        pyarrow.parquet.write_table(change(pyarrow.parquet.read_table(path)), path)
    return run_dir


@pytest.mark.parametrize(
    "column", [name for name in SCHEMA.names if name not in ("cell", "valid", "outcome")]
)
def test_a_missing_column_reads_as_null(tmp_path, column):
    damaged = []
    table = pa.concat_tables(
        read_tables(
            rewritten(tmp_path, lambda t: t.select([n for n in t.schema.names if n != column])), damaged
        )
    )
    assert (damaged, table.schema, table[column].null_count) == ([], SCHEMA, 646)


def test_older_and_newer_files_give_the_same_figures(tmp_path):
    def change(table):
        table = table.drop_columns(["lag_ms", "detail"]).append_column(
            "later", pa.nulls(len(table), pa.int8())
        )
        return table.select(table.column_names[::-1])

    run = load(rewritten(tmp_path, change))
    pd.testing.assert_frame_equal(run.summary(), load(STORED).summary())
    assert len(run.samples) == 646 and run.samples.lag_ms.isna().all()


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.drop_columns("valid"),
        lambda table: table.drop_columns("total_ms").append_column("total_ms", table["outcome"]),
    ],
    ids=["no validity", "another type"],
)
def test_a_file_whose_rows_cannot_be_counted_is_named(tmp_path, change):
    damaged = []
    assert not list(read_tables(rewritten(tmp_path, change), damaged))
    assert len(damaged) == 4 and all("not those of a sample file" in message for message in damaged)
