"""Each end's window and initial RTT, and what follows from a first timeout that is shorter than the RTT."""

import json

import pytest
from support import pqtestbed
from support.quic import Relay, cell_of, connect

from pqtestbed.flights import model_of
from pqtestbed.model import NS_PER_S, rules
from pqtestbed.tools import headroom

SLOW = {"initial_rtt": "5s"}


def until_silence(heard, tls, quic):
    """What passes in 0.4 s, if only so many of the client's datagrams get through."""
    relay = Relay(drops=lambda each: each.is_upwards and each.number >= heard)
    connect(cell_of(tls=tls, quic=quic), relay=relay, timeout_s=0.4)
    return relay


def clients_datagrams(quic):
    """Of a hello of 19, to a server that hears none."""
    return len(until_silence(0, {"kex": "frodo1344aes"}, quic).seen)


def servers_datagrams(quic):
    """Of a flight of 10, to a client that is silent after its second hello."""
    return len(until_silence(4, {"padding": "10kB"}, quic | {"retry": True}).full())


@pytest.mark.parametrize(("end", "other"), [("client", "server"), ("server", "client")])
def test_a_window_acts_on_its_own_end_only(end, other):
    quic = SLOW | {"initcwnd": 6, f"initcwnd_{end}": 4}
    assert {"client": clients_datagrams(quic), "server": servers_datagrams(quic)} == {end: 4, other: 6}


@pytest.mark.parametrize(("end", "other"), [("client", "server"), ("server", "client")])
def test_an_initial_rtt_acts_on_its_own_end_only(end, other):
    """Only a timeout lets more than the window out."""
    quic = SLOW | {"initcwnd": 6, f"initial_rtt_{end}": "30ms"}
    sent = {"client": clients_datagrams(quic), "server": servers_datagrams(quic)}
    assert sent[end] > sent[other] == 6


def recording(page_bytes=None, hello_bytes=1400, signing_ms=0):
    sizes = [("client", hello_bytes, 0), ("server", 34_000, signing_ms), ("client", 52, 0)]
    if page_bytes is not None:
        sizes += [("client", 50, 0), ("server", page_bytes, 0)]
    flights = [{"sender": sender, "bytes": size, "compute_ms": ms} for sender, size, ms in sizes]
    return {"handshake_flights": 3, "flights": flights}


@pytest.mark.parametrize(
    ("source", "flights", "applies"),
    [
        ({"link": {"rtt": "290ms"}}, {}, True),
        ({"link": {"rtt": "310ms"}}, {}, False),
        ({"link": {"rtt": "310ms"}, "quic": {"retry": True}}, {}, False),
        ({"link": {"rtt": "900ms"}, "quic": {"initial_rtt_client": "333ms"}}, {}, True),
        ({"link": {"rtt": "70ms"}, "quic": {"initial_rtt_server": "20ms"}}, {}, False),
        ({"link": {"rtt": "250ms", "rate": "100kbit"}}, {}, False),
        ({"link": {"rtt": "250ms"}}, {"hello_bytes": 300, "signing_ms": 100}, False),
        ({"workload": "fetch"}, {"page_bytes": 100_000}, True),
        ({"workload": "fetch", "server": {"build": "stock"}}, {"page_bytes": 30_000}, True),
        ({"workload": "fetch", "server": {"build": "stock"}}, {"page_bytes": 100_000}, False),
    ],
)
def test_the_model_claims_nothing_of_what_it_lacks(source, flights, applies):
    assert bool(model_of(cell_of(**source), recording(**flights))) == applies


@pytest.mark.exhaustive
@pytest.mark.parametrize("build", ["patched", "stock"])
@pytest.mark.parametrize(("initial_rtt", "quarters"), [("100ms", {3 + 4 * 4, 5 * 4}), ("333ms", {3 * 4})])
def test_a_repeated_hello_costs_the_same_with_either_build(build, initial_rtt, quarters):
    """In quarters of the RTT. Each hello starts a train of acknowledgements, and either can be the last."""
    cell = cell_of(server={"build": build}, tls={"padding": "32kB"}, quic={"initial_rtt_client": initial_rtt})
    sample = connect(cell, relay=Relay(0.4))
    assert (sample.handshake_ns - sample.started_ns) // (0.1 * NS_PER_S) in quarters


@pytest.mark.parametrize(("rtt", "has_figure"), [("290ms", True), ("300ms", False)])
def test_headroom_has_no_figure_beyond_the_first_timeout(rtt, has_figure):
    assert (not rules.why_not(cell_of(link={"rtt": rtt}), rules.HEADROOM)) == has_figure


def test_headroom_probes_within_the_first_timeouts():
    probe = headroom._probe_of(cell_of(link={"rtt": "10ms"}, quic={"initial_rtt": "5ms"}))
    assert min(probe.quic.first_timeouts_ns) > headroom._LONGEST_RTT_NS


@pytest.mark.exhaustive
@pytest.mark.namespaces
def test_headroom_is_that_of_the_link_and_not_of_its_probe():
    def found(*flags):
        done = pqtestbed("headroom", "X25519MLKEM768", "--protocol", "quic", "--json", *flags)
        return [row["bytes"] for row in json.loads(done.stdout)["headroom"]]

    usual, beyond = found("--rtt", "10ms", "--rtt", "400ms")
    (hasty,) = found("--rtt", "10ms", "--initial-rtt", "5ms")
    assert beyond is None and abs(hasty - usual) <= 2 * headroom.RESOLUTION_BYTES
