"""Modelled schemes, mitigations and headroom on a link, as users run them."""

import json

import pytest
from support import ROOT, pqtestbed
from support.sweeps import COUNTABLE_RTT_MS, Sweep

from pqtestbed import load
from pqtestbed.analysis.stats.stored_run import StoredRun
from pqtestbed.certificates import site_chain
from pqtestbed.flights import model_of

pytestmark = pytest.mark.namespaces

RTT_MS = COUNTABLE_RTT_MS
SCHEMES = {
    "mysig": {"kind": "sig", "public_key": 1000, "signature": [2000, 8000], "sign": "1ms", "verify": 0},
    "mykem": {"kind": "kex", "public_key": 800, "ciphertext": 700}
    | {"keygen": "1ms", "encapsulate": "1Mcycles", "decapsulate": "1ms", "clock": "1GHz"},
}
SLOW = {"kind": "sig", "public_key": 32, "signature": 64, "sign": "900ms", "verify": 0}


@pytest.fixture(scope="module")
def fetches(measure):
    tls = [
        {"name": "resumed", "resume": True},
        {"name": "early", "resume": True, "early_data": True},
        {"name": "paper", "kex": "x25519_mykem", "sig": "mysig"},
        {"name": "merkle", "sig": "mldsa44", "mtc": "standalone"},
    ]
    modes, link = ["live", "replay"], {"rtt": f"{RTT_MS}ms"}
    return measure(schemes=SCHEMES, link=link, mode=modes, tls=tls, workload="fetch", samples=10)


@pytest.mark.parametrize("mode", ["live", "replay"])
def test_round_trips_of_a_fetch(fetches, mode):
    def round_trips(**cell):
        return fetches.fastest("total_ms", mode=mode, **cell) // RTT_MS

    assert [round_trips(suite=name) for name in ("early", "resumed", "merkle")] == [2, 3, 3]
    assert [round_trips(suite="paper", signature_bytes=size) for size in (2000, 8000)] == [3, 4]


def test_samples_and_summaries_mark_what_is_modelled(fetches):
    assert fetches.only("group", suite="paper") == "x25519_mykem"
    assert fetches.only("modelled", suite="paper") == "mykem, mysig"
    assert list(fetches.run.summary().modelled.notna()) == list(fetches.run.summary().suite == "paper")


def test_the_flight_model_knows_early_data(fetches):
    for result in (each for each in StoredRun(fetches.directory).results if each.cell.suite.resume):
        end = model_of(result.cell, result.recording).play().end
        assert end.round_trips_ms == RTT_MS * (2 if result.cell.suite.early_data else 3)


@pytest.mark.exhaustive
def test_all_cells_of_a_run_have_the_libssl_that_compresses_and_only_some_use_it(measure, tmp_path):
    twin = {"like": str(ROOT / "experiments/typical-chain.pem"), "sig": "mldsa44"}
    sweep = Sweep(tmp_path, tls=twin | {"compression": "zstd"}, mode=["live", "replay"], samples=5)
    sweep.run()
    # Only cells without compression are left to measure.
    sweep.experiment["tls"]["compression"] = ["zstd", "none"]
    sweep.run()
    first, second = sweep.manifest["parts"]
    assert first["toolchain"] == second["toolchain"] and "zstd" in second["versions"]["libssl"]
    usual, rows = measure(tls=twin, samples=5), load(sweep.out).samples
    assert "libssl" not in usual.manifest["parts"][0]["versions"]
    for column in ("bytes_sent", "bytes_received"):
        assert set(rows.query("compression == 'none'")[column]) == {usual.only(column)}
    assert rows.query("compression == 'zstd'").bytes_received.max() < usual.only("bytes_received") - 300


@pytest.mark.exhaustive
@pytest.mark.parametrize("protocol", ["tls", "quic"])
def test_a_cell_whose_chain_does_not_shrink_is_ok(measure, protocol):
    tls = {"sig": "mldsa44 > mldsa44 > mldsa44", "scts": 2, "compression": "zstd"}
    run = measure(tls=tls, protocol=protocol, samples=5)
    (entry,) = run.run.manifest["cells"].values()
    assert entry["state"] == "ok" and "zstd saves nothing" in entry["remarks"][0]


