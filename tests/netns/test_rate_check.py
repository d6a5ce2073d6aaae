"""The check that a link's rate is reached."""

import itertools
import os
import signal
import threading
import time
from dataclasses import replace

import pytest
from support.traffic import BACKEND, MS, loss_check, lossy, network

from pqtestbed.model import Link, Tcp
from pqtestbed.netns import Lane, Traffic
from pqtestbed.netns.checks import probes, rate, top_speed
from pqtestbed.netns.lanes import directions

pytestmark = pytest.mark.namespaces

KBIT, MBIT, GBIT = 10**3, 10**6, 10**9


def at(rate_bps, rtt_ms=1, **others):
    return Link(rtt_ns=rtt_ms * MS, rate_up_bps=rate_bps, rate_down_bps=rate_bps, **others)


def check(net, bytes_down, lanes=None, tolerance_ns=MS):
    return net.check_rates([Traffic([lane], 1500, bytes_down) for lane in lanes or net.lanes], tolerance_ns)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(probes, "_TIMEOUT_S", 0)


def test_true_links_pass_whatever_else_they_do(toolchain):
    links = [
        at(50 * KBIT),
        at(5 * MBIT, 28, mtu=576),
        at(50 * MBIT, mtu=9000),
        at(MBIT, 40, jitter_ns=15 * MS),
        at(MBIT, queue_packets=1),
        at(MBIT, 20, reorder_pct=20, duplicate_pct=20, corrupt_pct=5),
        at(5 * MBIT, 200, reorder_pct=80),
        at(5 * MBIT, corrupt_pct=60),
        at(20 * MBIT, loss_unit="aggregate"),
        lossy(20, rtt_ns=30 * MS, rate_down_bps=2 * MBIT),
        Link(rtt_ns=200 * MS),
    ]
    with network(toolchain, *links) as net:
        for found in check(net, 1_000_000):
            assert found["passed"] and "too few" not in found["detail"], found
        assert all(loss_check(net, [lane])["passed"] for lane in net.lanes)


@pytest.mark.parametrize("rate_bps", [None, 10 * GBIT, 100 * GBIT])
def test_a_rate_beyond_the_machine_fails_with_the_rate_reached(toolchain, impatient, rate_bps):
    with network(toolchain, at(rate_bps, mtu=576)) as net:
        (found,) = check(net, 10_000_000)
        assert not found["passed"] and found["kind"] == "link"
        assert found["figures"]["down_reached_mbit"] < 10_000
        assert "down: reached" in found["detail"] and "set link.rate well below" in found["detail"]
        assert check(net, 10_000_000, tolerance_ns=60_000 * MS)[0]["passed"]


@pytest.mark.parametrize("true_bps", [800 * KBIT, 1250 * KBIT, None, 100 * KBIT])
def test_a_lane_that_has_another_rate_fails(toolchain, impatient, true_bps):
    with network(toolchain, at(true_bps)) as net:
        (found,) = check(net, 10_000, [replace(net.lanes[0], link=at(MBIT))])
    assert not found["passed"] and "not 1 Mbit/s" in found["detail"], found


def test_a_lane_too_slow_to_time_has_not_passed(toolchain, impatient):
    with network(toolchain, at(KBIT)) as net:
        (found,) = check(net, 10_000, [replace(net.lanes[0], link=at(MBIT))])
    assert not found["passed"] and "too few probes" in found["detail"]


def test_small_flights_need_no_top_speed_and_one_round_of_probes(toolchain, monkeypatch):
    monkeypatch.delattr(top_speed, "transfer_timer")
    links = [at(GBIT, rtt_ms) for rtt_ms in range(20, 120)]
    with network(toolchain, *links, Link(), at(100 * GBIT), at(50 * KBIT)) as net:
        started = time.monotonic()
        assert all(found["passed"] for found in check(net, 10_000))
        assert time.monotonic() - started < probes._TIMEOUT_S


@pytest.mark.skipif(BACKEND != "userspace", reason="netem has no process to stop")
def test_a_pause_of_the_link_fails_no_check(toolchain):
    with network(toolchain, at(MBIT)) as net:
        (pid,) = net._shaper.pids()
        os.kill(pid, signal.SIGSTOP)
        threading.Timer(0.5, os.kill, [pid, signal.SIGCONT]).start()
        (found,) = check(net, 10_000)
    assert found["passed"] and "down: kept to 1 Mbit/s" in found["detail"], found


@pytest.mark.parametrize("true_bps", [800 * KBIT, 1250 * KBIT])
def test_no_stall_makes_a_wrong_rate_look_right(true_bps):
    """The best of many readings counts, so one lucky stall would be enough."""
    lane = Lane(0, at(MBIT), Tcp())
    train = rate._Train(lane, directions(lane.link)[0], MBIT)
    due_ns = [number * 8e9 * train.probe_bytes / true_bps for number in range(train.count)]
    for begins_ns, ends_ns in itertools.combinations(range(0, 30 * MS, MS // 4), 2):
        train.arrivals_ns = [ends_ns if begins_ns <= ns < ends_ns else ns for ns in due_ns]
        train.read()
    assert not train.is_right and train.reading_bps == pytest.approx(true_bps, rel=0.05)
