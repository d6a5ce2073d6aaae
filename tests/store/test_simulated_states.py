"""What a run directory says after each kind of ending, on a fake clock."""

import shutil

import pytest
from support.simulation import BEGINS_NS, SimulatedRun

from pqtestbed.errors import HostError
from pqtestbed.model import NS_PER_S
from pqtestbed.store import manifest, samples
from pqtestbed.system.files import write_atomically

OK = ("ok", None)
LATER = {"unix_s": 1_800_001_000}
# Slow enough to need several flushes, and with attempts that take up to their whole timeout.
SLOW = {"compute_ms": {"X25519": 25}}
LOSSY = {"link": {"rtt": "20ms", "loss": "20%"}, "samples": 450, "timeout": "2.5s"}


def assert_kept_by_start_time_alone(run, host):
    """The rows are all the attempts up to some start, the slow ones too."""
    made = sorted(sample.started_ns for link, _, sample, _ in host.attempts if link.loss_up_pct)
    kept = [] if run.rows() is None else list(run.rows().started_s)
    assert kept == pytest.approx([(ns - BEGINS_NS) / NS_PER_S for ns in made[: len(kept)]], abs=1e-5)
    return len(kept)


def test_a_kill_after_any_write_keeps_an_unbiased_sample_and_can_be_resumed(tmp_path, monkeypatch):
    whole, killed = SimulatedRun(tmp_path / "whole", **LOSSY), []

    def write_and_copy(path, content):
        write_atomically(path, content)
        killed.append(SimulatedRun(shutil.copytree(whole.directory, tmp_path / str(len(killed))), **LOSSY))

    with monkeypatch.context() as patch:
        for module in (manifest, samples):
            patch.setattr(module, "write_atomically", write_and_copy)
        whole.measure(**SLOW)
    assert len({assert_kept_by_start_time_alone(run, whole.host) for run in killed}) >= 4
    assert [run.states[0][0] for run in killed] == ["incomplete"] * (len(killed) - 1) + ["ok"]
    for run in killed:
        stored = {path: path.read_bytes() for path in run.directory.glob("*/*.parquet")}
        assert run.measure(**LATER).states == [OK] and len(run.valid()) == 450
        assert all(path.read_bytes() == content for path, content in stored.items())


@pytest.mark.parametrize("at_s", [0.01, 1, 4, 8, 12, 16, 20])
def test_an_interrupt_keeps_only_attempts_that_have_had_their_time(tmp_path, at_s):
    run = SimulatedRun(tmp_path, **LOSSY | {"samples": 100_000})
    with pytest.raises(KeyboardInterrupt):
        run.measure(compute_ms={"X25519": 4}, interrupt_s=at_s)
    if kept := assert_kept_by_start_time_alone(run, run.host):
        # Whole windows are kept, once a later one has shown that no pause reaches back to them.
        assert at_s - 2.5 - 3 < run.rows().started_s.max() <= at_s - 2.5
    else:
        assert at_s < 8
    ((state, reason),) = run.states
    assert state == "incomplete" and "run the same command again" in reason
    run.experiment["samples"] = kept + 50
    assert run.measure(**LATER).states == [OK] and len(run.valid()) == kept + 50


def test_a_dead_server_ends_the_run_and_none_of_its_failures_count(tmp_path):
    run = SimulatedRun(tmp_path, samples=100_000, timeout="1s")
    with pytest.raises(HostError, match="the server died"):
        run.measure(server_dies_s=8)
    assert run.states[0][0] == "incomplete"
    assert set(run.rows().outcome) == {"ok"}


@pytest.mark.parametrize("subject", ["rtt", "rate"])
def test_a_link_that_fails_its_first_check_is_not_measured_and_may_be_tried_again(tmp_path, subject):
    run = SimulatedRun(tmp_path, samples=50).measure(failing=[subject])
    ((state, reason),) = run.states
    assert state == "invalid" and f"a link check failed: {subject}" in reason and run.rows() is None
    assert run.measure(**LATER).states == [OK]


@pytest.mark.parametrize("subject", ["loss", "stack"])
def test_samples_under_a_check_that_failed_are_never_topped_up(tmp_path, subject):
    run = SimulatedRun(tmp_path, samples=50).measure(failing=[subject])
    ((state, reason),) = run.states
    assert state == "invalid" and f"a link check failed: {subject}" in reason and "--out" in reason
    run.experiment["samples"] = 100
    assert run.measure(**LATER).states == [(state, reason)] and not run.host.attempts


@pytest.mark.parametrize(("from_s", "has_rows"), [(0, False), (2, True)])
def test_another_group_makes_a_cell_invalid_and_shows_in_its_rows(tmp_path, from_s, has_rows):
    run = SimulatedRun(tmp_path, samples=1000).measure(mismatch_s=from_s)
    assert run.states[0][0] == "invalid"
    if has_rows:
        assert run.rows().groupby("outcome").group.unique().map(list).to_dict() == {
            "ok": ["X25519"],
            "mismatch": ["X448"],
        }
    else:
        assert run.rows() is None and "the preflight handshake was a mismatch" in run.states[0][1]


def test_only_what_is_new_is_measured_and_cells_no_longer_asked_for_stay(tmp_path):
    run = SimulatedRun(tmp_path, link={"rtt": ["10ms", "20ms"]}, samples=20).measure()
    run.experiment |= {"link": {"rtt": ["30ms", "20ms"]}, "samples": 30}
    run.measure(**LATER)
    new = run.valid().query("started_s > 1000")
    assert new.groupby("rtt_ms").size().to_dict() == {20: 10, 30: 30}
    assert [entry["spec"]["link"]["rtt_ns"] // 10**6 for entry in run.manifest["cells"].values()] == [
        30,
        20,
        10,
    ]
    assert run.states == [OK] * 3
