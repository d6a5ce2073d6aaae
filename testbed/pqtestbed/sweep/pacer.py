"""Finds the highest rate of starts at which the control lanes stay clean."""

from pqtestbed.sweep.control import Verdict

_FASTEST_GROWTH = 1.4
_GROWTH_PER_CALM_STRETCH = 0.02
_AFTER = {Verdict.STRAINED: 0.95, Verdict.DISTURBED: 0.8}

_CONTROLS_PER_S = 25
_CONTROL_SHARES = (0.06, 1 / 3)


class Pacer:
    """Growth quickens with every calm stretch in a row, so a passing disturbance costs little."""

    def __init__(self, first_per_s: float, highest_per_s: float) -> None:
        self.rate_per_s = min(first_per_s, highest_per_s)
        self._lowest_per_s = self.rate_per_s / 3
        self._highest_per_s = highest_per_s
        self._growth = _FASTEST_GROWTH

    @property
    def control_share(self) -> float:
        least, most = _CONTROL_SHARES
        return min(most, max(least, _CONTROLS_PER_S / self.rate_per_s))

    def update(self, verdict: Verdict, was_full: bool) -> None:
        """A calm stretch whose slots stayed empty says nothing about its rate."""
        if verdict is not Verdict.CALM:
            self._growth = 1
            self.rate_per_s = max(self._lowest_per_s, self.rate_per_s * _AFTER[verdict])
        elif was_full:
            self._growth = min(_FASTEST_GROWTH, self._growth + _GROWTH_PER_CALM_STRETCH)
            self.rate_per_s = min(self._highest_per_s, self.rate_per_s * self._growth)
