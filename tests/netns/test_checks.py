"""The loss check's arithmetic, the choice of back end, and the userspace link's own faults."""

import json
import os
import signal
import socket

import numpy as np
import pytest
from scipy.stats import binom
from support.traffic import MS, datagrams, listening, loss_check, lossy

from pqtestbed.errors import HostError
from pqtestbed.model import Link, Tcp
from pqtestbed.netns import DirectionCounters, LaneCounters, Network, choose_backend
from pqtestbed.netns.checks.loss import Strays, check_loss, is_plausible
from pqtestbed.netns.checks.transport import check_tcp_stack
from pqtestbed.netns.shapers.netem import has_netem


@pytest.mark.parametrize("trials", [1, 30, 2000])
@pytest.mark.parametrize("probability", [0.001, 0.05, 0.5])
def test_a_true_link_almost_never_fails_the_loss_check(trials, probability):
    refused = [count for count in range(trials + 1) if not is_plausible(count, trials, probability)]
    assert binom.pmf(np.array(refused), trials, probability).sum() <= 1e-6


def test_the_loss_check_knows_a_wrong_rate():
    assert not is_plausible(0, 20_000, 0.001)
    assert not is_plausible(1200, 10_000, 0.1)
    assert not is_plausible(1, 10**6, 0)
    assert not is_plausible(99, 100, 1)
    assert is_plausible(0, 0, 0.1)


def both_ways(**counts):
    half = DirectionCounters(**{"offered": 1000, "lost": 0, "overflowed": 0, "delivered": 1000, **counts})
    return [LaneCounters(half, half)]


def test_only_a_link_with_a_queue_may_overflow():
    queued = Link(rate_up_bps=10**6, rate_down_bps=10**6, queue_packets=5)
    assert check_loss(queued, both_ways(overflowed=1), Strays())["passed"]
    assert not check_loss(Link(), both_ways(overflowed=1), Strays())["passed"]


@pytest.mark.parametrize(
    ("count", "own_packets", "passed"),
    [(40, 250_000, True), (2000, 250_000, True), (4000, 250_000, False), (2000, 2_500_000, False)],
)
def test_strays_fail_a_long_sweep_only_where_they_could_move_a_percentile(count, own_packets, passed):
    # Half an hour at 3,000 connections a second, over 200 links. The last case has ten times the packets.
    strays = Strays(count, offered=200 * 2 * 250_000, connections=1800 * 3000 / 200)
    check = check_loss(Link(), both_ways(offered=own_packets), strays)
    assert check["passed"] == passed and str(count) in check["detail"]


def test_one_stray_fails_a_short_sweep():
    assert not check_loss(Link(), both_ways(), Strays(1, offered=2000, connections=200))["passed"]


@pytest.mark.namespaces
def test_the_stack_check_weighs_shortages_against_connections(toolchain):
    def connect(count):
        for _ in range(count):
            with net.client.open_socket(socket.AF_INET, socket.SOCK_STREAM) as client:
                client.connect((net.lanes[0].server_address, listener.getsockname()[1]))
                client.shutdown(socket.SHUT_WR)
                with listener.accept()[0] as server:
                    assert server.recv(1) == b""
                assert client.recv(1) == b""

    def skip_time_wait(count):
        net.client.write("/proc/sys/net/ipv4/tcp_max_tw_buckets", "0")
        connect(count)
        net.client.write("/proc/sys/net/ipv4/tcp_max_tw_buckets", "100000")

    with userspace(toolchain, Link()) as net, listening(net) as listener:
        skip_time_wait(1)
        assert not check_tcp_stack(net.client, net.server)["passed"]
        connect(2200)
        check = check_tcp_stack(net.client, net.server)
        assert check["passed"] and "skipped TIME_WAIT, in 2,201 connections" in check["detail"]
        skip_time_wait(10)
        assert not check_tcp_stack(net.client, net.server)["passed"]


