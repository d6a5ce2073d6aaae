"""One network with its nginx, replay servers and s_timers, and the stations on it."""

import os
import random
import statistics
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Self

from pqtestbed.clients.timer import Request, Timer
from pqtestbed.errors import HostError
from pqtestbed.model import NS_PER_S, Backend, Cell, Link, Mode, Suite, Tcp
from pqtestbed.netns import Lane, Network
from pqtestbed.server import Nginx, Site
from pqtestbed.store.manifest import Check
from pqtestbed.sweep import flights
from pqtestbed.sweep.control import CONTROL_LINK
from pqtestbed.sweep.dispatcher import Dispatcher, Lanes, Station, Variant
from pqtestbed.sweep.lanes import LanePlan, plan_lanes, plan_shared
from pqtestbed.sweep.recording import PREFLIGHT_TIMEOUT_NS, Exchange, Recorded
from pqtestbed.sweep.workshop import Workshop, unnamed

_REPLAY_PORT = 4432
_FIRST_SITE_PORT = 4433
# Python could not feed more.
_MOST_WORKERS = 8
_STARTS_PER_WORKER_PER_S = 4000
_FLOOD_PER_WORKER_PER_S = 8000
_CONTROL_TIMEOUT_NS = 3 * NS_PER_S

Slowdowns = tuple[float, float]


