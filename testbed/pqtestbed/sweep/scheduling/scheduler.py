"""Paces the attempts of cells that share the machine, mixes in their controls, and redoes what was spoilt."""

import itertools
import random
from collections.abc import Callable, Mapping, Sequence

from pqtestbed.model import NS_PER_MS, NS_PER_S
from pqtestbed.sweep.scheduling.allocation import Allocation
from pqtestbed.sweep.scheduling.attempts import LOOKAHEAD_NS, Completed, ReadyCell, Start
from pqtestbed.sweep.scheduling.controls import Calibration
from pqtestbed.sweep.scheduling.diary import Diary
from pqtestbed.sweep.scheduling.lane_pool import TurnPool
from pqtestbed.sweep.scheduling.pacer import NoiseLimit, Pacer, control_share
from pqtestbed.sweep.scheduling.rounds import Rounds
from pqtestbed.sweep.scheduling.schedule import Step
from pqtestbed.sweep.scheduling.watchdog import Watchdog
from pqtestbed.sweep.scheduling.windows import Window

_SOONEST_START_NS = 5 * NS_PER_MS
# A server that takes turns stands idle for as long as its next start is planned ahead.
_TURN_LOOKAHEAD_NS = 60 * NS_PER_MS
# How many cells are asked for a free lane before a slot is left empty.
_TRIES_PER_SLOT = 4
# A shorter wait for the last attempts is not worth cutting.
_SHORTEST_WAIT_NS = 5 * NS_PER_S
_LOOK_EVERY_NS = NS_PER_S


