"""Keeps the server as busy as `workload.load` says, with connections that are not timed."""

import random
import statistics
from collections.abc import Sequence

from pqtestbed.model import NS_PER_MS, NS_PER_S
from pqtestbed.servers.base import Server
from pqtestbed.store.manifest import Check
from pqtestbed.sweep.scheduling.attempts import LOOKAHEAD_NS, Completed, ReadyCell, Start
from pqtestbed.sweep.scheduling.schedule import Step
from pqtestbed.sweep.scheduling.scheduler import Scheduler

_ADJUST_EVERY_NS = 500 * NS_PER_MS
_WARM_UP_NS = 3 * NS_PER_S
_HIGHEST_PER_S = 8000
_TOLERANCE_PCT = 5
_NEVER_IDLE = 0.98
_BACK_OFF = 0.9


class BackgroundLoad:
    """A schedule around each of a scheduler's time slices. It starts connections at random (Poisson) times,
    at a rate that follows the server's CPU use. `server_ns` is that server's time for one timed connection.
    """

    def __init__(
        self,
        timed: Scheduler,
        load: ReadyCell,
        server: Server,
        workers: int,
        server_ns: float,
        rng: random.Random,
    ) -> None:
        self._timed, self._load, self._server, self._workers = timed, load, server, workers
        self._server_ns, self._rng = server_ns, rng
        self._load_pct = load.cell.workload.load_pct
        self._rate_per_s = self._load_pct / 100 * NS_PER_S / server_ns / 2
        self._loads_pct: list[float] = []
        self._warm_at_ns: int | None = None
        self._is_ending = False
        self._next_ns = self._looked_ns = self._open = 0
        self._cpu_s = self._waited_s = 0.0

    def step(self, now_ns: int, completed: Sequence[Completed]) -> Step:
        self._open -= sum(attempt.tag is self for attempt in completed)
        if self._is_ending:
            self._is_ending = self._open > 0
            return Step(is_last=not self._is_ending)
        if self._warm_at_ns is None:
            self._look(now_ns)
            self._warm_at_ns = now_ns + _WARM_UP_NS
        is_warm = now_ns >= self._warm_at_ns
        if now_ns >= self._looked_ns + _ADJUST_EVERY_NS:
            self._adjust(now_ns, is_warm)
        timed = self._timed.step(now_ns, completed) if is_warm else Step()
        if timed.is_last:
            self._is_ending, self._warm_at_ns = True, None
        return Step([*timed.starts, *self._starts(now_ns)], timed.judged, abandons_ns=timed.abandons_ns)

    def check(self) -> Check:
        measured_pct = statistics.mean(self._loads_pct or [0])
        return Check(
            kind="load",
            subject=self._load.cell.suite.label,
            passed=abs(measured_pct - self._load_pct) <= _TOLERANCE_PCT,
            detail=f"the load kept the server {measured_pct:.0f} % busy, of {self._load_pct:g} % asked",
            cells=[ready.cell.id for ready in self._timed.cells],
            figures={"load_pct": measured_pct},
        )

    def _starts(self, now_ns: int) -> list[Start]:
        starts = []
        self._next_ns = max(self._next_ns, now_ns)
        while self._next_ns < now_ns + LOOKAHEAD_NS:
            if start := self._load.start(self._next_ns, self):
                starts.append(start)
            self._next_ns += int(self._rng.expovariate(self._rate_per_s) * NS_PER_S)
        self._open += len(starts)
        return starts

    def _look(self, now_ns: int) -> tuple[float, float]:
        """The cores that the server has used since the last look, and those that it has waited for."""
        before_s, elapsed_s = (self._cpu_s, self._waited_s), (now_ns - self._looked_ns) / NS_PER_S
        self._looked_ns, self._cpu_s, self._waited_s = (
            now_ns,
            self._server.cpu_seconds(),
            self._server.waited_seconds(),
        )
        return (self._cpu_s - before_s[0]) / elapsed_s, (self._waited_s - before_s[1]) / elapsed_s

    def _adjust(self, now_ns: int, is_warm: bool) -> None:
        used_cores, waited_cores = self._look(now_ns)
        timed_cores = is_warm * self._timed.pacer.rate_per_s * self._server_ns / NS_PER_S
        load_pct = max(0.1, 100 * (used_cores - timed_cores) / self._workers)
        if is_warm:
            self._loads_pct.append(load_pct)
        correction = min(2, (self._load_pct / load_pct) ** 0.5)
        # If other work holds the server's core, more load would only queue, and its CPU use would hide that.
        if (used_cores + waited_cores) / self._workers > _NEVER_IDLE and load_pct < self._load_pct:
            correction = _BACK_OFF
        self._rate_per_s = min(_HIGHEST_PER_S * self._workers, self._rate_per_s * correction)
