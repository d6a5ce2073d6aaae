"""Server throughput: raises an open-loop load to the knee, then repeats it there."""

import math
import statistics
from collections.abc import Sequence

from pqtestbed.model import NS_PER_MS, NS_PER_S, Cell, Link
from pqtestbed.store.manifest import Limit, LoadStep, Stop, Throughput
from pqtestbed.store.samples import Packed
from pqtestbed.sweep import link_checks
from pqtestbed.sweep.connector import Connector
from pqtestbed.sweep.job import Job
from pqtestbed.sweep.part_log import PartLog
from pqtestbed.sweep.plan import Cost, Costs, TestbedPlan
from pqtestbed.sweep.sample_writer import ROWS_PACKED
from pqtestbed.sweep.scheduling.controls import percentile
from pqtestbed.sweep.scheduling.open_loop import OpenLoop
from pqtestbed.sweep.scheduling.schedule import Step
from pqtestbed.sweep.testbed import Setup, Testbed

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
# A load in which the machine stood still for longer is kept as invalid, and offered again.
_MOST_PAUSED_SHARE = 0.02
_TRIES = 4
# A lane has about 64,000 ports, and a closed connection holds one for a minute.
_HIGHEST_PER_LANE_PER_S = 500


class _StoppedError(Exception):
    def __init__(self, stop: Stop) -> None:
        self.stop = stop


def measure_throughput(job: Job, setup: Setup, log: PartLog, costs: Costs, plan: TestbedPlan) -> None:
    with Testbed(setup, plan) as testbed:
        connector = Connector.for_plan(testbed)
        link_checks.check_before_use(testbed, costs, job.experiment.tolerance_ns, log)
        searches = [
            _KneeSearch(cell, costs[cell.exchange], job, connector, log)
            for cell in log.not_stopped(plan.cells)
        ]
        # Overload is the point here, so only the links' own losses are checked, not the transport's.
        with log.checking(lambda: link_checks.check_losses(testbed)):
            while searches := [search for search in searches if not search.is_done]:
                setup.rng.shuffle(searches)
                for search in searches:
                    search.repeat()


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


