"""Hands attempts to s_timer processes, and matches their rows to what was asked."""

import itertools
import random
import select
import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pqtestbed.clients.timer import Closed, Request, Row, SuiteOptions, Timer
from pqtestbed.model import NS_PER_S, Cell

# After a failure, packets of that connection may still be queued on its lane.
_REST_AFTER_FAILURE_NS = 5 * NS_PER_S
_TICKET_AGE_NS = 120 * NS_PER_S


class Lanes:
    """The server addresses that lead to one link, taken in turn.

    An exclusive lane carries one connection at a time, and is free `pause_ns` after its close. A shared
    one is free again `pause_ns` after a start.
    """

    def __init__(self, addresses: Iterable[str], pause_ns: int = 0, exclusive: bool = False) -> None:
        self.addresses = list(addresses)
        self.exclusive = exclusive
        self._pause_ns = pause_ns
        self._free = deque((0, address) for address in self.addresses)

    def take(self, start_ns: int) -> str | None:
        if not self._free or self._free[0][0] > start_ns:
            return None
        _, address = self._free.popleft()
        if not self.exclusive:
            self.give_back(address, start_ns)
        return address

    def give_back(self, address: str, at_ns: int) -> None:
        self._free.append((at_ns + self._pause_ns, address))


class Variant(NamedTuple):
    """One way to make an attempt. In replay, `recorded` is the real connection that it plays."""

    request: Request
    recorded: Row | None = None


@dataclass(eq=False)
class Station:
    """A cell that is ready to be measured. `cost_ns` is about the CPU time of one attempt."""

    cell: Cell
    dispatcher: "Dispatcher"
    lanes: Lanes
    variants: Sequence[Variant]
    cost_ns: float = 0


class Result(NamedTuple):
    station: Station
    row: Row
    recorded: Row | None
    note: object


class Dispatcher:
    def __init__(self, timers: Sequence[Timer], seed: int = 0) -> None:
        self.timers = timers
        self._next_timer = itertools.cycle(timers)
        self._random = random.Random(seed)
        self._ids = itertools.count()
        self._open: dict[int, tuple[Station, Row | None, object]] = {}
        self._held: dict[int, tuple[Lanes, str]] = {}
        self._failed: set[int] = set()
        self._ticket_sources: list[tuple[str, Request]] = []
        self._tickets_due_ns = 0

    @property
    def open_count(self) -> int:
        return len(self._open)

    def add_suite(self, options: SuiteOptions) -> int:
        return max([timer.add_suite(options) for timer in self.timers])

    def add_script(self, steps: str) -> int:
        return max([timer.add_script(steps) for timer in self.timers])

    def start(self, station: Station, start_ns: int, note: object = None) -> bool:
        """Schedule an attempt, unless none of the station's lanes is free."""
        address = station.lanes.take(start_ns)
        if address is None:
            return False
        attempt = next(self._ids)
        request, recorded = self._random.choice(station.variants)
        self._open[attempt] = (station, recorded, note)
        if station.lanes.exclusive:
            self._held[attempt] = (station.lanes, address)
        next(self._next_timer).start(attempt, start_ns, address, request, station.lanes.exclusive)
        return True

    def exchange(self) -> list[Result]:
        """Send what has been scheduled, and collect what has finished."""
        now_ns = time.monotonic_ns()
        self._renew_tickets(now_ns)
        results = []
        for timer in self.timers:
            timer.flush()
            for report in timer.read():
                if isinstance(report, Closed):
                    self._release(report.id, now_ns)
                elif report.id in self._open:
                    station, recorded, note = self._open.pop(report.id)
                    results.append(Result(station, report, recorded, note))
                    if report.id in self._held and report.outcome != "ok":
                        self._failed.add(report.id)
        return results

    def alone(self, station: Station) -> Result:
        """Make one attempt, and wait until it has closed. No other may be open."""
        request, recorded = self._random.choice(station.variants)
        row = self.connect(station.lanes.addresses[0], request, next(self._next_timer))
        return Result(station, row, recorded, None)

    def connect(self, address: str, request: Request, timer: Timer | None = None) -> Row:
        timer = timer or self.timers[0]
        attempt = next(self._ids)
        timer.start(attempt, time.monotonic_ns(), address, request, report_close=True)
        timer.flush()
        reports: list[Row | Closed] = []
        while Closed(attempt) not in reports:
            select.select([timer], [], [])
            for report in timer.read():
                if report.id == attempt:
                    reports.append(report)
                elif isinstance(report, Closed):
                    self._release(report.id, time.monotonic_ns())
        assert isinstance(reports[0], Row)
        return reports[0]

    def keep_ticket(self, address: str, request: Request) -> Row:
        """Get each timer a ticket with this untimed request, now and whenever it grows old."""
        self._ticket_sources.append((address, request))
        self._tickets_due_ns = time.monotonic_ns() + _TICKET_AGE_NS
        return [self.connect(address, request, timer) for timer in self.timers][-1]

    def _renew_tickets(self, now_ns: int) -> None:
        if self._ticket_sources and now_ns > self._tickets_due_ns:
            self._tickets_due_ns = now_ns + _TICKET_AGE_NS
            for turn, (timer, source) in enumerate(itertools.product(self.timers, self._ticket_sources)):
                timer.start(next(self._ids), now_ns + turn * NS_PER_S // 10, *source, report_close=False)

    def _release(self, attempt: int, now_ns: int) -> None:
        lanes, address = self._held.pop(attempt)
        lanes.give_back(address, now_ns + (_REST_AFTER_FAILURE_NS if attempt in self._failed else 0))
        self._failed.discard(attempt)
