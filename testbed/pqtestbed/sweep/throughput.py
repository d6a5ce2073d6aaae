"""Server throughput: raises an open-loop load to the knee, then repeats it there."""

import math
import statistics
import time
from collections.abc import Sequence

from pqtestbed.model import NS_PER_MS, NS_PER_S, Cell, Link
from pqtestbed.store.manifest import Limit, LoadStep, Throughput
from pqtestbed.sweep.control import percentile
from pqtestbed.sweep.job import Job, group_by
from pqtestbed.sweep.journal import Journal
from pqtestbed.sweep.lanes import transmission_time_ns
from pqtestbed.sweep.recording import Exchange
from pqtestbed.sweep.rig import Rig, Stock, shared_tcp, worker_count
from pqtestbed.sweep.shift import LOOKAHEAD_NS, TICK_S

_CELLS_PER_RIG = 12
_FIRST_UTILISATION = 0.2
_RAISE = 1.35
_BISECTIONS = 4
_CONNECTIONS_PER_STEP = 100
_LONGEST_STEP_NS = 10 * NS_PER_S
_HEADROOM = 0.97
# A server that is 95 % busy with random arrivals has about ten connections waiting.
_QUEUE_LENGTH = 10
_QUEUEING_MS = 3
_SATURATED_PCT = 90
_CLIENT_BUSY_PCT = 75
# A lane has about 64,000 ports, and a closed connection holds one for a minute.
_HIGHEST_PER_LANE_PER_S = 500


def measure_throughput(job: Job, stock: Stock, journal: Journal, cells: Sequence[Cell]) -> None:
    for alike in group_by(cells, shared_tcp).values():
        # Sorted so that the suites to be compared share a rig, and take turns on it.
        alike.sort(key=lambda cell: cell.workload.size_bytes)
        for first in range(0, len(alike), _CELLS_PER_RIG):
            with Rig(stock, batch := alike[first : first + _CELLS_PER_RIG]) as rig:
                journal.part["settings"].setdefault("networks", []).append(rig.network.settings())
                _measure_on(rig, job, stock, journal, batch)


def _measure_on(rig: Rig, job: Job, stock: Stock, journal: Journal, cells: Sequence[Cell]) -> None:
    trials = []
    for cell, check in zip(cells, rig.check_rtt(), strict=True):
        journal.add_check(check)
        if check["passed"]:
            trials.append(_Trial(cell, rig, stock, journal, job.throughput.get(cell.id)))
    while trials := [trial for trial in trials if not trial.is_done]:
        stock.rng.shuffle(trials)
        for trial in trials:
            trial.repeat()
    # Overload is the point here, so only the links' own losses are checked, not the TCP stack's.
    for check in rig.check_traffic()[:-1]:
        journal.add_check(check)


def is_overloaded(step: LoadStep, lightest: LoadStep) -> bool:
    """Whether connections pile up: fewer finish than start, or their latency has taken off."""
    if step["p50_ms"] is None or lightest["p50_ms"] is None:
        return True
    if step["achieved_per_s"] < 0.9 * step["offered_per_s"]:
        return True
    queueing_ms = _QUEUEING_MS + _QUEUE_LENGTH * 1000 / step["achieved_per_s"]
    return step["p50_ms"] > lightest["p50_ms"] + queueing_ms


def knee_of(curve: Sequence[LoadStep]) -> LoadStep:
    kept_up = [step for step in curve if not is_overloaded(step, curve[0])]
    return max(kept_up or curve[:1], key=lambda step: step["offered_per_s"])


def limit_of(curve: Sequence[LoadStep], link: Link) -> Limit:
    beyond = [step for step in curve if step["offered_per_s"] >= knee_of(curve)["offered_per_s"]]
    if max(step["server_cpu_pct"] for step in beyond) >= _SATURATED_PCT:
        return "server"
    ran_out_of_ports = not any(is_overloaded(step, curve[0]) for step in beyond)
    if ran_out_of_ports or max(step["client_cpu_pct"] for step in beyond) >= _CLIENT_BUSY_PCT:
        return "client"
    return "machine" if link == Link(rtt_ns=link.rtt_ns, profile=link.profile) else "link"


