"""Decides which windows count. It tells three things apart:

- Queueing makes some controls slower than others. It spoils a window, and the one before.
- A pause stops everything. It voids what started within a horizon before it, however long each took.
- Drift makes all computing slower, even at a gentle pace. It spoils nothing: all cells meet it alike.

A page has no controls beside it, so it also tells how crowded the cores were just before.
"""

import itertools
import math
import statistics
from collections import deque
from collections.abc import Iterable, Mapping

from pqtestbed.clients.base import Sample
from pqtestbed.model import NS_PER_MS
from pqtestbed.pooling.families import family_id
from pqtestbed.sweep.scheduling.attempts import Completed, ReadyCell
from pqtestbed.sweep.scheduling.controls import (
    Calibration,
    Verdict,
    drift_of,
    judge,
    limit_used,
    median_excess,
)
from pqtestbed.sweep.scheduling.pacer import Advice
from pqtestbed.sweep.scheduling.windows import Window

# How far our own load may raise a median. A wider `tolerance` is for other people's noise.
OWN_TOLERANCE_NS = NS_PER_MS
# On a machine far slower than was planned for, even the light pace builds a queue.
_OVERLOAD_TOLERANCES = 3
_SHORTEST_PAUSE_NS = 20 * NS_PER_MS
_PAUSE_TOLERANCES = 3
# In lengths of the pause. It changes an attempt that is older than the first by under 2 %.
_NEAREST_HORIZON, _FARTHEST_HORIZON = 50, 500
_LOSS_FREE_MARGIN = 1.5
_LONGEST_BUNCH_NS = 1000 * NS_PER_MS
# How far a planned loss-free time can be from the real one.
_UNDERESTIMATE = 3
_DRIFT_WINDOWS, _NOISE_WINDOWS = 5, 10
# The crowding that is always borne, and about how long a page computes, of which a tolerance may be more.
_CROWDED_PCT, _PAGE_COMPUTE_NS = 10, 400 * NS_PER_MS


