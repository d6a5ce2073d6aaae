"""What the userspace link costs for each packet, and how punctual it is, under a fast sweep's traffic."""

import resource
import socket
import statistics
import time

from support.benchmarks import finish, show
from support.traffic import MS, datagrams, network

from pqtestbed import toolchain
from pqtestbed.model import Link
from pqtestbed.system import process

LANES = 200
# 3,000 handshakes a second, of 20 packets each.
PACKETS_PER_S = 60_000
SECONDS = 3


def at_most(name, figure, unit, most):
    show(name, f"{figure:.2f} {unit}", f"at most {most:g}", figure <= most)


def own_cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_SELF)[:2])


def flood(net):
    """Send full datagrams over all lanes in turn. Gives how many, and the CPU time of the calls."""
    with (
        net.client.open_socket(socket.AF_INET, socket.SOCK_DGRAM) as sender,
        net.server.open_socket(socket.AF_INET, socket.SOCK_DGRAM) as sink,
    ):
        sink.bind(("0.0.0.0", 0))
        addresses = [(lane.server_address, sink.getsockname()[1]) for lane in net.lanes]
        payload, rounds = bytes(1400), SECONDS * PACKETS_PER_S // LANES
        start, before_s = time.monotonic(), own_cpu_seconds()
        for number in range(rounds):
            time.sleep(max(start + SECONDS * number / rounds - time.monotonic(), 0))
            for address in addresses:
                sender.sendto(payload, address)
        sending_s = own_cpu_seconds() - before_s
        time.sleep(0.3)
    return rounds * LANES, sending_s


def main():
    links = [Link(rtt_ns=(20 + lane) * MS) for lane in range(LANES)]
    with network(toolchain.ensure(), *links) as net:
        before_s = net.cpu_seconds()
        packets, sending_s = flood(net)
        link_s = net.cpu_seconds() - before_s
        delivered = sum(lane.up.delivered for lane in net.counters())
        lateness_ms = [each.delay_ms - 10 for each in datagrams(net, net.lanes[0], 2000, gap_ms=1)]
    print(f"CPU time of the link, with the receiver's stack: {1e6 * link_s / packets:.1f} µs a packet")
    at_most("against the sendto that made the packet", link_s / sending_s, "times", 1.5)
    at_most(f"lost of {packets:,} at {PACKETS_PER_S:,} a second", packets - delivered, "packets", 0)
    at_most("median lateness", statistics.median(lateness_ms), "ms", 0.1)
    at_most("p99 lateness", statistics.quantiles(lateness_ms, n=100)[98], "ms", 0.5)
    cross_traffic()


def cross_traffic():
    """What twenty downloads cost, and how punctual another lane is beside them."""
    loaded = Link(70 * MS, rate_down_bps=12_000_000, queue_ns=300 * MS, cross="download")
    with network(toolchain.ensure(), Link(20 * MS), *[loaded] * 20) as net, net.cross_traffic() as transfers:
        transfers.settle()
        began_s, before_s = time.monotonic(), net.cpu_seconds() + process.cpu_seconds(transfers.pid())
        lateness_ms = [each.delay_ms - 10 for each in datagrams(net, net.lanes[0], 3000, gap_ms=1)]
        used_s = net.cpu_seconds() + process.cpu_seconds(transfers.pid()) - before_s
        print(f"20 downloads at 12 Mbit/s take {used_s / (time.monotonic() - began_s):.2f} of a core")
    at_most("p99 lateness beside them", statistics.quantiles(lateness_ms, n=100)[98], "ms", 0.5)


if __name__ == "__main__":
    finish({"all": main})
