"""How many lanes a cell gets, and whether connections may share them."""

import math
from typing import NamedTuple

from pqtestbed.model import NS_PER_MS, NS_PER_S, Cell, Link
from pqtestbed.sweep.recording import Recorded

# A closed connection holds its port for a minute. At this rate a lane never runs short of ports.
SHARED_PAUSE_NS = 4 * NS_PER_MS
# A rate at which a whole connection passes this quickly can be shared, if the lane is mostly idle.
_NEGLIGIBLE_TRANSMISSION_NS = NS_PER_MS
_IDLE_FACTOR = 50
# Mean burst lengths after which a lane has forgotten how the last connection left it.
_BURSTS_TO_FORGET = 5
_EXCLUSIVE_LANES = 2000
_MOST_EXCLUSIVE_EACH = 64


class LanePlan(NamedTuple):
    lanes: int
    pause_ns: int
    exclusive: bool = False


def plan_shared(rate_per_s: float) -> LanePlan:
    return LanePlan(math.ceil(rate_per_s * SHARED_PAUSE_NS / NS_PER_S), SHARED_PAUSE_NS)


def plan_lanes(cell: Cell, recorded: Recorded, cell_count: int, highest_per_s: float) -> LanePlan:
    """Plan for one of `cell_count` cells that share a network and up to `highest_per_s` starts."""
    link = cell.link
    transmission_ns = transmission_time_ns(link, recorded)
    if cell.workload.kind == "throughput":
        # Here connections are meant to compete for the link.
        return LanePlan(1 if transmission_ns else plan_shared(highest_per_s).lanes, 0)
    if link.jitter_ns or link.burst_ns or link.queue_packets or transmission_ns > _NEGLIGIBLE_TRANSMISSION_NS:
        count = max(1, min(_MOST_EXCLUSIVE_EACH, _EXCLUSIVE_LANES // cell_count))
        return LanePlan(count, link.rtt_ns + _BURSTS_TO_FORGET * link.burst_ns, exclusive=True)
    shared = plan_shared(highest_per_s / cell_count)
    return shared._replace(pause_ns=max(shared.pause_ns, round(_IDLE_FACTOR * transmission_ns)))


def transmission_time_ns(link: Link, recorded: Recorded) -> float:
    directions = ((recorded.bytes_up, link.rate_up_bps), (recorded.bytes_down, link.rate_down_bps))
    return max(8 * size * NS_PER_S / rate if rate else 0 for size, rate in directions)
