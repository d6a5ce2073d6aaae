"""How many more attempts each loss rate of a family needs, judging by those made so far."""

from collections.abc import Mapping, Sequence

import numpy as np

from pqtestbed.pooling.families import LossRate
from pqtestbed.pooling.pool import Floats, Pool

_ITERATIONS = 60


class Precision:
    """Of some percentiles at some rates, each `asked` to reach its share of a goal.

    `least` is the highest goal that all of those figures have reached.
    """

    def __init__(self, pool: Pool, asked: Mapping[LossRate, float], percentiles: Sequence[float]) -> None:
        self._likelihoods = pool.likelihoods(pool.rates)
        mixture = self._likelihoods @ pool.counts
        effective, rows = [], []
        for rate, share in asked.items():
            weighted = pool.at(rate)
            for q in percentiles:
                errors = weighted.weights * (-q / 100)
                rank = weighted.rank(q / 100)
                errors[:rank] += weighted.weights[:rank]
                parts = np.bincount(pool.histories, errors**2, len(mixture))
                effective.append(weighted.effective(q) / share)
                rows.append(parts * mixture / (parts.sum() or 1) / max(1, effective[-1]))
        self.least = min(effective)
        # One over a figure's effective count is the sum over histories of its row, divided by the mixture.
        self._variances = np.array(rows)

    def further_attempts(self, effective: float, started: Floats, usable: Floats) -> Floats:
        """About the fewest that bring every figure to `effective`, at the rates where `usable` is 1.

        Figures that fall short gain urgency, and rates that help the urgent ones most gain attempts.
        """
        likelihoods, demands = self._likelihoods, self._variances * effective
        if (demands @ (1 / (likelihoods @ started))).max() <= 1:
            return np.zeros(len(started))
        further: Floats = usable * started.sum() / usable.sum()
        urgency = np.ones(len(demands))
        for _ in range(_ITERATIONS):
            mixture = likelihoods @ (started + further)
            shortfalls = demands @ (1 / mixture)
            urgency *= (shortfalls / shortfalls.max()) ** 2
            urgency = np.maximum(urgency / urgency.sum(), 1e-6)
            benefits = (urgency @ demands / mixture**2) @ likelihoods + 1e-300
            further *= benefits * further.sum() / (benefits @ further)
            total = (started + further).sum() * shortfalls.max() - started.sum()
            further *= np.clip(total / further.sum(), 0.5, 2)
        return further
