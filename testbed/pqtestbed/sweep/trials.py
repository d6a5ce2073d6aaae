"""Makes real connections alone, one at a time, to learn whether they work and what they cost.

Exchanges take turns, so that a change in the CPU's speed meets them all alike.
"""

import contextlib
import statistics
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from pqtestbed.clients.base import Sample
from pqtestbed.errors import UnsupportedError
from pqtestbed.model import NS_PER_MS, NS_PER_S, Cell, Exchange, Link, Tcp, Workload
from pqtestbed.own_programs.serial_server import stalled
from pqtestbed.replay import datagrams, record
from pqtestbed.replay.record import Recording
from pqtestbed.replay.script import scripts_of
from pqtestbed.replay.verify import Replayed, check_replay
from pqtestbed.store.manifest import Check, Stop
from pqtestbed.sweep.connector import UNTIMED_TIMEOUT_NS, Connector
from pqtestbed.sweep.plan import Cost, TestbedPlan
from pqtestbed.sweep.plan.guessed_cost import guess_cost
from pqtestbed.sweep.plan.lanes import LanePlan
from pqtestbed.sweep.scheduling.watchdog import OWN_TOLERANCE_NS
from pqtestbed.sweep.testbed import Setup, Testbed

_LANE = "trials"
# With so wide a window, every write of a handshake leaves at once, in packets of its own.
_LANE_PLAN = LanePlan(Link(rtt_ns=NS_PER_MS), Tcp(initcwnd=100))
_FEWEST_CONNECTIONS = 5
_TIME_EACH_NS = 3 * NS_PER_S
# While replay is not shown to be close, more pairs may settle it: each time, this many times as many.
_MORE_PAIRS = (1, 2, 4)
# A connection that takes this much longer than it did alone is being held up.
_HELD_UP_NS, _HELD_UP_FACTOR = NS_PER_S, 3


class _MismatchError(UnsupportedError):
    """The handshake worked, but not with what was asked for."""


@dataclass
class Trial:
    """What one exchange's connections showed. `recorded` is empty unless all of them could be."""

    stop: Stop | None = None
    recorded: list[Recording] = field(default_factory=list)
    check: Check | None = None
    # Each sample with the client's and the server's CPU time.
    used: list[tuple[Sample, int, int]] = field(default_factory=list)
    pairs: list[Replayed] = field(default_factory=list)
    spent_ns: int = 0
    is_held_up: bool = False

    def cost(self, exchange: Exchange) -> Cost:
        if self.recorded:
            return Cost(
                bytes_up=max(record.total(each.client, "w") for each in self.recorded),
                bytes_down=max(record.total(each.server, "w") for each in self.recorded),
                compute_ns=[record.total([*each.client, *each.server], "c") for each in self.recorded],
                server_compute_ns=statistics.median(record.total(each.server, "c") for each in self.recorded),
                hello_compute_ns=statistics.median(each.hello_compute_ns for each in self.recorded),
            )
        # A command's bytes are not seen.
        guess = guess_cost(exchange)
        up, down = (
            max(getattr(used[0], name) for used in self.used) for name in ("bytes_sent", "bytes_received")
        )
        # A little higher than a recording's, which leaves out the time in system calls.
        return Cost(
            bytes_up=up or guess.bytes_up,
            bytes_down=down + (exchange.page_bytes or 0) if down else guess.bytes_down,
            compute_ns=[client_ns + server_ns for _, client_ns, server_ns in self.used],
            server_compute_ns=statistics.median(server_ns for _, _, server_ns in self.used),
            longest_ns=max(sample.total_ns - sample.started_ns for sample, _, _ in self.used),
        )

    def wants_more(self, connections: int, times: int) -> bool:
        has_time = len(self.used) < times * _FEWEST_CONNECTIONS or self.spent_ns < times * _TIME_EACH_NS
        return not self.stop and len(self.used) < times * connections and has_time


