"""Compares each sampled rate's own attempts with what the family's other attempts say of that rate.

If pooling holds, an attempt's draws give the chance that it was made at a given rate, and its time adds
nothing to that. So among the attempts slower than any time, that rate's own must number the sum of those
chances. The chances are at most 1, so Bernstein's inequality bounds the difference, whatever the weights.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pqtestbed.model import FIXED_PERCENTILES
from pqtestbed.pooling.families import LossRate
from pqtestbed.pooling.pool import UNCOUNTED, Attempts, Floats, Pool

# For one comparison. A run of 400 cells makes some thousands.
_SURPRISE = math.log(1e6)


class Fit(NamedTuple):
    """The comparison that came out worst. A `deviation` is in units of its limit."""

    rate: LossRate
    side: str
    time_ms: float
    own: int
    expected: float
    deviation: float

    @property
    def holds(self) -> bool:
        return self.deviation <= 1

    def describe(self) -> str:
        loss = " up and ".join(dict.fromkeys(f"{pct:g}%" for pct in self.rate))
        return (
            f"at {loss} loss, {self.own:,} attempts were {self.side} than {self.time_ms:,.1f} ms, "
            f"and the pool expects {self.expected:,.0f}"
        )


class Checked(NamedTuple):
    """`pool` is None if its attempts can't be pooled, for the reason `why_not`."""

    pool: Pool | None
    why_not: str = ""
    agreements: Sequence[Fit] = ()


def pool_if_sound(
    sampled: Mapping[LossRate, Attempts], percentiles: Sequence[float], tolerance_ms: float
) -> Checked:
    sampled = {rate: attempts for rate, attempts in sampled.items() if len(attempts.times)}
    if len(sampled) < 2:
        return Checked(None, "no other loss rate was sampled")
    for rate, (_, draws) in sampled.items():
        packets, lost = draws[:, 0::2], draws[:, 1::2]
        if (draws == UNCOUNTED).any():
            return Checked(None, "its family has samples without packet counts")
        if (lost < 0).any() or (lost > packets).any() or lost[:, np.array(rate) == 0].any():
            return Checked(None, "its family has packet counts that can't be true")
    agreements = check_pool(pool := Pool(sampled), percentiles, tolerance_ms)
    worst = max(agreements, key=lambda each: each.deviation)
    if worst.holds:
        return Checked(pool, "", agreements)
    return Checked(None, f"the pooling check failed: {worst.describe()}", agreements)


def check_pool(pool: Pool, percentiles: Sequence[float], tolerance_ms: float) -> list[Fit]:
    """One for each rate that was sampled."""
    slack_ms = tolerance_ms + _undelayed_spread_ms(pool)
    found = []
    for index, rate in ((index, rate) for index, rate in enumerate(pool.rates) if pool.counts[index]):
        chances, own = pool.counts[index] * pool.raw_weights(rate), pool.origins == index
        times_ms = pool.at(rate).reaching(np.array([*FIXED_PERCENTILES, *percentiles]) / 100)
        comparisons = []
        for time_ms in np.unique(np.minimum([*times_ms, pool.times[0] + 3 * slack_ms], 1e9)):
            # Rates need not be sampled at the same times, and the machine's speed drifts.
            early, late = np.searchsorted(pool.times, [time_ms - slack_ms, time_ms + slack_ms])
            sides = {
                "faster": (slice(early), slice(late)),
                "slower": (slice(late, None), slice(early, None)),
            }
            for side, (surely, perhaps) in sides.items():
                for seen, due, sign in ((surely, perhaps, 1), (perhaps, surely, -1)):
                    count, expected = int(own[seen].sum()), float(chances[due].sum())
                    deviation = sign * (count - expected) / _limit(chances[due])
                    comparisons.append(Fit(rate, side, float(time_ms), count, expected, deviation))
        found.append(max(comparisons, key=lambda each: each.deviation))
    return found


def _limit(chances: Floats) -> float:
    variance = max(0.0, float(chances @ (1 - chances)))
    return _SURPRISE / 3 + math.sqrt(_SURPRISE**2 / 9 + 2 * _SURPRISE * variance)


def _undelayed_spread_ms(pool: Pool) -> float:
    """At the rate that has most such attempts, so that a rate which disagrees can't widen it."""
    undelayed = ~pool.met_loss & np.isfinite(pool.times)
    if not undelayed.any():
        return 0
    times = pool.times[undelayed & (pool.origins == np.bincount(pool.origins[undelayed]).argmax())]
    return float(times[len(times) * 9 // 10] - times[len(times) // 10])