def test_a_root_that_is_sent_costs_its_round_trip(measure, tmp_path):
    whole = ROOT / "tests/certificates/chains/root-sent.pem"
    (tmp_path / "leaf.pem").write_bytes(site_chain.to_pem(site_chain.read_certificates(whole)[:1]))
    tls = [{"name": "root", "like": str(whole)}, {"name": "leaf", "like": str(tmp_path / "leaf.pem")}]
    run = measure(link={"rtt": f"{RTT_MS}ms"}, tls=tls, samples=5)
    assert run.only("bytes_received", suite="root") - run.only("bytes_received", suite="leaf") == 5499 + 5
    assert [run.fastest("handshake_ms", suite=name) // RTT_MS for name in ("leaf", "root")] == [2, 3]


@pytest.mark.exhaustive
def test_early_data_survives_loss(measure):
    tls, link = {"resume": True, "early_data": True}, {"rtt": "20ms", "loss": "10%"}
    workload = {"kind": "fetch", "size": "20kB"}
    lossy = measure(
        link=link, mode=["live", "replay"], tls=tls, workload=workload, samples=400, timeout="10s"
    )
    assert set(lossy.samples().outcome) <= {"ok", "timeout", "unfinished"}


@pytest.mark.parametrize(
    ("suite", "keys"),
    [
        ("X25519MLKEM768+mldsa44", {}),
        *(
            pytest.param(*each, marks=pytest.mark.exhaustive)
            for each in [
                ("X25519+ecdsa-p256", {}),
                ("X25519MLKEM768+mldsa65 > mldsa65 > mldsa65", {"tls": {"scts": 2}}),
                ("X25519MLKEM768+mldsa44", {"tcp": {"initcwnd": 30}, "link": {"mtu": 1280}}),
                ("p256_frodo640aes+rsa2048", {"tls": {"padding": 500}}),
                ("X25519MLKEM768+mldsa44", {"tls": {"mtc": "standalone"}}),
            ]
        ),
        # Other work would double its time to sign, which could pass for a round trip.
        pytest.param("X25519MLKEM768+slhdsasha2128f", {}, marks=[pytest.mark.quiet, pytest.mark.exhaustive]),
    ],
)
def test_headroom_is_where_the_step_is(measure, suite, keys):
    flags = [
        word for section in keys.values() for key, value in section.items() for word in (f"--{key}", value)
    ]
    done = pqtestbed("headroom", suite, *flags, "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    found, tls = json.loads(done.stdout), dict(zip(("kex", "sig"), suite.split("+"), strict=True))
    own = keys.get("tls", {}).get("padding", 0)
    paddings = [own, own + found["bytes"] - 40, own + found["bytes"] + 40]
    sections = {"link": {"rtt": f"{RTT_MS}ms"} | keys.get("link", {}), "tls": tls | keys.get("tls", {})}
    sections["tls"]["padding"] = paddings
    run = measure(**keys | sections, samples=8)
    # Not the fastest: now and then a long flight is cut into fewer packets, and stays under the step.
    plain, *others = (run.samples(padding_bytes=size)["handshake_ms"].median() for size in paddings)
    assert (found["format"], [round((time - plain) / RTT_MS) for time in others]) == (1, [0, 1])


def test_headroom_says_why_it_has_no_figure():
    done = pqtestbed("headroom", "X25519", "--resume")
    assert done.returncode == 1 and "no certificate to grow" in done.stdout


@pytest.mark.exhaustive
def test_headroom_gives_no_figure_that_computing_would_blur(tmp_path):
    (path := tmp_path / "slow.yaml").write_text(json.dumps({"schemes": {"slow": SLOW}}))
    done = pqtestbed("headroom", "X25519+slow", "--schemes", path, "--json")
    assert (done.returncode, json.loads(done.stdout)["bytes"]) == (1, None) and "stand out" in done.stdout
