"""What each cell's attempts have shown so far, for deciding what else to start and how long to wait."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

import numpy as np

from pqtestbed.clients.base import Sample
from pqtestbed.model import NS_PER_MS, Metric
from pqtestbed.pooling.pool import DRAW_COLUMNS, Attempts
from pqtestbed.sweep.scheduling.attempts import Completed, ReadyCell
from pqtestbed.sweep.scheduling.windows import Window


class Outcomes:
    """An attempt counts from its start until its window is found invalid. `pooled` cells keep their draws."""

    def __init__(
        self, cells: Iterable[ReadyCell], metric: Metric | None, pooled: Collection[ReadyCell] = ()
    ) -> None:
        self.metric = metric
        self.started: Counter[ReadyCell] = Counter()
        # These two include the attempts of invalid windows.
        self.open: Counter[ReadyCell] = Counter()
        self.ended: Counter[ReadyCell] = Counter()
        self._columns = {ready: ready.cell.time_column(metric) for ready in cells}
        self._times: dict[ReadyCell, array[float]] = defaultdict(lambda: array("d"))
        self._windows: dict[ReadyCell, array[int]] = defaultdict(lambda: array("i"))
        self._draws = {ready: array("i") for ready in pooled}
        # Those of `pooled` that have had a sample without draws, such as a command's of two connections.
        self.uncounted: set[ReadyCell] = set()
        self._invalid: list[int] = []
        self.last_judged = -1

    def begin(self, ready: ReadyCell) -> None:
        self.started[ready] += 1
        self.open[ready] += 1

    def end(self, attempt: Completed, window: Window) -> None:
        ready, sample = attempt.ready, attempt.sample
        self.open[ready] -= 1
        self.ended[ready] += 1
        self._times[ready].append(_time_ms(sample, self._columns[ready], ready.cell.workload.page_bytes))
        self._windows[ready].append(window.number)
        if ready in self._draws and sample.packets_up is None:
            del self._draws[ready]
            self.uncounted.add(ready)
        elif ready in self._draws:
            self._draws[ready].extend([getattr(sample, name) for name in DRAW_COLUMNS])

    def void(self, window: Window) -> None:
        self.started.subtract(window.started)
        self._invalid.append(window.number)

    def attempts(self, ready: ReadyCell, judged_only: bool = False) -> Attempts:
        """Those that have ended. A cell that is not pooled seems to have met no draws.

        Of the latest windows, which are not judged yet, only the quick attempts have ended.
        """
        windows = np.array(self._windows[ready])
        kept = ~np.isin(windows, self._invalid) & (windows <= (self.last_judged if judged_only else math.inf))
        times = np.array(self._times[ready])[kept]
        if ready not in self._draws:
            return Attempts(times, np.zeros((len(times), len(DRAW_COLUMNS)), np.int32))
        return Attempts(times, np.array(self._draws[ready], np.int32).reshape(-1, len(DRAW_COLUMNS))[kept])


def _time_ms(sample: Sample, column: str, page_bytes: int | None) -> float:
    """As store.rows will find it in the sample's row."""
    end_ns: int = sample.handshake_ns if column == "tls_ms" else getattr(sample, column.replace("_ms", "_ns"))
    is_late = page_bytes is not None and sample.outcome in ("timeout", "truncated", "unfinished")
    if not (end_ns and (sample.outcome == "ok" or is_late)):
        return math.inf
    return (end_ns - (sample.tls_started_ns if column == "tls_ms" else sample.started_ns)) / NS_PER_MS
