"""The distribution of times over several links, each with its share of the users.

At any time, what is known of one link's share is Clopper and Pearson's pair of beta distributions: one as if
a further sample had been quick, and one as if it had been slow. Draws from these are added up by weight. So
a link counts with its doubt even if none of its samples is near the percentile.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from pqtestbed.analysis.stats.intervals import POINTS, Distribution, Estimate, Sampled, Times
from pqtestbed.model.experiment import TAIL

# Far above the rounding in a sum of weights, and far below one sample's.
_ROUNDING = 1e-11


class Mixture(Distribution):
    """`weights` are above 0 and add up to 1. No part is empty."""

    def __init__(self, parts: Sequence[Sampled], weights: Sequence[float]) -> None:
        self._parts, self._weights = parts, np.array(weights)
        self._known: dict[float, tuple[float, Times, Times, float]] = {}

    @functools.cached_property
    def times(self) -> Times:  # type: ignore[override]
        return np.unique(np.concatenate([[np.inf], *(part.times for part in self._parts)]))

    def percentile(self, q: float) -> Estimate:
        value, lows, highs = self.likely(q)
        cut = int(TAIL * POINTS) - 1
        return Estimate(value, min(value, float(lows[cut])), max(value, float(highs[-cut - 1])))

    def likely(self, q: float) -> tuple[float, Times, Times]:
        return self._solve(q)[:3]

    def effective(self, q: float) -> float:
        return self._solve(q)[3]

    def tail_shares(self, q: float) -> Times:
        """Each part's share of the attempts that took as long as the percentile, or longer."""
        just_below = np.nextafter(self.likely(q)[0], 0)
        beyond = self._weights * [part.beyond(just_below)[0] for part in self._parts]
        return np.asarray(beyond / beyond.sum())

    def _solve(self, q: float) -> tuple[float, Times, Times, float]:
        if q not in self._known:
            shares = np.array([self._shares(part) for part in self._parts])
            at = int(np.searchsorted(self._weights @ shares[:, :-1], q / 100 - _ROUNDING))
            value = float(self.times[at])
            worths = self._worths(value)
            # Precision can change by orders of magnitude at a step, so the least within the interval counts.
            lows, highs = self._bounds(q, shares, worths)
            cut = int(TAIL * POINTS)
            if (
                (fewer := np.min([worths, *map(self._worths, (lows[cut], highs[-cut]))], axis=0)) < worths
            ).any():
                lows, highs = self._bounds(q, shares, worths := fewer)
            own = shares[:, at]
            variance = self._weights**2 @ (own * (1 - own) / worths + 1 / worths**2)
            self._known[q] = value, lows, highs, q / 100 * (1 - q / 100) / variance
        return self._known[q]

    def _shares(self, part: Sampled) -> Times:
        """That kept to each of `times`. A failure keeps to none."""
        finite = np.minimum(self.times, np.finfo(float).max)
        ranks = np.searchsorted(part.times, finite, side="right")
        return np.asarray(np.minimum(1, np.append(0, part.shares()))[ranks])

    def _worths(self, time_ms: float) -> Times:
        found = []
        for part in self._parts:
            share, worth = part.beyond(time_ms)
            q = round(100 * (1 - share), 6)
            found.append(min(worth, part.worth(q)) if 0 < q < 100 else worth)
        return np.maximum(1, found)

    def _bounds(self, q: float, shares: Times, worths: Times) -> tuple[Times, Times]:
        hopeful = shares.copy()
        for own, part in zip(hopeful, self._parts, strict=True):
            # For all that is known, each unfinished attempt was just about to end.
            if part.unfinished:
                own += part.unfinished.shares.sum() * (self.times > part.unfinished.ages_ms.min())
        lows = self._reaching(q, np.minimum(1, hopeful), worths, quick=1)
        # The sample that has not been seen may be quicker than all others.
        at_once = self._weights @ _drawn(np.zeros((len(worths), POINTS)), worths, quick=1) >= q / 100
        return np.sort(np.where(at_once, 0, lows)), np.sort(self._reaching(q, shares, worths, quick=0))

    def _reaching(self, q: float, shares: Times, worths: Times, quick: int) -> Times:
        """For each draw, by bisection, the first time that q % kept to."""
        first, last = np.zeros(POINTS, int), np.full(POINTS, len(self.times) - 1)
        seen, drawn = np.full((2, len(worths), POINTS), np.nan)
        for _ in range(math.ceil(math.log2(len(self.times)))):
            middle = (first + last) // 2
            # A draw is costly, and most links have no sample between one step's time and the next.
            is_new, seen = shares[:, middle] != seen, shares[:, middle]
            drawn = np.where(is_new, _drawn(seen, worths, quick, is_new), drawn)
            reached = self._weights @ drawn >= q / 100 - _ROUNDING
            first, last = (
                np.where(reached, first, np.minimum(middle + 1, last)),
                np.where(reached, middle, last),
            )
        return np.asarray(self.times[last])


def _drawn(shares: Times, worths: Times, quick: int, wanted: NDArray[np.bool_] | bool = True) -> Times:
    """Each part's share in each draw. Only those that are `wanted` are right."""
    below, above = shares * worths[:, None] + quick, (1 - shares) * worths[:, None] + 1 - quick
    is_open = (below > _ROUNDING) & (above > _ROUNDING) & wanted
    drawn = np.asarray(below > _ROUNDING, float)
    drawn[is_open] = betaincinv(below[is_open], above[is_open], _levels(len(worths))[is_open])
    return drawn


@functools.cache
def _levels(parts: int) -> Times:
    """A Latin hypercube. It is always the same, and so is every figure of a run."""
    even = np.tile((np.arange(POINTS) + 0.5) / POINTS, (parts, 1))
    return np.random.default_rng(0).permuted(even, axis=1)
