"""The loop that starts attempts: cells that share the machine, their controls, and their pacer."""

import itertools
import random
import resource
import time
from array import array
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence

from pqtestbed.model import NS_PER_MS, NS_PER_S
from pqtestbed.store.samples import Folder
from pqtestbed.sweep import control
from pqtestbed.sweep.ballast import Ballast
from pqtestbed.sweep.budget import Allocator
from pqtestbed.sweep.control import Baseline, Verdict
from pqtestbed.sweep.deck import Deck
from pqtestbed.sweep.dispatcher import Result, Station
from pqtestbed.sweep.journal import Journal
from pqtestbed.sweep.pacer import Pacer, Patience
from pqtestbed.sweep.stretches import Stretch

TICK_S = 0.05
# s_timer gets its starts this far ahead, so that it keeps its pace while Python is busy.
LOOKAHEAD_NS = 200 * NS_PER_MS
_SOONEST_START_NS = 5 * NS_PER_MS
_DRAWS_PER_SLOT = 4


class Shift:
    """`controls` maps each control station to its baseline. `watch` raises if part of the rig has died."""

    def __init__(
        self,
        wanted: Mapping[Station, float],
        controls: Mapping[Station, Baseline],
        pacer: Pacer,
        journal: Journal,
        rng: random.Random,
        watch: Callable[[], object],
        *,
        folder: Folder = "samples",
        allocator: Allocator | None = None,
        ballast: Ballast | None = None,
    ) -> None:
        self.deck = Deck(wanted, rng)
        self.controls = controls
        self.ballast = ballast
        self.stretch_counts: Counter[bool] = Counter()
        self.longest_attempt_ns = 0
        # Of valid samples, and only where they steer something: they would grow with the run.
        self.durations = {station: array("f") for station in wanted}
        self._keeps_durations = allocator is not None or folder == "controls"
        self._pacer, self._journal, self._rng, self._watch = pacer, journal, rng, watch
        self._folder, self._allocator = folder, allocator
        self._next_control = itertools.cycle(controls)
        self._dispatchers = list({station.dispatcher: None for station in (*wanted, *controls)})
        self._timeout_ns = max(station.cell.timeout_ns for station in wanted)
        # Long enough that a loss-free handshake ends within the stretch after its own.
        longest_rtt_ns = max(station.cell.link.rtt_ns for station in wanted)
        self._stretch_ns = min(5 * NS_PER_S, max(NS_PER_S, int(2.5 * longest_rtt_ns)))
        # Closing connections hold descriptors too.
        self._most_open = resource.getrlimit(resource.RLIMIT_NOFILE)[1] // 3
        self._unsettled: deque[Stretch] = deque()
        self._current: Stretch | None = None
        self._open_attempts = self._slot_ns = 0
        self._patience = Patience()
        self._control_credit = 0.0

    @property
    def is_hopeless(self) -> bool:
        """Whether slowing down has not brought a clean stretch."""
        return self._patience.is_spent

    @property
    def has_work(self) -> bool:
        return bool(self.deck) and not self.is_hopeless

    def work(self, may_start: Callable[[int], bool]) -> None:
        """Start attempts while there is work and `may_start` at that time, then let them all finish."""
        if self.ballast:
            self.ballast.warm_up()
        while True:
            now_ns = time.monotonic_ns()
            self._slot_ns = max(self._slot_ns, now_ns + _SOONEST_START_NS)
            self._schedule(now_ns + LOOKAHEAD_NS, may_start)
            if self.ballast:
                self.ballast.schedule(now_ns, self._pacer.rate_per_s)
            for dispatcher in self._dispatchers:
                for result in dispatcher.exchange():
                    if isinstance(result.note, Stretch):
                        self._accept(result, result.note)
            self._settle(self._is_idle(may_start))
            if self._is_idle(may_start) and not self._unsettled:
                break
            self._watch()
            self._journal.store_if_due()
            self._journal.report(self._activity(may_start))
            time.sleep(TICK_S)
        if self.ballast:
            self.ballast.stop()

    def conclude(self) -> None:
        """Store what the controls showed, and mark the cells that could not be measured cleanly."""
        for station, baseline in self.controls.items():
            if baseline.valid_ns:
                self._journal.add_check(control.final_check(baseline, station.cell.suite.label))
        if self.ballast and self.stretch_counts[True]:
            self._journal.add_check(self.ballast.check([station.cell.id for station in self.durations]))
        if self.is_hopeless:
            unfinished = [station.cell for station in self.durations if self.deck.wanted(station) > 0]
            self._journal.give_up_for_noise(
                unfinished, "the control lanes stayed disturbed at the slowest pace"
            )
        self._journal.part["settings"].setdefault("shifts", []).append(
            {
                "cells": len(self.durations),
                "valid_stretches": self.stretch_counts[True],
                "disturbed_stretches": self.stretch_counts[False],
                "last_starts_per_s": round(self._pacer.rate_per_s, 1),
            }
        )

    def _is_starting(self, may_start: Callable[[int], bool]) -> bool:
        return self.has_work and may_start(self._slot_ns)

    def _is_idle(self, may_start: Callable[[int], bool]) -> bool:
        return not self._is_starting(may_start) and self._open_attempts == 0

    def _activity(self, may_start: Callable[[int], bool]) -> str:
        if self._folder == "controls":
            return "holding replay against live"
        if self._is_starting(may_start):
            return f"{self._pacer.rate_per_s:.0f} starts/s"
        return f"waiting for the last {self._open_attempts:,}"

    def _schedule(self, until_ns: int, may_start: Callable[[int], bool]) -> None:
        while self._slot_ns < until_ns:
            stretch, idle = self._current, self._is_idle(may_start)
            if stretch and (
                stretch.may_close(self._slot_ns, 0 if idle else self._stretch_ns)
                or (idle and not stretch.started and stretch.controls_started)
            ):
                stretch = self._current = None
            if stretch is None:
                if idle:
                    return
                stretch = self._current = Stretch(self._slot_ns, self._timeout_ns, self._folder)
                self._unsettled.append(stretch)
                self._journal.hold(stretch)
            self._fill_slot(stretch, self._is_starting(may_start))
            # Uneven, so that no two connections' computations keep meeting or keep missing each other.
            self._slot_ns += int(self._rng.uniform(0.75, 1.25) * NS_PER_S / self._pacer.rate_per_s)

    def _fill_slot(self, stretch: Stretch, starting: bool) -> None:
        stretch.slots += 1
        stretch.last_start_ns = self._slot_ns
        self._control_credit += self._pacer.control_share
        if self._control_credit >= 1:
            self._control_credit -= 1
            station = next(self._next_control)
            stretch.controls_started += station.dispatcher.start(station, self._slot_ns, stretch)
        elif starting and self._open_attempts < self._most_open:
            for _ in range(_DRAWS_PER_SLOT):
                station = self.deck.draw()
                if station.dispatcher.start(station, self._slot_ns, stretch):
                    self.deck.take(station)
                    stretch.started[station] += 1
                    stretch.open_attempts += 1
                    self._open_attempts += 1
                    return

    def _accept(self, result: Result, stretch: Stretch) -> None:
        station, row = result.station, result.row
        if station in self.controls:
            stretch.readings.append((self.controls[station], row.duration_ns))
            stretch.control_lines.append(self._journal.line(result))
            return
        stretch.lines.append(self._journal.line(result))
        stretch.open_attempts -= 1
        self._open_attempts -= 1
        self.longest_attempt_ns = max(self.longest_attempt_ns, time.monotonic_ns() - row.started_ns)
        if self._keeps_durations:
            stretch.durations.append((station, row.duration_ns))
            if stretch.valid:
                self._keep_durations(stretch)

    def _settle(self, idle: bool) -> None:
        """Judge the stretches whose controls are all in, and decide on those whose next is judged too."""
        for stretch in self._unsettled:
            judgeable = stretch is not self._current and len(stretch.readings) == stretch.controls_started
            if judgeable and stretch.verdict is None:
                stretch.verdict = control.judge(stretch.readings)
                if stretch.started:
                    self._pacer.update(stretch.verdict, stretch.was_full)
        while self._unsettled:
            verdicts = [stretch.verdict for stretch in itertools.islice(self._unsettled, 2)]
            if None in verdicts or (len(verdicts) == 1 and not idle):
                return
            self._decide(self._unsettled.popleft(), Verdict.DISTURBED not in verdicts)

    def _decide(self, stretch: Stretch, valid: bool) -> None:
        stretch.valid = valid
        if not stretch.started:
            return
        self.stretch_counts[valid] += 1
        self._patience.note(valid, stretch.last_start_ns - stretch.start_ns)
        if not valid:
            for station, count in stretch.started.items():
                self.deck.put_back(station, count)
            return
        if self._folder == "samples":
            self._journal.done += stretch.started.total()
        for baseline, duration_ns in stretch.readings:
            baseline.valid_ns.append(duration_ns)
        self._keep_durations(stretch)
        if self._allocator and (weights := self._allocator.new_weights(self.durations)):
            self.deck.weights = weights

    def _keep_durations(self, stretch: Stretch) -> None:
        while stretch.durations:
            station, duration_ns = stretch.durations.pop()
            self.durations[station].append(duration_ns)


def take_turns(shifts: Sequence[Shift], rng: random.Random, deadline_ns: int | None) -> None:
    """Give each shift time slices of its own, until the work is done or the time is up."""

    def last_start_ns(shift: Shift) -> float:
        # The time up to the deadline includes the wait for the slowest attempts, within reason.
        if deadline_ns is None:
            return float("inf")
        return deadline_ns - min(shift.longest_attempt_ns, (deadline_ns - began_ns) // 4)

    began_ns = time.monotonic_ns()
    while working := [
        s for s in shifts if s.has_work and time.monotonic_ns() + LOOKAHEAD_NS < last_start_ns(s)
    ]:
        rng.shuffle(working)
        for shift in working:
            # A slice ends with a wait for its attempts, so it should be long beside them.
            slice_ns = max(10 * NS_PER_S, 4 * shift.longest_attempt_ns)
            if deadline_ns is not None:
                slice_ns = min(slice_ns, (deadline_ns - began_ns) // (2 * len(working)))
            end_ns = time.monotonic_ns() + slice_ns if len(working) > 1 else float("inf")
            shift.work(lambda at_ns: at_ns < min(end_ns, last_start_ns(shift)))  # noqa: B023
