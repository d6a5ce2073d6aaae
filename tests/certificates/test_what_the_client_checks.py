"""A stapled OCSP response, and the algorithms of a chain that the client has not seen before."""

import contextlib
from dataclasses import replace

import pytest
from cryptography.x509 import ocsp
from support import ROOT
from support.loopback import LOOPBACK, free_ports
from support.loopback_tls import attempt_once
from support.sweeps import Sweep
from support.toy_provider import build_toy_signatures

from pqtestbed.analysis.stats.stored_run import StoredRun
from pqtestbed.certificates import der
from pqtestbed.config import load_experiment
from pqtestbed.errors import InputError, UnsupportedError
from pqtestbed.protocols import open_workspace, protocol_for
from pqtestbed.servers.base import ServerOptions, Site
from pqtestbed.sweep.plan.guessed_cost import guess_cost
from pqtestbed.system.process import HERE
from pqtestbed.tools.headroom import RESOLUTION_BYTES, measure_headroom

SCHEMES = {"big": {"kind": "sig", "public_key": 100, "signature": 5000, "sign": "0.1ms", "verify": "0.1ms"}}
TYPICAL = str(ROOT / "experiments/typical-chain.pem")


def exhaustive(*values):
    return pytest.param(*values, marks=pytest.mark.exhaustive)


def cell_of(protocol="tls", others=None, **tls):
    schemes = {"schemes": SCHEMES} if "big" in tls.get("sig", "") else {}
    (cell,) = load_experiment({"protocol": protocol, "tls": tls} | schemes | (others or {})).cells
    return cell


@contextlib.contextmanager
def serving(cell, change=lambda files, _: files, providers=()):
    """Gives a function that makes one attempt, as a cell asks, and the server's credentials."""
    protocol, suite = protocol_for(cell.stack), cell.exchange.suite
    with open_workspace([cell], providers) as workspace:
        site = Site(suite, change(workspace.credentials(suite), workspace), free_ports(1))

        def connect(asking=cell, **endpoint):
            requests = protocol.requests(asking.exchange.suite, replace(site.endpoint, **endpoint))
            client.define(requests.timed.settings)
            return attempt_once(client, requests.timed)

        with (
            protocol.server(workspace, [site], ServerOptions(address=LOOPBACK)),
            protocol.client(workspace, HERE) as client,
        ):
            yield connect, site.credentials


@pytest.mark.parametrize(
    ("protocol", "tls", "signer"),
    [
        ("tls", {"sig": "ed25519 > mldsa44 > ed25519"}, "mldsa44"),
        ("quic", {"sig": "big > ed25519", "hello": "browser"}, "big"),
        exhaustive("tls", {"sig": "mldsa65", "like": TYPICAL, "hello": "browser"}, "mldsa65"),
        exhaustive("tls", {"sig": "ecdsa-p384 > ed25519", "padding": 3}, "ecdsa-p384"),
        exhaustive("tls", {"sig": "ed448 > rsa2048 > ed25519", "intermediates": "suppressed"}, "rsa2048"),
        exhaustive("tls", {"sig": "p256_mldsa44 > ed25519", "client_sig": "ed25519"}, "p256_mldsa44"),
        exhaustive("quic", {"sig": "slhdsasha2128f > ed25519"}, "slhdsasha2128f"),
    ],
)
def test_the_leafs_issuer_signs_a_response_and_it_is_sent_and_verified(toolchain, protocol, tls, signer):
    cell, without = cell_of(protocol, ocsp=True, **tls), cell_of(protocol, **tls)
    with serving(cell) as (connect, files):
        sample, plain, encoded = (
            connect(),
            connect(cell_of(protocol, **tls | {"hello": "minimal"})),
            files.ocsp.read_bytes(),
        )
        leaf = der.parse(der.read_certificates(files.chain)[0])
    response = ocsp.load_der_ocsp_response(encoded)
    assert (response.certificate_status, response.serial_number) == (
        ocsp.OCSPCertStatus.GOOD,
        leaf.signed.serial,
    )
    assert len(response.signature) == cell.suite.find(signer).output_bytes
    assert (sample.outcome, plain.outcome) == ("ok", "ok")
    assert sample.bytes_received - plain.bytes_received == pytest.approx(len(encoded) + 30, abs=30)
    guessed = guess_cost(cell.exchange).bytes_down - guess_cost(without.exchange).bytes_down
    assert guessed == pytest.approx(len(encoded), abs=30)


