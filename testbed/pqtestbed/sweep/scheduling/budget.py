"""Spends a time budget where the intervals are widest."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from statistics import median_low
from typing import TypeVar

from pqtestbed.model import Statistics
from pqtestbed.sweep.scheduling.allocation import Allocation
from pqtestbed.sweep.scheduling.attempts import ReadyCell
from pqtestbed.sweep.scheduling.rounds import Rounds

Key = TypeVar("Key", bound=Hashable)

# Every cell keeps a share, and none is ever stopped. Stopping a cell when its interval looks narrow
# would make intervals too narrow; a bounded tilt, looked at seldom, hardly does.
HEAVIEST = 8
FIRST_LOOK = 100
LOOK_AGAIN_AFTER = 1.5
_Z = 1.96


class WidestFirst(Allocation):
    def __init__(self, cells: Iterable[ReadyCell], statistics: Statistics) -> None:
        super().__init__(dict.fromkeys(cells, math.inf), statistics)
        self._next_look = FIRST_LOOK

    def revise(self, rounds: Rounds[ReadyCell], now_ns: int) -> None:
        typical_count = median_low(self.outcomes.started[ready] for ready in self.wanted)
        if typical_count >= self._next_look:
            self._next_look = math.ceil(typical_count * LOOK_AGAIN_AFTER)
            times = {
                ready: self.outcomes.attempts(ready, judged_only=True).times.tolist() for ready in self.wanted
            }
            rounds.weights = weights_by_width(times, self.statistics.percentiles)


def weights_by_width(times: Mapping[Key, Sequence[float]], percentiles: Sequence[float]) -> dict[Key, int]:
    """How often each cell should come in a round."""
    widths = {key: _relative_width(sorted(values), percentiles) for key, values in times.items()}
    widest = max(widths.values()) or 1
    return {key: max(1, round(HEAVIEST * math.sqrt(width / widest))) for key, width in widths.items()}


def _relative_width(ordered: Sequence[float], percentiles: Sequence[float]) -> float:
    """The widest of the percentiles' intervals, as a share of its upper end."""
    if not ordered:
        return 1
    widths = []
    for share in (q / 100 for q in percentiles):
        rank, spread = share * len(ordered), _Z * math.sqrt(len(ordered) * share * (1 - share))
        low = ordered[max(0, math.floor(rank - spread) - 1)]
        high = ordered[min(len(ordered) - 1, math.ceil(rank + spread))]
        # More samples can't narrow a percentile that lies wholly among the timeouts.
        widths.append(0 if math.isinf(low) else 1 - low / high)
    return max(widths)
