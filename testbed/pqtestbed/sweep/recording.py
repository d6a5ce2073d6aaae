"""Preflight: each suite's real connections, made alone and recorded for replay."""

import math
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pqtestbed.clients.timer import Request, Row, Timer
from pqtestbed.errors import HostError, UnsupportedError
from pqtestbed.model import NS_PER_MS, NS_PER_S, Backend, Cell, Link, Suite, Tcp, content_id
from pqtestbed.netns import Network
from pqtestbed.server import Nginx, Site
from pqtestbed.sweep import flights
from pqtestbed.sweep.dispatcher import Dispatcher
from pqtestbed.sweep.workshop import Workshop, unnamed

PREFLIGHT_TIMEOUT_NS = 120 * NS_PER_S
_PORT = 4433
_FEWEST_TAKES = 5
_RECORDING_TIME_NS = 3 * NS_PER_S
_LOG_POLLS = 5000

# Rough costs of the kernel and the link. They only set the pacer's first rate and group suites by weight.
_CONNECTION_COST_NS = 200_000
_PACKET_COST_NS = 12_000
_PAYLOAD_BYTES = 1448


class Exchange(NamedTuple):
    """What a connection does, on whatever link: a suite's handshake, and perhaps a fetch."""

    suite: Suite
    page_bytes: int | None = None

    @classmethod
    def of(cls, cell: Cell) -> "Exchange":
        return cls(
            unnamed(cell.suite), None if cell.workload.kind == "handshake" else cell.workload.size_bytes
        )

    @property
    def key(self) -> str:
        return content_id(self.suite, self.page_bytes)


class MismatchError(UnsupportedError):
    """The handshake worked, but not with what was asked for."""


@dataclass(frozen=True)
class Recorded:
    takes: list[flights.Take]

    @cached_property
    def bytes_up(self) -> int:
        return max(flights.total(take.client, "w") for take in self.takes)

    @cached_property
    def bytes_down(self) -> int:
        return max(flights.total(take.server, "w") for take in self.takes)

    @cached_property
    def compute_ns(self) -> list[int]:
        return [flights.total(take.client, "c") + flights.total(take.server, "c") for take in self.takes]

    def cost_ns(self, mode: str) -> float:
        packets = 10 + 1.5 * math.ceil((self.bytes_up + self.bytes_down) / _PAYLOAD_BYTES)
        compute_ns = statistics.mean(self.compute_ns) if mode == "live" else 0
        return _CONNECTION_COST_NS + packets * _PACKET_COST_NS + compute_ns


class Recorder:
    def __init__(self, workshop: Workshop, network: Network, timer: Timer, client_log: Path) -> None:
        self._workshop = workshop
        self._network = network
        self._dispatcher = Dispatcher([timer])
        self._client_log = client_log

    def record(self, exchange: Exchange, most_takes: int) -> Recorded:
        """Raises UnsupportedError, with the reason, if the suite can't work."""
        suite, page_bytes = exchange
        workshop, folder = self._workshop, self._workshop.new_folder()
        server_log = folder / "flights"
        with Nginx(
            workshop.toolchain,
            [Site(suite, workshop.credentials(suite), _PORT)],
            folder / "nginx",
            page_sizes={0, page_bytes or 0},
            providers=workshop.providers,
            wrap=self._network.server.wrap,
            environment=_recording_into(workshop, server_log),
            log_handshakes=True,
        ) as nginx:
            number = self._dispatcher.add_suite(workshop.suite_options(suite))
            request = Request("L", number, _PORT, PREFLIGHT_TIMEOUT_NS, page_bytes)
            if suite.resume:
                self._connect(request._replace(kind="T", page_bytes=None), nginx)
            # The first connection also loads code, so it is not a take. It fetches if TLS is mutual,
            # because only then does nginx tell whether it trusts the client's chain.
            self._connect(request._replace(page_bytes=0) if suite.client_chain else request, nginx)
            takes: list[flights.Take] = []
            until_ns = time.monotonic_ns() + _RECORDING_TIME_NS
            while len(takes) < most_takes and (len(takes) < _FEWEST_TAKES or time.monotonic_ns() < until_ns):
                self._client_log.write_text("")
                server_log.write_text("")
                row = self._connect(request, nginx)
                client = self._client_log.read_text()
                takes.append(flights.make_take(row, client, _await_log(server_log, client.partition(" ")[0])))
        return Recorded(takes)

    def _connect(self, request: Request, nginx: Nginx) -> Row:
        row = self._dispatcher.connect(self._network.lanes[0].server_address, request)
        if row.outcome == "mismatch":
            raise MismatchError(f"the preflight handshake was a {row.failure}")
        if row.outcome != "ok":
            complaint = "".join(f"; nginx: {line}" for line in nginx.errors()[-1:])
            raise UnsupportedError(f"the preflight handshake ended in {row.failure}{complaint}")
        return row


@contextmanager
def open_recorder(workshop: Workshop, backend: Backend) -> Iterator[Recorder]:
    log = workshop.new_folder() / "flights"
    environment = workshop.client_environment() | _recording_into(workshop, log)
    with (
        Network(workshop.toolchain, [(Link(rtt_ns=NS_PER_MS), Tcp())], backend, 0) as network,
        Timer(workshop.toolchain, environment, network.client.wrap) as timer,
    ):
        yield Recorder(workshop, network, timer, log)


def _recording_into(workshop: Workshop, log: Path) -> dict[str, str]:
    # By way of the search path, because LD_PRELOAD would split a path at its spaces.
    library_path = str(workshop.toolchain.prefix / "lib")
    return {
        "LD_PRELOAD": "flight_recorder.so",
        "LD_LIBRARY_PATH": library_path,
        "PQTESTBED_FLIGHTS": str(log),
    }


def _await_log(log: Path, port: str) -> str:
    """nginx writes its line when it closes, which may be just after the client has."""
    for _ in range(_LOG_POLLS):
        for line in log.read_text().splitlines(keepends=True):
            if line.startswith(f"{port} ") and line.endswith("\n"):
                return line
        time.sleep(0.001)
    raise HostError("could not record nginx's flights; it must be linked dynamically, and use epoll")
