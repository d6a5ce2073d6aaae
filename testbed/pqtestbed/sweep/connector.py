"""Gets cells ready to connect to one server of a testbed: lanes, requests, tickets and packet counts."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pqtestbed.clients.base import Sample, Settings
from pqtestbed.errors import HostError
from pqtestbed.model import NS_PER_S, Cell, Exchange, Workload
from pqtestbed.own_programs.serial_server import IdleWatch
from pqtestbed.protocols.base import Requests
from pqtestbed.replay.script import Scripts
from pqtestbed.servers.base import Endpoint, Server
from pqtestbed.sweep.plan.batches import CONTROL
from pqtestbed.sweep.plan.lanes import LanePlan
from pqtestbed.sweep.scheduling.attempts import PacketCounter, ReadyCell
from pqtestbed.sweep.scheduling.breakage import FIRST_WAVE, Breakage
from pqtestbed.sweep.scheduling.lane_pool import LanePool, TurnPool, Turns
from pqtestbed.sweep.testbed import Testbed

# For attempts that are no samples.
UNTIMED_TIMEOUT_NS = 120 * NS_PER_S
_TICKET_AGE_NS = 120 * NS_PER_S


class Connector:
    """With `one_at_a_time`, no attempt starts before the server has finished with the last."""

    def __init__(self, testbed: Testbed, server: Server, one_at_a_time: bool = False) -> None:
        self.testbed, self.server, self._one_at_a_time = testbed, server, one_at_a_time
        self._now_ns, self._loop = testbed.setup.host.now_ns, testbed.setup.loop
        self._requests: dict[tuple[Exchange, Endpoint], Requests] = {}
        self._tickets: dict[Settings, list[ReadyCell]] = {}
        self._tickets_due_ns = 0
        self._tickets_to_renew: list[ReadyCell] = []
        self._turns: dict[int, Turns] = {}
        self._pools: dict[LanePlan, LanePool] = {}

    @classmethod
    def for_plan(cls, testbed: Testbed, one_at_a_time: bool = False) -> "Connector":
        """Serve all of the plan's cells, and get the tickets of those that resume."""
        connector = cls(testbed, testbed.serve(testbed.plan.cells), one_at_a_time)
        for cell in testbed.plan.cells:
            if (sample := connector.keep_ticket(cell, connector.lanes(CONTROL))) and sample.outcome != "ok":
                raise HostError(f"could not get a ticket for {cell.suite.label}: {sample.failure}")
        return connector

    def lanes(self, key: str) -> LanePool:
        plan, lanes = self.testbed.plan.lanes[key], self.testbed.lanes[key]
        pool = LanePool(
            (lane.server_address for lane in lanes), plan.pause_ns, plan.exclusive, plan.period_ns
        )
        return self._pools.setdefault(plan, pool) if plan.is_common else pool

    def on_own_path(self, ready: ReadyCell, loss_free_ns: float) -> ReadyCell:
        """With what its link needs done for each attempt."""
        cell, network = ready.cell, self.testbed.network
        lanes = {lane.server_address: lane for lane in self.testbed.lanes[cell.id]}
        # A user's lane is set anew anyway.
        if cell.link.is_renewed and not cell.users:
            ready.renew = lambda address: network.renew(lanes[address].index)
        if cell.link.obstacle:
            wave = 1 if self._one_at_a_time or cell.workload.har else min(FIRST_WAVE, len(lanes))
            ready.breakage = Breakage(cell, lambda at: network.recent_counters(lanes[at]), loss_free_ns, wave)
        return ready

    def requests(self, cell: Cell, keylog: Path | None = None) -> Requests:
        """Raises an UnsupportedError if the server or the client can't do what the cell asks."""
        key = cell.exchange if cell.workload.har else cell.exchange.handshake, self.server.endpoint(cell)
        if key not in self._requests:
            requests = self.testbed.programs.requests(*key, keylog)
            for client, request in itertools.product(self.testbed.clients, filter(None, requests)):
                client.define(request.settings)
            self._requests[key] = requests
        return self._requests[key]

    def live(self, cell: Cell, lanes: LanePool) -> ReadyCell:
        lanes, requests = self._in_turn(cell, lanes), [self.requests(cell).timed]
        return ReadyCell(cell, lanes, requests, self.testbed.clients, self._counter(cell, lanes))

    def replay(self, cell: Cell, lanes: LanePool, recorded: Sequence[Scripts]) -> ReadyCell:
        requests = [self.testbed.replay_server.request(scripts) for scripts in recorded]
        for client, request in itertools.product(self.testbed.clients, requests):
            client.define(request.settings)
        return ReadyCell(cell, lanes, requests, self.testbed.clients, self._counter(cell, lanes))

    def keep_ticket(self, cell: Cell, lanes: LanePool, timeout_ns: int = UNTIMED_TIMEOUT_NS) -> Sample | None:
        """If the cell's suite needs a ticket and has none, get each client one, and give how that went."""
        request = self.requests(cell).ticket
        if request is None or request.settings in self._tickets:
            return None
        untimed = replace(cell, workload=Workload(), timeout_ns=timeout_ns)
        lanes = self._in_turn(cell, LanePool(lanes.addresses[:1]), goes_first=True)
        each = [ReadyCell(untimed, lanes, [request], [client]) for client in self.testbed.clients]
        self._tickets[request.settings] = each
        self._tickets_due_ns = self._now_ns() + _TICKET_AGE_NS
        return [self._loop.once(ready) for ready in each][-1].sample

    def watch(self) -> None:
        """Raise a HostError if anything has died, and renew tickets that have grown old."""
        self.testbed.raise_if_broken()
        if (now_ns := self._now_ns()) > self._tickets_due_ns:
            self._tickets_due_ns = now_ns + _TICKET_AGE_NS
            self._tickets_to_renew = list(itertools.chain(*self._tickets.values()))
        for turn, ready in enumerate(list(self._tickets_to_renew)):
            if start := ready.start(now_ns + turn * NS_PER_S // 10):
                self._tickets_to_renew.remove(ready)
                self._loop.send([start])

    def _in_turn(self, cell: Cell, lanes: LanePool, goes_first: bool = False) -> LanePool:
        if not self._one_at_a_time:
            return lanes
        if (port := self.server.endpoint(cell).port) not in self._turns:
            self._turns[port] = Turns(IdleWatch(self.server, port, self.testbed.network.client, self._now_ns))
        return TurnPool(lanes, self._turns[port], goes_first)

    def _counter(self, cell: Cell, lanes: LanePool) -> PacketCounter | None:
        """Only a cell on its own lanes has its packets counted."""
        own = self.testbed.lanes.get(cell.id)
        is_on_own_lanes = own and own[0].server_address == lanes.addresses[0]
        if not (is_on_own_lanes and cell.workload.is_paced and self.testbed.clients[0].reports_ports):
            return None
        flows, counters = self.testbed.network.flows, self._loop.counters
        flows.watch(lanes.addresses)
        if flows not in counters:
            counters.add(flows)
            self.testbed.exits.callback(counters.remove, flows)
        return flows
