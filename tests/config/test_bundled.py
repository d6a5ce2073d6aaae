"""The bundled experiments, the schema, the reference page and `pqtestbed new`."""

import json
import re
import subprocess
import sys

import jsonschema
import pytest
from ruamel.yaml import YAML
from support import ROOT, pqtestbed

from pqtestbed.config import bundled_experiments, json_schema, load_experiment
from pqtestbed.model.experiment import AXES, SECTIONS, SETTINGS
from pqtestbed.model.profiles import PROFILES
from pqtestbed.model.scheme import SCHEME

SCHEMA = jsonschema.Draft7Validator(json.loads(json_schema()))


@pytest.mark.parametrize("name", bundled_experiments())
def test_bundled_experiment_loads_by_name_and_fits_the_schema(name):
    experiment = load_experiment(name)
    assert experiment.name == name
    suites = {cell.exchange.tls_suite for cell in experiment.cells}
    assert all(suite.find(used).tls for suite in suites for used in suite.algorithms)
    SCHEMA.validate(YAML(typ="safe").load(bundled_experiments()[name]))


@pytest.mark.parametrize(("name", "samples"), [("paper-kex", 4500), ("paper-sig", 6000)])
def test_the_papers_sweeps_are_whole(name, samples):
    experiment = load_experiment(name)
    assert (len(experiment.cells), experiment.samples) == (4 * 4 * 25, samples)
    losses = {cell.link.loss_up_pct for cell in experiment.cells}
    assert losses == {0, 0.1, 0.5, 1, 1.5, 2, 2.5, *range(3, 21)}


def test_a_users_file_wins_over_a_bundled_name_and_a_directory_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "quick").write_text("samples: 7")
    (tmp_path / "default").mkdir()
    assert (load_experiment("quick").samples, load_experiment("default").name) == (7, "default")


def test_the_published_schema_is_current():
    SCHEMA.check_schema(SCHEMA.schema)
    published = (ROOT / "experiments/schema.json").read_text()
    assert published == json_schema(), "run: pqtestbed new --schema > experiments/schema.json"


@pytest.mark.parametrize(
    "source",
    [
        {"links": {}},
        {"link": "fiber"},
        {"link": {"rtt": 30}},
        {"link": {"loss": "0.05"}},
        {"link": {"loss": []}},
        {"link": {"mtu": 100}},
        {"link": [{"loss": {"from": "1%", "to": "2%"}}]},
        {"samples": 5, "budget": "1min"},
    ],
)
def test_the_schema_flags_mistakes(source):
    assert not SCHEMA.is_valid(source)


def test_the_reference_has_every_key_profile_and_experiment_and_its_examples_load(load):
    page = (ROOT / "docs/reference/experiments.md").read_text()
    keys = [key for section in (*SECTIONS.values(), SCHEME) for key in section.keys]
    names = [*SETTINGS, *AXES, *keys, *PROFILES, *bundled_experiments()]
    assert [name for name in names if f"`{name}`" not in page] == []
    examples = re.findall(r"```yaml\n# (\d+) cells\n(.*?)```", page, re.DOTALL)
    assert examples and all(len(load(text).cells) == int(count) for count, text in examples)


def test_reading_an_experiment_imports_nothing_heavy():
    code = "import sys, pqtestbed.config as c; c.load_experiment('default'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"pandas", "numpy", "matplotlib", "pyarrow"} & set(modules.split())


def test_new_writes_an_experiment_named_by_its_file_and_replaces_nothing(tmp_path):
    path = tmp_path / "mine.yaml"
    assert pqtestbed("new", path, "--from", "quick").returncode == 0
    assert (load_experiment(path).name, load_experiment(path).cells) == (
        "mine",
        load_experiment("quick").cells,
    )
    before = path.read_text()
    again = pqtestbed("new", path)
    assert (again.returncode, path.read_text()) == (2, before) and "already exists" in again.stderr


def test_a_copy_comes_with_the_chain_that_it_imitates(tmp_path):
    assert pqtestbed("new", tmp_path / "mine.yaml", "--from", "population").returncode == 0
    assert load_experiment(tmp_path / "mine.yaml").cells == load_experiment("population").cells


def test_the_starters_commented_keys_work_when_switched_on(load):
    text = pqtestbed("new").stdout
    assert len(load(text).cells) == 6
    cell = load(re.sub(r"(?m)^( *)# (?=[a-z]+: )", r"\1", text)).cells[-1]
    assert (cell.link.mtu, cell.suite.scts, cell.client.slowdown) == (1280, 2, 10)
