"""The package as users get it: in a new environment, away from the checkout."""

import csv
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import ROOT, pqtestbed

from pqtestbed import __version__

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
    kinds = (".py", ".c", ".h", ".txt", ".j2", ".yaml", ".json", ".toml", ".patch")
    sources = {
        str(Path(folder, name).relative_to(PACKAGE.parent))
        for folder, _, names in os.walk(PACKAGE, followlinks=True)
        for name in names
        if name.endswith(kinds)
    }
    assert {Path(name).suffix for name in sources} == set(kinds)
    assert sources - held == set()
    assert [name for name in held if name.endswith((".pyc", ".o", ".so"))] == []


def test_it_asks_only_for_lower_bounds_and_the_lock_has_them_all(wheel):
    locked = dict(re.findall(r"(?m)^([\w-]+)==(\S+)", (ROOT / ".ci/requirements.lock").read_text()))
    with zipfile.ZipFile(wheel) as archive:
        metadata = archive.read(f"pqtestbed-{__version__}.dist-info/METADATA").decode()
    needed = list(map(Requirement, re.findall(r"(?m)^Requires-Dist: (.*)", metadata)))
    assert {bound.operator for each in needed for bound in each.specifier} == {">="}
    assert all(locked[canonicalize_name(each.name)] in each.specifier for each in needed)


def test_every_package_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = [
        *project["dependencies"],
        *(each for name in ("dask", "chromium") for each in project["optional-dependencies"][name]),
    ]
    declared = {canonicalize_name(Requirement(each).name) for each in needed}
    imported = {
        module
        for folder, _, names in os.walk(PACKAGE, followlinks=True)
        for name in names
        if name.endswith(".py")
        for module in re.findall(
            r"(?m)^ *(?:from (?=\S+ import)|import )(\w+)", Path(folder, name).read_text()
        )
    }
    makers = packages_distributions()
    outside = imported - {"pqtestbed", *sys.stdlib_module_names}
    assert "typing_extensions" in outside
    assert [each for each in outside if not declared & set(map(canonicalize_name, makers[each]))] == []


def test_the_version_is_printed():
    assert pqtestbed("--version").stdout == f"pqtestbed {__version__}\n"


@pytest.mark.exhaustive
@pytest.mark.namespaces
def test_the_oldest_allowed_packages_run_a_bundled_experiment(tmp_path):
    outside(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    options = ("--native-tls", "--python", "env", "--resolution", "lowest-direct", "--requirements")
    project = ROOT / "pyproject.toml"
    outside(sys.executable, "-m", "uv", "pip", "install", *options, project, ROOT, cwd=tmp_path)
    assert list(tmp_path.glob("env/lib/*/site-packages/pyarrow-17.0.0.dist-info"))
    assert_runs_by_name(tmp_path / "env/bin/pqtestbed", tmp_path, PQTESTBED_CACHE=str(tmp_path / "cache"))


@pytest.mark.exhaustive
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