class TrialTestbed(Testbed):
    def __init__(self, setup: Setup, cell: Cell, tolerance_ns: int, lane: LanePlan | None = None) -> None:
        """For the exchanges of that cell's stack."""
        lane = lane or _LANE_PLAN._replace(link=replace(_LANE_PLAN.link, ip=cell.link.ip))
        super().__init__(setup, TestbedPlan([cell], {_LANE: lane}), record=cell.stack.is_ours)
        # A command that hangs should not take two minutes to say so.
        self._timeout_ns = UNTIMED_TIMEOUT_NS if cell.stack.is_ours else max(cell.timeout_ns, _TIME_EACH_NS)
        self._noise_ns = max(0, tolerance_ns - OWN_TOLERANCE_NS)
        # Those that have just worked on the present server.
        self._warm: set[Exchange] = set()

    def working(self, exchanges: Collection[Exchange], show: Callable[[Exchange], None]) -> set[Exchange]:
        """Those that work on one server for them all, up to the first that does not."""
        found = set()
        with contextlib.suppress(UnsupportedError):
            for exchange in exchanges:
                show(exchange)
                self.setup.workspace.credentials(exchange.tls_suite)
            self._serve(exchanges)
            for exchange in exchanges:
                self._warm_up(self._cell_of(exchange))
                found.add(exchange)
        self._warm = found if found == set(exchanges) else set()
        return found

    def obstacle(self, exchange: Exchange) -> Stop | None:
        """Try it on a server of its own, which another suite can't keep from starting."""
        try:
            self._serve([exchange])
            self._warm_up(self._cell_of(exchange))
        except UnsupportedError as error:
            return _stop_for(error)
        return None

    def run(
        self,
        connections: Mapping[Exchange, int],
        replayed: Collection[Exchange],
        show_count: Callable[[int], None] = lambda _: None,
    ) -> dict[Exchange, Trial]:
        """Make up to that many connections of each. Each that is `replayed` is checked against its replay."""
        trials = {exchange: Trial() for exchange in connections}
        if not self._warm.issuperset(connections):
            self._serve(connections)
        unsettled = list(trials)
        for times in _MORE_PAIRS:
            while turn := [e for e in unsettled if trials[e].wants_more(connections[e], times)]:
                show_count(sum(len(trial.used) for trial in trials.values()))
                self.setup.rng.shuffle(turn)
                for exchange in turn:
                    try:
                        self._add(trials[exchange], self._cell_of(exchange), exchange in replayed)
                    except UnsupportedError as error:
                        trials[exchange].stop = _stop_for(error)
            for exchange in (each for each in unsettled if trials[each].pairs):
                compute_ns = statistics.median(trials[exchange].cost(exchange).compute_ns)
                page = "" if exchange.page_bytes is None else f", fetching {exchange.page_bytes:,} bytes"
                subject = exchange.suite.label + page
                trials[exchange].check = check_replay(
                    trials[exchange].pairs, compute_ns, self._noise_ns, subject
                )
            unsettled = [e for e in unsettled if (check := trials[e].check) and not check["passed"]]
        return trials

    def is_held_up(self, exchange: Exchange, alone: Trial) -> bool:
        """Whether stalled connections keep the server from another. It may not survive them, so ask last."""
        if self._connector.server.is_concurrent:
            return False
        timeout_ns = _HELD_UP_NS + _HELD_UP_FACTOR * max(
            sample.total_ns - sample.scheduled_ns for sample, _, _ in alone.used
        )
        cell, lanes = Cell.making(exchange, timeout_ns=timeout_ns), self._connector.lanes(_LANE)
        port, speaks_tls = self._connector.server.endpoint(cell).port, cell.stack.speaks_tls
        with stalled(self.network.client, lanes.addresses[0], port, speaks_tls):
            return self.setup.loop.once(self._connector.live(cell, lanes)).sample.outcome != "ok"

    def until(self, exchange: Exchange, is_enough: Callable[[Trial], bool]) -> Trial:
        """Connect until that holds. Raises an UnsupportedError."""
        self._serve([exchange])
        trial = Trial()
        while not is_enough(trial):
            self._add(trial, self._cell_of(exchange), replay=False)
        return trial

    def _cell_of(self, exchange: Exchange) -> Cell:
        return Cell.making(exchange, timeout_ns=self._timeout_ns)

    def _serve(self, exchanges: Iterable[Exchange]) -> None:
        server = self.serve([self._cell_of(exchange) for exchange in exchanges], other_pages=[0])
        self._connector, self._warm = Connector(self, server), set()

    def _warm_up(self, cell: Cell) -> None:
        """The first connection also loads code, so it does not count."""
        if ticket := self._connector.keep_ticket(cell, self._connector.lanes(_LANE)):
            self._succeeded(ticket)
        # Only in a fetch does nginx tell whether it trusts the client's certificate.
        self._connect(
            replace(cell, workload=Workload("fetch", 0))
            if cell.suite.client_chain and cell.stack.is_ours
            else cell
        )

    def _add(self, trial: Trial, cell: Cell, replay: bool) -> None:
        if not trial.used and cell.exchange not in self._warm:
            self._warm_up(cell)
        (client,), server, began_ns = self.clients, self._connector.server, self.setup.host.now_ns()
        can_record = len(trial.recorded) == len(trial.used)
        recorders = can_record and client.recorder and server.recorder and (client.recorder, server.recorder)
        for recorder in recorders or ():
            recorder.clear()
        before_s = client.cpu_seconds(), server.cpu_seconds()
        sample = self._connect(cell)
        read_connection = datagrams.read_connection if sample.flights else record.read_connection
        connection = read_connection(sample, *recorders) if recorders else None
        client_s, server_s = client.cpu_seconds() - before_s[0], server.cpu_seconds() - before_s[1]
        trial.used.append(
            (sample, round(client_s * NS_PER_S) + sample.cpu_ns, max(0, round(server_s * NS_PER_S)))
        )
        trial.recorded = [*trial.recorded, connection] if connection else []
        trial.spent_ns += self.setup.host.now_ns() - began_ns
        if not connection:
            trial.pairs = []
        elif replay:
            ready = self._connector.replay(cell, self._connector.lanes(_LANE), [scripts_of(connection, 0)])
            trial.pairs.append(Replayed(sample, self.setup.loop.once(ready).sample))

    def _connect(self, cell: Cell) -> Sample:
        return self._succeeded(
            self.setup.loop.once(self._connector.live(cell, self._connector.lanes(_LANE))).sample
        )

    def _succeeded(self, sample: Sample) -> Sample:
        if sample.outcome == "mismatch":
            raise _MismatchError(f"the preflight handshake was a {sample.failure}")
        if sample.outcome != "ok":
            complaint = "".join(f"; the server: {line}" for line in self._connector.server.errors()[-1:])
            raise UnsupportedError(f"the preflight handshake ended in {sample.failure}{complaint}")
        return sample


def _stop_for(error: UnsupportedError) -> Stop:
    return Stop(cause="mismatch" if isinstance(error, _MismatchError) else "unsupported", detail=str(error))
