"""Each TCP setting, by its effect. tests/vm runs this file again on netem."""

import contextlib
import os
import re
import socket
import time
from pathlib import Path

import pytest
from support.traffic import FULL_SEGMENT_BYTES, MS, connected, listening, network, transfer_ms

from pqtestbed.errors import HostError
from pqtestbed.model import FIRST_SERVER_ADDRESS, Link, Tcp
from pqtestbed.netns.checks.connections import tcp_info
from pqtestbed.netns.checks.transport import check_tcp_stack
from pqtestbed.netns.namespaces.wiring import congestion_controls

pytestmark = pytest.mark.namespaces

FAST = Link(rtt_ns=2 * MS)


def test_a_plain_connect_takes_its_lane_both_ways(toolchain):
    with network(toolchain, *[FAST] * 257) as net:
        assert net.lanes[0].server_address == FIRST_SERVER_ADDRESS
        # Their addresses end in 255 and 0.
        for lane in net.lanes[254:256]:
            with connected(net, lane) as (_, server):
                assert server.getpeername()[0] == lane.client_address
        for way in ("up", "down"):
            assert [at for at, each in enumerate(net.counters()) if getattr(each, way).offered] == [254, 255]


def test_both_ends_use_the_lanes_congestion_control(toolchain):
    names = congestion_controls()
    assert len(names) >= 2
    with network(toolchain, *((FAST, Tcp(congestion=name)) for name in names)) as net:
        for lane, name in zip(net.lanes, names, strict=True):
            with connected(net, lane) as ends:
                for end in ends:
                    assert (
                        end.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 16).rstrip(b"\0").decode()
                        == name
                    )


def test_a_program_cannot_choose_another_congestion_control(toolchain):
    with network(toolchain, FAST) as net, connected(net, net.lanes[0]) as ends:
        for end in ends:
            with pytest.raises(PermissionError):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")


def test_a_congestion_control_chosen_before_connecting_gives_way(toolchain):
    with (
        network(toolchain, FAST) as net,
        listening(net) as listener,
        net.client.open_socket(socket.AF_INET, socket.SOCK_STREAM) as client,
    ):
        for end in (listener, client):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
        client.connect((FIRST_SERVER_ADDRESS, listener.getsockname()[1]))
        with listener.accept()[0] as server:
            for end in (client, server):
                assert end.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 16).startswith(b"cubic")


def test_the_receive_window_of_a_lane_is_not_cut_by_anothers_mtu(toolchain):
    paths = [(Link(rtt_ns=2 * MS, mtu=mtu), Tcp(initrwnd=7)) for mtu in (576, 9000)]
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 10):
        paths = [(link, Tcp(initrwnd=40)) for link, _ in paths]
    with network(toolchain, *paths) as net, connected(net, net.lanes[1]) as (_, server):
        assert tcp_info(server, "snd_wnd") // 8948 == paths[1][1].initrwnd


def test_a_congestion_control_that_the_kernel_lacks_is_named(toolchain):
    refused = pytest.raises(HostError, match=r"no absent, only .*reno.*modprobe tcp_absent")
    with refused, network(toolchain, (FAST, Tcp(congestion="absent"))):
        pass


@pytest.mark.parametrize("way", ["up", "down"])
@pytest.mark.parametrize(("initcwnd", "one_way_trips"), [(4, 5), (10, 3), (20, 1)])
def test_the_initial_window_decides_how_many_round_trips_a_flight_takes(
    toolchain, initcwnd, one_way_trips, way
):
    path = Link(rtt_ns=200 * MS), Tcp(initcwnd=initcwnd)
    with network(toolchain, path) as net, connected(net, net.lanes[0]) as ends:
        sender, receiver = ends if way == "up" else reversed(ends)
        assert tcp_info(sender, "snd_cwnd") == initcwnd
        assert transfer_ms(sender, receiver, 20 * FULL_SEGMENT_BYTES) // 100 in (
            one_way_trips,
            one_way_trips + 1,
        )


