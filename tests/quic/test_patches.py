"""Each of our changes to other people's sources does something that fails without it."""

import itertools

import pytest
from support import ROOT
from support.quic import Relay, connect, losing_servers
from support.quic import cell_of as usual_cell_of

from pqtestbed import toolchain
from pqtestbed.toolchain import cmake, patches, quic
from pqtestbed.toolchain.openssl import find_stack

TWIN = {"like": str(ROOT / "experiments/typical-chain.pem"), "sig": "mldsa44", "compression": "zlib"}
NO_FIRST_TIMEOUT = {"initial_rtt": "5s"}
SCHEMES = {
    "mysig": {"kind": "sig", "public_key": 32, "signature": 60_000, "sign": 0, "verify": 0},
    "mykem": {"kind": "kex", "public_key": 30_000, "ciphertext": 32}
    | {"keygen": 0, "encapsulate": 0, "decapsulate": 0},
    "longreply": {"kind": "kex", "public_key": 32, "ciphertext": 20_000}
    | {"keygen": 0, "encapsulate": 0, "decapsulate": 0},
}


def cell_of(quic=None, **experiment):
    """The checks count datagrams of this size, in less time than this first timeout."""
    return usual_cell_of(quic={"datagram": 1200, "initial_rtt": "333ms"} | (quic or {}), **experiment)


def survives_loss_of(side, number, cell, change):
    relay = Relay(0.02, lambda each: (each.is_upwards, each.number) == (side == "client", number))
    return connect(cell, relay=relay, timeout_s=4, change=change).outcome == "ok"


def after_silence(heard, change, **experiment):
    """What passes in half a second, if only so many of the client's datagrams get through."""
    relay = Relay(drops=lambda each: each.is_upwards and each.number >= heard)
    connect(cell_of(**experiment), relay=relay, timeout_s=0.5, change=change)
    return relay


def resends_server_hello(change):
    """The server never stands still until its timeout, which takes three round trips."""
    relay = losing_servers(0, 0.2)
    sample = connect(cell_of(tls={"padding": "20kB"}, quic={"retry": True}), relay=relay, change=change)
    waits_s = [later.at_s - each.at_s for each, later in itertools.pairwise(relay.full())]
    return sample.outcome == "ok" and max(waits_s) < 2 * relay.rtt_s


def probes_with_data(change):
    """The end of the ServerHello is lost, and so is all that the client says after its hello."""
    relay, cell = losing_servers(1, 0.02, heard=2), cell_of(quic={"initial_rtt": "50ms"})
    return connect(cell, relay=relay, timeout_s=3, change=change).outcome == "ok"


def answers_probes(change):
    """A ServerHello outgrows the window, and the client's acknowledgements of that window are lost."""

    def drops(each):
        return each.is_upwards and each.number >= 2 and each.at_s < relay.sent_by("client")[2].at_s + 0.04

    relay = Relay(0.05, drops)
    cell = cell_of(schemes=SCHEMES, tls={"kex": "longreply"}, quic={"retry": True} | NO_FIRST_TIMEOUT)
    return connect(cell, relay=relay, timeout_s=3, change=change).outcome == "ok"


def repeats_hello(change):
    cell = cell_of(tls={"kex": "X25519", "padding": "2kB"}, quic=NO_FIRST_TIMEOUT)
    return connect(cell, relay=losing_servers(0, 0.02), timeout_s=3, change=change).outcome == "ok"


def keeps_early_packets(change):
    """The server has to repeat little more than the one that was lost."""
    relay, cell = (
        losing_servers(0, 0.05),
        cell_of(tls={"padding": "30kB"}, quic={"initcwnd": 40, "retry": True}),
    )
    sample = connect(cell, relay=relay, change=change)
    return sample.outcome == "ok" and sum(each.size for each in relay.full()) < 1.5 * sample.bytes_received


def sets_servers_window(change):
    relay = after_silence(4, change, tls={"padding": "10kB"}, quic={"initcwnd": 4, "retry": True})
    return len(relay.full()) == 4


def sets_servers_rtt(change):
    relay = after_silence(4, change, tls={"padding": "20kB"}, quic={"initial_rtt": "20ms", "retry": True})
    # Its window lets 11 out, and each timeout two more.
    return len(relay.full()) > 11


def takes_large_client_flights(change):
    cell = cell_of(schemes=SCHEMES, tls={"client_sig": "mysig"}, quic={"initcwnd": 200})
    return survives_loss_of("client", 4, cell, change)


def takes_large_server_flights(change):
    return survives_loss_of(
        "server", 6, cell_of(tls={"padding": "100kB"}, quic={"initcwnd": 200, "retry": True}), change
    )


