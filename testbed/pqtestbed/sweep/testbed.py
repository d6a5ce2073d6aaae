"""The one place that starts things: a network, its server and its clients."""

import contextlib
import functools
import itertools
import random
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pqtestbed.clients.base import Client, Request, Sample, Settings
from pqtestbed.errors import HostError
from pqtestbed.model import NS_PER_S, Backend, Cell, Exchange, Workload
from pqtestbed.netns import Lane, Traffic
from pqtestbed.process import Place
from pqtestbed.protocols import protocol_of
from pqtestbed.protocols.base import Requests
from pqtestbed.replay.script import Scripts
from pqtestbed.servers.base import Endpoint, Server, ServerOptions
from pqtestbed.servers.replay import ReplayServer
from pqtestbed.store.manifest import Check
from pqtestbed.sweep.host import Host
from pqtestbed.sweep.loop import AttemptLoop
from pqtestbed.sweep.plan import TestbedPlan
from pqtestbed.sweep.plan.batches import CONTROL
from pqtestbed.sweep.plan.cost import Costs
from pqtestbed.sweep.programs import Programs
from pqtestbed.sweep.scheduling.attempts import PacketCounter, ReadyCell
from pqtestbed.sweep.scheduling.lane_pool import LanePool, TurnPool, Turns
from pqtestbed.sweep.serial_server import IdleWatch
from pqtestbed.workspace import Workspace

LOOPBACK = "127.0.0.1"
# For attempts that are no samples.
UNTIMED_TIMEOUT_NS = 120 * NS_PER_S
_REPLAY_PORT = 4432
_FIRST_PORT = 4433
_TICKET_AGE_NS = 120 * NS_PER_S


@dataclass(frozen=True)
class Setup:
    """What all testbeds of a part share. Targets have no back end."""

    host: Host
    workspace: Workspace
    backend: Backend | None
    rng: random.Random
    loop: AttemptLoop


@contextlib.contextmanager
def open_setup(
    host: Host,
    cells: Sequence[Cell],
    providers: Sequence[str],
    backend: Backend | None,
    seed: int,
    compresses: bool = False,
) -> Iterator[Setup]:
    rng = random.Random(seed)
    with host.workspace(cells, providers, compresses) as workspace:
        yield Setup(host, workspace, backend, rng, AttemptLoop(host))