class _KneeSearch:
    """One cell's search for its knee, and its repeats. Each repeat is stored when it ends."""

    def __init__(self, cell: Cell, cost: Cost, job: Job, connector: Connector, log: PartLog) -> None:
        self._cell, self._connector, self._setup, self._log = cell, connector, connector.testbed.setup, log
        self._ready, self._workers = (
            connector.live(cell, connector.lanes(cell.id)),
            connector.testbed.plan.workers,
        )
        self._cpu_ns, self._transmission_ns = cost.cpu_ns("live"), cost.transmission_ns(cell.link)
        self._found, self._tolerance_ns = job.throughput.get(cell.id), job.experiment.tolerance_ns

    @property
    def is_done(self) -> bool:
        repeats = len(self._found["repeats_per_s"]) if self._found else 0
        return repeats >= self._cell.workload.repeats or not self._log.not_stopped([self._cell])

    def repeat(self) -> None:
        try:
            self._repeat()
        except _StoppedError as error:
            self._log.stop([self._cell], error.stop)

    def _repeat(self) -> None:
        curve = self._found["curve"] if self._found else self._find_curve()
        # A short step can hide a slight overload, whose queue would grow all through a repeat.
        most_per_s = _HEADROOM * max(step["achieved_per_s"] for step in curve)
        rate_per_s = min(knee_of(curve)["offered_per_s"], most_per_s or math.inf)
        step, cpu_ms, rows = self._offer(rate_per_s, self._cell.workload.duration_ns)
        if step["p50_ms"] is None:
            self._log.samples.store("controls", rows)
            raise _most_failed(step)
        limit = limit_of(curve, self._cell.link)
        # Where something else gave way first, what got through says nothing about the server.
        capacity_per_s = step["achieved_per_s"] if limit == "server" else 1000 * self._workers / cpu_ms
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
        self._log.store_checks()
        self._log.samples.store("samples", rows)
        self._log.sink.update_cell(self._cell.id, {"throughput": self._found})
        self._log.done += 1
        self._log.save()

    def _find_curve(self) -> list[LoadStep]:
        curve: list[LoadStep] = []
        enough_ns = min(_LONGEST_STEP_NS, round(_CONNECTIONS_PER_STEP * self._cpu_ns))
        duration_ns = max(NS_PER_S, self._cell.workload.duration_ns // 10, enough_ns)

        def keeps_up(rate_per_s: float) -> bool:
            step, _, rows = self._offer(rate_per_s, duration_ns)
            self._log.samples.store("controls", rows)
            curve.append(step)
            if curve[0]["p50_ms"] is None:
                raise _most_failed(step)
            return not is_overloaded(step, curve[0])

        highest_per_s = _HIGHEST_PER_LANE_PER_S * len(self._ready.lanes.addresses)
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
        busy_ns = max(self._cpu_ns / self._workers, self._transmission_ns)
        return _FIRST_UTILISATION * NS_PER_S / busy_ns

    def _offer(self, rate_per_s: float, duration_ns: int) -> tuple[LoadStep, float, list[Packed]]:
        """Gives the step, the server's CPU milliseconds for each connection that succeeded, and the rows."""
        for _ in range(_TRIES):
            step, cpu_ms, rows, paused_ns = self._offer_once(rate_per_s, duration_ns)
            if paused_ns <= max(_MOST_PAUSED_SHARE * duration_ns, 3 * self._tolerance_ns):
                return step, cpu_ms, rows
            self._log.samples.store("controls", [], invalid=rows)
        raise _StoppedError(Stop(cause="noise", detail=f"the machine stood still in {_TRIES} loads in a row"))

    def _offer_once(self, rate_per_s: float, duration_ns: int) -> tuple[LoadStep, float, list[Packed], int]:
        testbed, server, writer = self._connector.testbed, self._connector.server, self._log.samples
        count = max(2, round(rate_per_s * duration_ns / NS_PER_S))
        load = OpenLoop(self._ready, count, self._setup.host.now_ns(), duration_ns, self._setup.rng)
        server_before_s = server.cpu_seconds()
        rows: list[Packed] = []
        # When the starts begin, and when they end.
        usage: list[tuple[float, float, float]] = []

        def after_step(step: Step) -> None:
            if len(usage) < 2 and load.stepped_ns >= load.begin_ns + len(usage) * duration_ns:
                usage.append(
                    (self._setup.host.now_ns() / NS_PER_S, server.cpu_seconds(), testbed.client_cpu_seconds())
                )
            if step.is_last or len(load.completed) >= ROWS_PACKED:
                rows.extend(writer.take(load.completed))
            self._connector.watch()
            self._log.show(f"{self._cell.suite.label} at {rate_per_s:,.0f} connections/s")

        self._setup.loop.run(load, after_step)
        wall_s, server_s, client_s = (after - before for before, after in zip(*usage, strict=True))
        step = LoadStep(
            offered_per_s=count * NS_PER_S / duration_ns,
            achieved_per_s=load.finished_in_time * NS_PER_S / duration_ns,
            p50_ms=_finite_ms(percentile(load.latencies_ns, 0.5)),
            p95_ms=_finite_ms(percentile(load.latencies_ns, 0.95)),
            failed=load.latencies_ns.count(math.inf),
            server_cpu_pct=100 * server_s / wall_s / self._workers,
            client_cpu_pct=100 * client_s / wall_s / self._workers,
        )
        cpu_ms = 1000 * (server.cpu_seconds() - server_before_s) / max(1, count - step["failed"])
        return step, cpu_ms, rows, load.paused_ns


def _most_failed(step: LoadStep) -> _StoppedError:
    detail = (
        f"most connections failed at {step['offered_per_s']:,.0f} a second, so it has no throughput; "
        "raise `timeout`, or see the `outcome` column in the run's controls folder"
    )
    return _StoppedError(Stop(cause="failures", detail=detail))


def _finite_ms(ns: float) -> float | None:
    return ns / NS_PER_MS if math.isfinite(ns) else None
