"""Numbered UDP probes over lanes, with the times at which they leave and arrive."""

import contextlib
import itertools
import select
import socket
import struct
import time
from collections.abc import Callable, Iterator

from pqtestbed.model import NS_PER_MS, NS_PER_S
from pqtestbed.model.headers import ETHERNET_BYTES, UDP_IP_BYTES
from pqtestbed.netns.lanes import Lane, Way
from pqtestbed.netns.namespaces.handles import NetNamespace

# How far from its time a probe may arrive, and how long a round waits beyond that for the last one.
EARLY_NS, LATE_NS = 20_000, 500_000
ROUND_SLACK_NS = 20 * NS_PER_MS
_TIMEOUT_S = 4

_SO_TIMESTAMPNS = 35
_IP_MTU_DISCOVER, _IP_PMTUDISC_PROBE = 10, 3
_PROBE = struct.Struct("qq")
_TIMESPEC = struct.Struct("ll")
# As a link's rate counts it.
SMALLEST_PROBE_BYTES = ETHERNET_BYTES + UDP_IP_BYTES + _PROBE.size

# Takes a probe's number, and when it was sent and arrived.
OnArrival = Callable[[int, int, int], None]


def rounds(least: int) -> Iterator[int]:
    """For measuring again what looks wrong: at least so often, and for long enough that noise passes."""
    deadline = time.monotonic() + _TIMEOUT_S
    return itertools.takewhile(lambda done: done < least or time.monotonic() < deadline, itertools.count())


class Prober:
    def __init__(self, client: socket.socket, server: socket.socket, on_arrival: OnArrival) -> None:
        self._client, self._server, self._on_arrival = client, server, on_arrival
        self._arrivals = select.poll()
        for each in (client, server):
            self._arrivals.register(each, select.POLLIN)

    def send(self, number: int, lane: Lane, way: Way, count: int, size: int = SMALLEST_PROBE_BYTES) -> int:
        """That many probes back to back, each of `size` bytes on the wire. Gives when the last was sent."""
        if way == "up":
            sender, destination = self._client, (lane.server_address, self._server.getsockname()[1])
        else:
            sender, destination = self._server, (lane.client_address, self._client.getsockname()[1])
        filling = bytes(size - SMALLEST_PROBE_BYTES)
        for _ in range(count):
            # The kernel stamps arrivals by the wall clock.
            sent_ns = time.time_ns()
            sender.sendto(_PROBE.pack(number, sent_ns) + filling, destination)
        self._collect(0)
        return sent_ns

    def collect_until(self, monotonic_ns: int, is_done: Callable[[], bool] = lambda: False) -> None:
        while not is_done() and (left_ns := monotonic_ns - time.monotonic_ns()) > 0:
            self._collect(left_ns / NS_PER_MS)
        self._collect(0)

    def _collect(self, timeout_ms: float) -> None:
        for descriptor, _ in self._arrivals.poll(timeout_ms):
            receiver = self._client if descriptor == self._client.fileno() else self._server
            with contextlib.suppress(BlockingIOError):
                while True:
                    probe, [(_, _, stamp)], _, _ = receiver.recvmsg(_PROBE.size, 64, socket.MSG_DONTWAIT)
                    number, sent_ns = _PROBE.unpack(probe)
                    seconds, nanoseconds = _TIMESPEC.unpack(stamp)
                    self._on_arrival(number, sent_ns, seconds * NS_PER_S + nanoseconds)


@contextlib.contextmanager
def open_prober(client: NetNamespace, server: NetNamespace, on_arrival: OnArrival) -> Iterator[Prober]:
    with _open(client) as client_socket, _open(server) as server_socket:
        yield Prober(client_socket, server_socket, on_arrival)


def _open(namespace: NetNamespace) -> socket.socket:
    opened = namespace.open_socket(socket.AF_INET, socket.SOCK_DGRAM)
    opened.setblocking(True)
    opened.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
    # Never in fragments, and whatever the route says of the MTU.
    opened.setsockopt(socket.IPPROTO_IP, _IP_MTU_DISCOVER, _IP_PMTUDISC_PROBE)
    opened.bind(("0.0.0.0", 0))
    return opened
