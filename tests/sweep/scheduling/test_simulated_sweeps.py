"""Whole sweeps on a fake clock, against a machine whose true times are known."""

import itertools

import pytest
from support import within_binomial_bounds
from support.simulation import PACKETS, SimulatedRun

from pqtestbed.model import NS_PER_MS

OK = ("ok", None)
# Two round trips, and the compute time.
TRUE_MS = 41


def test_a_quiet_machine_gives_the_true_times_and_just_the_samples_asked_for(tmp_path):
    link, tls = {"rtt": "20ms", "loss": ["0%", "10%"]}, {"kex": ["X25519", "X448"]}
    run = SimulatedRun(tmp_path, link=link, tls=tls, samples=500, timeout="1.5s").measure()
    assert run.all_ok and run.states == [OK] * 4
    rows = run.valid()
    assert list(rows.groupby("cell").size()) == [500] * 4
    assert rows.query("loss_pct == 0").handshake_ms.median() == TRUE_MS
    lossy = rows.query("loss_pct == 10")
    assert within_binomial_bounds((lossy.handshake_ms < 100).sum(), 1000, 0.9**PACKETS)
    assert within_binomial_bounds((lossy.outcome == "timeout").sum(), 1000, 1 - 0.9**4 - 4 * 0.1 * 0.9**3)
    assert len(run.rows()) == sum(link.rtt_ns == 20 * NS_PER_MS for link, *_ in run.host.attempts)


def test_cells_are_interleaved_in_an_order_that_follows_the_seed(tmp_path):
    def order(name, seed):
        link = {"rtt": ["10ms", "20ms", "30ms", "40ms"]}
        return list(SimulatedRun(tmp_path / name, link=link, samples=100, seed=seed).measure().rows().rtt_ms)

    first = order("first", 1)
    assert first == order("again", 1) != order("other", 2)
    rounds = [tuple(first[at : at + 4]) for at in range(0, 400, 4)]
    assert all(len(set(each)) == 4 for each in rounds) and len(set(rounds)) > 10


def test_the_pace_settles_below_an_overload_that_the_plan_did_not_expect(tmp_path):
    """It can do 250 a second, and the plan allows 1,400."""
    run = SimulatedRun(tmp_path, samples=6000).measure(hidden_ms=3)
    rows = run.rows()
    assert run.states == [OK] and not rows.valid.all()
    assert run.valid().handshake_ms.median() < TRUE_MS + 3 + 1
    assert run.valid().handshake_ms.quantile(0.95) < TRUE_MS + 3 + 3
    late = rows.query("started_s > started_s.max() - 10")
    assert 150 < len(late) / 10 < 250 and late.valid.mean() > 0.7


def test_a_stall_voids_by_start_time_and_its_attempts_are_made_again(tmp_path):
    run = SimulatedRun(tmp_path, samples=3000, timeout="1s").measure(stalls=[(5, 5.5)])
    rows = run.rows()
    assert run.states == [OK] and rows.valid.sum() == 3000
    assert not rows[rows.started_s.between(4.9, 5.5)].valid.any()
    assert run.valid().handshake_ms.max() < TRUE_MS + 10
    voided = rows.query("not valid and started_s < 7")
    assert voided.handshake_ms.max() > 500 and (voided.handshake_ms == TRUE_MS).sum() > 20
    assert voided.started_s.min() > 2.5


def test_drift_within_the_tolerance_meets_all_cells_alike(tmp_path):
    run = SimulatedRun(tmp_path, tls={"kex": ["X25519", "X448"]}, samples=1500)
    run.measure(slowness=lambda seconds: 1 + min(0.4, seconds / 25))
    times = run.valid().groupby("kex").handshake_ms
    assert run.states == [OK] * 2
    assert times.min().max() < TRUE_MS + 0.15 and times.median().min() > TRUE_MS + 0.2
    assert times.median().max() - times.median().min() < 0.02


def test_a_cpu_that_is_shared_never_counts_and_can_be_resumed(tmp_path):
    run = SimulatedRun(tmp_path, samples=3000, timeout="1s").measure(
        slowness=lambda seconds: 1 if seconds < 5 else 3
    )
    ((state, reason),) = run.states
    assert (run.all_ok, state) == (False, "invalid") and "stop other work" in reason
    assert run.valid().started_s.max() < 5
    assert 30 < run.host.seconds < 60
    assert run.measure(unix_s=1_800_000_100).states == [OK] and len(run.valid()) == 3000


def test_a_spell_of_noise_is_waited_out(tmp_path):
    run = SimulatedRun(tmp_path, samples=2000).measure(slowness=lambda seconds: 3 if 4 < seconds < 24 else 1)
    assert run.states == [OK]
    assert not run.valid().started_s.between(4, 23).any()


def test_a_machine_that_is_uneven_from_the_start_gives_no_samples(tmp_path):
    uneven = itertools.cycle([1, 9])
    run = SimulatedRun(tmp_path, samples=100).measure(
        slowness=lambda seconds: next(uneven) if seconds > 0.2 else 1
    )
    ((state, reason),) = run.states
    assert state == "invalid" and "uneven even when measured alone" in reason
    assert run.rows() is None and not run.rows("controls").valid.any()


