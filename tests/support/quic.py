"""Our QUIC client and nginx on loopback, with a relay between them that delays and drops datagrams."""

import contextlib
import heapq
import itertools
import select
import socket
import threading
import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pqtestbed.config import load_experiment
from pqtestbed.model import NS_PER_S
from pqtestbed.process import HERE
from pqtestbed.protocols import open_workspace, protocol_of
from pqtestbed.servers.base import ServerOptions, Site
from support.loopback import LOOPBACK, free_ports
from support.loopback_tls import attempt_once

PAGES = (1, 1_000_000)


class Datagram(NamedTuple):
    """`number` counts those of its direction, from 0."""

    is_upwards: bool
    number: int
    size: int
    at_s: float


@contextlib.contextmanager
def udp_server(step):
    """Calls `step` with its socket again and again, in a thread. Gives its port."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as own:
        own.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        own.bind((LOOPBACK, 0))
        stop = threading.Event()

        def run():
            while not stop.is_set():
                step(own)

        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield own.getsockname()[1]
        finally:
            stop.set()
            thread.join()


@dataclass
class Relay:
    """For one connection. `seen` has what was dropped too."""

    rtt_s: float = 0
    drops: object = lambda datagram: False
    seen: list = field(default_factory=list)

    def sent_by(self, side):
        return [each for each in self.seen if each.is_upwards == (side == "client")]

    def to(self, port):
        waiting, counts, client = [], {True: itertools.count(), False: itertools.count()}, []

        def step(own):
            wait_s = max(0, waiting[0][0] - time.monotonic()) if waiting else 0.01
            if select.select([own], [], [], wait_s)[0]:
                content, sender = own.recvfrom(2000)
                is_upwards = sender[1] != port
                client[:] = [sender] if is_upwards else client
                self.seen.append(
                    datagram := Datagram(is_upwards, next(counts[is_upwards]), len(content), time.monotonic())
                )
                if not self.drops(datagram):
                    heapq.heappush(
                        waiting,
                        (
                            datagram.at_s + self.rtt_s / 2,
                            content,
                            (LOOPBACK, port) if is_upwards else client[0],
                        ),
                    )
            while waiting and waiting[0][0] <= time.monotonic():
                own.sendto(*heapq.heappop(waiting)[1:])

        return udp_server(step)


def cell_of(**experiment):
    return load_experiment({"protocol": "quic", **experiment}).cells[0]


def connect(cell, *, page=None, served=None, relay=None, port=None, timeout_s=30, change=None, **files):
    """One attempt. The server has the cell `served`, and other `files`; with a `port`, there is none.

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
                protocol_of(served).server(workspace, [own], ServerOptions(PAGES, address=LOOPBACK))
            )
            site = replace(site, credentials=replace(site.credentials, ca=own.credentials.ca))
        requests = protocol_of(cell).requests(cell.suite, site.endpoint)
        timed = (
            requests.timed._replace(port=stack.enter_context(relay.to(site.port)))
            if relay
            else requests.timed
        )
        usual = workspace.client_environment()
        workspace.client_environment = lambda: usual | environment
        with protocol_of(cell).client(workspace, HERE) as client:
            client.define(timed.settings)
            if requests.ticket:
                assert attempt_once(client, requests.ticket).outcome == "ok"
            return attempt_once(client, timed, page, round(timeout_s * NS_PER_S))
