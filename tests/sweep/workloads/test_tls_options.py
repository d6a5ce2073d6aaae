"""Every `tls.*` key shows in the samples, live and in replay."""

import os

import pytest
from support.sweeps import COUNTABLE_RTT_MS

pytestmark = pytest.mark.namespaces

RTT_MS = COUNTABLE_RTT_MS
MLDSA44_SIGNATURE, MLDSA44_KEY = 2420, 1312
SUITES = {
    "plain": {},
    "hybrid": {"kex": "p256_frodo640aes", "sig": "p256_mldsa44"},
    "mixed chain": {"sig": "mldsa44 > ed25519 > ecdsa-p256"},
    "scts": {"sig": "mldsa44 > ed25519 > ecdsa-p256", "scts": 2},
    "padding": {"padding": "3000B"},
    "mutual": {"client_sig": "mldsa44"},
    "retry": {"kex": "X25519MLKEM768", "first_share": "X25519"},
    "resumed": {"sig": "mldsa44", "resume": True},
    "cipher": {"cipher": "TLS_CHACHA20_POLY1305_SHA256"},
}


@pytest.fixture(scope="module")
def options(measure):
    suites = [{"name": name, "kex": "X25519", "sig": "ed25519", **keys} for name, keys in SUITES.items()]
    return measure(link={"rtt": f"{RTT_MS}ms"}, mode=["live", "replay"], tls=suites, samples=15)


@pytest.fixture(params=["live", "replay"])
def mode(request):
    return request.param


def extra_bytes(options, column, suite, mode, over="plain"):
    sizes = (options.samples(suite=name, mode=mode)[column].median() for name in (suite, over))
    return next(sizes) - next(sizes)


@pytest.mark.parametrize("suite", SUITES)
def test_each_sample_says_what_it_negotiated(options, suite, mode):
    cell = {"suite": suite, "mode": mode}
    assert len(options.samples(**cell)) == 15
    assert options.only("outcome", **cell) == "ok"
    assert options.only("group", **cell) == SUITES[suite].get("kex", "X25519")
    assert options.only("hello_retry", **cell) == (suite == "retry")
    assert options.only("resumed", **cell) == (suite == "resumed")


@pytest.mark.parametrize("suite", SUITES)
def test_replay_moves_the_bytes_of_a_live_handshake(options, suite):
    for column in ("bytes_sent", "bytes_received"):
        live, replay = (
            options.samples(suite=suite, mode=mode)[column].median() for mode in ("live", "replay")
        )
        assert abs(live - replay) <= 2  # ECDSA's signatures vary that much


@pytest.mark.parametrize("suite", SUITES)
def test_round_trips(options, suite, mode):
    # The hybrid's reply is larger than the initial window.
    expected = 3 if suite in ("retry", "hybrid") else 2
    assert options.fastest("handshake_ms", suite=suite, mode=mode) // RTT_MS == expected


def test_nagles_algorithm_adds_nothing(options, mode):
    assert options.fastest("handshake_ms", suite="plain", mode=mode) < 2 * RTT_MS + 30


def test_a_chain_is_sent_without_its_root(options, mode):
    # The root's signature on the intermediate is there, and its key is not.
    extra = extra_bytes(options, "bytes_received", "mixed chain", mode)
    assert MLDSA44_SIGNATURE < extra < MLDSA44_SIGNATURE + MLDSA44_KEY


def test_scts_weigh_as_much_as_the_roots_signatures(options, mode):
    extra = extra_bytes(options, "bytes_received", "scts", mode, over="mixed chain")
    assert 0 < extra - 2 * (MLDSA44_SIGNATURE + 49) < 40  # the extension's own header


def test_padding_adds_exactly_its_bytes(options, mode):
    assert extra_bytes(options, "bytes_received", "padding", mode) == 3000


def test_mutual_tls_sends_a_certificate_and_waits_for_the_verdict(options, mode):
    assert extra_bytes(options, "bytes_sent", "mutual", mode) > MLDSA44_KEY + 2 * MLDSA44_SIGNATURE
    assert options.fastest("first_byte_ms", suite="mutual", mode=mode) // RTT_MS == 3


def test_a_resumed_handshake_has_no_certificate(options, mode):
    assert options.samples(suite="resumed", mode=mode)["bytes_received"].max() < 300


def test_the_cipher_sets_the_length_of_finished(options, mode):
    for column in ("bytes_sent", "bytes_received"):
        assert extra_bytes(options, column, "cipher", mode) == 32 - 48  # SHA-256 in place of SHA-384


def test_the_users_openssl_settings_have_no_effect(options, measure, tmp_path):
    (tmp_path / "openssl.cnf").write_text(
        "openssl_conf = init\n[init]\nssl_conf = ssl\n[ssl]\nsystem_default = all\n"
        "[all]\nGroups = P-384\nMaxProtocol = TLSv1.2\nOptions = -MiddleboxCompat\n"
    )
    # Python has no use for this library, and a preflight that was given it would record nothing.
    (tmp_path / "flight_recorder.so").write_text("not a library")
    steering = {"OPENSSL_CONF": str(tmp_path / "openssl.cnf"), "LD_LIBRARY_PATH": str(tmp_path)}
    steered = measure(tls={"kex": "X25519", "sig": "ed25519"}, samples=5, env=os.environ | steering)
    for column in ("outcome", "group", "bytes_sent", "bytes_received"):
        assert steered.only(column) == options.only(column, suite="plain")


@pytest.mark.exhaustive
def test_a_deployed_mldsa_chain_needs_a_larger_initial_window(measure):
    chain = measure(
        link={"rtt": f"{RTT_MS}ms"},
        tcp={"initcwnd": [10, 20]},
        mode=["live", "replay"],
        tls={"sig": "mldsa65 > mldsa65 > mldsa65", "scts": 2},
        samples=10,
    )
    for mode in ("live", "replay"):
        times = [chain.fastest("handshake_ms", initcwnd=window, mode=mode) for window in (10, 20)]
        assert [time // RTT_MS for time in times] == [3, 2]
