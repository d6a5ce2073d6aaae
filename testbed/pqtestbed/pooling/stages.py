"""Takes a family to its precision in stages, each planned from the attempts of those before."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pqtestbed.pooling.allocation import Precision
from pqtestbed.pooling.families import LossRate
from pqtestbed.pooling.pool import Attempts, Pool

# Every rate gets a few attempts of its own, for the first plan and for the check to go by.
_FEWEST_EACH, _MOST_PILOT_EACH = 6, 30
_PILOT_SHARE = 1 / 50
# A plan rests on an estimate, and falling just short would cost another wait for the slowest attempts.
_MARGIN = 1.03
# The stored times are rounded otherwise, and must not fall short of what these reached.
_ROUNDING_MARGIN = 1.001
# For each effective sample. A plan from few attempts can ask for far more, and is held to this at first.
_USUAL_ATTEMPTS = 2.5


class Goal(NamedTuple):
    """Each percentile at each rate `asked` must be as precise as its share of `effective` samples."""

    asked: Mapping[LossRate, float]
    percentiles: Sequence[float]
    effective: float


def pilot_size(effective: float) -> int:
    return round(min(_MOST_PILOT_EACH, max(_FEWEST_EACH, _PILOT_SHARE * effective)))


def plan_further(
    goal: Goal,
    sampled: Mapping[LossRate, Attempts],
    started: Mapping[LossRate, int],
    available: Collection[LossRate],
) -> dict[LossRate, int]:
    """The attempts to add at the rates `available`. `started` are those `sampled` and those still open."""
    if len(sampled) == 1:
        wanted = {rate: int(goal.effective * goal.asked[rate]) for rate in available}
        return {rate: wanted[rate] - started[rate] for rate in available if started[rate] < wanted[rate]}
    short = {rate: pilot_size(goal.effective) - started[rate] for rate in available}
    pilot = {rate: count for rate, count in short.items() if count > 0}
    # The first attempts to end are the quick ones, and a plan from those alone would be far off.
    if pilot or 2 * sum(len(attempts.times) for attempts in sampled.values()) < sum(started.values()):
        return pilot
    pool = Pool(sampled)
    precision = Precision(pool, goal.asked, goal.percentiles)
    if precision.least >= _ROUNDING_MARGIN * goal.effective:
        return {}
    counts = np.array([started[rate] for rate in pool.rates], dtype=np.float64)
    usable = np.array([rate in available for rate in pool.rates], dtype=np.float64)
    further = precision.further_attempts(_MARGIN * goal.effective, counts, usable)
    most = max(_USUAL_ATTEMPTS * goal.effective - counts.sum(), counts.sum() / 2)
    further *= min(1, most / (further.sum() or 1))
    if further.max() < 1 and counts.sum() == pool.counts.sum():
        further = usable * (_MARGIN - 1) * counts + usable
    return {rate: round(count) for rate, count in zip(pool.rates, further, strict=True) if round(count)}
