"""Results between the loss rates that were asked for, and the rate at which two suites change places."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pqtestbed.analysis.stats import axes
from pqtestbed.analysis.stats.comparison import Pair
from pqtestbed.analysis.stats.results import Result

# Over a whole axis, and at least between two of its values.
_STEPS, _FEWEST_STEPS = 80, 3
_BISECTIONS = 4


class Point(NamedTuple):
    """It lies `share` of the way from one of the results to the next, at `x`."""

    x: float
    left: int
    share: float

    def of(self, results: Sequence[Result]) -> Result:
        left = results[self.left]
        return left.towards(results[self.left + 1], self.share) if self.share else left


@dataclass(frozen=True)
class Crossover:
    """`winner` is shown slower than `loser` at `from_pct` loss, and faster from `to_pct`.

    Their curves cross at `at_pct`, which only pooled cells can tell.
    """

    winner: Result
    loser: Result
    percentile: float
    from_pct: float
    to_pct: float
    at_pct: float = math.nan


def loss_axis(results: Sequence[Result]) -> str | None:
    return next((name for name in axes.find_axes(results) if name in axes.LOSS_COLUMNS), None)


def suite_and_conditions(results: Sequence[Result]) -> tuple[list[str], list[str]]:
    """The axes that name a curve over loss."""
    every = [name for name in axes.find_axes(results) if name not in axes.LOSS_COLUMNS]
    suite = [name for name in every if name in axes.SUITE_COLUMNS]
    return suite, [name for name in every if name not in suite]


def points_along(x: Sequence[float], *lines: Sequence[Result]) -> list[Point]:
    """The lines' own, at the rising `x`, and others in between wherever every line is pooled."""
    points = []
    for left, (start, end) in enumerate(itertools.pairwise(x)):
        is_pooled = all(line[left].shares_pool_with(line[left + 1]) for line in lines)
        steps = max(_FEWEST_STEPS, math.ceil(_STEPS * (end - start) / (x[-1] - x[0]))) if is_pooled else 1
        points += [Point(start + (end - start) * step / steps, left, step / steps) for step in range(steps)]
    return [*points, Point(x[-1], len(x) - 1, 0)]


def crossovers(results: Sequence[Result], percentiles: Sequence[float], most_suites: int) -> list[Crossover]:
    """Where a suite is first shown slower than another, and then, for the rest of the loss axis, faster.

    Only the first `most_suites` suites are tried, since their pairs grow with the square.
    """
    every = axes.find_axes(results)
    if (loss := loss_axis(results)) is None:
        return []
    suite = [name for name in every if name in axes.SUITE_COLUMNS]
    emulated = [result for result in results if result.is_on_grid and not result.throughput]
    found: list[Crossover] = []
    for group in axes.grouped(emulated, [name for name in every if name not in (*suite, loss)]).values():
        lines = [
            {float(result.columns[loss] or 0): result for result in line if result.valid}
            for line in list(axes.grouped(group, suite).values())[:most_suites]
        ]
        for one, other in itertools.combinations(lines, 2):
            if len(rates := sorted(one.keys() & other.keys())) > 1:
                curves = _Curves(rates, [one[rate] for rate in rates], [other[rate] for rate in rates])
                found += filter(None, map(curves.crossover, percentiles))
    return found


class _Curves:
    def __init__(self, rates: Sequence[float], one: Sequence[Result], other: Sequence[Result]) -> None:
        self._rates, self._one, self._other = rates, one, other
        self._pairs = {p.x: Pair(p.of(one), p.of(other)) for p in points_along(rates, one, other)}

    def crossover(self, q: float) -> Crossover | None:
        if any(pair.is_unlike for pair in self._pairs.values()):
            return None
        shown = {rate: order for rate, pair in self._pairs.items() if (order := _shown_order(pair, q))}
        changes = [(a, b) for a, b in itertools.pairwise(shown) if shown[a] != shown[b]]
        if not changes:
            return None
        before, after = changes[-1]
        pair = self._pairs[after]
        sides = pair.sides if shown[before] > 0 else pair.sides[::-1]
        return Crossover(*sides, q, before, after, self._crossing(q, before, after, shown[after]))

    def _crossing(self, q: float, before: float, after: float, last_order: int) -> float:
        """The middle one, if the estimates cross several times between these rates."""
        rates = [rate for rate in self._pairs if before <= rate <= after]
        changed = sum(_order(self._pairs[rate], q) == last_order for rate in rates)
        low, high = rates[-changed - 1], rates[-changed]
        left = int(np.searchsorted(self._rates, low, side="right")) - 1
        if not all(line[left].shares_pool_with(line[left + 1]) for line in (self._one, self._other)):
            return math.nan
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            point = Point(
                middle, left, (middle - self._rates[left]) / (self._rates[left + 1] - self._rates[left])
            )
            has_changed = _order(Pair(point.of(self._one), point.of(self._other)), q) == last_order
            low, high = (low, middle) if has_changed else (middle, high)
        return (low + high) / 2


def _order(pair: Pair, q: float) -> int:
    return 1 if pair.rise_ms(q) > 0 else -1


def _shown_order(pair: Pair, q: float) -> int:
    # Many loss rates are tried, so each is held to the stricter test that its two intervals are disjoint.
    ours, theirs = (side.percentile(q, pair.column) for side in pair.sides)
    return (ours.low > theirs.high) - (ours.high < theirs.low)
