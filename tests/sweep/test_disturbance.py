"""A sweep under disturbance, and cells that must be kept from disturbing one another."""

import os
import signal
import time
from datetime import datetime

import pytest
from support.sweeps import Sweep, descendants, named

from pqtestbed.system.process import cpu_seconds

pytestmark = pytest.mark.namespaces

RTT_MS = 20


def disturbed_sweep(folder, samples, loss_unit="packet"):
    link = {"rtt": f"{RTT_MS}ms", "loss_unit": loss_unit}
    sweep = Sweep(folder, link=link, tls={"kex": "X25519"}, samples=samples, timeout="3s")
    child = sweep.start("--backend", "userspace")
    sweep.wait_for_files("controls")
    return sweep, child


def freeze(pids, seconds):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    time.sleep(seconds)
    for pid in pids:
        os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize(
    ("program", "loss_unit"),
    [("nginx", "packet"), pytest.param("pqtestbed-link", "aggregate", marks=pytest.mark.exhaustive)],
)
def test_a_disturbed_window_is_marked_whole_and_measured_again(tmp_path, program, loss_unit):
    sweep, child = disturbed_sweep(tmp_path, 1000, loss_unit)
    time.sleep(1.5)
    frozen_s = time.time()
    freeze([max(named(child.pid, program), key=cpu_seconds)], 0.5)
    errors = child.communicate()[1]
    assert child.returncode == 0, errors

    rows = sweep.rows()
    frozen_s -= datetime.fromisoformat(sweep.manifest["parts"][0]["started"]).timestamp()
    assert rows.valid.sum() == 1000
    assert not rows[rows.started_s.between(frozen_s - 0.1, frozen_s + 0.5)].valid.any()
    marked = rows.query("not valid").handshake_ms
    assert marked.max() > 400
    # By their start times, so quick ones go too.
    assert (marked < 3 * RTT_MS).sum() > 20


@pytest.mark.exhaustive
def test_a_cell_that_stays_disturbed_ends_invalid_with_a_remedy(tmp_path):
    _, child = disturbed_sweep(tmp_path, samples=1_000_000)
    servers = named(child.pid, "nginx")
    try:
        while child.poll() is None:
            freeze(servers, 0.15)
            time.sleep(0.05)
    except ProcessLookupError:
        pass
    errors = child.communicate()[1]
    assert child.returncode == 1
    assert "is invalid" in errors and "stop other work" in errors


@pytest.mark.exhaustive
def test_a_lane_with_a_rate_carries_one_connection_at_a_time(tmp_path):
    """Each handshake takes 80 ms to send each way. Two on one lane would wait for each other."""
    link = {"rtt": f"{RTT_MS}ms", "rate": "1Mbit"}
    sweep = Sweep(tmp_path, link=link, tls={"kex": "p256_frodo640aes"}, samples=200)
    sweep.run()
    rows = sweep.valid()
    assert rows.handshake_ms.quantile(0.9) < rows.handshake_ms.min() + 40
    assert rows.started_s.sort_values().diff().median() < 0.04


@pytest.mark.exhaustive
def test_a_heavy_suite_has_time_slices_of_its_own(tmp_path):
    tls = [{"kex": "X25519", "sig": "ecdsa-p256"}, {"kex": "X25519", "sig": "slhdsa_sha2_128f"}]
    sweep = Sweep(tmp_path, link={"rtt": "5ms"}, tls=tls, samples=30)
    sweep.run()
    order = sweep.rows().sort_values("started_s").sig
    assert order.nunique() == 2
    assert (order != order.shift()).sum() < 6


@pytest.mark.exhaustive
def test_replay_stalls_as_often_as_live(tmp_path):
    link, tls = {"rtt": f"{RTT_MS}ms", "loss": "5%"}, {"kex": "p256_frodo640aes"}
    sweep = Sweep(tmp_path, mode=["live", "replay"], link=link, tls=tls, samples=2500, timeout="2s")
    sweep.run()
    rows = sweep.valid()
    for limit_ms in (2.9 * RTT_MS, 200, 1000):
        live, replay = (rows.handshake_ms < limit_ms).groupby(rows["mode"]).mean()
        assert abs(live - replay) < 4 * (2 * live * (1 - live) / 2500) ** 0.5


@pytest.mark.exhaustive
def test_a_pause_of_all_its_processes_is_voided(tmp_path):
    link, tls = {"rtt": "100ms"}, {"kex": "X25519", "sig": "ed25519"}
    sweep = Sweep(tmp_path, link=link, tls=tls, samples=300)
    child = sweep.start()
    sweep.wait_for_files("controls")
    time.sleep(0.8)
    freeze([child.pid, *descendants(child.pid)], 1)
    errors = child.communicate()[1]
    assert child.returncode == 0, errors
    assert sweep.rows().handshake_ms.max() > 1000 and sweep.valid().handshake_ms.max() < 300
    assert sweep.manifest["parts"][0]["settings"]["watchdogs"][0]["pauses"] >= 1


@pytest.mark.exhaustive
def test_replay_is_labelled_and_checked_against_live(tmp_path):
    link = {"rtt": f"{RTT_MS}ms", "loss": ["0%", "5%"]}
    sweep = Sweep(
        tmp_path, mode="replay", link=link, tls={"kex": "p256_frodo640aes"}, samples=200, timeout="2s"
    )
    sweep.run()
    assert set(sweep.rows()["mode"]) == {"replay"}
    (check,) = sweep.checks("replay")
    assert check["passed"] and check["figures"]["live_packets"] == check["figures"]["replay_packets"] > 15
    assert sweep.valid().recording.nunique() == 100
    (recording,) = sweep.manifest["recordings"].values()
    compute_ms = recording["client_compute_ms"] + recording["server_compute_ms"]
    assert sweep.valid().query("loss_pct == 0").handshake_ms.median() > 2 * RTT_MS + 0.8 * compute_ms
