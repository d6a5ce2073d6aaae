"""Queueing, pauses and drift, told apart on a fake clock."""

import random

import pytest
from support.simulation import SimulatedRun

from pqtestbed.model import NS_PER_MS

OK = ("ok", None)
# Few attempts a second, so that a pause can fall between two of them.
SPARSE = {"compute_ms": {"X25519": 20}}


def assert_untouched(run, true_ms):
    assert run.states == [OK] and len(run.valid()) == run.experiment["samples"]
    assert run.valid().handshake_ms.quantile(0.99, "higher") < 1.02 * true_ms + 3


def test_a_pause_is_caught_though_no_control_was_under_way(tmp_path):
    calm = SimulatedRun(tmp_path / "calm", link={"rtt": "100ms"}, samples=100).measure(**SPARSE)
    at_s = calm.rows().started_s.iloc[1] + 0.03
    run = SimulatedRun(tmp_path / "run", **calm.experiment).measure(pauses=[(at_s, at_s + 0.05)], **SPARSE)
    assert run.rows().handshake_ms.max() == pytest.approx(270, abs=1)
    assert run.rows("controls").handshake_ms.max() < 35
    assert_untouched(run, 220)
    assert run.manifest["parts"][0]["settings"]["watchdogs"][0]["pauses"] == 1


def test_no_attempt_is_lost_in_a_pause_and_quick_ones_are_voided_too(tmp_path):
    run = SimulatedRun(tmp_path, samples=3000).measure(pauses=[(5, 7)])
    rows = run.rows()
    assert len(rows) == sum(link.rtt_ns == 20 * NS_PER_MS for link, *_ in run.host.attempts)
    assert rows.handshake_ms.max() > 1900 and rows.lag_ms.max() > 1900
    assert not rows.query("started_s < 7").valid.any()
    assert_untouched(run, 41)


@pytest.mark.parametrize("kind", ["pauses", "stalls"])
def test_a_pause_reaches_back_over_attempts_that_span_many_windows(tmp_path, kind):
    run = SimulatedRun(tmp_path, link={"rtt": "20ms", "rate": "2kbit"}, samples=200, timeout="20s")
    run.measure(**{kind: [(7, 12)]})
    assert not run.rows().query("started_s < 12").valid.any()
    assert_untouched(run, 3641)


def test_what_started_before_the_horizon_stays(tmp_path):
    run = SimulatedRun(tmp_path, samples=6000).measure(pauses=[(15, 15.1)], compute_ms={"X25519": 4})
    rows = run.rows()
    assert not rows[rows.started_s.between(15 - 50 * 0.1, 15.1)].valid.any()
    assert rows[rows.started_s.between(1, 3)].valid.all()


@pytest.mark.parametrize("seed", range(6))
def test_a_pause_of_any_length_at_any_moment_moves_nothing(tmp_path, seed):
    rng = random.Random(seed)
    at_s, length_s = rng.uniform(0.5, 4), 0.05 * 100 ** rng.random()
    run = SimulatedRun(tmp_path, link={"rtt": "100ms"}, samples=400).measure(pauses=[(at_s, at_s + length_s)])
    assert_untouched(run, 201)


def test_pauses_that_leave_no_time_between_them_end_the_run(tmp_path):
    pauses = [(at_s, at_s + 0.2) for at_s in range(2, 400, 5)]
    run = SimulatedRun(tmp_path, samples=100_000).measure(pauses=pauses, compute_ms={"X25519": 4})
    assert run.states[0][0] == "invalid" and run.host.seconds < 100


@pytest.mark.parametrize(("from_s", "samples", "most_s"), [(7, 20, 60), (100, 1500, 700)])
def test_a_heavy_suite_is_measured_on_a_cpu_that_has_slowed(tmp_path, from_s, samples, most_s):
    run = SimulatedRun(tmp_path, samples=samples)
    run.measure(
        compute_ms={"X25519": 100}, hello_rtts=1.5, slowness=lambda seconds: 1 if seconds < from_s else 1.2
    )
    assert run.states == [OK] and run.host.seconds < most_s
    assert run.valid().handshake_ms.iloc[-10:].median() == pytest.approx(160, abs=10)
    assert run.manifest["parts"][0]["settings"]["watchdogs"][0]["most_cpu_drift_pct"] == 20


def test_a_wide_tolerance_is_not_spent_on_our_own_load(tmp_path):
    run = SimulatedRun(tmp_path, samples=6000, tolerance="20ms").measure(hidden_ms=3)
    assert run.states == [OK]
    assert run.valid().handshake_ms.quantile(0.95) < 44 + 3


def test_a_wide_tolerance_lets_other_peoples_noise_pass(tmp_path):
    noise = {"stalls": [(at / 10, at / 10 + 0.015) for at in range(20, 600)]}
    assert SimulatedRun(tmp_path / "wide", samples=1500, tolerance="20ms").measure(**noise).states == [OK]
    assert SimulatedRun(tmp_path / "default", samples=1500).measure(**noise).states[0][0] == "invalid"


@pytest.mark.parametrize(("length_s", "voids"), [(0.03, False), (0.2, True)])
def test_pauses_between_two_samples_count_for_their_lengths_and_not_their_span(tmp_path, length_s, voids):
    """No sample comes while recordings are renewed."""
    keys = {"mode": "replay", "link": {"rtt": "500ms", "jitter": "1ms"}, "samples": 1500, "tolerance": "50ms"}
    slow = {"compute_ms": {"X25519": 30}}
    starts_s = SimulatedRun(tmp_path / "calm", **keys).measure(**slow).rows().started_s.sort_values()
    until_s, gap_s = starts_s[starts_s.diff().idxmax()], starts_s.diff().max()
    assert gap_s > 3
    pauses = [(at_s, at_s + length_s) for at_s in (until_s - 2.5, until_s - 1)]
    run = SimulatedRun(tmp_path / "run", **keys).measure(pauses=pauses, **slow)
    assert run.states == [OK] and (not run.rows().valid.all()) == voids


@pytest.mark.parametrize("at_s", [2.1, 2.4, 2.7])
def test_no_valid_attempt_starts_among_those_that_a_pause_held_back(tmp_path, at_s):
    run = SimulatedRun(tmp_path, link={"rtt": "100ms"}, samples=1500).measure(pauses=[(at_s, at_s + 0.9)])
    assert run.all_ok and not run.valid().started_s.between(at_s, at_s + 0.9 + 0.2).any()