def test_a_heavy_suite_has_time_slices_of_its_own(tmp_path):
    run = SimulatedRun(tmp_path, tls={"kex": ["X25519", "X448"]}, samples=600).measure(
        compute_ms={"X448": 30}
    )
    assert run.states == [OK] * 2
    assert (run.rows().kex != run.rows().kex.shift()).sum() < 6
    assert run.valid().query("kex == 'X25519'").handshake_ms.max() < TRUE_MS + 10


@pytest.mark.parametrize("rtts_ms", [[100], [600], [20, 80, 200]])
def test_our_own_attempts_do_not_meet_at_a_server_that_computes_for_long(tmp_path, rtts_ms):
    run = SimulatedRun(tmp_path, link={"rtt": [f"{ms}ms" for ms in rtts_ms]}, samples=100)
    rows = run.measure(compute_ms={"X25519": 20}, hello_rtts=1.5).rows()
    assert run.states == [OK] * len(rtts_ms) and rows.valid.all()
    assert (rows.handshake_ms - 2 * rows.rtt_ms).max() == pytest.approx(20)


def test_heavy_suites_of_like_weight_are_interleaved(tmp_path):
    run = SimulatedRun(tmp_path, tls={"kex": ["X25519", "X448"]}, samples=60)
    order = run.measure(compute_ms={"X25519": 25, "X448": 30}).rows().kex
    assert (order != order.shift()).sum() > 60


def test_a_lane_with_state_carries_one_connection_at_a_time(tmp_path):
    link = {"rtt": "200ms", "rate": "1Mbit", "loss": "10%"}
    run = SimulatedRun(tmp_path, link=link, samples=400, timeout="1.5s").measure()
    assert run.states == [OK]
    free_ns, rested = {}, 0
    for _, address, sample, closed_ns in (each for each in run.host.attempts if each[0].rate_up_bps):
        assert sample.started_ns >= free_ns.get(address, 0)
        rested += sample.outcome != "ok"
        free_ns[address] = closed_ns + (200 if sample.outcome == "ok" else 5200) * NS_PER_MS
    assert rested and len(free_ns) == 64


@pytest.mark.parametrize("estimator", [{"estimator": "direct"}, {}], ids=["direct", "pooled"])
def test_a_budget_goes_to_the_widest_interval_and_is_spent_once(tmp_path, estimator):
    link = {"rtt": "20ms", "loss": ["0%", "16%"]}
    run = SimulatedRun(tmp_path, link=link, budget="15s", timeout="2s", **estimator).measure()
    counts = run.valid().groupby("loss_pct").size()
    # Unless it is told not to, it pools, and so adds a loss rate.
    assert list(counts.index) == ([0, 16] if estimator else [0, 16, 20])
    assert counts.drop(0).sum() > 2 * counts[0] > 0
    assert 13 < run.host.seconds < 16
    assert not run.measure(unix_s=1_800_000_100).host.attempts and set(run.states) == {OK}


def test_a_budget_that_is_raised_a_little_is_spent(tmp_path):
    run = SimulatedRun(tmp_path, budget="60s", timeout="1s").measure(compute_ms={"X25519": 5})
    run.experiment["budget"] = "85s"
    assert 23 < run.measure(compute_ms={"X25519": 5}, unix_s=1_800_001_000).host.seconds < 28


def test_only_replay_needs_a_recording(tmp_path):
    run = SimulatedRun(tmp_path, mode=["live", "replay"], samples=50).measure(can_record=False)
    live, (state, reason) = run.states
    assert (live, state) == (OK, "unsupported") and "can't be recorded" in reason
    assert run.valid().handshake_ms.median() == TRUE_MS and not run.manifest["recordings"]


def test_the_knee_of_throughput_is_the_servers_capacity(tmp_path):
    workload = {"kind": "throughput", "duration": "5s", "repeats": 2}
    run = SimulatedRun(tmp_path, workload=workload).measure(compute_ms={"X25519": 5})
    found = next(iter(run.manifest["cells"].values()))["throughput"]
    assert run.states == [OK] and found["limit"] == "server"
    assert 170 < found["connections_per_s"] <= 200
    assert found["server_cpu_ms_per_connection"] == pytest.approx(5)
    # A repeat is one file, so a kill can't keep only its quicker attempts.
    assert len(list(tmp_path.glob("samples/*.parquet"))) == 2


def test_background_load_reaches_its_share_of_the_server(tmp_path):
    run = SimulatedRun(tmp_path, workload={"load": "60%"}, samples=300, tolerance="1s")
    run.measure(compute_ms={"X25519": 4})
    assert run.states == [OK]
    assert run.checks("load")[0]["figures"]["load_pct"] == pytest.approx(60, abs=3)
    # As in any queue, the share of arrivals that must wait is the share of time that it is busy.
    assert 0.55 < (run.valid().handshake_ms > 44.001).mean() < 0.8
