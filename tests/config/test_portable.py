"""The experiment.yaml of a run's folder."""

import json
import shutil

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from support import ROOT
from support.site_chains import make_site

from pqtestbed.config import load_experiment
from pqtestbed.config.portable import PortableExperiment

KEY = ec.generate_private_key(ec.SECP256R1())
PEM, DER = (
    KEY.private_bytes(encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    for encoding in (serialization.Encoding.PEM, serialization.Encoding.DER)
)
CHAIN = (ROOT / "experiments/typical-chain.pem").read_bytes()


def saved(tmp_path, text, files):
    for name, content in {"mine.yaml": text.encode(), **files}.items():
        (path := tmp_path / "home" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    experiment, said = load_experiment(tmp_path / "home/mine.yaml"), []
    PortableExperiment(experiment).save(7, tmp_path / "run", said.append)
    return experiment, said


def test_it_gives_the_same_cells_without_the_original_folder(tmp_path):
    text = """
        TLS: [{like: [none, chain.pem], sig: mldsa44}]
        server: [{nginx: [a/more.conf, b/more.conf]}, {command: sh bin/serve.sh}]
    """
    files = {"chain.pem": PEM + CHAIN, "a/more.conf": b"# a", "b/more.conf": b"# b", "bin/serve.sh": b"true"}
    experiment, said = saved(tmp_path, text, files)
    shutil.rmtree(tmp_path / "home")
    again = load_experiment(tmp_path / "run/experiment.yaml")
    assert [cell.id for cell in again.cells] == [cell.id for cell in experiment.cells]
    assert (again.name, again.seed, len(again.cells), said) == ("mine", 7, 6, [])
    assert (tmp_path / "run/files/chain.pem").read_bytes().strip() == CHAIN.strip()


@pytest.mark.parametrize("content", [PEM, DER, PEM.decode().encode("utf-16")], ids=["PEM", "DER", "UTF-16"])
def test_a_private_key_is_never_copied(tmp_path, content):
    saved(tmp_path, "server: {command: serve --key=secret}", {"secret": content})
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["experiment.yaml"]
    assert "home/secret', which was not copied" in (tmp_path / "run/experiment.yaml").read_text()


def test_a_served_chain_is_copied_and_its_key_stays_where_it_is(tmp_path):
    files = make_site().files(tmp_path / "site")
    experiment, _ = saved(tmp_path, json.dumps({"tls": {"certificate": files}}), {})
    assert {path.name for path in (tmp_path / "run/files").iterdir()} == {"chain.pem", "ca.pem"}
    assert load_experiment(tmp_path / "run/experiment.yaml").cells == experiment.cells


def test_a_file_of_the_users_own_is_not_replaced(tmp_path):
    (tmp_path / "run").mkdir()
    (theirs := tmp_path / "run/experiment.yaml").write_text("samples: 1")
    _, (note,) = saved(tmp_path, "samples: 2", {})
    assert theirs.read_text() == "samples: 1" and "not ours to replace" in note