def compresses(change):
    return connect(cell_of(tls=TWIN), change=change).outcome == "ok"


def sets_clients_window(change):
    return len(after_silence(0, change, tls={"kex": "p256_frodo640aes"}, quic={"initcwnd": 4}).seen) == 4


def sends_a_plain_hello(change):
    return len(after_silence(0, change, tls={"hello": 2286}).seen) == 2


def waits_for_compute(change):
    """The last of the hello's 27 datagrams goes unanswered. Other work only adds to the wait for it."""
    cell, waits_s = cell_of(schemes=SCHEMES, tls={"kex": "mykem"}, quic={"initcwnd": 40}), []
    for _ in range(3):
        relay = Relay(0.04, lambda each: each.is_upwards and each.number == 26)
        connect(cell, relay=relay, change=change)
        sent = relay.sent_by("client")
        waits_s.append(sent[27].at_s - sent[0].at_s)
    return min(waits_s) > 0.04 + 0.02


def probes_sooner(change):
    """Only the ServerHello gets through, and gives the client one RTT. Other work only adds to its wait."""
    cell, waits_s = cell_of(tls={"kex": "X25519", "padding": "5kB"}), []
    for _ in range(2):
        relay = Relay(0.1, lambda each: not each.is_upwards and each.number > 0)
        connect(cell, relay=relay, timeout_s=0.6, change=change)
        _, answer, probe, *_ = relay.sent_by("client")
        waits_s.append(probe.at_s - answer.at_s)
    return 0.19 < min(waits_s) < 0.28


CHECKS = {
    "ngtcp2-probe-sooner": probes_sooner,
    "nginx-resend-server-hello": resends_server_hello,
    "nginx-probe-with-data": probes_with_data,
    "nginx-answer-probes": answers_probes,
    "nginx-initial-window": sets_servers_window,
    "nginx-initial-rtt": sets_servers_rtt,
    "nginx-large-flights": takes_large_client_flights,
    "nginx-compress-certificates": compresses,
    "ngtcp2-initial-window": sets_clients_window,
    "ngtcp2-large-flights": takes_large_server_flights,
    "ngtcp2-plain-hello": sends_a_plain_hello,
    "ngtcp2-wait-for-compute": waits_for_compute,
    "ngtcp2-repeat-hello": repeats_hello,
    "ngtcp2-keep-early-packets": keeps_early_packets,
    "libssl-compress-every-certificate": compresses,
}


def test_every_patch_has_a_check():
    assert set(CHECKS) == {path.stem for path in (ROOT / "native/patches").iterdir()}


def with_builds_marked(name):
    return pytest.param(name, marks=pytest.mark.exhaustive) if CHECKS[name] is compresses else name


@pytest.mark.parametrize("name", [with_builds_marked(name) for name in CHECKS])
def test_it_holds_with_the_patch(name):
    assert CHECKS[name](None)


@pytest.fixture(scope="module")
def own_build(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("quic")
    return prefix, quic.configure_libraries(find_stack(), prefix)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", [name for name in CHECKS if not name.startswith("libssl")])
def test_it_fails_without_the_patch(own_build, tmp_path, name):
    """Only its last hunk is undone. Those before it may declare what our own code uses."""
    (prefix, trees), project = own_build, name.partition("-")[0]
    whole, last = (ROOT / f"native/patches/{name}.patch").read_text(), tmp_path / "last.patch"
    heading, *hunks = whole[whole.rindex("\n--- ") :].split("\n@@ ")
    last.write_text(f"{heading}\n@@ {hunks[-1]}")
    patches.apply(last, trees[project], "--reverse")
    try:
        cmake.build(prefix / "work/build", what=f"all but {name}")
    finally:
        patches.apply(last, trees[project])
    quic.build_drivers(find_stack(), prefix, tmp_path)
    programs = {"nginx": prefix / "bin/nginx", "drivers": tmp_path / "lib/quic.so"}
    if CHECKS[name] is compresses:
        quic.copy_onto(toolchain.ensure(compresses=True).prefix, programs["nginx"], tmp_path / "copy")
        programs["nginx"] = tmp_path / "copy/bin/nginx"
    assert not CHECKS[name]((programs, {}))


@pytest.mark.exhaustive
def test_libssl_compresses_no_such_chain_without_its_patch(monkeypatch):
    real = patches.patches_of
    monkeypatch.setattr(
        patches, "patches_of", lambda *projects: [] if "libssl" in projects else real(*projects)
    )
    assert not compresses(None)