class _Trial:
    """One cell's search for its knee, and its repeats. Each repeat is stored when it ends."""

    def __init__(
        self, cell: Cell, rig: Rig, stock: Stock, journal: Journal, so_far: Throughput | None
    ) -> None:
        self._cell, self._rig, self._rng, self._journal = cell, rig, stock.rng, journal
        self._station = rig.station(cell)
        self._transmission_ns = transmission_time_ns(cell.link, stock.recorded[Exchange.of(cell)])
        self._found = so_far

    @property
    def is_done(self) -> bool:
        return self._found is not None and len(self._found["repeats_per_s"]) >= self._cell.workload.repeats

    def repeat(self) -> None:
        curve = self._found["curve"] if self._found else self._find_curve()
        # A short step can hide a slight overload, whose queue would grow all through a repeat.
        most_per_s = _HEADROOM * max(step["achieved_per_s"] for step in curve)
        rate_per_s = min(knee_of(curve)["offered_per_s"], most_per_s or math.inf)
        step, cpu_ms, lines = self._offer(rate_per_s, self._cell.workload.duration_ns)
        limit = limit_of(curve, self._cell.link)
        # Where something else gave way first, what got through says nothing about the server.
        capacity_per_s = step["achieved_per_s"] if limit == "server" else 1000 * worker_count() / cpu_ms
        repeats = [*(self._found["repeats_per_s"] if self._found else []), capacity_per_s]

        def running_mean(earlier: float, latest: float) -> float:
            return earlier + (latest - earlier) / len(repeats)

        before = self._found
        self._found = Throughput(
            connections_per_s=statistics.mean(repeats),
            repeats_per_s=repeats,
            server_cpu_pct=running_mean(before["server_cpu_pct"] if before else 0, step["server_cpu_pct"]),
            server_cpu_ms_per_connection=running_mean(
                before["server_cpu_ms_per_connection"] if before else 0, cpu_ms
            ),
            limit=limit,
            basis="measured" if limit == "server" else "cpu_time",
            curve=curve,
        )
        self._journal.store_lines("samples", [(line, True) for line in lines])
        self._journal.sink.update_cell(self._cell.id, {"throughput": self._found})
        self._journal.done += 1
        self._journal.save_part()

    def _find_curve(self) -> list[LoadStep]:
        curve: list[LoadStep] = []
        enough_ns = min(_LONGEST_STEP_NS, round(_CONNECTIONS_PER_STEP * self._station.cost_ns))
        duration_ns = max(NS_PER_S, self._cell.workload.duration_ns // 10, enough_ns)

        def keeps_up(rate_per_s: float) -> bool:
            step, _, lines = self._offer(rate_per_s, duration_ns)
            self._journal.store_lines("controls", [(line, True) for line in lines])
            curve.append(step)
            return not is_overloaded(step, curve[0])

        highest_per_s = _HIGHEST_PER_LANE_PER_S * len(self._station.lanes.addresses)
        rate_per_s = min(self._first_rate_per_s(), highest_per_s)
        good_per_s = rate_per_s / _RAISE
        # A step gets a second chance, since a passing stall looks like overload. Both are in the curve.
        while rate_per_s <= highest_per_s and (keeps_up(rate_per_s) or keeps_up(rate_per_s)):
            good_per_s, rate_per_s = rate_per_s, rate_per_s * _RAISE
        for _ in range(_BISECTIONS):
            middle_per_s = min(highest_per_s, math.sqrt(good_per_s * rate_per_s))
            if keeps_up(middle_per_s):
                good_per_s = middle_per_s
            else:
                rate_per_s = middle_per_s
        return curve

    def _first_rate_per_s(self) -> float:
        busy_ns = max(self._station.cost_ns / worker_count(), self._transmission_ns)
        return _FIRST_UTILISATION * NS_PER_S / busy_ns

    def _offer(self, rate_per_s: float, duration_ns: int) -> tuple[LoadStep, float, list[str]]:
        """Start connections at random times whatever becomes of them, then let them all finish.

        Gives the step, the server's CPU milliseconds for each connection, and the rows.
        """
        rig, dispatcher = self._rig, self._station.dispatcher
        begin_ns = time.monotonic_ns() + LOOKAHEAD_NS
        count = max(2, round(rate_per_s * duration_ns / NS_PER_S))
        starts = sorted((begin_ns + self._rng.randrange(duration_ns) for _ in range(count)), reverse=True)
        server_before_s = rig.nginx.cpu_seconds()
        lines, latencies_ns, ends_ns = [], [], []
        usage: list[tuple[float, float, float]] = []
        while starts or dispatcher.open_count or len(usage) < 2:
            now_ns = time.monotonic_ns()
            if len(usage) < 2 and now_ns >= begin_ns + len(usage) * duration_ns:
                usage.append((now_ns / NS_PER_S, rig.nginx.cpu_seconds(), rig.client_cpu_seconds()))
            while starts and starts[-1] < now_ns + LOOKAHEAD_NS:
                dispatcher.start(self._station, starts.pop())
            for result in dispatcher.exchange():
                row = result.row
                lines.append(self._journal.line(result))
                latencies_ns.append(row.duration_ns + row.started_ns - row.scheduled_ns)
                ends_ns += [row.total_ns] if row.outcome == "ok" else []
            rig.raise_if_broken()
            self._journal.report(f"{self._cell.suite.label} at {rate_per_s:,.0f} connections/s")
            time.sleep(TICK_S)
        wall_s, server_s, client_s = (after - before for before, after in zip(*usage, strict=True))
        # Completions count in a window as long as the starts', moved by the time that one needs anyway.
        window_end_ns = begin_ns + duration_ns + min(latencies_ns)
        step = LoadStep(
            offered_per_s=count * NS_PER_S / duration_ns,
            achieved_per_s=sum(end_ns <= window_end_ns for end_ns in ends_ns) * NS_PER_S / duration_ns,
            p50_ms=_finite_ms(percentile(latencies_ns, 0.5)),
            p95_ms=_finite_ms(percentile(latencies_ns, 0.95)),
            failed=count - len(ends_ns),
            server_cpu_pct=100 * server_s / wall_s / worker_count(),
            client_cpu_pct=100 * client_s / wall_s / worker_count(),
        )
        return step, 1000 * (rig.nginx.cpu_seconds() - server_before_s) / count, lines


def _finite_ms(ns: float) -> float | None:
    return ns / NS_PER_MS if math.isfinite(ns) else None
