"""The notebooks and the run that ships with them, in a real Jupyter kernel."""

import shutil

import nbclient
import nbformat
import pytest
from support import ROOT

import pqtestbed
from pqtestbed import config

ANALYSIS = ROOT / "analysis"


def execute(notebook, folder):
    nbclient.execute(notebook, cwd=folder, timeout=600, startup_timeout=300)
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def shown(outputs, kind):
    return [output["data"][kind] for output in outputs if kind in output.get("data", {})]


@pytest.mark.parametrize(
    ("name", "figures"), [("tour", 4), pytest.param("paper-figures", 6, marks=pytest.mark.exhaustive)]
)
def test_a_notebook_runs_on_the_example_and_writes_nothing(tmp_path, name, figures):
    shutil.copytree(ANALYSIS / "example", tmp_path / "example")
    before = set(tmp_path.rglob("*"))
    outputs = execute(nbformat.read(ANALYSIS / f"{name}.ipynb", as_version=4), tmp_path)
    assert len(shown(outputs, "image/png")) == figures
    assert [output["text"] for output in outputs if output.get("name") == "stderr"] == []
    assert set(tmp_path.rglob("*")) == before


def test_the_example_is_a_whole_run_of_its_experiment_and_names_no_host():
    run = pqtestbed.load(ANALYSIS / "example")
    experiment = config.load_experiment("example")
    summary = run.summary()
    assert list(summary["cell"]) == [cell.id for cell in experiment.cells]
    assert summary["valid"].all() and (summary["n"] >= experiment.samples).all()
    assert set(run.samples["host"]) == {part["host"] for part in run.manifest["parts"]} == {"example"}


@pytest.mark.exhaustive
@pytest.mark.namespaces
def test_an_experiment_runs_inside_a_notebook_and_displays_itself(tmp_path):
    source = """
import pqtestbed
experiment = {"name": "mine", "link": {"rtt": "30ms"}, "samples": 20, "tolerance": "200ms"}
pqtestbed.run(experiment)
"""
    outputs = execute(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)]), tmp_path)
    assert "median (ms)" in shown(outputs, "text/html")[-1]
    (row,) = pqtestbed.load(tmp_path / "results/mine").summary().itertuples()
    assert (row.valid, row.n, row.failed) == (True, 20, 0) and row.p50_ms > 60
    assert (tmp_path / "results/mine/report.html").exists()
