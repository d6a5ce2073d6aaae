"""How many lanes a cell gets, and whether connections may share them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pqtestbed.model import NS_PER_MS, NS_PER_S, Cell, Link, Tcp
from pqtestbed.sweep.plan.cost import Cost
from pqtestbed.sweep.scheduling.breakage import FIRST_WAVE

# A closed connection holds its port for a minute. At this rate a lane never runs short of ports.
_SHARED_PAUSE_NS = 4 * NS_PER_MS
# A rate at which a whole connection passes this quickly can be shared, if the lane is mostly idle.
_NEGLIGIBLE_TRANSMISSION_NS = NS_PER_MS
_IDLE_FACTOR = 50
# Mean burst lengths after which a lane has forgotten how the last connection left it.
_BURSTS_TO_FORGET = 5
_EXCLUSIVE_LANES = 2000
_MOST_EXCLUSIVE_EACH, _MOST_FOR_USERS = 64, 256
_BESIDE_ROUND_TRIPS_NS = 30 * NS_PER_MS
# Some lanes are held by an attempt that has stalled, or rest after one that failed.
_SPARE_LANES, _STALL_NS_PER_PCT = 3, 100 * NS_PER_MS
# The metrics cache has an entry for each lane. An interval can only allow for its marks if there are several.
_FEWEST_IF_COUPLED = 8
_DOOMED_TIMES = 3
_FOR_PAGES = 2


class LanePlan(NamedTuple):
    """Lanes that are all alike. `LanePool` says what a pause, `exclusive` and a period mean."""

    link: Link
    tcp: Tcp
    lane_count: int = 1
    pause_ns: int = 0
    exclusive: bool = False
    period_ns: int = 0
    # With cross traffic, cells take turns on the same lanes: so many of a testbed's have this very plan.
    sharers: int = 0

    @property
    def is_common(self) -> bool:
        return self.sharers > 0


def lanes_for_ports(rate_per_s: float) -> int:
    return math.ceil(rate_per_s * _SHARED_PAUSE_NS / NS_PER_S)


def attempts_share(cell: Cell) -> float:
    """Of those of its whole cell."""
    return cell.users.weight if cell.users else 1


def lane_shares(cells: Sequence[Cell]) -> dict[str, float]:
    """Of one network's exclusive lanes, by cell id. A long round trip holds a lane for long."""
    needs = {cell.id: (cell.link.rtt_ns + _BESIDE_ROUND_TRIPS_NS) * attempts_share(cell) for cell in cells}
    total = sum(needs.values())
    return {name: need / total for name, need in needs.items()}


def plan_lanes(cell: Cell, cost: Cost, share: float, highest_per_s: float) -> LanePlan:
    """Plan for a cell that has this share of its network's lanes, and gets up to `highest_per_s` starts."""
    link, transmission_ns = cell.link, cost.transmission_ns(cell.link)
    if not cell.workload.is_paced:
        # Here connections are meant to compete for the link.
        return LanePlan(link, cell.tcp, 1 if transmission_ns else lanes_for_ports(highest_per_s))
    fewest = _FEWEST_IF_COUPLED if cell.is_coupled else 1
    memories = {each.memory for each in link.impairments.values()}
    is_held_for_long = "while sending" in memories and transmission_ns > _NEGLIGIBLE_TRANSMISSION_NS
    if (
        memories & {"lasting", "renewed"}
        or is_held_for_long
        or cell.client.program.needs_own_lane
        or cell.users
    ):
        pause_ns = link.rtt_ns + _BURSTS_TO_FORGET * link.burst_ns
        most = _MOST_EXCLUSIVE_EACH
        if cell.users:
            # A lane is set anew for each user, and forgets all but the packets that are on their way.
            pause_ns, fewest, most = cell.users.longest_rtt_ns, _SPARE_LANES, _MOST_FOR_USERS
        stalls_ns = (link.loss_up_pct + link.loss_down_pct) * _STALL_NS_PER_PCT
        held_ns = cost.loss_free_ns(cell) + stalls_ns + link.rtt_ns + pause_ns + _BESIDE_ROUND_TRIPS_NS
        if link.obstacle and not cell.users:
            # Enough for the first wave, and for doomed attempts, which hold their lanes longer.
            fewest, held_ns = FIRST_WAVE + _SPARE_LANES, _DOOMED_TIMES * held_ns
        if cell.workload.har:
            # One is loaded at a time, and each lane has a route to every origin.
            return LanePlan(
                link,
                cell.tcp,
                max(_FOR_PAGES, _FEWEST_IF_COUPLED if cell.is_coupled else 0),
                pause_ns,
                exclusive=True,
            )
        needed = _SPARE_LANES + math.ceil(highest_per_s * held_ns / NS_PER_S)
        count = max(fewest, min(needed, most, round(_EXCLUSIVE_LANES * share)))
        return LanePlan(link, cell.tcp, count, pause_ns, exclusive=True)
    pause_ns = max(_SHARED_PAUSE_NS, round(_IDLE_FACTOR * transmission_ns))
    return LanePlan(link, cell.tcp, max(fewest, lanes_for_ports(highest_per_s)), pause_ns)
