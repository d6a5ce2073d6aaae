"""Measures real servers, from the host's own network and at a modest rate."""

import math
import random
import socket
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from pqtestbed.clients.timer import Request, SuiteOptions, Timer
from pqtestbed.errors import HostError, InputError, UnsupportedError
from pqtestbed.model import NS_PER_MS, NS_PER_S, Cell, Suite, Target
from pqtestbed.server import read_bundle
from pqtestbed.sweep.budget import Allocator
from pqtestbed.sweep.calibration import time_alone
from pqtestbed.sweep.control import Baseline
from pqtestbed.sweep.dispatcher import Dispatcher, Lanes, Station, Variant
from pqtestbed.sweep.job import Job
from pqtestbed.sweep.journal import Journal
from pqtestbed.sweep.pacer import Pacer
from pqtestbed.sweep.recording import Exchange
from pqtestbed.sweep.shift import Shift, take_turns
from pqtestbed.sweep.workshop import Workshop, suite_options

_LOOPBACK = "127.0.0.1"
_HIGHEST_PORT = 65535
# A real network has no loss-free twin. The control is a short wait over loopback instead: it shows
# whether this machine keeps s_timer from noting the time, and nothing about the network or the server.
_CONTROL_SCRIPTS = ("w64 r64 h", f"r64 c{5 * NS_PER_MS} w64")
_CONTROL_CELL = Cell(suite=Suite(kex="none", chain=("none",), name="loopback"), mode="replay")
# Slots in which to place starts: enough for a stretch's controls in about a second.
_FEWEST_SLOTS_PER_S = 75
# A larger page outlasts the first window, and may fill the path.
_SMALL_PAGE_BYTES = 10_240


class _Machine(Lanes):
    """One address, with starts `pause_ns` apart. Machines that share `path` take turns on it."""

    def __init__(self, address: str, pause_ns: int, path: set[str] | None) -> None:
        super().__init__([address], pause_ns, exclusive=path is not None)
        self._path = path
        self._next_start_ns = 0

    def take(self, start_ns: int) -> str | None:
        if start_ns < self._next_start_ns or self._path:
            return None
        self._next_start_ns = start_ns + self._pause_ns
        if self._path is not None:
            self._path.add(self.addresses[0])
        return self.addresses[0]

    def give_back(self, address: str, at_ns: int) -> None:
        if self._path:
            self._path.remove(address)


def measure_targets(job: Job, workshop: Workshop, journal: Journal, deadline_ns: int | None) -> None:
    rng = random.Random(job.seed)
    with ExitStack() as stack:
        environment = workshop.client_environment()
        timer, echo = (stack.enter_context(Timer(workshop.toolchain, environment)) for _ in range(2))
        dispatcher = Dispatcher([timer])
        control = _control_station(dispatcher, echo)
        hosts = _hosts(job.cells, job.target_rate_per_s)
        stations = []
        for cell in job.cells:
            assert cell.target
            try:
                stations.append(_station(cell, cell.target, dispatcher, hosts[cell.target.host]))
            except UnsupportedError as error:
                journal.sink.update_cell(cell.id, {"state": "unsupported", "reason": str(error)})
        if not stations:
            return
        journal.part["settings"] |= {
            "addresses": {host: lanes.addresses[0] for host, lanes in hosts.items()},
            "target_rate_per_s": job.target_rate_per_s,
            "one_at_a_time": stations[0].lanes.exclusive,
        }
        alone = time_alone([control], [0], job.tolerance_ns, journal)
        if alone is None:
            journal.give_up_for_noise([s.cell for s in stations], "this machine's own timing was uneven")
            return
        baseline = Baseline.of(alone[control], job.tolerance_ns, 0, [station.cell.id for station in stations])
        slots_per_s = max(_FEWEST_SLOTS_PER_S, 3 * job.target_rate_per_s * len(hosts))
        shift = Shift(
            {station: job.wanted.get(station.cell.id, math.inf) for station in stations},
            {control: baseline},
            Pacer(slots_per_s, slots_per_s),
            journal,
            rng,
            watch=echo.read,
            allocator=Allocator() if job.budget_ns is not None else None,
        )
        stack.callback(shift.conclude)
        take_turns([shift], rng, deadline_ns)


def _hosts(cells: Sequence[Cell], rate_per_s: float) -> dict[str, Lanes]:
    """By name. Names of one address share its rate."""
    # Large pages would slow each other on the way to this machine, from whichever hosts they come.
    has_large_pages = any((Exchange.of(cell).page_bytes or 0) > _SMALL_PAGE_BYTES for cell in cells)
    path: set[str] | None = set() if has_large_pages else None
    addresses = {host: _resolve(host) for host in dict.fromkeys(c.target.host for c in cells if c.target)}
    machines = {each: _Machine(each, round(NS_PER_S / rate_per_s), path) for each in addresses.values()}
    return {host: machines[address] for host, address in addresses.items()}


def _resolve(host: str) -> str:
    """Once, so that no sample includes a look-up and all reach the same machine."""
    try:
        return str(socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)[0][4][0])
    except (socket.gaierror, UnicodeError) as error:
        raise HostError(f"could not look up {host}: {error}") from error


def _station(cell: Cell, target: Target, dispatcher: Dispatcher, lanes: Lanes) -> Station:
    page_bytes = Exchange.of(cell).page_bytes
    offset, options = _how_to_reach(target, cell.suite, page_bytes)
    if target.port + offset > _HIGHEST_PORT:
        raise InputError(f"target.port: {target.port} is not the first port of {target.bundle}'s server")
    request = Request("L", dispatcher.add_suite(options), target.port + offset, cell.timeout_ns, page_bytes)
    _check_client(dispatcher, request, options)
    if cell.suite.resume:
        # Without a ticket no sample resumes, and each says so.
        dispatcher.keep_ticket(lanes.addresses[0], request._replace(kind="T", page_bytes=None))
    return Station(cell, dispatcher, lanes, [Variant(request)])


def _check_client(dispatcher: Dispatcher, request: Request, options: SuiteOptions) -> None:
    """What our own side can't do must not count against the server. A sound suite gets as far as TCP."""
    with socket.socket() as deaf:
        deaf.bind((_LOOPBACK, 0))
        row = dispatcher.connect(_LOOPBACK, request._replace(port=deaf.getsockname()[1]))
    if row.outcome != "tls_error":
        return
    if "the root certificate" in row.detail:
        raise InputError(f"{options.ca_file}: holds no PEM certificate that OpenSSL can read")
    raise UnsupportedError(row.detail)


def _how_to_reach(target: Target, suite: Suite, page_bytes: int | None) -> tuple[int, SuiteOptions]:
    if target.bundle:
        offset, credentials = read_bundle(target.bundle, suite, page_bytes)
        return offset, suite_options(suite, credentials)
    assert target.ca
    return 0, replace(suite_options(suite, Path(target.ca)), server_name=target.host)


def _control_station(dispatcher: Dispatcher, echo: Timer) -> Station:
    with socket.socket() as placeholder:
        placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        placeholder.bind((_LOOPBACK, 0))
        port = placeholder.getsockname()[1]
        echo.add_script(_CONTROL_SCRIPTS[1])
        echo.listen(_LOOPBACK, port)
        echo.sync()
    request = Request("R", dispatcher.add_script(_CONTROL_SCRIPTS[0]), port, NS_PER_S)
    return Station(_CONTROL_CELL, dispatcher, Lanes([_LOOPBACK]), [Variant(request)])
