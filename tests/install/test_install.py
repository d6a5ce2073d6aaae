"""The package as users get it: in a new environment, away from the checkout."""

import csv
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import ROOT

PACKAGE = ROOT / "testbed/pqtestbed"


def outside(*command, cwd, **variables):
    """Run without the development environment, so that the installed package can lean on nothing in it."""
    environment = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")
    }
    folders = [folder for folder in os.get_exec_path() if not Path(folder).is_relative_to(sys.prefix)]
    environment |= {"PATH": os.pathsep.join([*folders, os.defpath]), **variables}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(requirement, directory):
    outside(sys.executable, "-m", "venv", "env", cwd=directory)
    outside(directory / "env/bin/pip", "install", "--quiet", "--no-compile", requirement, cwd=directory)
    return directory / "env/bin/pqtestbed"


def assert_runs_by_name(program, directory, **variables):
    outside(program, "run", "quick", cwd=directory, **variables)
    run = directory / "results/quick"
    rows = list(csv.DictReader((run / "summary.csv").read_text().splitlines()))
    assert len(rows) == 6 and "p256_frodo640aes" in {row["kex"] for row in rows}
    assert all(float(row["p50_ms"]) >= 2 * float(row["rtt_ms"]) and row["failed"] == "0" for row in rows)
    assert (run / "report.html").exists() and list(run.glob("plots/*.png"))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    # Given neither --sdist nor --wheel, `build` makes the sdist and then the wheel from it.
    outside(sys.executable, "-m", "build", "--outdir", directory, ROOT, cwd=directory)
    (path,) = directory.glob("*.whl")
    return path


def test_the_wheel_holds_every_source_and_one_package(wheel):
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert {name.partition("/")[0] for name in held} == {"pqtestbed"}
    kinds = (".py", ".c", ".h", ".txt", ".j2", ".yaml", ".json")
    sources = {
        str(Path(folder, name).relative_to(PACKAGE.parent))
        for folder, _, names in os.walk(PACKAGE, followlinks=True)
        for name in names
        if name.endswith(kinds)
    }
    assert {Path(name).suffix for name in sources} == set(kinds)
    assert sources - held == set()
    assert [name for name in held if name.endswith((".pyc", ".o", ".so"))] == []


@pytest.mark.namespaces
def test_the_wheel_runs_a_bundled_experiment(wheel, tmp_path):
    program = install(wheel, tmp_path)
    assert_runs_by_name(program, tmp_path)
    outside(program, "new", "mine.yaml", cwd=tmp_path)
    assert len(outside(program, "run", "mine.yaml", "--dry-run", cwd=tmp_path).splitlines()) == 6


@pytest.mark.exhaustive
@pytest.mark.namespaces
def test_a_git_url_builds_its_toolchain_and_runs_a_bundled_experiment(tmp_path):
    program = install(f"git+{ROOT.as_uri()}", tmp_path)
    assert_runs_by_name(program, tmp_path, PQTESTBED_CACHE=str(tmp_path / "cache"))
