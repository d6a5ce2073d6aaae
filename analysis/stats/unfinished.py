"""Percentiles beyond the age of attempts that the run did not wait for."""

import math
from typing import NamedTuple

import numpy as np

from pqtestbed.pooling.pool import Floats


class Unfinished(NamedTuple):
    """How long each had taken, and its share of all attempts."""

    ages_ms: Floats
    shares: Floats

    def percentile(self, times: Floats, shares: Floats, q: float) -> float:
        """By Kaplan and Meier: each passes its share on to the attempts that were seen to take longer.

        That is fair because only its start decided how long it was watched. It is NaN where none was seen.
        `shares` have kept to each of `times`, in which the unfinished count as infinite.
        """
        successes = int(np.searchsorted(times, np.inf))
        weights = np.diff(shares[:successes], prepend=0)
        failed = max(0, 1 - weights.sum() - self.shares.sum())
        order = np.argsort(seen_ms := np.append(times[:successes], self.ages_ms), kind="stable")
        at_risk = np.append(weights, self.shares)[order][::-1].cumsum()[::-1] + failed
        ended = np.append(weights, 0 * self.shares)[order]
        surviving = np.cumprod(1 - ended / np.maximum(at_risk, 1e-300))
        reached = np.flatnonzero(surviving <= 1 - q / 100 + 1e-12)
        if len(reached):
            return float(seen_ms[order[reached[0]]])
        return math.inf if failed > 1 - q / 100 else math.nan