def test_bursts_are_judged_by_the_packets_that_share_none():
    link = lossy(10, burst_ns=50 * MS)
    assert check_loss(link, both_ways(lost=20, spaced=300, spaced_lost=30), Strays())["passed"]
    assert not check_loss(link, both_ways(lost=100, spaced=300, spaced_lost=0), Strays())["passed"]


@pytest.mark.namespaces
def test_auto_takes_netem_where_it_can_and_netem_is_never_faked():
    chosen, why = choose_backend("auto", [Link()])
    assert chosen == ("netem" if has_netem() else "userspace")
    if chosen == "userspace":
        assert "no netem" in why
        with pytest.raises(HostError, match=r"no netem.*--backend userspace"):
            choose_backend("netem", [Link()])


def test_bursts_need_the_userspace_link():
    links = [Link(), lossy(1, burst_ns=MS)]
    assert choose_backend("auto", links)[0] == "userspace"
    with pytest.raises(HostError, match=r"link\.burst.*--backend userspace"):
        choose_backend("netem", links)


def userspace(toolchain, *links, seed=1):
    return Network(toolchain, [(link, Tcp()) for link in links], "userspace", seed)


def link_program(net):
    return net._shaper._wires[0].program


@pytest.mark.namespaces
def test_packets_that_the_link_program_misses_fail_the_loss_check(toolchain):
    with userspace(toolchain, Link()) as net, net.client.open_socket(2, 2) as sender:
        link_program(net).send_signal(signal.SIGSTOP)
        os.waitpid(link_program(net).pid, os.WUNTRACED)
        for _ in range(10_000):
            sender.sendto(b"", (net.lanes[0].server_address, 9))
        link_program(net).send_signal(signal.SIGCONT)
        check = loss_check(net)
    assert not check["passed"] and "could not keep up" in check["detail"]
    assert check["figures"]["stray"] > 1000


@pytest.mark.namespaces
def test_a_dead_link_program_is_noticed(toolchain):
    with userspace(toolchain, Link()) as net:
        net.raise_if_broken()
        assert net.cpu_seconds() > 0
        link_program(net).kill()
        link_program(net).wait()
        with pytest.raises(HostError, match="link program ended"):
            net.raise_if_broken()


@pytest.mark.namespaces
def test_the_seed_decides_the_drops_and_no_two_lanes_share_them(toolchain):
    def survivors(seed):
        with userspace(toolchain, lossy(50), lossy(50), seed=seed) as net:
            runs = (datagrams(net, lane, 64, way=way) for lane in net.lanes for way in ("up", "down"))
            return [tuple(arrival.number for arrival in run) for run in runs]

    first, again, other = survivors(1), survivors(1), survivors(2)
    assert first == again
    assert len({*first, *other}) == 8


@pytest.mark.namespaces
def test_many_cores_share_the_lanes_among_link_programs(toolchain, monkeypatch):
    cpu = min(os.sched_getaffinity(0))
    with monkeypatch.context() as patch:
        patch.setattr(os, "sched_getaffinity", lambda _: set(range(12)))
        with userspace(toolchain, *(Link(rtt_ns=(2 + 2 * n) * MS) for n in range(7))) as net:
            patch.undo()
            assert json.loads(json.dumps(net.settings()))["link_programs"] == 3
            assert all(check["passed"] for check in net.check_rtt())
            net.pin({cpu})
            assert os.sched_getaffinity(link_program(net).pid) == {cpu}


@pytest.mark.exhaustive
@pytest.mark.namespaces
def test_four_thousand_lanes_need_one_neighbour(toolchain):
    with userspace(toolchain, *[lossy(10, rtt_ns=20 * MS)] * 4000) as net:
        assert all(check["passed"] for check in net.check_rtt())
        assert loss_check(net)["passed"]
        assert len(net.client.read("/proc/net/arp").splitlines()[1:]) == 1
