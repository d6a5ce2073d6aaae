"""The latest recordings of each exchange, as scripts for each cell."""

from collections import Counter
from collections.abc import Iterable, Sequence

from pqtestbed.clients.base import UNSCALED, Scaling
from pqtestbed.model import Cell, Exchange
from pqtestbed.replay.record import Recording
from pqtestbed.replay.script import Scripts, scripts_of
from pqtestbed.sweep.job import Job

# Enough to check replay by, and enough to bound p95 where compute time decides it.
FEWEST, _MOST = 15, 100
# A live fetch's own recordings only give its flights. Its bare handshake's show how compute time spreads.
_FOR_FLIGHTS = 7


def to_replay(cells: Iterable[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell.mode == "replay"]


def connections_wanted(cells: Iterable[Cell], job: Job) -> dict[Exchange, int]:
    """A sample that has a recording to itself is as good as a live one."""
    wanted: dict[Exchange, int] = {}
    for cell in cells:
        own = min(_MOST, job.wanted.get(cell.id, _MOST)) if cell.mode == "replay" else 0
        fewest = _FOR_FLIGHTS if cell.mode == "live" and cell.exchange != cell.exchange.handshake else FEWEST
        # A page takes a second, and is not recorded.
        fewest = 1 if cell.workload.har else fewest
        wanted[cell.exchange] = max(fewest, own, wanted.get(cell.exchange, 0))
    return wanted


class Recordings:
    """An exchange's recordings are numbered in the order in which they were made."""

    def __init__(self) -> None:
        # The client's and the server's, by cell id.
        self.scalings: dict[str, tuple[Scaling, Scaling]] = {}
        self._latest: dict[Exchange, list[tuple[int, Recording]]] = {}
        self._made: Counter[Exchange] = Counter()
        self._scripts: dict[Exchange, dict[tuple[Scaling, Scaling], list[Scripts]]] = {}

    def replace(self, exchange: Exchange, connections: Sequence[Recording]) -> None:
        self._latest[exchange] = list(enumerate(connections, self._made[exchange]))
        self._made[exchange] += len(connections)
        self._scripts[exchange] = {}

    def scripts(self, cell: Cell) -> list[Scripts]:
        known, sides = self._scripts[cell.exchange], self.scalings.get(cell.id, (UNSCALED, UNSCALED))
        if sides not in known:
            known[sides] = [scripts_of(each, number, *sides) for number, each in self._latest[cell.exchange]]
        return known[sides]
