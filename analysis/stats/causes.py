"""The causes of a loss-free difference, each computed on its own and compared with the measured whole."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from pqtestbed.analysis import wording
from pqtestbed.analysis.stats.comparison import Pair
from pqtestbed.analysis.stats.results import Result
from pqtestbed.flights.timeline import Moment
from pqtestbed.model import Workload

CAUSES = ("extra round trips", "transmission", "client compute", "server compute")
WINDOW_BINDS = "the receive window binds, so a larger initcwnd changes nothing"
_TOLERANCE = 0.1
_TOLERANCE_MS = 1.0


class Modelled(NamedTuple):
    """What the flight model says of one cell. Its packets are those that carry data."""

    end: Moment
    packets_up: int
    packets_down: int
    window_binds: bool
    amplification_round_trips: int


@dataclass(frozen=True)
class Split:
    pair: Pair
    suite: Modelled
    baseline: Modelled
    measured_ms: float

    @property
    def parts(self) -> Moment:
        return Moment(
            *(round(a - b, 6) + 0.0 for a, b in zip(self.suite.end, self.baseline.end, strict=True))
        )

    @property
    def sum_ms(self) -> float:
        return sum(self.parts)

    @property
    def amounts_ms(self) -> dict[str, float]:
        parts = dict(zip(CAUSES, self.parts, strict=True))
        return parts | {"together": self.sum_ms, "measured": self.measured_ms}

    @property
    def round_trips(self) -> float:
        """In flights there and back, of the suite's own link."""
        rtt_ms = self.pair.result.rtt_ms
        return round(self.parts.round_trips_ms / rtt_ms, 1) if rtt_ms else 0.0

    @property
    def adds_up(self) -> bool:
        return abs(self.sum_ms - self.measured_ms) <= max(_TOLERANCE * abs(self.measured_ms), _TOLERANCE_MS)


def split(pair: Pair) -> Split | None:
    """None unless both cells are loss-free, recorded, and have a median of their workload's own time."""
    if pair.result.time_column != pair.result.cell.time_column():
        return None
    ours, theirs = (_model(side, to_first_byte=bool(pair.column)) for side in pair.sides)
    if ours is None or theirs is None or not math.isfinite(measured_ms := pair.difference(50).ms.value):
        return None
    return Split(pair, ours, theirs, measured_ms)


def amplification_cost(round_trips: int) -> str:
    return f"the amplification limit costs {wording.count(round_trips, 'round trip')}"


def _model(result: Result, to_first_byte: bool) -> Modelled | None:
    if (own := result.model) is None:
        return None
    # The server's answer to the client's certificate is recorded as a page's would be.
    model = (
        type(own)(replace(own.cell, workload=Workload("fetch", 0)), own.recording) if to_first_byte else own
    )
    packets = model.packets("client"), model.packets("server")
    return Modelled(
        model.play(result.slowdowns).end, *packets, own.window_binds(), own.amplification_round_trips()
    )