def worker_count() -> int:
    """How many processes each side gets."""
    return max(1, min(_MOST_WORKERS, len(os.sched_getaffinity(0)) // 2))


def highest_rate_per_s() -> float:
    return _STARTS_PER_WORKER_PER_S * worker_count()


def strains_server(cell: Cell) -> bool:
    return cell.workload.kind == "throughput" or cell.workload.load_pct > 0


def shared_tcp(cell: Cell) -> Tcp:
    """The cell's TCP settings that belong to a whole namespace."""
    return Tcp(syn_backoff=cell.tcp.syn_backoff, metrics_cache=cell.tcp.metrics_cache)


@dataclass(frozen=True)
class Stock:
    """What every rig of a part is built from. `slowdowns` has the client's and the server's, by cell id."""

    workshop: Workshop
    backend: Backend
    rng: random.Random
    recorded: Mapping[Exchange, Recorded]
    slowdowns: Mapping[str, Slowdowns] = field(default_factory=dict)


class Rig:
    """The cells agree in `shared_tcp` and `strains_server`. A strained server gets cores to itself."""

    def __init__(self, stock: Stock, cells: Sequence[Cell]) -> None:
        self._stock, self._cells = stock, cells
        self._tcp, self._strained = shared_tcp(cells[0]), strains_server(cells[0])
        # Each unit of loss takes its own way through the network, and controls must share the cells' way.
        self._control_link = replace(CONTROL_LINK, loss_unit=cells[0].link.loss_unit)
        suites = dict.fromkeys(unnamed(cell.suite) for cell in cells)
        self._ports = {suite: _FIRST_SITE_PORT + offset for offset, suite in enumerate(suites)}
        self._suite_numbers: dict[Suite, int] = {}
        self._replay_variants: dict[tuple[Exchange, Slowdowns], list[tuple[int, flights.Take]]] = {}
        self._replay_servers: list[Timer] = []
        self._lanes: dict[str, tuple[range, LanePlan]] = {}
        self._paths: list[tuple[Link, Tcp]] = []
        self._plan_lanes()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._build(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.__exit__(*error)  # type: ignore[arg-type]

    def station(self, cell: Cell) -> Station:
        return self._station(cell, cell.id)

    def control_station(self, suite: Suite, mode: Mode) -> Station:
        timeout_ns = _CONTROL_TIMEOUT_NS + 10 * max(self._stock.recorded[Exchange(suite)].compute_ns)
        cell = Cell(link=self._control_link, tcp=self._tcp, suite=suite, mode=mode, timeout_ns=timeout_ns)
        return self._station(cell, "control")

    def ballast_station(self, cell: Cell) -> Station:
        suite = unnamed(cell.suite)
        request = Request("B", self._suite_numbers[suite], self._ports[suite], cell.timeout_ns)
        takes = self._stock.recorded[Exchange.of(cell)].takes
        server_ns = statistics.median(flights.total(take.server, "c") for take in takes)
        return Station(cell, self.dispatcher, self._pool("ballast"), [Variant(request)], server_ns)

    def client_cpu_seconds(self) -> float:
        """Of all that runs on the client's cores: s_timer, the userspace link and this process."""
        timers_s = sum(timer.cpu_seconds() for timer in self.dispatcher.timers)
        return timers_s + self.network.cpu_seconds() + time.thread_time()

    def raise_if_broken(self) -> None:
        self.network.raise_if_broken()
        self.nginx.raise_if_broken()
        for server in self._replay_servers:
            server.read()

    def check_rtt(self) -> list[Check]:
        """One check for each cell: of its first lane that failed, if any did."""
        by_lane = self.network.check_rtt()
        checks = []
        for cell in self._cells:
            own = [by_lane[index] for index in self._lanes[cell.id][0]]
            checks.append(_about(next((check for check in own if not check["passed"]), own[0]), [cell]))
        return checks

    def check_traffic(self) -> list[Check]:
        losses = self.network.check_losses([self._network_lanes(cell.id) for cell in self._cells])
        checks = [_about(check, [cell]) for check, cell in zip(losses, self._cells, strict=True)]
        return [*checks, _about(self.network.check_stack(), self._cells)]

    def _plan_lanes(self) -> None:
        def add(key: str, link: Link, tcp: Tcp, plan: LanePlan) -> None:
            self._lanes[key] = (range(len(self._paths), len(self._paths) + plan.lanes), plan)
            self._paths += [(link, tcp)] * plan.lanes

        flood_per_s = _FLOOD_PER_WORKER_PER_S * worker_count()
        for cell in self._cells:
            highest_per_s = flood_per_s if cell.workload.kind == "throughput" else highest_rate_per_s()
            plan = plan_lanes(cell, self._stock.recorded[Exchange.of(cell)], len(self._cells), highest_per_s)
            add(cell.id, cell.link, cell.tcp, plan)
        control_plan = plan_shared(highest_rate_per_s() / 6)._replace(pause_ns=0)
        add("control", self._control_link, self._tcp, control_plan)
        if self._strained:
            add("ballast", Link(), self._tcp, plan_shared(flood_per_s)._replace(pause_ns=0))

    def _build(self, stack: ExitStack) -> None:
        workshop, rng, workers = self._stock.workshop, self._stock.rng, worker_count()
        client_cpus, server_cpus = _split_cpus(workers) if self._strained else (None, None)
        network = Network(workshop.toolchain, self._paths, self._stock.backend, rng.getrandbits(31))
        self.network = stack.enter_context(network)
        self.nginx = stack.enter_context(
            Nginx(
                workshop.toolchain,
                [Site(suite, workshop.credentials(suite), port) for suite, port in self._ports.items()],
                workshop.new_folder(),
                page_sizes={Exchange.of(cell).page_bytes or 0 for cell in self._cells},
                providers=workshop.providers,
                workers=workers,
                wrap=network.server.wrap,
                idle_timeout_s=max(cell.timeout_ns for cell in self._cells) / NS_PER_S,
                cpus=server_cpus,
            )
        )
        environment = workshop.client_environment()
        timers = []
        for _ in range(workers):
            timer = Timer(workshop.toolchain, environment, network.client.wrap, client_cpus)
            timers.append(stack.enter_context(timer))
            server = Timer(workshop.toolchain, environment, network.server.wrap, client_cpus)
            self._replay_servers.append(stack.enter_context(server))
            server.listen("0.0.0.0", _REPLAY_PORT)
        self.dispatcher = Dispatcher(timers, rng.getrandbits(31))
        if client_cpus:
            network.pin(client_cpus)
            stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
            os.sched_setaffinity(0, client_cpus)
        for suite in self._ports:
            self._add_suite(suite)

    def _add_suite(self, suite: Suite) -> None:
        number = self._suite_numbers[suite] = self.dispatcher.add_suite(
            self._stock.workshop.suite_options(suite)
        )
        if suite.resume:
            request = Request("T", number, self._ports[suite], PREFLIGHT_TIMEOUT_NS)
            row = self.dispatcher.keep_ticket(self._pool("control").addresses[0], request)
            if row.outcome != "ok":
                raise HostError(f"could not get a ticket for {suite.label}: {row.failure}")

    def _network_lanes(self, key: str) -> list[Lane]:
        return [self.network.lanes[index] for index in self._lanes[key][0]]

    def _pool(self, key: str) -> Lanes:
        plan = self._lanes[key][1]
        return Lanes(
            (lane.server_address for lane in self._network_lanes(key)), plan.pause_ns, plan.exclusive
        )

    def _station(self, cell: Cell, lanes: str) -> Station:
        exchange = Exchange.of(cell)
        if cell.mode == "live":
            number, port = self._suite_numbers[exchange.suite], self._ports[exchange.suite]
            variants = [Variant(Request("L", number, port, cell.timeout_ns, exchange.page_bytes))]
        else:
            variants = [
                Variant(Request("R", number, _REPLAY_PORT, cell.timeout_ns), take.row)
                for number, take in self._scripts(exchange, self._stock.slowdowns.get(cell.id, (1, 1)))
            ]
        cost_ns = self._stock.recorded[exchange].cost_ns(cell.mode)
        return Station(cell, self.dispatcher, self._pool(lanes), variants, cost_ns)

    def _scripts(self, exchange: Exchange, slowdowns: Slowdowns) -> list[tuple[int, flights.Take]]:
        if (exchange, slowdowns) not in self._replay_variants:
            numbered = self._replay_variants[exchange, slowdowns] = []
            for take in self._stock.recorded[exchange].takes:
                numbered.append((self.dispatcher.add_script(flights.script(take.client, slowdowns[0])), take))
                for server in self._replay_servers:
                    server.add_script(flights.script(take.server, slowdowns[1]))
            for timer in (*self._replay_servers, *self.dispatcher.timers):
                timer.sync()
        return self._replay_variants[exchange, slowdowns]


def _about(check: Check, cells: Sequence[Cell]) -> Check:
    return {**check, "cells": [cell.id for cell in cells]}


def _split_cpus(server_count: int) -> tuple[set[int], set[int]]:
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        raise HostError("throughput and load need two cores, one for the client and one for the server")
    return set(cpus[:-server_count]), set(cpus[-server_count:])
