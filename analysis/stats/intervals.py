"""Percentiles and their differences, with 95 % intervals that assume no distribution.

Ranks are worked out for as many independent samples as a cell's times are worth, and then spread over
all of them.
"""

import abc
import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, betaincinv

from pqtestbed.analysis.stats.sharing import INDEPENDENT, Sharing
from pqtestbed.analysis.stats.unfinished import Unfinished
from pqtestbed.errors import InputError
from pqtestbed.model.experiment import TAIL

Times = NDArray[np.float64]
Counts = NDArray[np.intp]

# Equally likely points that stand for the uncertainty of one percentile.
POINTS = 200


class Estimate(NamedTuple):
    """A value and its interval. NaN is unknown; an infinite value lies among the failures."""

    value: float
    low: float
    high: float

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.high - self.low)

    @property
    def could_be_anything(self) -> bool:
        return self.low == -math.inf and self.high == math.inf


UNKNOWN = Estimate(math.nan, math.nan, math.nan)


def check_percentiles(wanted: Sequence[float]) -> None:
    if not wanted or not all(0 < q < 100 for q in wanted):
        raise InputError(f"a percentile lies between 0 and 100, as 50 and 95 do; got {list(wanted)}")


class Distribution(abc.ABC):
    """`times` are in ascending order, with infinity for each attempt that failed or is unfinished."""

    times: Times
    sharing: Sharing = INDEPENDENT

    @abc.abstractmethod
    def percentile(self, q: float) -> Estimate:
        """The smallest time that at least q % of the attempts kept to. It is never interpolated."""

    @abc.abstractmethod
    def likely(self, q: float) -> tuple[float, Times, Times]:
        """The percentile, and equally likely pairs of times between which the true one lies."""

    @abc.abstractmethod
    def effective(self, q: float) -> float:
        """How many plain samples of it would give the percentile as precisely."""

    @abc.abstractmethod
    def shares(self) -> Times:
        """The share of attempts that kept to each of `times`."""

    def beside(self, other: "Distribution", q: float) -> list[tuple[Times, Times]]:
        """Its percentile with the other's: as found, as close as they may be, and as far apart."""
        (ours, our_lows, our_highs), (theirs, their_lows, their_highs) = self.likely(q), other.likely(q)
        values = np.asarray(ours), np.asarray(theirs)
        return [values, (our_lows[:, None], their_highs), (our_highs[:, None], their_lows)]


class UserTurns(NamedTuple):
    """Which user each of a stratum's times is of. Those of one `key` and turn are the same user."""

    key: str
    turns: Counts


class Sampled(Distribution):
    """One cell's."""

    users: UserTurns | None = None

    def __init__(
        self, times: Times, sharing: Sharing = INDEPENDENT, unfinished: Unfinished | None = None
    ) -> None:
        self.times, self.sharing, self.unfinished = times, sharing, unfinished
        self._ranked: dict[float, tuple[float, int]] = {}
        self._percentiles: dict[float, Estimate] = {}

    def percentile(self, q: float) -> Estimate:
        if not len(self.times):
            return UNKNOWN
        if q not in self._percentiles:
            value, lows, highs = self._bounds(q, _interval_counts(self.worth(q), q))
            self._percentiles[q] = Estimate(value, float(lows[0]), float(highs[1]))
        return self._percentiles[q]

    def likely(self, q: float) -> tuple[float, Times, Times]:
        return self._bounds(q, _likely_counts(self.worth(q), q))

    def worth(self, q: float) -> int:
        """In independent samples, for the percentile `q`."""
        if q not in self._ranked:
            value, worth = self._value_and_worth(q)
            if self.unfinished and value > self.unfinished.ages_ms.min():
                value = self.unfinished.percentile(self.times, self.shares(), q)
            self._ranked[q] = value, worth
        return self._ranked[q][1]

    def beyond(self, time_ms: float) -> tuple[float, float]:
        """The share of attempts that took longer or failed, and its worth in independent samples."""
        return self._share_and_worth(int(np.searchsorted(self.times, time_ms, side="right")))

    def share_over(self, time_ms: float) -> Estimate:
        """In per cent, failures included, with Clopper and Pearson's interval."""
        share, worth = self.beyond(time_ms)
        some = share * worth
        low = betaincinv(some, worth - some + 1, TAIL) if share > 0 else 0.0
        high = betaincinv(some + 1, worth - some, 1 - TAIL) if share < 1 else 1.0
        return Estimate(100 * share, 100 * float(low), 100 * float(high))

    def widest_gap(self, q: float) -> tuple[float, float]:
        """The lower end of the percentile's interval, and the largest jump between successes within it."""
        worth = max(1, round(self.effective(q)))
        lows, highs = self._neighbours(_interval_counts(worth, q), worth)
        inside = self.times[np.searchsorted(self.times, lows[0]) : np.searchsorted(self.times, highs[1]) + 1]
        return float(lows[0]), float(np.diff(inside[np.isfinite(inside)]).max(initial=0.0))

    @abc.abstractmethod
    def _value_and_worth(self, q: float) -> tuple[float, int]: ...

    @abc.abstractmethod
    def _share_and_worth(self, rank: int) -> tuple[float, float]:
        """Of the attempts beyond that rank."""

    @abc.abstractmethod
    def _neighbours(self, counts: Counts, worth: int) -> tuple[Times, Times]:
        """The times on either side of a percentile that has `counts` of `worth` samples below it."""

    def _bounds(self, q: float, counts: Counts) -> tuple[float, Times, Times]:
        value, worth = self._ranked[q]
        below, above = self._neighbours(counts, worth)
        if self.unfinished and below.max() > (youngest_ms := self.unfinished.ages_ms.min()):
            # For all that is known, each unfinished attempt was just about to end.
            fewer = counts - math.ceil(self.unfinished.shares.sum() * worth)
            sooner = np.where(fewer < 1, 0, self._neighbours(np.maximum(fewer, 0), worth)[0])
            below = np.minimum(below, np.maximum(sooner, youngest_ms))
        if (self.sharing.margin_ms or self.sharing.margin_share) and math.isfinite(quickest := self.times[0]):
            spread = self.sharing.margin_share
            below = np.maximum(0, quickest + (1 - spread) * (below - quickest) - self.sharing.margin_ms)
            above = quickest + (1 + spread) * (above - quickest) + self.sharing.margin_ms
        # Below the first sample only zero is certain, and above the last nothing.
        return value, np.where(counts < 1, 0.0, below), np.where(counts >= worth, np.inf, above)


