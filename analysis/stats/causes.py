"""The causes of a loss-free difference, each computed on its own and compared with the measured whole."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from pqtestbed.analysis import wording
from pqtestbed.analysis.stats.comparison import Pair
from pqtestbed.analysis.stats.results import Result
from pqtestbed.model import Workload
from pqtestbed.protocols import protocol_of
from pqtestbed.protocols.timeline import Moment
from pqtestbed.store.manifest import Recording

CAUSES = ("extra round trips", "transmission", "client compute", "server compute")
WINDOW_BINDS = "the receive window binds, so a larger initcwnd changes nothing"
_TOLERANCE = 0.1
_TOLERANCE_MS = 1.0
# Beyond this, congestion control and buffers decide a fetch, and the model knows neither.
_LARGEST_PAGE_BYTES = 2_000_000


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
    ours, theirs = (_model(side, to_first_byte=bool(pair.column)) for side in (pair.result, pair.baseline))
    if ours is None or theirs is None or not math.isfinite(measured_ms := pair.difference(50).ms.value):
        return None
    return Split(pair, ours, theirs, measured_ms)


def window_binds(result: Result) -> bool:
    recording = recording_to_model(result)
    return recording is not None and protocol_of(result.cell).window_binds(result.cell, recording)


def amplification_round_trips(result: Result) -> int:
    recording = recording_to_model(result)
    return protocol_of(result.cell).amplification_round_trips(result.cell, recording) if recording else 0


def amplification_cost(round_trips: int) -> str:
    return f"the amplification limit costs {wording.count(round_trips, 'round trip')}"


def recording_to_model(result: Result) -> Recording | None:
    workload = result.cell.workload
    too_large = workload.kind != "handshake" and workload.size_bytes > _LARGEST_PAGE_BYTES
    return None if too_large or not result.cell.is_loss_free else result.recording


def _model(result: Result, to_first_byte: bool) -> Modelled | None:
    if (recording := recording_to_model(result)) is None:
        return None
    cell, protocol = result.cell, protocol_of(result.cell)
    if to_first_byte:
        # The server's answer to the client's certificate is recorded as a page's would be.
        cell = replace(cell, workload=Workload("fetch", 0))
    end = protocol.predict(cell, recording, result.slowdowns)
    packets = {"client": 0, "server": 0}
    for flight, count in zip(recording["flights"], protocol.packets(cell, recording), strict=False):
        packets[flight["sender"]] += count
    return Modelled(
        end, packets["client"], packets["server"], window_binds(result), amplification_round_trips(result)
    )
