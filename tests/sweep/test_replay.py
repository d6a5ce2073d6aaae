"""Recording, checking and renewing, on a fake clock."""

import math

import pytest
from support.simulation import SimulatedRun

from pqtestbed import load
from pqtestbed.clients.base import Sample, Scaling
from pqtestbed.replay.record import Action, Recording
from pqtestbed.replay.script import scripts_of
from pqtestbed.replay.verify import Replayed, check_replay

OK = ("ok", None)


def test_replay_scales_compute_time(tmp_path):
    run = SimulatedRun(tmp_path, mode="replay", server={"slowdown": [1, 20]}, samples=50).measure()
    assert run.states == [OK] * 2
    assert sorted(run.valid().groupby("cell").handshake_ms.median()) == [41, 60]
    assert [len(check["cells"]) for check in run.checks("replay")] == [2]


@pytest.mark.parametrize("fault", [{"replay_factor": 2}, {"replay_factor": 0.4}, {"replay_packets": 1}])
def test_a_wrong_replay_gives_no_samples(tmp_path, fault):
    run = SimulatedRun(tmp_path, mode="replay", samples=50).measure(**fault)
    ((state, reason),) = run.states
    assert state == "invalid" and "a replay check failed" in reason and run.rows() is None


def test_a_true_replay_passes_however_the_cpu_drifts(tmp_path):
    run = SimulatedRun(tmp_path, mode="replay", samples=50)
    assert run.measure(compute_ms={"X25519": 30}, slowness=lambda seconds: 1 + seconds).states == [OK]


def test_a_replay_that_is_not_shown_to_be_close_does_not_pass():
    def pairs(*gaps_ms):
        live = Sample(0, "ok", handshake_ns=5_000_000, handshake_packets=3)
        return [Replayed(live, live._replace(handshake_ns=round((5 + gap) * 1e6))) for gap in gaps_ms]

    assert check_replay(pairs(*[0.1] * 5), 1e6, 0, "suite")["passed"]
    assert not check_replay(pairs(*[0.1] * 4), 1e6, 0, "suite")["passed"]
    assert not check_replay(pairs(-2, -1, 0, 0, 0, 1, 2), 1e6, 0, "suite")["passed"]


def test_like_suites_are_alike_though_the_cpu_changes_while_they_are_recorded(tmp_path):
    run = SimulatedRun(tmp_path, mode="replay", tls={"kex": ["X25519", "X448"]}, server={"slowdown": 10})
    run.measure(slowness=lambda seconds: 1 + seconds / 4, scatter=0.05)
    found = load(tmp_path).compare(percentiles=50).iloc[0]
    assert found.verdict == "no difference shown" and abs(found.ms) < 0.5


def test_recordings_are_renewed_and_each_sample_names_its_own(tmp_path):
    run = SimulatedRun(tmp_path, mode="replay", link={"rtt": "2s", "jitter": "1ms"}, samples=500)
    rows = run.measure(slowness=lambda seconds: 1 if seconds < 10 else 3).valid()
    assert run.states == [OK]
    assert (rows.groupby("recording").handshake_ms.nunique() == 1).all()
    assert rows.groupby(rows.recording >= 100).handshake_ms.median().tolist() == [4001, 4003]
    assert run.manifest["parts"][0]["settings"]["renewals"][0] == {"renewed": 1, "failed_and_kept": []}


def test_few_recordings_bound_no_tail_however_many_samples_play_them(tmp_path):
    run = SimulatedRun(tmp_path, mode="replay", samples=600).measure(compute_ms={"X25519": 300}, scatter=0.1)
    row = load(tmp_path).summary().iloc[0]
    assert run.valid().recording.nunique() < 15
    assert row.p50_high_ms - row.p50_low_ms > 20 and row.p95_high_ms == math.inf


def test_a_devices_own_time_is_added_before_the_flight_that_waits_for_it():
    steps = [("c", 10**5), ("w", 1), ("r", 2), ("c", 10**5), ("w", 3), ("w", 4), ("h", 0)]
    connection = Recording(Sample(0, "ok"), [Action(*step) for step in steps], [])
    assert (
        scripts_of(connection, 0, Scaling(2, (10**6, 5 * 10**6))).client == "c1200000 w1 r2 c5200000 w3 w4 h"
    )
