"""The one place that starts things: a network, its server and its clients."""

import contextlib
import functools
import itertools
import random
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from pqtestbed.certificates import Credentials
from pqtestbed.clients.base import Client
from pqtestbed.model import NS_PER_S, Backend, Cell, Link, Tcp
from pqtestbed.netns import Lane
from pqtestbed.netns.checks.trials import Passed
from pqtestbed.own_programs.choice import Programs
from pqtestbed.pages.stand_in import stand_in_for
from pqtestbed.protocols import protocol_for
from pqtestbed.protocols.workspace import Workspace
from pqtestbed.servers.base import Server, ServerOptions
from pqtestbed.servers.replay import ReplayServer
from pqtestbed.sweep.host import Host
from pqtestbed.sweep.loop import AttemptLoop
from pqtestbed.sweep.plan import TestbedPlan
from pqtestbed.system.process import Place

LOOPBACK = "127.0.0.1"
_REPLAY_PORT = 4432
_FIRST_PORT = 4433


@dataclass(frozen=True)
class Setup:
    """What all testbeds of a part share. Targets have no back end."""

    host: Host
    workspace: Workspace
    backend: Backend | None
    rng: random.Random
    loop: AttemptLoop
    passed_trials: Passed = field(default_factory=dict)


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

    For targets it has no network.
    With `record`, both sides are recorded if they can be, and the server logs why handshakes fail.
    """

    def __init__(self, setup: Setup, plan: TestbedPlan, *, record: bool = False) -> None:
        stack = plan.cells[0].stack
        self.setup, self.plan, self.protocol = setup, plan, protocol_for(stack)
        self.programs, self._record, self._free_port = Programs(setup.workspace, stack), record, _FIRST_PORT
        self.exits, self._serving = contextlib.ExitStack(), contextlib.ExitStack()
        self._client_place = self._server_place = Place()
        self._servers: list[Server] = []
        # By the keys of the plan's.
        self.lanes: dict[str, list[Lane]] = {}
        self._any_address = "::" if any(each.link.ip == 6 for each in plan.lanes.values()) else "0.0.0.0"

    def __enter__(self) -> Self:
        with self.exits:
            if self.setup.backend:
                self._build_network(self.setup.backend)
            self.exits.enter_context(self._serving)
            self.exits = self.exits.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self.exits.__exit__(*error)  # type: ignore[arg-type]

    def serve(
        self,
        cells: Sequence[Cell],
        first_port: int | None = None,
        other_groups: tuple[str, ...] = (),
        other_pages: Collection[int] = (),
        credentials: Credentials | None = None,
    ) -> Server:
        """Start a server for these cells, in place of any earlier one. `credentials` replace their own."""
        self._serving.close()
        workspace, suites = self.setup.workspace, dict.fromkeys(cell.exchange.suite for cell in cells)
        ports = enumerate(suites, first_port or self._free_port)
        pages = {cell: cell.workload.har for cell in cells if cell.workload.har}
        origins = max((page.origins for page in pages.values()), default=0)
        sites = [self.programs.site(suite, port, other_groups, origins) for port, suite in ports]
        for cell, page in pages.items():
            # A trial's cell has no lanes of its own.
            for lane in self.lanes.get(cell.id) or itertools.chain(*self.lanes.values()):
                self.network.add_origins(lane, page.origins)
        if credentials:
            sites = [replace(site, credentials=credentials) for site in sites]
        if not cells[0].server.program.is_ours:
            # It may not be able to bind a port that closed connections still hold.
            self._free_port += len(sites)
        options = ServerOptions(
            page_sizes={*other_pages, *(cell.workload.page_bytes or 0 for cell in cells)},
            stand_ins=list(map(stand_in_for, set(pages.values()))),
            workers=self.plan.workers,
            address=self._any_address,
            place=self._server_place,
            idle_timeout_s=max(cell.timeout_ns for cell in cells) / NS_PER_S,
            log_handshakes=self._record,
            recorder=workspace.new_recorder() if self._record else None,
        )
        self._servers.append(server := self._serving.enter_context(self.programs.server(sites, options)))
        self._serving.callback(self._servers.remove, server)
        return server

    @functools.cached_property
    def clients(self) -> list[Client]:
        workspace, loop = self.setup.workspace, self.setup.loop
        addresses = list({lane.server_address: None for lanes in self.lanes.values() for lane in lanes})
        clients = []
        for _ in range(self.plan.workers):
            recorder = workspace.new_recorder() if self._record else None
            client = self.exits.enter_context(self.programs.client(self._client_place, recorder, addresses))
            loop.clients[client] = 0
            self.exits.callback(loop.clients.pop, client)
            clients.append(client)
        return clients

    @functools.cached_property
    def replay_server(self) -> ReplayServer:
        # On the client's cores, since it serves the controls of a server that is busy on purpose.
        place = self._server_place._replace(cpus=self._client_place.cpus)
        start_player = functools.partial(self.protocol.client, self.setup.workspace, place)
        address, port = (self._any_address, _REPLAY_PORT) if self.lanes else (LOOPBACK, None)
        self.exits.enter_context(server := ReplayServer(start_player, self.plan.workers, address, port))
        self._servers.append(server)
        return server

    def raise_if_broken(self) -> None:
        if self.lanes:
            self.network.raise_if_broken()
        for server in self._servers:
            server.raise_if_broken()

    def pids(self) -> list[int]:
        of_ends = [*(client.pids for client in self.clients), *(server.pids for server in self._servers)]
        return [*self.network.pids(), *itertools.chain(*of_ends)]

    def client_cpu_seconds(self) -> float:
        """Of all that runs on the client's cores: the clients, the network's programs and this process."""
        clients_s = sum(client.cpu_seconds() for client in self.clients)
        return clients_s + self.network.cpu_seconds() + time.thread_time()

    def _build_network(self, backend: Backend) -> None:
        host, plans = self.setup.host, self.plan.lanes
        client_cpus, server_cpus = self.plan.share_cores(host.cpus)
        paths: list[tuple[Link, Tcp]] = []
        firsts: dict[object, int] = {}
        for key, plan in plans.items():
            if firsts.setdefault(plan if plan.is_common else key, len(paths)) == len(paths):
                paths += [(plan.link, plan.tcp)] * plan.lane_count
        network = host.network(self.setup.workspace, paths, backend, self.setup.rng.getrandbits(31))
        self.network = self.exits.enter_context(network)
        for key, plan in plans.items():
            first = firsts[plan if plan.is_common else key]
            self.lanes[key] = network.lanes[first : first + plan.lane_count]
        self._client_place = Place(network.client, client_cpus)
        self._server_place = Place(network.server, server_cpus)
        network.pin(set(client_cpus))
        if self.plan.server_has_own_cores:
            self.exits.enter_context(host.keeping_to(client_cpus))