class Watchdog:
    def __init__(
        self, cells: Iterable[ReadyCell], controls: Mapping[ReadyCell, Calibration], tolerance_ns: int
    ) -> None:
        self.controls, self.tolerance_ns = controls, tolerance_ns
        self.undecided: deque[Window] = deque()
        self.pauses = 0
        # The share by which computing is slower than it was alone.
        self.most_drift = self._drift = 0.0
        self._drifts: deque[float] = deque(maxlen=_DRIFT_WINDOWS)
        # For each of the latest windows, whether a few late controls disturbed it.
        self._had_late_tail: deque[bool] = deque(maxlen=_NOISE_WINDOWS)
        self._revocable: deque[Window] = deque()
        # A family's quickest attempt stands for its loss-free time, whichever of its rates are sampled.
        self._families = {ready: family_id(ready.cell) for ready in cells}
        self._quickest_ns: dict[str, float] = {name: r.cell.timeout_ns for r, name in self._families.items()}
        for ready, name in self._families.items():
            if ready.breakage:
                # None may ever succeed, and then a pause would void a whole timeout's attempts.
                self._quickest_ns[name] = min(
                    self._quickest_ns[name], _UNDERESTIMATE * ready.breakage.loss_free_ns
                )
        self._shortest_pause_ns = max(_SHORTEST_PAUSE_NS, _PAUSE_TOLERANCES * tolerance_ns)
        # A control may wait that long for one other connection.
        self._shortest_stall_ns = max(self._shortest_pause_ns, *(c.compute_ns for c in controls.values()))
        self._last_control_ns = 0
        self._last_pages: deque[Sample] = deque(maxlen=3)
        # Until then, the starts that the latest pause held back still come in a bunch.
        self._paused_ns = self._bunched_until_ns = -math.inf

    def note(self, attempt: Completed) -> None:
        """Take any attempt that has ended, whoever started it."""
        ready, sample = attempt.ready, attempt.sample
        if family := self._families.get(ready):
            # From its slot on, by which windows are voided: a page's browser must start first.
            taken_ns = sample.duration_ns + sample.started_ns - sample.scheduled_ns
            self._quickest_ns[family] = min(self._quickest_ns[family], taken_ns)
        if sample.still_ns >= self._shortest_pause_ns:
            self.pauses += self._void(sample.paused_ns, sample.woke_ns, sample.still_ns)
            bunched_ns = min(_LONGEST_BUNCH_NS, max(self._quickest_ns.values()))
            self._paused_ns, self._bunched_until_ns = sample.paused_ns, sample.woke_ns + bunched_ns
        if ready.cell.workload.har:
            self._note_crowding(sample)
        if calibration := self.controls.get(ready):
            # The server or the link stood still for as long as one was overdue and none came through.
            ended_ns = sample.total_ns or sample.started_ns + ready.cell.timeout_ns
            due_ns = max(sample.started_ns + calibration.p95_ns, self._last_control_ns)
            if ended_ns - due_ns >= self._shortest_stall_ns:
                self._void(due_ns, ended_ns, ended_ns - due_ns)
            self._last_control_ns = max(self._last_control_ns, ended_ns)

    def never_succeeded(self) -> list[ReadyCell]:
        return [r for r, family in self._families.items() if self._quickest_ns[family] >= r.cell.timeout_ns]

    def give_verdict(self, window: Window) -> Advice:
        """All of its controls must be in."""
        raw = [(self.controls[each.ready], each.sample.duration_ns) for each in window.controls]
        # Under our own load, slower can't be told from queued. Quicker can.
        self._drifts.append(drift_of(raw))
        self._drift = self._drifts[-1] if window.is_gentle else min(self._drift, max(self._drifts))
        window.readings = [(alone, ns - self._drift * alone.compute_ns) for alone, ns in raw]
        strict = judge(window.readings, min(self.tolerance_ns, OWN_TOLERANCE_NS))
        window.verdict = judge(window.readings, self.tolerance_ns) if window.is_light else strict
        queue_ns = statistics.median(ns - alone.median_ns for alone, ns in window.readings)
        if self._shortest_stall_ns <= queue_ns < math.inf:
            self._void(window.start_ns, window.start_ns + queue_ns, queue_ns)
        if window.verdict is not Verdict.DISTURBED:
            self.most_drift = max(self.most_drift, self._drift)
        # Above the light pace only the strict limit holds, so under a wider one it is no use going there.
        may_grow = window.was_full and (strict is window.verdict or strict is Verdict.CALM)
        limit_ns = _OVERLOAD_TOLERANCES * self.tolerance_ns if window.is_light else OWN_TOLERANCE_NS
        is_queueing = median_excess(window.readings, limit_ns) > 1
        # Noise that disturbs most windows is in the others too, whose few controls happened to miss it.
        self._had_late_tail.append(window.verdict is Verdict.DISTURBED and not is_queueing)
        window.is_void |= sum(self._had_late_tail) > _NOISE_WINDOWS / 2
        window.is_void |= self._paused_ns <= window.start_ns <= self._bunched_until_ns
        used = limit_used(window.readings, min(self.tolerance_ns, OWN_TOLERANCE_NS))
        return Advice(window.fastest_per_s, window.verdict, may_grow, is_queueing, used)

    def decide(self, is_idle: bool) -> list[Window]:
        """A window is valid unless it is void, or it or the next was disturbed."""
        judged = []
        while self.undecided:
            verdicts = [window.verdict for window in itertools.islice(self.undecided, 2)]
            if None in verdicts or (len(verdicts) == 1 and not is_idle):
                break
            window = self.undecided.popleft()
            window.valid = not window.is_void and Verdict.DISTURBED not in verdicts
            for calibration, duration_ns in window.readings if window.valid else ():
                calibration.recent_ns.append(duration_ns)
            judged.append(window)
        self._revocable += judged
        return judged

    def revoke(self) -> list[Window]:
        """Give the windows that were valid, and that a later pause has made void."""
        revoked = [window for window in self._revocable if window.valid and window.is_void]
        for window in revoked:
            window.valid = False
        return revoked

    def make_final(self) -> None:
        """No horizon is longer than the timeout, and a pause is known once a later window is judged."""
        watched_ns = self.undecided[0].start_ns if self.undecided else math.inf
        while (
            self._revocable and self._revocable[0].last_start_ns + self._revocable[0].timeout_ns < watched_ns
        ):
            window = self._revocable.popleft()
            window.is_final = True
            for calibration, duration_ns in window.readings if window.valid else ():
                calibration.valid_ns.append(duration_ns)

    def _note_crowding(self, page: Sample) -> None:
        """Twice in a row it is no passing task. It may have begun during the page before those."""
        pages = self._last_pages
        pages.append(page)
        most_pct = max(_CROWDED_PCT, 100 * self.tolerance_ns / _PAGE_COMPUTE_NS)
        if len(pages) > 1 and min(pages[-2].crowded_pct, page.crowded_pct) > most_pct:
            for window in (*self._revocable, *self.undecided):
                window.is_void |= (
                    window.start_ns <= page.scheduled_ns and window.last_start_ns >= pages[0].scheduled_ns
                )

    def _void(self, from_ns: float, until_ns: float, length_ns: float) -> bool:
        """For `length_ns` of pauses within that span. Give whether they touched any window."""
        loss_free_ns = _LOSS_FREE_MARGIN * max(self._quickest_ns.values())
        horizon_ns = max(_NEAREST_HORIZON * length_ns, min(loss_free_ns, _FARTHEST_HORIZON * length_ns))
        windows = [
            window
            for window in (*self._revocable, *self.undecided)
            if window.start_ns <= until_ns
            and window.last_start_ns >= from_ns - min(horizon_ns, window.timeout_ns)
        ]
        for window in windows:
            window.is_void = True
        return bool(windows)
