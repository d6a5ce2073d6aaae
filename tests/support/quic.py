"""Our QUIC client and nginx on loopback, with a relay between them that delays and drops datagrams."""

import contextlib
import heapq
import itertools
import math
import select
import selectors
import socket
import threading
import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pqtestbed.clients.base import Attempt
from pqtestbed.config import load_experiment
from pqtestbed.model import NS_PER_S
from pqtestbed.protocols import open_workspace, protocol_for
from pqtestbed.servers.base import ServerOptions, Site
from pqtestbed.system.process import HERE
from support.loopback import LOOPBACK, free_ports
from support.loopback_tls import attempt_once

PAGES = (1, 1_000_000)
# Between the starts of attempts, so that none waits for the compute of another.
SPACING_NS = 5_000_000


class Datagram(NamedTuple):
    """`number` counts those of its direction, from 0."""

    is_upwards: bool
    number: int
    size: int
    at_s: float


def udp_socket():
    own = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    own.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
    own.bind((LOOPBACK, 0))
    return own


@contextlib.contextmanager
def repeating(step):
    """Calls `step` again and again, in a thread."""
    stop = threading.Event()

    def run():
        while not stop.is_set():
            step()

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextlib.contextmanager
def udp_server(step):
    """Calls `step` with its socket again and again. Gives its port."""
    with udp_socket() as own, repeating(lambda: step(own)):
        yield own.getsockname()[1]


@dataclass
class Relay:
    """For one connection. `seen` has what was dropped too."""

    rtt_s: float = 0
    drops: object = lambda datagram: False
    seen: list = field(default_factory=list)

    def sent_by(self, side):
        return [each for each in self.seen if each.is_upwards == (side == "client")]

    def full(self):
        """The server's datagrams, without its acknowledgements and the short end of a flight."""
        return [each for each in self.sent_by("server") if each.size > 1000]

    def see(self, is_upwards, content):
        number = len(self.sent_by("client" if is_upwards else "server"))
        self.seen.append(Datagram(is_upwards, number, len(content), time.monotonic()))
        return self.seen[-1]


def losing_servers(place, rtt_s, heard=math.inf):
    """Of the server's full datagrams, it loses the one at `place`. Of the client's, `heard` get through."""

    def drops(each):
        return each.number >= heard if each.is_upwards else relay.full()[place : place + 1] == [each]

    relay = Relay(rtt_s, drops)
    return relay


@contextlib.contextmanager
def relaying(relays, port):
    """Gives a port for each relay, which leads to `port`."""
    waiting, clients, order = [], {}, itertools.count()

    def step():
        for key, _ in selector.select(max(0, waiting[0][0] - time.monotonic()) if waiting else 0.01):
            own, relay = key.fileobj, key.data
            content, sender = own.recvfrom(2000)
            client = clients.setdefault(own, sender)
            datagram = relay.see(sender == client, content)
            if not relay.drops(datagram):
                receiver = (LOOPBACK, port) if datagram.is_upwards else client
                heapq.heappush(
                    waiting, (datagram.at_s + relay.rtt_s / 2, next(order), own, content, receiver)
                )
        while waiting and waiting[0][0] <= time.monotonic():
            _, _, own, content, receiver = heapq.heappop(waiting)
            own.sendto(content, receiver)

    with selectors.DefaultSelector() as selector, contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(udp_socket()) for _ in relays]
        for own, relay in zip(sockets, relays, strict=True):
            selector.register(own, selectors.EVENT_READ, relay)
        with repeating(step):
            yield [own.getsockname()[1] for own in sockets]


def cell_of(**experiment):
    return load_experiment({"protocol": "quic", **experiment}).cells[0]


def connect(cell, *, relay=None, **options):
    return connect_each(cell, [relay] if relay else [], **options)[0]


def connect_each(cell, relays, *, page=None, served=None, port=None, timeout_s=30, change=None, **files):
    """An attempt through each relay, side by side, or a direct one if there is none.

    The server has the cell `served`, and other `files`; with a `port`, there is none.
    `change` gives other QUIC programs, and more of the client's environment.
    """
    served = served or cell
    with open_workspace([cell, served], ()) as workspace, contextlib.ExitStack() as stack:
        programs, environment = change or ({}, {})
        workspace.toolchain = replace(workspace.toolchain, quic=workspace.toolchain.quic._replace(**programs))
        site = Site(cell.suite, workspace.credentials(cell.suite), port or free_ports(1))
        if not port:
            own = Site(served.suite, replace(workspace.credentials(served.suite), **files), site.port)
            stack.enter_context(
                protocol_for(served.stack).server(workspace, [own], ServerOptions(PAGES, address=LOOPBACK))
            )
            site = replace(site, credentials=replace(site.credentials, ca=own.credentials.ca))
        requests = protocol_for(cell.stack).requests(cell.suite, site.endpoint)
        ports = stack.enter_context(relaying(relays, site.port)) or [site.port]
        usual = workspace.client_environment()
        workspace.client_environment = lambda: usual | environment
        with protocol_for(cell.stack).client(workspace, HERE) as client:
            client.define(requests.timed.settings)
            if requests.ticket:
                assert attempt_once(client, requests.ticket).outcome == "ok"
            now_ns, timeout_ns, samples = time.monotonic_ns(), round(timeout_s * NS_PER_S), []
            for number, each in enumerate(ports):
                request = requests.timed._replace(port=each)
                client.start(
                    Attempt(number, now_ns + number * SPACING_NS, LOOPBACK, request, timeout_ns, page)
                )
            while len(samples) < len(ports):
                client.flush()
                select.select([client], [], [], 0.1)
                samples += client.read()
            return sorted(samples)
