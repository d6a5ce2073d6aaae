"""What `run` does before it measures."""

import os
import subprocess
import sys
import time

import pytest
from support import pqtestbed
from support.sweeps import Sweep

from pqtestbed.cli import main
from pqtestbed.sweep.progress import Progress


@pytest.fixture
def empty_cache(tmp_path):
    yield {**os.environ, "PQTESTBED_CACHE": str(tmp_path / "cache")}
    assert not (tmp_path / "cache").exists()


def test_bad_yaml_is_refused_before_anything_is_built(tmp_path, empty_cache):
    file = tmp_path / "kex.yaml"
    file.write_text("link:\n  rtt: 30ms\n  loss: 0.05\n")
    done = pqtestbed("run", file, env=empty_cache, cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.startswith(f"{file}:3: ") and "5%" in done.stderr
    assert not (tmp_path / "results").exists()


def test_a_dry_run_lists_the_cells_and_needs_no_toolchain(tmp_path, empty_cache):
    done = pqtestbed("run", "default", "--dry-run", env=empty_cache, cwd=tmp_path)
    assert done.returncode == 0
    assert len(set(done.stdout.splitlines())) == 48
    assert "estimated time" in done.stderr
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("budget", "said"),
    [
        ("1s", "setting up would take all"),
        ("60s", "too few to bound p99.9, which takes 3,688"),
        ("5h", " samples\n"),
    ],
)
def test_a_dry_run_says_what_a_budget_buys(tmp_path, capsys, budget, said):
    (file := tmp_path / "e.yaml").write_text(
        f"link: {{rtt: [20ms, 40ms, 80ms], rate: 5Mbit}}\nworkload: {{kind: fetch, size: 90kB}}\n"
        f"percentiles: [50, 99.9]\nbudget: {budget}"
    )
    assert main(["run", str(file), "--dry-run"]) == 0
    told = capsys.readouterr().err
    assert said in told and "p50" not in told


def test_progress_says_at_once_what_is_being_done_and_how_long_is_left(capsys):
    with Progress() as progress:
        progress.expect(total=100, budget_s=0, estimated_s=90)
        progress.show("part", 0, 0, "trying X25519")
    assert capsys.readouterr().err == "trying X25519, about 0:01:30 left\n"


def test_the_time_left_follows_the_rate_while_the_total_changes(capsys, monkeypatch):
    now_s = 0
    monkeypatch.setattr(time, "monotonic", lambda: now_s)
    monkeypatch.setattr("rich.console.monotonic", lambda: now_s)
    with Progress() as progress:
        progress.expect(total=0, budget_s=0, estimated_s=9000)
        for now_s, planned in ((0, 900), (10, 950), (20, 1000), (30, 900)):
            progress.show("part", 10 * now_s, planned, "measuring")
    assert capsys.readouterr().err.endswith("300 of about 900 samples, 0:01:00 left\n")


def test_a_folder_with_someones_files_is_left_alone(tmp_path, empty_cache):
    sweep = Sweep(tmp_path)
    sweep.out.mkdir()
    (sweep.out / "summary.csv").write_text("mine")
    assert "--out" in sweep.run(status=2, env=empty_cache).stderr
    assert [path.read_text() for path in sweep.out.iterdir()] == ["mine"]


@pytest.mark.namespaces
def test_measuring_imports_neither_pandas_nor_matplotlib(tmp_path):
    arguments = Sweep(tmp_path, link={"rtt": "2ms"}, samples=5).arguments("--no-report")
    script = "import sys; from pqtestbed.cli import main; assert main(sys.argv[1:]) == 0; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    )
    imported = set(done.stdout.split())
    assert "pyarrow" in imported
    assert not imported & {"pandas", "matplotlib", "scipy"}