@pytest.mark.exhaustive
def test_a_providers_algorithm_signs_one_too(toolchain, tmp_path):
    providers = [build_toy_signatures(toolchain, tmp_path)]
    cell = cell_of(others={"providers": providers}, sig="toysig", ocsp=True)
    with serving(cell, providers=providers) as (connect, _):
        assert connect().outcome == connect(chain=None).outcome == "ok"


def test_a_compressed_chain_can_carry_none():
    with pytest.raises(InputError, match="compresses the chain once"):
        cell_of(ocsp=True, compression="zlib")


def forged(files, workspace):
    response, path = files.ocsp.read_bytes(), workspace.new_folder() / "forged.der"
    path.write_bytes(response[:-1] + bytes([response[-1] ^ 1]))
    return replace(files, ocsp=path)


def of_another_leaf(files, workspace):
    return replace(files, ocsp=workspace.credentials(cell_of(ocsp=True, scts=1).suite).ocsp)


@pytest.mark.parametrize("protocol", ["tls", exhaustive("quic")])
@pytest.mark.parametrize(
    ("change", "failure"),
    [
        (lambda files, _: replace(files, ocsp=None), "mismatch (the server stapled no OCSP response)"),
        (forged, "tls_error (invalid status response)"),
        exhaustive(of_another_leaf, "tls_error (invalid status response)"),
    ],
)
def test_without_a_good_response_the_attempt_fails(toolchain, protocol, change, failure):
    with serving(cell_of(protocol, ocsp=True, hello="browser"), change) as (connect, _):
        assert connect().failure == failure


def test_a_response_that_tls_cannot_hold_is_unsupported(toolchain):
    schemes = {"big": SCHEMES["big"] | {"signature": 65_400}}
    cell = cell_of(others={"schemes": schemes}, sig="big > ed25519", ocsp=True)
    with open_workspace([cell], ()) as workspace, pytest.raises(UnsupportedError, match="TLS can staple"):
        workspace.credentials(cell.suite)


@pytest.mark.parametrize("protocol", ["tls", exhaustive("quic")])
def test_an_unknown_chain_must_have_the_algorithms_that_are_named(toolchain, protocol):
    served = "mldsa44 > ecdsa-p384 > rsa3072"
    mismatch = "mismatch (the server has other algorithms in its chain: ML-DSA-44 > ecdsa-p384 > rsa3072)"
    with serving(cell_of(protocol, sig=served)) as (connect, _):
        for sig in (served, "rsa3072"):
            assert connect(cell_of(protocol, sig=sig), chain=None).failure == "ok"
        for sig in (
            "rsa2048",
            "mldsa44 > ecdsa-p256 > rsa3072",
            "mldsa65 > ecdsa-p384 > rsa3072",
            "ecdsa-p384 > rsa3072",
            f"mldsa44 > {served}",
        ):
            assert connect(cell_of(protocol, sig=sig), chain=None).failure == mismatch


@pytest.mark.exhaustive
def test_every_kind_of_key_is_known_by_its_name(toolchain):
    sig = "slhdsasha2128f > p256_mldsa44 > ed448 > ecdsa-p521 > ecdsa-p256 > ed25519"
    with serving(cell_of(sig=sig)) as (connect, _):
        assert connect(chain=None).failure == "ok"


@pytest.mark.namespaces
@pytest.mark.exhaustive
def test_a_response_shows_in_the_flights_and_takes_its_bytes_from_the_headroom(tmp_path, toolchain):
    tls = {"sig": "mldsa44", "ocsp": [False, True], "hello": "browser"}
    (sweep := Sweep(tmp_path, tls=tls, mode=["live", "replay"], samples=6)).run()
    flights = {
        each.cell.suite.ocsp: each.recording["flights"][1]["bytes"] for each in StoredRun(sweep.out).results
    }
    assert 2420 + 150 < flights[True] - flights[False] < 2420 + 250
    assert set(sweep.valid().bytes_received) == set(flights.values())
    experiment = load_experiment({"tls": tls})
    plain, stapled = measure_headroom(experiment, experiment.cells, "auto").values()
    assert plain.bytes - stapled.bytes == pytest.approx(
        flights[True] - flights[False], abs=2 * RESOLUTION_BYTES
    )
