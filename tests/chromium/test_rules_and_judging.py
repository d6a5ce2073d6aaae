"""What Chromium can't be asked, and what is made of its answers. No browser runs here."""

import json
import sys

import pytest
from support import ROOT, pqtestbed

from pqtestbed.chromium.installation import find_chromium
from pqtestbed.chromium.judging import Expected, judge_error, judge_page, judge_response
from pqtestbed.cli.commands import doctor
from pqtestbed.config import load_experiment
from pqtestbed.errors import HostError, InputError
from pqtestbed.model import rules
from pqtestbed.store.resuming import refuse_other_part


def load(tmp_path, **keys):
    (tmp_path / "e.yaml").write_text(json.dumps({"client": "chromium"} | keys))
    return load_experiment(tmp_path / "e.yaml")


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"mode": "replay"}, "can't be replayed"),
        ({"workload": "throughput"}, "keep a server busy"),
        ({"workload": {"load": "50%"}}, "a load needs"),
        ({"client": {"profile": "chromium", "slowdown": 2}}, "slowed"),
        ({"server": {"command": "true"}}, "new host name"),
        (
            {
                "target": {
                    "host": "127.0.0.1",
                    "port": 4433,
                    "ca": str(ROOT / "experiments/typical-chain.pem"),
                }
            },
            "emulated link",
        ),
        ({"tcp": {"backup_after": "never"}}, "own hello and timers"),
        ({"tls": {"hello": "minimal"}}, "own hello and timers"),
        ({"tls": {"first_share": "P-256"}}, "own hello and timers"),
        ({"tls": {"resume": True}}, "first visit"),
        ({"tls": {"client_sig": "ecdsa-p256"}}, "no certificate"),
        ({"tls": {"compression": "brotli"}}, "does not tell"),
        ({"tls": {"ocsp": True}}, "does not tell"),
        ({"tls": {"mtc": "landmark"}}, "Merkle"),
        ({"tls": {"kex": "frodo640aes"}}, "does not offer frodo640aes"),
        ({"tls": {"sig": "falcon512 > ecdsa-p256"}}, "does not offer falcon512"),
        ({"protocol": "quic", "tls": {"sig": "mldsa44"}}, "mldsa44 over QUIC"),
        *(
            ({"protocol": "quic", "quic": {key: value}}, "constants")
            for key, value in {
                "initcwnd": 20,
                "initcwnd_client": 20,
                "initial_rtt": "333ms",
                "initial_rtt_client": "50ms",
                "datagram": 1200,
            }.items()
        ),
    ],
)
def test_a_key_that_it_cannot_honour_is_refused(tmp_path, keys, reason):
    with pytest.raises(InputError, match=reason):
        load(tmp_path, **keys)


@pytest.mark.parametrize("use", [rules.HEADROOM, rules.PCAP])
def test_so_is_a_use(tmp_path, use):
    with pytest.raises(InputError, match="client: browser"):
        rules.require(load(tmp_path).cells, use, "e.yaml")


def test_the_columns_have_its_own_settings(tmp_path):
    quic = {"initcwnd_server": 20, "initial_rtt_server": "100ms", "retry": True}
    cells = load(tmp_path, protocol=["tls", "quic"], quic=quic, tls={"kex": "X25519"}).measurable
    names = "first_share", "initcwnd_client", "initcwnd_server", "backup_after_ms"
    assert [[cell.columns()[name] for name in names] for cell in cells] == [
        ["X25519MLKEM768", 10, 10, 250],
        ["X25519MLKEM768", 32, 20, None],
    ]


def test_a_run_does_not_go_on_with_another_version(tmp_path):
    same = dict.fromkeys(("backend", "toolchain", "kernel", "cpu", "host"), "x")
    old, new, without = (same | {"versions": each} for each in ({"chromium": "1"}, {"chromium": "2"}, {}))
    refuse_other_part(tmp_path, [old, without], [], old)
    with pytest.raises(InputError, match="Chromium 1, and x has 2"):
        refuse_other_part(tmp_path, [old], [], new)


def test_what_is_missing_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "playwright", None)
    with pytest.raises(HostError, match=r"apt-get install chromium-headless-shell.*pqtestbed\[chromium\]"):
        find_chromium()
    verdict, text = doctor._chromium()
    assert verdict == "note" and "chromium-headless-shell" in text


@pytest.mark.exhaustive
@pytest.mark.namespaces
def test_a_browser_that_does_not_start_ends_the_run_with_its_cause(tmp_path, monkeypatch):
    (program := tmp_path / "chromium-headless-shell").write_text('#!/bin/sh\n[ "$1" = --version ]\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    load(tmp_path)
    done = pqtestbed("run", tmp_path / "e.yaml", "--out", tmp_path / "run")
    assert done.returncode == 1 and f"{program} did not start" in done.stderr


EXPECTED = Expected(False, "X25519MLKEM768", 0x0403, "TLS_AES_256_GCM_SHA384", False)
SECURITY = {
    "protocol": "TLS 1.3",
    "keyExchangeGroup": "X25519MLKEM768",
    "cipher": "AES_256_GCM",
    "serverSignatureAlgorithm": 0x0403,
}
TIMING = {"requestTime": 10, "sslStart": 1, "connectEnd": 2, "receiveHeadersStart": 3}
RESPONSE = {"status": 200, "connectionReused": False, "timing": TIMING, "securityDetails": SECURITY}


def test_a_good_response_gives_its_instants():
    found = judge_response(RESPONSE, EXPECTED, has_page=True)
    assert "outcome" not in found
    assert [found[f"{name}_ns"] - 10**10 for name in ("tcp", "handshake", "first_byte")] == [1e6, 2e6, 3e6]


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        ({"connectionReused": True}, "mismatch"),
        ({"timing": TIMING | {"connectEnd": -1}}, "mismatch"),
        ({"securityDetails": None}, "mismatch"),
        ({"securityDetails": SECURITY | {"protocol": "QUIC"}}, "mismatch"),
        ({"securityDetails": SECURITY | {"protocol": "TLS 1.2"}}, "mismatch"),
        ({"securityDetails": SECURITY | {"keyExchangeGroup": "X25519"}}, "mismatch"),
        ({"securityDetails": SECURITY | {"serverSignatureAlgorithm": None}}, "mismatch"),
        ({"securityDetails": SECURITY | {"cipher": "AES_128_GCM"}}, "mismatch"),
        ({"status": 404}, "http_error"),
    ],
)
def test_each_fault_of_a_response_is_caught(fault, outcome):
    assert judge_response(RESPONSE | fault, EXPECTED, has_page=True)["outcome"] == outcome


def test_a_page_must_have_its_size():
    assert [judge_page(size, 100, 1)["outcome"] for size in (99, 100, 101)] == [
        "truncated",
        "ok",
        "http_error",
    ]


@pytest.mark.parametrize(
    ("name", "has_response", "outcome"),
    [
        ("net::ERR_CONNECTION_TIMED_OUT", False, "timeout"),
        ("net::ERR_CONNECTION_REFUSED", False, "connect_error"),
        ("net::ERR_CONNECTION_RESET", True, "truncated"),
        ("net::ERR_SSL_VERSION_OR_CIPHER_MISMATCH", False, "tls_error"),
        ("net::ERR_FAILED", False, "command_error"),
    ],
)
def test_an_error_keeps_its_name(name, has_response, outcome):
    assert judge_error(name, has_response) == {"outcome": outcome, "detail": f"Chromium: {name}"}
