"""What the first flights hold, and how much of them each end may send."""

import pytest
from support.sweeps import Sweep

from pqtestbed import load
from pqtestbed.analysis.stats.stored_run import StoredRun
from pqtestbed.config import load_experiment
from pqtestbed.flights import model_of

RTT_MS, PAYLOAD_BYTES = 100, 1448


@pytest.mark.namespaces
@pytest.mark.exhaustive
def test_a_browsers_hello_spans_two_packets_with_ml_kem_and_a_size_is_met_to_the_byte(tmp_path):
    tls = [
        {"kex": ["X25519", "X25519MLKEM768"], "hello": ["minimal", "browser"]},
        {"hello": 3000, "resume": [False, True]},
        {"hello": 500},
        {"hello": "browser", "first_share": "X25519"},
        {"hello": "browser", "first_share": "X25519MLKEM768", "kex": "X25519", "sig": "rsa2048"},
    ]
    (sweep := Sweep(tmp_path, tls=tls, samples=3)).run()
    plain, browser, hybrid, hybrid_browser, *padded, larger, _, _ = (
        result.recording["flights"][0]["bytes"] for result in StoredRun(sweep.out).results
    )
    assert plain + 300 < browser < hybrid < PAYLOAD_BYTES and hybrid_browser == 1970
    # ML-KEM's key, and a second X25519 share.
    assert hybrid_browser - browser == pytest.approx(1216 + 4, abs=4)
    assert (padded, larger) == ([3000, 3000], hybrid)
    assert set(sweep.valid().outcome) == {"ok"} and sweep.valid().hello_retry.sum() == 2 * 3


# Frodo's hello takes 7 packets. The server's flight then takes 50, or 22.
WIDE = [
    ({"initcwnd": 100}, 3),
    ({"initcwnd": 100, "initrwnd": 100}, 2),
    ({"initcwnd_client": 5, "initcwnd_server": 100, "initrwnd": 100}, 3),
    ({"initcwnd_client": 100, "initcwnd_server": 40, "initrwnd": 100}, 3),
]
NARROW = [({"initcwnd": 100}, 2), ({"initcwnd": 100, "initrwnd": 15}, 3)]


@pytest.mark.exhaustive
@pytest.mark.namespaces
@pytest.mark.parametrize(("padding", "round_trips"), [("60kB", WIDE), ("20kB", NARROW)])
def test_each_end_has_its_own_window_and_the_model_knows_it(tmp_path, padding, round_trips):
    tls, tcp = {"kex": "frodo640aes", "padding": padding}, [tcp for tcp, _ in round_trips]
    (sweep := Sweep(tmp_path, link={"rtt": f"{RTT_MS}ms"}, tls=tls, tcp=tcp, samples=5)).run()
    assert (load(sweep.out).summary().p50_ms // RTT_MS).tolist() == [count for _, count in round_trips]
    for result, (_, count) in zip(StoredRun(sweep.out).results, round_trips, strict=True):
        assert model_of(result.cell, result.recording).play().end.round_trips_ms == count * RTT_MS


def test_an_ends_window_follows_initcwnd_unless_it_is_given():
    plain, wide = load_experiment({"tcp": {"initcwnd_server": [10, 24]}}).cells
    assert [wide.columns()[f"initcwnd_{end}"] for end in ("client", "server")] == [10, 24]
    assert plain == load_experiment({}).cells[0]
