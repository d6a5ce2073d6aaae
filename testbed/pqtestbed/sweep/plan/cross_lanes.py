"""Lanes with cross traffic. Each costs CPU time all the while, so they are few, and cells share them."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence

from pqtestbed.model import NS_PER_MS, Cell, content_id, cross, group_by
from pqtestbed.sweep.plan.cost import Costs
from pqtestbed.sweep.plan.lanes import LanePlan
from pqtestbed.sweep.scheduling.attempts import LOOKAHEAD_NS

_MOST_LANES = 20
# The close, and one to spare.
_ROUND_TRIPS_AFTER = 2
_UNTIL_CLOSE_IS_READ_NS = 50 * NS_PER_MS

TestbedKey = Callable[[Cell], Hashable]


def bearable_shares(cells: Sequence[Cell], key: TestbedKey, core_pairs: int) -> Iterator[list[Cell]]:
    """In as few shares as can each be measured at once. Cells without cross traffic are in the first."""
    share, carried_bps = [cell for cell in cells if not cross.loaded_ways(cell.link)], 0
    for alike in _sharing(cells, key):
        least_bps = _least_bps(alike[0])
        if carried_bps and carried_bps + least_bps > core_pairs * cross.CARRIED_BPS:
            yield share
            share, carried_bps = [], 0
        share, carried_bps = share + alike, carried_bps + least_bps
    yield share


def plan_cross_lanes(
    cells: Sequence[Cell], costs: Costs, key: TestbedKey, core_pairs: int
) -> dict[str, LanePlan]:
    """By cell id. Each further lane goes to the cells that would otherwise finish last."""
    plans = [(alike, _fewest(alike, costs)) for alike in _sharing(cells, key)]
    spare_bps = core_pairs * cross.CARRIED_BPS - sum(_least_bps(alike[0]) for alike, _ in plans)
    while plans:
        plans.sort(key=lambda pair: pair[1].sharers * pair[1].period_ns / pair[1].lane_count)
        alike, slowest = plans[-1]
        spare_bps -= _lane_bps(alike[0])
        if spare_bps < 0 or slowest.lane_count >= _MOST_LANES:
            break
        plans[-1] = alike, slowest._replace(lane_count=slowest.lane_count + 1)
    return {cell.id: plan for alike, plan in plans for cell in alike}


def _sharing(cells: Sequence[Cell], key: TestbedKey) -> list[list[Cell]]:
    by_link = group_by((each for each in cells if cross.loaded_ways(each.link)), lambda c: content_id(c.link))
    return [alike for own in by_link.values() for alike in group_by(own, lambda c: (key(c), c.tcp)).values()]


def _least_bps(cell: Cell) -> int:
    return cross.fewest_lanes(cell.link) * _lane_bps(cell)


def _lane_bps(cell: Cell) -> int:
    """What one counts for."""
    return cross.carried_bps(cell.link) * (cross.PAGE_FACTOR if cell.workload.har else 1)


def _fewest(alike: Sequence[Cell], costs: Costs) -> LanePlan:
    """Starts keep to a period that fits a full queue. Back to back, most would meet a short one."""
    link = alike[0].link
    longest_ns = max(costs[cell.exchange].loss_free_ns(cell) for cell in alike)
    period_ns = (
        longest_ns + _ROUND_TRIPS_AFTER * cross.full_rtt_ns(link) + _UNTIL_CLOSE_IS_READ_NS + LOOKAHEAD_NS
    )
    return LanePlan(link, alike[0].tcp, cross.fewest_lanes(link), 0, True, math.ceil(period_ns), len(alike))
