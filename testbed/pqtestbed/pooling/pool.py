"""A family's attempts, weighted for any loss rate (Veach and Guibas's balance heuristic, 1995)."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pqtestbed.pooling.families import LossRate

Floats = NDArray[np.float64]

DRAW_COLUMNS = ("packets_up", "lost_up", "packets_down", "lost_down")
UNCOUNTED = -1
_Z = 1.96
# In sizes of the tail beyond a percentile.
_NEARBY = 5
# For the logarithm of a chance of 0: times no event it is 0, and times one it rules the history out.
_LOG_OF_NEVER = -1e4
# Its square must not overflow.
_LOG_OF_MOST = 300
# Far above the rounding in a sum of weights, and far below one weight.
_ROUNDING = 1e-11


class Attempts(NamedTuple):
    """Times in ms, infinite for a failure, and a row of `DRAW_COLUMNS` for each."""

    times: Floats
    draws: NDArray[np.int32]

    @classmethod
    def joined(cls, several: Iterable["Attempts"]) -> "Attempts":
        times, draws = zip(NO_ATTEMPTS, *several, strict=True)
        return cls(np.concatenate(times), np.concatenate(draws))


NO_ATTEMPTS = Attempts(np.empty(0), np.empty((0, len(DRAW_COLUMNS)), np.int32))


class Pool:
    """All arrays of attempts are in the order of their times. `order` leads there from the order given."""

    def __init__(self, sampled: Mapping[LossRate, Attempts]) -> None:
        self.rates = list(sampled)
        self.counts = np.array([len(each.times) for each in sampled.values()])
        times, draws = Attempts.joined(sampled.values())
        self.order = times.argsort(kind="stable")
        self.times = times[self.order]
        # The index of each attempt's rate.
        self.origins = np.repeat(np.arange(len(self.rates), dtype=np.int32), self.counts)[self.order]
        # A history is an attempt's four counts. Many attempts have the same, and so the same weight.
        keys = np.ravel_multi_index(tuple(draws.T), draws.max(axis=0, initial=0) + 1)
        _, firsts, histories = np.unique(keys, return_index=True, return_inverse=True)
        self.histories = histories[self.order].astype(np.int32)
        packets, lost = draws[firsts, 0::2], draws[firsts, 1::2]
        self.met_loss = (lost.sum(axis=1) > 0)[self.histories]
        self._outcomes = np.hstack([lost, packets - lost]).astype(np.float64)
        logs = self._log_likelihoods(self.rates)[:, self.counts > 0]
        self._log_scale = logs.max(axis=1, keepdims=True, initial=-np.inf)
        self._mixture = np.exp(logs - self._log_scale) @ self.counts[self.counts > 0]

    def likelihoods(self, rates: Sequence[LossRate]) -> Floats:
        """A row for each history and a column for each rate. Each row has a scale of its own."""
        logs: Floats = self._log_likelihoods(rates) - self._log_scale
        return np.exp(np.minimum(logs, _LOG_OF_MOST))

    def raw_weights(self, rate: LossRate) -> Floats:
        """They add up to 1 on average."""
        by_history: Floats = self.likelihoods([rate])[:, 0] / self._mixture
        return by_history[self.histories]

    def at(self, rate: LossRate) -> "Weighted":
        return Weighted(self, self.raw_weights(rate))

    def _log_likelihoods(self, rates: Sequence[LossRate]) -> Floats:
        chances = np.array(rates, dtype=np.float64).T / 100
        chances = np.vstack([chances, 1 - chances])
        logs = np.log(chances, out=np.full_like(chances, _LOG_OF_NEVER), where=chances > 0)
        return self._outcomes @ logs


class Weighted:
    """The distribution of times at one loss rate. Shares run from 0 to 1."""

    def __init__(self, pool: Pool, raw_weights: Floats) -> None:
        self.pool = pool
        self.weights = raw_weights / (raw_weights.sum() or math.inf)
        self.shares = self.weights.cumsum()

    def reaching(self, shares: Floats | float) -> Floats:
        """The smallest time that at least this share kept to. Beyond all of them, it is infinite."""
        at = np.searchsorted(self.shares, np.asarray(shares) - _ROUNDING)
        return np.where(at < len(self.shares), self.pool.times[np.minimum(at, len(self.shares) - 1)], np.inf)

    def within(self, shares: Floats) -> Floats:
        """The largest time that at most this share kept to. Before all of them, it is 0."""
        reached = np.append(0, self.shares)[np.searchsorted(self.shares, shares + _ROUNDING)]
        return np.where(reached > _ROUNDING, self.reaching(reached), 0)

    def rank(self, share: float) -> int:
        """How many attempts kept to the time that reaches this share. Among failures, how many succeeded."""
        time_ms = min(float(self.reaching(share)), sys.float_info.max)
        return max(1, int(np.searchsorted(self.pool.times, time_ms, side="right")))

    def residuals(self, rank: int) -> Floats:
        """What each attempt adds to the error in the share of the first `rank`.

        The number of attempts at each rate is not left to chance, so each rate's mean is taken off.
        """
        pool, share = self.pool, self.shares[rank - 1]
        terms = self.weights * -share
        terms[:rank] += self.weights[:rank]
        sums = np.bincount(pool.origins, terms, len(pool.counts))
        means = np.where(pool.counts > 1, sums / np.maximum(pool.counts, 1), 0)
        unbiased = np.sqrt(np.maximum(pool.counts, 1) / np.maximum(pool.counts - 1, 1))
        return (terms - means[pool.origins]) * unbiased[pool.origins]  # type: ignore[no-any-return]

    def effective_at(self, rank: int) -> float:
        """How many direct samples would give the share of the first `rank` as precisely."""
        share, residuals = float(self.shares[rank - 1]), self.residuals(rank)
        if not _ROUNDING < share < 1 - _ROUNDING or not residuals.any():
            # No sample lies on one side, so all that is known is how large a weight one could have had.
            return 1 / float(self.weights.max() or math.inf)
        return share * (1 - share) / float(residuals @ residuals)

    def effective(self, q: float) -> float:
        """How many direct samples would give the percentile `q` as precisely.

        Weights can change by orders of magnitude at a retransmission step, so the least counts: at the
        percentile, or at either end of its interval.
        """
        share = q / 100
        if not (central := self.effective_at(self.rank(share))):
            return 0
        reach = _Z * math.sqrt(share * (1 - share) / central)
        ends = (self.rank(max(end, 2 * _ROUNDING)) for end in (share - reach, share + reach))
        seen = min(central, *map(self.effective_at, ends))
        # The tail may lack a rare history of great weight, and then looks both thin and certain. So allow
        # for one more attempt there, as heavy as any nearby (as Fay and Feuer do for weighted rates, 1997).
        nearby = slice(self.rank(max(0, 1 - _NEARBY * (1 - share))), None)
        heaviest = float(self.weights[nearby].max(where=self.pool.met_loss[nearby], initial=0))
        if heaviest * seen <= 1:
            return seen
        excess, variance = heaviest - 1 / seen, share * (1 - share)
        deviation = math.sqrt(variance / seen + excess**2) + excess / _Z
        return max(1 / heaviest, variance / deviation**2)
