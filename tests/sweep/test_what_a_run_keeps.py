"""A run with real commands: what it shares, and when it trusts what it has stored."""

import os
import re

import pandas as pd
import pytest
from support import ROOT, pqtestbed
from support.sweeps import Sweep

import pqtestbed as api

pytestmark = pytest.mark.namespaces

CURL = 'curl -fsS --curves X25519 --cacert "$PQTESTBED_CA" "https://$PQTESTBED_HOST:$PQTESTBED_PORT/"'
SMALL = {
    "link": {"rtt": "10ms"},
    "tls": {"kex": "X25519"},
    "samples": 10,
    "percentiles": 50,
    "tolerance": "100ms",
}


def test_no_planted_secret_is_in_any_byte_of_the_run_its_report_or_its_exports(tmp_path):
    (home := tmp_path / "MARKED-home").mkdir()
    chain = (ROOT / "experiments/typical-chain.pem").read_text()
    files = {
        ".env": "TOKEN=MARKED-in-env-file",
        "netrc": "machine example.test password MARKED-in-netrc",
        "more.conf": "add_header Authorization MARKED-in-nginx;",
        "site.pem": f"priv: MARKED-above\n{chain}\nMARKED-below",
        "shared.sh": f"exec {CURL} --netrc-file netrc",
    }
    for name, text in files.items():
        (home / name).write_text(text)
    clients = [
        {"command": ". ./.env; KEY=WRITTEN-in-command sh shared.sh"},
        {"command": 'KEY=WRITTEN-in-command; echo "failed with $PLANTED in $PWD" >&2; exit 1'},
    ]
    twin = {"kex": "X25519", "like": str(home / "site.pem")}
    sweep = Sweep(
        home, **SMALL | {"tls": twin}, client=clients, server={"nginx": "more.conf"}, share="shared.sh"
    )
    sweep.out = tmp_path / "run"
    sweep.run(status=1, report=True, env=os.environ | {"PLANTED": "MARKED-in-environment"})

    found = {
        str(path.relative_to(sweep.out)): path.read_bytes() for path in sweep.out.rglob("*") if path.is_file()
    }
    found |= {
        name: pd.read_parquet(sweep.out / name).to_csv().encode()
        for name in found
        if name.endswith("parquet")
    }
    found |= {
        what: pqtestbed("export", sweep.out, "--what", what).stdout.encode()
        for what in ("samples", "summary")
    }
    assert list(api.load(sweep.out).summary().state) == ["ok", "unsupported"]
    assert {"shared.sh", "files/site.pem", "report.html"} <= found.keys()
    leaks = re.compile(b"|".join(re.escape(os.fsencode(each)) for each in ("MARKED", tmp_path, ROOT)))
    assert not [name for name, content in found.items() if leaks.search(content)]
    assert {name for name in found if b"WRITTEN" in found[name]} == {"manifest.json", "experiment.yaml"}


def test_what_a_command_writes_is_no_input_and_a_gate_trusts_no_stored_command(tmp_path):
    clients = [
        {"name": "ours"},
        {"name": "curl", "command": f"{CURL} -D headers.txt -o page.html; sleep $PAUSE"},
    ]
    sweep = Sweep(tmp_path, **SMALL, client=clients)
    (tmp_path / "headers.txt").write_text("left over")
    sweep.run(env=os.environ | {"PAUSE": "0"})
    stored = sweep.stored_files()
    assert "0 of 2 cells need more" in sweep.run(env=os.environ | {"PAUSE": "0"}).stderr
    assert len(sweep.manifest["cells"]) == 2 and sweep.stored_files() == stored

    said = sweep.run("--fail-over", "200ms", status=3, env=os.environ | {"PAUSE": "0.4"}).stderr
    assert "1 of 2 cells need more" in said and list(api.load(sweep.out).summary().n) == [10, 10]