class Testbed:
    """Its network exists inside a `with` block. The server starts with `serve`, and clients when needed.

    For targets it has no network, and is given its `server`.
    With `record`, both sides are recorded if they can be, and the server logs why handshakes fail.
    With `one_at_a_time`, no attempt starts before its server has finished with the last.
    """

    server: Server

    def __init__(
        self, setup: Setup, plan: TestbedPlan, *, record: bool = False, one_at_a_time: bool = False
    ) -> None:
        self.plan, self.protocol = plan, protocol_of(plan.cells[0])
        self._setup, self._record = setup, record
        self._programs, self._free_port = Programs(setup.workspace, plan.cells[0].stack), _FIRST_PORT
        self._stack, self._serving = contextlib.ExitStack(), contextlib.ExitStack()
        self._client_place = self._server_place = Place()
        self._lanes: dict[str, list[Lane]] = {}
        self._requests: dict[tuple[Exchange, Endpoint], Requests] = {}
        self._replays: dict[Scripts, Request] = {}
        self._tickets: dict[Settings, list[ReadyCell]] = {}
        self._tickets_due_ns = 0
        self._tickets_to_renew: list[ReadyCell] = []
        self._one_at_a_time = one_at_a_time
        self._turns: dict[int, Turns] = {}

    def __enter__(self) -> Self:
        with self._stack:
            if self._setup.backend:
                self._build_network(self._setup.backend)
            self._stack.enter_context(self._serving)
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.__exit__(*error)  # type: ignore[arg-type]

    def serve(
        self,
        cells: Sequence[Cell],
        first_port: int | None = None,
        other_groups: tuple[str, ...] = (),
        other_pages: Collection[int] = (),
    ) -> None:
        """Start a server for these cells, in place of any earlier one."""
        self._serving.close()
        self._requests, self._tickets, self._turns = {}, {}, {}
        workspace, suites = self._setup.workspace, dict.fromkeys(cell.exchange.suite for cell in cells)
        ports = enumerate(suites, first_port or self._free_port)
        sites = [self._programs.site(suite, port, other_groups) for port, suite in ports]
        if cells[0].server.command:
            # It may not be able to bind a port that closed connections still hold.
            self._free_port += len(sites)
        options = ServerOptions(
            page_sizes={*other_pages, *(cell.workload.page_bytes or 0 for cell in cells)},
            workers=self.plan.workers,
            place=self._server_place,
            idle_timeout_s=max(cell.timeout_ns for cell in cells) / NS_PER_S,
            log_handshakes=self._record,
            recorder=workspace.new_recorder() if self._record else None,
        )
        self.server = self._serving.enter_context(self._programs.server(sites, options))

    def serve_plan(self) -> None:
        """Serve all of the plan's cells, and get the tickets of those that resume."""
        self.serve(self.plan.cells)
        for cell in self.plan.cells:
            if (sample := self.keep_ticket(cell, self.lanes(CONTROL))) and sample.outcome != "ok":
                raise HostError(f"could not get a ticket for {cell.suite.label}: {sample.failure}")

    @functools.cached_property
    def clients(self) -> list[Client]:
        workspace, loop = self._setup.workspace, self._setup.loop
        clients = []
        for _ in range(self.plan.workers):
            recorder = workspace.new_recorder() if self._record else None
            client = self._stack.enter_context(self._programs.client(self._client_place, recorder))
            loop.clients[client] = 0
            self._stack.callback(loop.clients.pop, client)
            clients.append(client)
        return clients

    def lanes(self, key: str) -> LanePool:
        plan = self.plan.lanes[key]
        return LanePool((lane.server_address for lane in self._lanes[key]), plan.pause_ns, plan.exclusive)

    def requests(self, cell: Cell, keylog: Path | None = None) -> Requests:
        """Raises an UnsupportedError if the server or the client can't do what the cell asks."""
        key = cell.exchange.handshake, self.server.endpoint(cell)
        if key not in self._requests:
            requests = self._programs.requests(*key, keylog)
            for client, request in itertools.product(self.clients, filter(None, requests)):
                client.define(request.settings)
            self._requests[key] = requests
        return self._requests[key]

    def live(self, cell: Cell, lanes: LanePool) -> ReadyCell:
        lanes = self._in_turn(cell, lanes)
        return ReadyCell(cell, lanes, [self.requests(cell).timed], self.clients, self._counter(cell, lanes))

    def replay(self, cell: Cell, lanes: LanePool, recorded: Sequence[Scripts]) -> ReadyCell:
        for scripts in (each for each in recorded if each not in self._replays):
            number = len(self._replays)
            self._replay_server.add_script(number, scripts.server)
            settings = Settings("replay", {"script": number, "steps": scripts.client})
            for client in self.clients:
                client.define(settings)
            port = self._replay_server.endpoint(cell).port
            self._replays[scripts] = Request("replay", settings, port, scripts.sample, scripts.number)
        requests = [self._replays[scripts] for scripts in recorded]
        return ReadyCell(cell, lanes, requests, self.clients, self._counter(cell, lanes))

    def keep_ticket(self, cell: Cell, lanes: LanePool) -> Sample | None:
        """If the cell's suite needs a ticket and has none, get each client one, and give how that went."""
        request = self.requests(cell).ticket
        if request is None or request.settings in self._tickets:
            return None
        timeout_ns = cell.timeout_ns if cell.target else UNTIMED_TIMEOUT_NS
        untimed = replace(cell, workload=Workload(), timeout_ns=timeout_ns)
        lanes = self._in_turn(cell, LanePool(lanes.addresses[:1]), goes_first=True)
        each = [ReadyCell(untimed, lanes, [request], [client]) for client in self.clients]
        self._tickets[request.settings] = each
        self._tickets_due_ns = self._setup.host.now_ns() + _TICKET_AGE_NS
        return [self._setup.loop.once(ready) for ready in each][-1].sample

    def watch(self) -> None:
        """Raise a HostError if anything has died, and renew tickets that have grown old."""
        if self._lanes:
            self.network.raise_if_broken()
        self.server.raise_if_broken()
        if self._replays:
            self._replay_server.raise_if_broken()
        if (now_ns := self._setup.host.now_ns()) > self._tickets_due_ns:
            self._tickets_due_ns = now_ns + _TICKET_AGE_NS
            self._tickets_to_renew = list(itertools.chain(*self._tickets.values()))
        for turn, ready in enumerate(list(self._tickets_to_renew)):
            if start := ready.start(now_ns + turn * NS_PER_S // 10):
                self._tickets_to_renew.remove(ready)
                self._setup.loop.send([start])

    def client_cpu_seconds(self) -> float:
        """Of all that runs on the client's cores: the clients, the network's programs and this process."""
        clients_s = sum(client.cpu_seconds() for client in self.clients)
        return clients_s + self.network.cpu_seconds() + time.thread_time()

    def check_rtt(self) -> list[Check]:
        """One check for each cell: of its first lane that failed, if any did."""
        by_lane, checks = self.network.check_rtt(), []
        for cell in self.plan.cells:
            own = [by_lane[lane.index] for lane in self._lanes[cell.id]]
            checks.append(_about(next((check for check in own if not check["passed"]), own[0]), [cell]))
        return checks

    def check_rates(self, costs: Costs, tolerance_ns: int) -> list[Check]:
        cells = self.plan.cells
        traffic = [
            Traffic(self._lanes[cell.id], costs[cell.exchange].bytes_up, costs[cell.exchange].bytes_down)
            for cell in cells
        ]
        checks = self.network.check_rates(traffic, tolerance_ns)
        return [_about(check, [cell]) for check, cell in zip(checks, cells, strict=True)]

    def check_losses(self) -> list[Check]:
        cells = self.plan.cells
        checks = self.network.check_losses([self._lanes[cell.id] for cell in cells], self._connections)
        return [_about(check, [cell]) for check, cell in zip(checks, cells, strict=True)]

    def check_stack(self) -> Check:
        return _about(self.protocol.check_stack(self.network, self._connections), self.plan.cells)

    @property
    def _connections(self) -> int:
        return sum(self._setup.loop.clients[client] for client in self.clients)

    def _in_turn(self, cell: Cell, lanes: LanePool, goes_first: bool = False) -> LanePool:
        if not self._one_at_a_time:
            return lanes
        if (port := self.server.endpoint(cell).port) not in self._turns:
            watch = IdleWatch(self.server, port, self.network.client, self._setup.host.now_ns)
            self._turns[port] = Turns(watch)
        return TurnPool(lanes, self._turns[port], goes_first)

    def _counter(self, cell: Cell, lanes: LanePool) -> PacketCounter | None:
        """Only a latency cell on its own lanes has its packets counted."""
        own = self._lanes.get(cell.id)
        is_on_own_lanes = own and own[0].server_address == lanes.addresses[0]
        if not is_on_own_lanes or cell.workload.is_throughput or not self.clients[0].reports_ports:
            return None
        flows, counters = self.network.flows, self._setup.loop.counters
        flows.watch(lanes.addresses)
        if flows not in counters:
            counters.add(flows)
            self._stack.callback(counters.remove, flows)
        return flows

    def _build_network(self, backend: Backend) -> None:
        host, plans = self._setup.host, self.plan.lanes
        client_cpus = server_cpus = host.cpus
        if self.plan.server_has_own_cores:
            if len(host.cpus) < 2:
                raise HostError(
                    "throughput and load need two cores, one for the client and one for the server"
                )
            client_cpus, server_cpus = host.cpus[: -self.plan.workers], host.cpus[-self.plan.workers :]
        paths = [(plan.link, plan.tcp) for plan in plans.values() for _ in range(plan.lane_count)]
        network = host.network(self._setup.workspace, paths, backend, self._setup.rng.getrandbits(31))
        self.network = self._stack.enter_context(network)
        lanes = iter(network.lanes)
        self._lanes = {key: list(itertools.islice(lanes, plan.lane_count)) for key, plan in plans.items()}
        self._client_place = Place(network.client, client_cpus)
        self._server_place = Place(network.server, server_cpus)
        network.pin(set(client_cpus))
        if self.plan.server_has_own_cores:
            self._stack.enter_context(host.keeping_to(client_cpus))

    @functools.cached_property
    def _replay_server(self) -> ReplayServer:
        # On the client's cores, since it serves the controls of a server that is busy on purpose.
        place = self._server_place._replace(cpus=self._client_place.cpus)
        start_player = functools.partial(self.protocol.client, self._setup.workspace, place)
        address, port = ("0.0.0.0", _REPLAY_PORT) if self._lanes else (LOOPBACK, None)
        self._stack.enter_context(server := ReplayServer(start_player, self.plan.workers, address, port))
        return server


def _about(check: Check, cells: Sequence[Cell]) -> Check:
    return {**check, "cells": [cell.id for cell in cells]}
