"""One lost packet costs a few round trips, whichever it is."""

import pytest
from support import ROOT
from support.quic import Relay, cell_of, connect, connect_each

RTT_S = 0.2
# The worst is the end of a ServerHello, at eight. A browser's first probe comes before the server's timeout,
# so the bytes that it allows go to new data. The second brings the repeat, and the window costs two more.
MOST_ADDED_ROUND_TRIPS = 8.5
TWIN = {"like": str(ROOT / "experiments/typical-chain.pem"), "sig": "mldsa44", "hello": "browser"}


def slow(*values, id):
    return pytest.param(*values, id=id, marks=pytest.mark.exhaustive)


def losing(lost):
    return Relay(RTT_S, lambda each: (each.is_upwards, each.number) == (lost.is_upwards, lost.number))


@pytest.mark.parametrize(
    ("tls", "quic", "round_trips"),
    [
        pytest.param(TWIN, {"initcwnd": 30}, 2, id="twin"),
        slow({}, {}, 1, id="hybrid"),
        slow({"padding": "33kB"}, {}, 3, id="34kB"),
        slow({"padding": "33kB"}, {"initcwnd": 40}, 2, id="34kB-wide"),
        slow({"padding": "33kB"}, {"retry": True}, 3, id="34kB-retry"),
        slow({"kex": "frodo1344aes"}, {}, 3, id="frodo"),
    ],
)
def test_each_packet_of_a_handshake_is_lost_in_turn(tls, quic, round_trips):
    # So long that nothing may wait for the first timeout.
    cell, whole = cell_of(tls=tls, quic=quic | {"initial_rtt": "5s"}), Relay(RTT_S)
    assert connect(cell, relay=whole, timeout_s=(round_trips + 1) * RTT_S).outcome == "ok"

    relays = [losing(each) for each in whole.seen]
    samples = connect_each(cell, relays, timeout_s=(round_trips + MOST_ADDED_ROUND_TRIPS) * RTT_S)
    assert [lost for lost, sample in zip(whole.seen, samples, strict=True) if sample.outcome != "ok"] == []
    assert max(len(relay.full()) for relay in relays) <= 2 * len(whole.full()) + 2


def test_a_probe_carries_the_end_of_a_page_too():
    """The answer to the request is lost, and the server hears nothing more."""
    relay = Relay(0.05, lambda each: each.number >= 3 if each.is_upwards else each.number == 1)
    assert connect(cell_of(tls={"kex": "X25519"}), page=1, relay=relay, timeout_s=3).outcome == "ok"
