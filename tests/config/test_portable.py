"""The experiment.yaml of a run's folder."""

import json
import shutil

import pytest
from support import ROOT
from support.site_chains import make_site

from pqtestbed.config import load_experiment
from pqtestbed.config.portable import portable_files
from pqtestbed.errors import InputError
from pqtestbed.system.outputs import Outputs

CHAIN = (ROOT / "experiments/typical-chain.pem").read_bytes()


def saved(tmp_path, text, files):
    for name, content in {"mine.yaml": text.encode(), **files}.items():
        (path := tmp_path / "home" / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
        path.write_bytes(content)
    experiment = load_experiment(tmp_path / "home/mine.yaml")
    Outputs(tmp_path / "run", "experiment").replace(portable_files(experiment))
    return experiment


def test_it_gives_the_same_cells_without_the_original_folder_and_draws_anew(tmp_path):
    text = """
        seed: 7
        TLS: [{like: [none, chain.pem], sig: mldsa44}]
        server: [{nginx: [a/more.conf, b/more.conf]}, {command: sh bin/serve.sh}]
        share: [a/more.conf, b/more.conf, ./bin/serve.sh]
    """
    files = {
        "chain.pem": b"priv: 00:1f\n" + CHAIN,
        "a/more.conf": b"# a",
        "b/more.conf": b"# b",
        "bin/serve.sh": b"true",
    }
    experiment = saved(tmp_path, text, files)
    shutil.rmtree(tmp_path / "home")
    again = load_experiment(tmp_path / "run/experiment.yaml")
    assert [cell.id for cell in again.cells] == [cell.id for cell in experiment.cells]
    assert (again.name, again.seed, len(again.cells)) == ("mine", None, 6)
    assert b"priv" not in (tmp_path / "run/files/chain.pem").read_bytes()
    assert (tmp_path / "run/bin/serve.sh").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "text", ["server: {command: serve --key=secret}", "server: {nginx: secret}", "providers: secret"]
)
def test_a_file_that_we_do_not_parse_is_copied_only_if_it_is_shared(tmp_path, text):
    saved(tmp_path, text, {"secret": b"anything"})
    assert [path.name for path in (tmp_path / "run").glob("[!.]*")] == ["experiment.yaml"]
    assert "It also needs 'secret'" in (tmp_path / "run/experiment.yaml").read_text()


def test_a_served_chain_is_copied_and_its_key_stays_where_it_is(tmp_path):
    files = make_site().files(tmp_path / "site")
    experiment = saved(tmp_path, json.dumps({"tls": {"certificate": files}}), {})
    assert {path.name for path in (tmp_path / "run/files").iterdir()} == {"chain.pem", "ca.pem"}
    assert str(tmp_path) not in (tmp_path / "run/experiment.yaml").read_text()
    shutil.copy(files["key"], tmp_path / "run")
    assert load_experiment(tmp_path / "run/experiment.yaml").cells == experiment.cells


@pytest.mark.parametrize(("name", "cause"), [("../outside", "within"), ("summary.csv", "of its own")])
def test_a_shared_file_needs_a_place_in_the_run(tmp_path, name, cause):
    with pytest.raises(InputError, match=f"mine.yaml:1: share: .*{cause}"):
        saved(tmp_path, f"share: {name}", {name: b"x"})
