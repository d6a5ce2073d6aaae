"""IPv6, the narrower hop, queues and cross traffic, on real packets. tests/vm runs this on netem."""

import os
import signal
import socket
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from support.traffic import MS, connected, datagrams, loss_check, lossy, network, transfer_ms

from pqtestbed.model import Link
from pqtestbed.netns.checks.connections import tcp_info
from pqtestbed.netns.lanes import origin_address

pytestmark = pytest.mark.namespaces

MBIT = 10**6
# The data in a packet of 1,500 bytes.
MSS = {4: 1448, 6: 1428}


def test_ipv6_lanes_carry_nothing_unasked_and_count_their_draws(toolchain):
    links = lossy(20, rtt_ns=10 * MS, ip=6), Link(10 * MS, ip=6), Link(10 * MS)
    with network(toolchain, *links) as net:
        time.sleep(0.3)
        assert [each.up.offered + each.down.offered for each in net.counters()] == [0, 0, 0]
        assert net.lanes[1].server_address == "2001:2::c613:2"
        for lane in net.lanes[1:]:
            with connected(net, lane) as (client, server):
                assert 5 <= transfer_ms(server, client, 10_000) < 50
                assert tcp_info(server, "snd_mss") == MSS[lane.link.ip]
        came = datagrams(net, net.lanes[0], 500)
        check = loss_check(net, net.lanes[:1])
    assert check["passed"] and check["figures"]["up_lost_other"] == 500 - len(came) > 50, check


def test_an_ipv6_connections_packets_are_claimed_by_its_port(toolchain):
    with network(toolchain, Link(10 * MS, ip=6)) as net:
        (lane,), began_ns = net.lanes, time.monotonic_ns()
        net.flows.watch([lane.server_address])
        with connected(net, lane) as (client, server):
            transfer_ms(server, client, 10 * MSS[6])
            flow = lane.server_address, client.getsockname()[1], began_ns, time.monotonic_ns()
            assert net.flows.claim([flow])[0][1:] == (11, 0, 0)


@pytest.mark.parametrize("ip", [4, 6])
def test_an_origin_is_reached_by_its_lane_and_finds_its_hop_anew(toolchain, ip):
    with network(toolchain, Link(2 * MS, ip=ip), Link(40 * MS, ip=ip, path_mtu=1300)) as net:
        for count in (1, 3):
            net.add_origins(lane := net.lanes[1], count)
        address = origin_address(lane.server_address, 3)
        assert address == {4: "10.3.0.2", 6: "2001:2::a03:2"}[ip]
        for _ in range(2):
            net.renew(1)
            at_origin = SimpleNamespace(family=lane.family, server_address=address)
            with connected(net, at_origin) as (client, server):
                assert tcp_info(client, "snd_mss") == MSS[ip]
                assert 40 <= transfer_ms(client, server, 5000) < 120
                assert tcp_info(client, "snd_mss") == MSS[ip] - 200
        assert net.counters()[0].up.offered == 0 and loss_check(net, [lane])["passed"]


def test_a_corrupt_ipv6_aggregate_loses_one_segment(toolchain):
    with (
        network(toolchain, Link(2 * MS, ip=6, loss_unit="aggregate", corrupt_pct=10)) as net,
        connected(net, net.lanes[0]) as (client, server),
    ):
        while net.counters()[0].down.offered < 200:
            transfer_ms(server, client, 500_000)
        assert tcp_info(server, "total_retrans")


@pytest.mark.parametrize("ip", [4, 6])
def test_each_attempt_finds_a_narrower_hop_anew(toolchain, ip):
    with network(toolchain, Link(40 * MS, ip=ip, path_mtu=1300)) as net:
        for _ in range(2):
            net.renew(0)
            with connected(net, net.lanes[0]) as (client, server):
                assert tcp_info(server, "snd_mss") == MSS[ip]
                # Half a round trip for the hop's answer, and half for the data.
                assert 40 <= transfer_ms(server, client, 5000) < 120
                assert tcp_info(server, "snd_mss") == MSS[ip] - 200
        assert loss_check(net)["passed"]


@pytest.mark.parametrize("ip", [4, 6])
def test_a_black_hole_passes_only_what_fits(toolchain, ip):
    with (
        network(toolchain, Link(10 * MS, ip=ip, path_mtu=1300, icmp=False)) as net,
        connected(net, net.lanes[0]) as (client, server),
    ):
        transfer_ms(server, client, MSS[ip] - 200)
        assert net.counters()[0].down.blocked == 0
        server.send(bytes(MSS[ip] - 199))
        client.settimeout(0.3)
        with pytest.raises(TimeoutError):
            client.recv(1)
        (counters,) = net.counters()
        assert counters.down.blocked >= 1 and counters.up.blocked == 0 and loss_check(net)["passed"]


def test_the_hop_cuts_up_a_datagram_that_allows_it(toolchain):
    data, ip_mtu_discover = os.urandom(4000), 10
    with (
        network(toolchain, Link(2 * MS, path_mtu=600, icmp=False)) as net,
        net.client.open_socket(socket.AF_INET, socket.SOCK_DGRAM) as sender,
        net.server.open_socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver,
    ):
        sender.setsockopt(socket.IPPROTO_IP, ip_mtu_discover, 0)
        receiver.bind((net.lanes[0].server_address, 0))
        receiver.settimeout(5)
        for size in (1401, 4000):
            sender.sendto(data[:size], receiver.getsockname())
            assert receiver.recv(5000) == data[:size]


def test_a_queue_in_time_follows_a_retuned_rate(toolchain):
    link = Link(2 * MS, rate_up_bps=200_000, queue_ns=100 * MS)
    with network(toolchain, link) as net:
        # Frames of 1,000 bytes: one on the line, and 2,500 or 5,000 bytes behind it.
        assert len(datagrams(net, net.lanes[0], 10, size=958)) == 3
        net.retune(0, replace(link, rate_up_bps=400_000), "seed")
        assert len(datagrams(net, net.lanes[0], 10, size=958)) == 6


def test_cross_traffic_fills_the_link_and_is_no_attempts(toolchain):
    link = Link(
        4 * MS, rate_down_bps=6 * MBIT, queue_ns=20 * MS, cross="download", ip=6, path_mtu=1400, icmp=False
    )
    with network(toolchain, link) as net:
        (lane,), began_ns = net.lanes, time.monotonic_ns()
        assert "the cross traffic is not running" in loss_check(net)["detail"]
        net.flows.watch([lane.server_address])
        with net.cross_traffic() as transfers:
            transfers.settle()
            time.sleep(0.5)
            check = loss_check(net)
            assert check["passed"] and check["figures"]["down_overflowed"], check
            # 1,328 of every 1,414 bytes are data.
            assert float(check["detail"].split(" moved ")[1].split()[0]) == pytest.approx(5.63, rel=0.1)
            assert net.flows.claim([(lane.server_address, 8, began_ns, time.monotonic_ns())]) == [
                (0, 0, 0, 0)
            ]


@pytest.mark.exhaustive
def test_a_transfer_that_stands_still_is_caught(toolchain):
    link = Link(4 * MS, rate_down_bps=50 * MBIT, queue_ns=20 * MS, cross="download")
    with network(toolchain, link) as net, net.cross_traffic() as transfers:
        transfers.settle()
        os.kill(pid := transfers.pid(), signal.SIGSTOP)
        time.sleep(1)
        check = loss_check(net)
        os.kill(pid, signal.SIGCONT)
    assert not check["passed"] and "a transfer down" in check["detail"], check