class Direct(Sampled):
    """A cell's own attempts."""

    def effective(self, q: float) -> float:
        return len(self.times)

    def shares(self) -> Times:
        return np.arange(1, len(self.times) + 1) / len(self.times)

    def _value_and_worth(self, q: float) -> tuple[float, int]:
        rank = _rank(len(self.times), q)
        return float(self.times[rank - 1]), self.sharing.worth(len(self.times), rank, q)

    def _share_and_worth(self, rank: int) -> tuple[float, float]:
        count = len(self.times)
        rank = min(rank, int(np.searchsorted(self.times, np.inf)))
        return (count - rank) / count, self.sharing.worth(count, rank, 50) if 0 < rank < count else count

    def _neighbours(self, counts: Counts, worth: int) -> tuple[Times, Times]:
        times = self.times
        below = times[np.maximum(counts * (len(times) + 1) // (worth + 1), 1) - 1]
        return below, times[np.minimum(-(-(counts + 1) * (len(times) + 1) // (worth + 1)), len(times)) - 1]


def difference(one: Distribution, baseline: Distribution, q: float) -> tuple[Estimate, Estimate]:
    """How far a percentile lies above the baseline's: in their unit, and in per cent.

    The number K of samples below a true percentile is binomial, and the percentile lies between the
    samples of ranks K and K + 1. Each end of the interval takes the unfavourable rank on both sides,
    and is a quantile over all pairs of the two Ks (a "melded" interval).
    """
    if not len(one.times) or not len(baseline.times):
        return UNKNOWN, UNKNOWN
    pairs = one.beside(baseline, q)
    with np.errstate(invalid="ignore", divide="ignore"):
        return meld(*[a - b for a, b in pairs]), meld(*[100 * (a / b - 1) for a, b in pairs])


def meld(value: Times, lows: Times, highs: Times) -> Estimate:
    # A failure set against a failure gives NaN: the difference could be anything.
    lows = np.where(np.isnan(lows), -np.inf, lows).ravel()
    highs = np.where(np.isnan(highs), np.inf, highs).ravel()
    cut = int(TAIL * len(lows))
    return Estimate(
        float(value), float(np.partition(lows, cut)[cut]), float(np.partition(highs, -cut - 1)[-cut - 1])
    )


@lru_cache(maxsize=4096)
def _rank(n: int, q: float) -> int:
    return max(1, math.ceil(n * Fraction(str(q)) / 100))


@lru_cache(maxsize=4096)
def _interval_counts(n: int, q: float) -> Counts:
    return _binomial_quantiles(n, q / 100, np.array([TAIL, 1 - TAIL]))


@lru_cache(maxsize=1024)
def _likely_counts(n: int, q: float) -> Counts:
    return _binomial_quantiles(n, q / 100, (np.arange(POINTS) + 0.5) / POINTS)


def _binomial_quantiles(n: int, p: float, levels: NDArray[np.float64]) -> Counts:
    # scipy.stats has this, but importing it costs a second and 50 MB at the end of every sweep.
    reach = 5 * math.sqrt(n * p * (1 - p)) + 5
    counts = np.arange(max(0, int(n * p - reach)), min(n, int(n * p + reach)) + 1)
    return counts[np.searchsorted(bdtr(counts, n, p), levels)]