class Scheduler:
    """Starts attempts while it has work and `may_start` at that time. Its last step is when all are judged.

    It can be stepped again after that, with another `may_start`.
    """

    def __init__(
        self,
        allocation: Allocation,
        controls: Mapping[ReadyCell, Calibration],
        tolerance_ns: int,
        pacer: Pacer,
        rng: random.Random,
        most_open: int,
    ) -> None:
        wanted, self.allocation, self._outcomes = allocation.wanted, allocation, allocation.outcomes
        self.cells, self.rounds, self.pacer = list(wanted), Rounds(wanted, rng), pacer
        self.watchdog = Watchdog(wanted, controls, tolerance_ns)
        self.may_start: Callable[[int], bool] = lambda _: True
        self.diary = Diary({})
        self.valid_attempts = self.open_attempts = self.longest_attempt_ns = 0
        self._rng, self._most_open = rng, most_open
        self._window_numbers = itertools.count()
        # With the start of each one's last attempt.
        self._with_open_attempts: dict[Window, int] = {}
        self._next_look_ns = 0
        self._next_control = itertools.cycle(controls)
        self._timeout_ns = max(ready.cell.timeout_ns for ready in wanted)
        # Long enough that a loss-free handshake ends within the window after its own.
        longest_rtt_ns = max(ready.cell.link.rtt_ns for ready in wanted)
        self._window_ns = min(5 * NS_PER_S, max(NS_PER_S, int(2.5 * longest_rtt_ns)))
        all_take_turns = all(isinstance(ready.lanes, TurnPool) for ready in wanted)
        self._lookahead_ns = _TURN_LOOKAHEAD_NS if all_take_turns else LOOKAHEAD_NS
        self._current: Window | None = None
        self._slot_ns = 0
        self._noise_limit = NoiseLimit()
        self._control_credit = 0.0
        self._obstructed = [ready for ready in wanted if ready.breakage]

    @property
    def has_given_up(self) -> bool:
        """Whether slowing down has not brought a clean window."""
        return self._noise_limit.is_reached

    @property
    def has_work(self) -> bool:
        return (bool(self.rounds) or self.allocation.is_undecided) and not self.has_given_up

    @property
    def is_starting(self) -> bool:
        return bool(self.rounds) and not self.has_given_up and self.may_start(self._slot_ns)

    def broken(self) -> list[ReadyCell]:
        """The cells whose path has broken their whole first wave of attempts."""
        return [
            ready
            for ready in self._obstructed
            if self._is_held_back(ready) and not self._outcomes.open[ready]
        ]

    def step(self, now_ns: int, completed: Sequence[Completed]) -> Step:
        for attempt in completed:
            self.watchdog.note(attempt)
            self.diary.note(attempt)
            if isinstance(attempt.tag, Window):
                self._accept(attempt, attempt.tag, now_ns)
        self._slot_ns = max(self._slot_ns, now_ns + _SOONEST_START_NS)
        self.allocation.revise(self.rounds, now_ns)
        for ready in self.broken():
            self.rounds.drop(ready)
        starts = self._schedule(now_ns + self._lookahead_ns)
        self._give_verdicts()
        self._take_back(self.watchdog.revoke())
        judged = self.watchdog.decide(self._is_idle)
        for window in (each for each in judged if each.started):
            self._count(window, bool(window.valid))
        self.watchdog.make_final()
        is_last = self._is_idle and not self.watchdog.undecided
        return Step(starts, judged, is_last, self._waited_enough_for(now_ns))

    @property
    def _is_idle(self) -> bool:
        return self.open_attempts == 0 and not (self.has_work and self.may_start(self._slot_ns))

    def _is_held_back(self, ready: ReadyCell) -> bool:
        return bool(ready.breakage and ready.breakage.holds_back(self._outcomes.started[ready]))

    def _waited_enough_for(self, now_ns: int) -> int | None:
        """The last start, once all open attempts are too old to change anything that is reported."""
        if self.is_starting or not self.open_attempts or now_ns < self._next_look_ns:
            return None
        last_ns = max(self._with_open_attempts.values())
        if now_ns - last_ns < _SHORTEST_WAIT_NS:
            return None
        self._next_look_ns = now_ns + _LOOK_EVERY_NS
        return last_ns if self.allocation.is_settled_by((now_ns - last_ns) / NS_PER_MS) else None

    def _accept(self, attempt: Completed, window: Window, now_ns: int) -> None:
        if attempt.ready in self.watchdog.controls:
            window.controls.append(attempt)
            return
        window.completed.append(attempt)
        if attempt.ready.note:
            attempt.ready.note(attempt)
        window.open_attempts -= 1
        self.open_attempts -= 1
        self.longest_attempt_ns = max(self.longest_attempt_ns, now_ns - attempt.sample.started_ns)
        self._outcomes.end(attempt, window)
        if not window.open_attempts:
            del self._with_open_attempts[window]

    def _schedule(self, until_ns: int) -> list[Start]:
        starts = []
        while self._slot_ns < until_ns and (window := self._window_for_slot()):
            window.slots += 1
            window.last_start_ns = self._slot_ns
            window.fastest_per_s = max(window.fastest_per_s, self.pacer.rate_per_s)
            window.is_light &= self.pacer.is_light
            window.is_gentle &= self.pacer.is_gentle
            self._control_credit += 1 if self._is_idle else control_share(self.pacer.rate_per_s)
            begin = self._start_control if self._control_credit >= 1 else self._start_cell
            if start := begin(window):
                starts.append(start)
            # Uneven, so that no two connections' computations keep meeting or keep missing each other.
            self._slot_ns += int(self._rng.uniform(0.75, 1.25) * NS_PER_S / self.pacer.rate_per_s)
        return starts

    def _window_for_slot(self) -> Window | None:
        """Controls go on while attempts are open, and until the last window has enough of them."""
        window, idle = self._current, self._is_idle
        if window and (
            window.may_close(self._slot_ns, 0 if idle or window.is_void else self._window_ns)
            or (idle and not window.started and window.controls_started)
        ):
            self._current = None
        if self._current is None and not idle:
            self._current = Window(self._slot_ns, self._timeout_ns, next(self._window_numbers))
            self.watchdog.undecided.append(self._current)
        return self._current

    def _start(self, ready: ReadyCell, window: Window) -> Start | None:
        """In this slot, which is put off if the client or the server would be busy."""
        if start := ready.start(self.diary.earliest_start_ns(ready, self._slot_ns), window):
            self.diary.book(ready, start.at_ns)
            self._slot_ns = window.last_start_ns = start.at_ns
        return start

    def _start_control(self, window: Window) -> Start | None:
        self._control_credit -= 1
        start = self._start(next(self._next_control), window)
        window.controls_started += start is not None
        return start

    def _start_cell(self, window: Window) -> Start | None:
        if not self.is_starting or self.open_attempts >= self._most_open:
            return None
        # A cell that is asked in vain loses its place in the round.
        if not any(ready.lanes.server_is_free(self._slot_ns) for ready in self.cells):
            return None
        for _ in range(_TRIES_PER_SLOT):
            ready = self.rounds.next_up()
            if not self._is_held_back(ready) and (start := self._start(ready, window)):
                self.rounds.take(start.ready)
                window.started[start.ready] += 1
                if start.visit:
                    window.visits.append(start._replace(tag=None))
                window.open_attempts += 1
                self.open_attempts += 1
                self._with_open_attempts[window] = start.at_ns
                self._outcomes.begin(start.ready)
                return start
        return None

    def _give_verdicts(self) -> None:
        for window in self.watchdog.undecided:
            all_in = window is not self._current and len(window.controls) == window.controls_started
            if all_in and window.verdict is None:
                advice = self.watchdog.give_verdict(window)
                if window.started:
                    self.pacer.update(advice)

    def _count(self, window: Window, valid: bool) -> None:
        self._outcomes.last_judged = window.number
        self._noise_limit.note(valid, window.last_start_ns - window.start_ns)
        if valid:
            self.valid_attempts += window.started.total()
        else:
            self._redo(window)

    def _redo(self, window: Window) -> None:
        self.rounds.put_back(window.started)
        self._outcomes.void(window)
        for start in window.visits:
            assert start.ready.visits and start.visit
            start.ready.visits.repeat(start.visit)

    def _take_back(self, revoked: Sequence[Window]) -> None:
        windows = [window for window in revoked if window.started]
        for window in windows:
            self.valid_attempts -= window.started.total()
            self._redo(window)
        if windows:
            self._noise_limit.take_back(sum(window.last_start_ns - window.start_ns for window in windows))
