"""A real run of format 1. Every release must open it, so it is never measured again or edited."""

import csv
import io
import shutil
from pathlib import Path

import pytest
from support import pqtestbed

from pqtestbed.analysis import load
from pqtestbed.store.manifest import cells_of

STORED = Path(__file__).with_name("format-1")


def test_it_opens_with_the_same_numbers():
    run = load(STORED)
    summary = run.summary().set_index("cell")
    assert run.manifest["format"] == 1
    assert summary["state"].value_counts().to_dict() == {"ok": 16, "unsupported": 8}
    assert (len(run.samples), run.samples["valid"].sum(), summary["n"].sum()) == (646, 320, 320)
    assert summary.loc["0ad5b9582eac", "p50_ms"] == pytest.approx(62.497110)
    assert summary.loc["001c1fadb79b", ["kex", "bytes_sent"]].tolist() == ["p256_frodo640aes", 9919]


def test_its_cells_keep_their_ids_so_that_it_could_be_resumed():
    manifest = load(STORED).manifest
    assert [cell.id for cell in cells_of(manifest)] == list(manifest["cells"])


def test_it_is_reported_and_exported(tmp_path):
    done = pqtestbed("report", STORED, "--where", "loss=0", "--where", "workload=fetch", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "does not fit TLS" in (tmp_path / "report.html").read_text()
    assert len(list(csv.DictReader(io.StringIO(pqtestbed("export", STORED).stdout)))) == 646


def test_a_cut_file_is_named_and_the_rest_is_counted(tmp_path):
    run_dir = shutil.copytree(STORED, tmp_path / "run")
    victim = max(run_dir.glob("samples/*.parquet"), key=lambda path: path.stat().st_size)
    victim.write_bytes(victim.read_bytes()[:-100])
    done = pqtestbed("export", run_dir)
    assert f"{victim}: damaged" in done.stderr
    assert 0 < len(list(csv.DictReader(io.StringIO(done.stdout)))) < 646
