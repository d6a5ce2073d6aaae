"""Whether a difference is within a limit. "Can't tell" is an answer, and does not pass."""

import math
from typing import Literal, NamedTuple

from pqtestbed.analysis.stats.comparison import Pair
from pqtestbed.analysis.stats.intervals import Estimate
from pqtestbed.model.experiment import fewest_to_bound

Outcome = Literal["passed", "exceeded", "inconclusive"]


class Limit(NamedTuple):
    amount: float
    unit: Literal["%", "ms"]


class Ruling(NamedTuple):
    """If it is inconclusive, about `samples` on each side would settle it."""

    outcome: Outcome
    found: Estimate
    samples: int = 0


def rule(pair: Pair, q: float, limit: Limit) -> Ruling:
    difference = pair.difference(q)
    found = difference.pct if limit.unit == "%" else difference.ms
    if found.low > limit.amount:
        return Ruling("exceeded", found)
    if found.high <= limit.amount:
        return Ruling("passed", found)
    # An interval narrows with the root of the samples, until the end that faces the limit has cleared it.
    reach = found.value - found.low if found.value > limit.amount else found.high - found.value
    distance = abs(found.value - limit.amount)
    growth = (reach / distance) ** 2 if distance and math.isfinite(reach) and math.isfinite(distance) else 0
    have = min(side.distribution(pair.column).effective(q) for side in pair.sides)
    samples = math.ceil(max(2 * fewest_to_bound(q), have * max(2, growth)))
    step = 10 ** (len(str(samples)) - 2)
    return Ruling("inconclusive", found, math.ceil(samples / step) * step)
