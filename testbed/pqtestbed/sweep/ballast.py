"""Keeps the server as busy as `workload.load` says, with connections that are not timed."""

import random
import statistics
import time

from pqtestbed import process
from pqtestbed.model import NS_PER_MS, NS_PER_S
from pqtestbed.server import Nginx
from pqtestbed.store.manifest import Check
from pqtestbed.sweep.dispatcher import Station

_LOOKAHEAD_NS = 200 * NS_PER_MS
_ADJUST_EVERY_NS = 500 * NS_PER_MS
_WARM_UP_NS = 3 * NS_PER_S
_HIGHEST_PER_S = 8000
_TOLERANCE_PCT = 5
_NEVER_IDLE = 0.98
_BACK_OFF = 0.9


class Ballast:
    """Sends a real ClientHello at random (Poisson) times, at a rate that follows the server's CPU use.

    `station.cost_ns` is the server's CPU time for one of the timed connections.
    """

    def __init__(self, station: Station, nginx: Nginx, rng: random.Random) -> None:
        self._station, self._nginx, self._rng = station, nginx, rng
        self._load_pct = station.cell.workload.load_pct
        self._rate_per_s = self._load_pct / 100 * NS_PER_S / station.cost_ns / 2
        self._loads_pct: list[float] = []
        self._next_ns = self._looked_ns = 0
        self._cpu_s = self._waited_s = 0.0

    def warm_up(self) -> None:
        self._look(time.monotonic_ns())
        until_ns, counted = self._looked_ns + _WARM_UP_NS, len(self._loads_pct)
        while (now_ns := time.monotonic_ns()) < until_ns:
            self.schedule(now_ns, 0)
            self._station.dispatcher.exchange()
            time.sleep(0.05)
        del self._loads_pct[counted:]

    def schedule(self, now_ns: int, timed_per_s: float) -> None:
        if now_ns >= self._looked_ns + _ADJUST_EVERY_NS:
            self._adjust(now_ns, timed_per_s)
        self._next_ns = max(self._next_ns, now_ns)
        while self._next_ns < now_ns + _LOOKAHEAD_NS:
            self._station.dispatcher.start(self._station, self._next_ns)
            self._next_ns += int(self._rng.expovariate(self._rate_per_s) * NS_PER_S)

    def stop(self) -> None:
        while self._station.dispatcher.open_count:
            time.sleep(0.05)
            self._station.dispatcher.exchange()

    def check(self, cells: list[str]) -> Check:
        measured_pct = statistics.mean(self._loads_pct or [0])
        return Check(
            kind="load",
            subject=self._station.cell.suite.label,
            passed=abs(measured_pct - self._load_pct) <= _TOLERANCE_PCT,
            detail=f"the load kept the server {measured_pct:.0f} % busy, of {self._load_pct:g} % asked",
            cells=cells,
            figures={"load_pct": measured_pct},
        )

    def _look(self, now_ns: int) -> tuple[float, float]:
        """The cores that the server has used since the last look, and those that it has waited for."""
        before_s, elapsed_s = (self._cpu_s, self._waited_s), (now_ns - self._looked_ns) / NS_PER_S
        self._looked_ns, self._cpu_s = now_ns, self._nginx.cpu_seconds()
        self._waited_s = sum(map(process.waited_seconds, self._nginx.pids))
        return (self._cpu_s - before_s[0]) / elapsed_s, (self._waited_s - before_s[1]) / elapsed_s

    def _adjust(self, now_ns: int, timed_per_s: float) -> None:
        used_cores, waited_cores = self._look(now_ns)
        workers = len(self._nginx.pids)
        own_cores = timed_per_s * self._station.cost_ns / NS_PER_S
        load_pct = max(0.1, 100 * (used_cores - own_cores) / workers)
        self._loads_pct.append(load_pct)
        correction = min(2, (self._load_pct / load_pct) ** 0.5)
        # If other work holds the server's core, more load would only queue, and its CPU use would hide that.
        if (used_cores + waited_cores) / workers > _NEVER_IDLE and load_pct < self._load_pct:
            correction = _BACK_OFF
        self._rate_per_s = min(_HIGHEST_PER_S * workers, self._rate_per_s * correction)
