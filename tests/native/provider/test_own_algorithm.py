"""The example of docs/guides/own-algorithm.md, built with the commands that stand there."""

import csv
import io
import re
import shlex
import subprocess

import pytest
from support import PQTESTBED, ROOT, pqtestbed


def documented(language):
    page = (ROOT / "docs/guides/own-algorithm.md").read_text()
    return re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1]


def build(directory, script):
    command = f'pqtestbed() {{ {shlex.join(PQTESTBED)} "$@"; }}\n{script}'
    subprocess.run(["sh", "-ec", command], cwd=directory, check=True)
    return directory / "toykem.so"


@pytest.mark.parametrize("kex", ["toykem", "p256_toykem"])
def test_three_functions_become_a_tls_group(openssl_with, tmp_path, kex):
    module = build(tmp_path, documented("sh"))
    assert f"Negotiated TLS1.3 group: {kex}\n" in openssl_with(str(module)).handshake(kex, "p256_mldsa44")


def test_an_incomplete_description_is_refused_with_the_reason(openssl, tmp_path):
    script = documented("sh").replace("\ncc ", "\nsed -i '/.ciphertext_bytes =/d' toykem.c\ncc ")
    done = openssl.run(f"list -providers -provider {build(tmp_path, script)}", check=False)
    assert done.returncode != 0
    assert "toykem needs a code point, four sizes and three functions" in done.stderr


@pytest.mark.exhaustive
@pytest.mark.namespaces
def test_three_functions_reach_a_sweep(tmp_path):
    build(tmp_path, documented("sh"))
    (tmp_path / "toykem.yaml").write_text(documented("yaml") + "tolerance: 50ms\n")  # for a busy machine
    done = pqtestbed("run", "toykem.yaml", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    samples = list(csv.DictReader(io.StringIO(pqtestbed("export", tmp_path / "results/toykem").stdout)))
    assert {(row["kex"], row["group"], row["outcome"]) for row in samples if "toykem" in row["kex"]} == {
        ("toykem", "toykem", "ok"),
        ("p256_toykem", "p256_toykem", "ok"),
    }