@pytest.mark.parametrize(("backoff", "syns"), [("exponential", 2), ("linear", 3)])
def test_syn_backoff_decides_when_a_syn_is_repeated(toolchain, backoff, syns):
    unbuilt = network(toolchain, (Link(loss_up_pct=100), Tcp(syn_backoff=backoff)))
    if backoff == "linear" and not Path("/proc/sys/net/ipv4/tcp_syn_linear_timeouts").exists():
        with pytest.raises(HostError, match=r"Linux 6\.5"), unbuilt:
            pass
        return
    with unbuilt as net:
        with net.client.open_socket(socket.AF_INET, socket.SOCK_STREAM) as client:
            # At 0, 1 and 3 s, or at 0, 1, 2 and 3 s.
            client.settimeout(2.55)
            with pytest.raises(TimeoutError):
                client.connect((FIRST_SERVER_ADDRESS, 443))
        assert net.counters()[0].up.lost == syns


@pytest.mark.parametrize("cached", [False, True])
def test_a_connection_leaves_metrics_behind_only_if_asked(toolchain, cached):
    from pqtestbed.system import process

    with network(toolchain, (Link(rtt_ns=20 * MS), Tcp(metrics_cache=cached))) as net:
        with connected(net, net.lanes[0]) as (client, server):
            transfer_ms(server, client, 1000)
            client.shutdown(socket.SHUT_WR)
            assert server.recv(1) == b""
            server.close()
            assert client.recv(1) == b""
        listing = process.run(net.client.wrap(["ip", "tcp_metrics"]), doing="run ip (Debian's iproute2)")
    assert (" rtt " in listing) == cached


def test_no_four_tuple_comes_back_while_the_old_one_lingers(toolchain):
    ports = set()
    with network(toolchain, Link()) as net, listening(net) as listener:
        address = FIRST_SERVER_ADDRESS, listener.getsockname()[1]
        # With four ports, and past the second after which tcp_tw_reuse would allow it.
        net.client.write("/proc/sys/net/ipv4/ip_local_port_range", "5000 5003")
        for _ in range(4):
            with net.client.open_socket(socket.AF_INET, socket.SOCK_STREAM) as client:
                client.connect(address)
                ports.add(client.getsockname()[1])
                client.shutdown(socket.SHUT_WR)
                with listener.accept()[0] as server:
                    assert server.recv(1) == b""
                assert client.recv(1) == b""
        time.sleep(1.2)
        fifth = net.client.open_socket(socket.AF_INET, socket.SOCK_STREAM)
        with fifth, pytest.raises(OSError, match="Cannot assign"):
            fifth.connect(address)
        assert check_tcp_stack(net.client, net.server)["passed"]
    assert len(ports) == 4


def test_the_stack_check_notices_a_full_listen_queue(toolchain):
    with (
        network(toolchain, FAST) as net,
        listening(net, backlog=1) as listener,
        contextlib.ExitStack() as held,
    ):
        assert check_tcp_stack(net.client, net.server)["passed"]
        for _ in range(4):
            client = held.enter_context(net.client.open_socket(socket.AF_INET, socket.SOCK_STREAM))
            client.settimeout(0.3)
            with contextlib.suppress(TimeoutError):
                client.connect((FIRST_SERVER_ADDRESS, listener.getsockname()[1]))
        check = check_tcp_stack(net.client, net.server)
    assert not check["passed"] and "listen queue" in check["detail"]


def test_the_stack_check_notices_time_wait_being_skipped(toolchain):
    with network(toolchain, FAST) as net:
        net.client.write("/proc/sys/net/ipv4/tcp_max_tw_buckets", "0")
        with connected(net, net.lanes[0]) as (client, server):
            client.shutdown(socket.SHUT_WR)
            assert server.recv(1) == b""
            server.close()
            assert client.recv(1) == b""
        time.sleep(0.05)
        check = check_tcp_stack(net.client, net.server)
    assert not check["passed"] and "TIME_WAIT" in check["detail"]
