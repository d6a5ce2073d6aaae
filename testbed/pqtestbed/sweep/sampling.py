"""Measures handshake and fetch cells on emulated links: check the rigs, calibrate, sweep, check again."""

import contextlib
import math
import os
import statistics
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import ExitStack

from pqtestbed.errors import HostError
from pqtestbed.model import NS_PER_MS, NS_PER_S, Cell, Mode, Suite
from pqtestbed.store.manifest import Check
from pqtestbed.store.samples import Folder
from pqtestbed.sweep import replay_check
from pqtestbed.sweep.ballast import Ballast
from pqtestbed.sweep.budget import Allocator
from pqtestbed.sweep.calibration import time_alone
from pqtestbed.sweep.control import Alone, Baseline
from pqtestbed.sweep.dispatcher import Station
from pqtestbed.sweep.job import Job, group_by
from pqtestbed.sweep.journal import Journal
from pqtestbed.sweep.pacer import Pacer
from pqtestbed.sweep.recording import Exchange
from pqtestbed.sweep.rig import Rig, Stock, highest_rate_per_s, shared_tcp, strains_server, worker_count
from pqtestbed.sweep.shift import Shift, take_turns
from pqtestbed.sweep.workshop import unnamed

# Connections that cost more than this would delay cheap ones, so they get time slices of their own.
_HEAVY_NS = 6 * NS_PER_MS
_FIRST_UTILISATION = 0.15
# Under `workload.load`, the timed connections must add little to it.
_UTILISATION_UNDER_LOAD = 0.05
# On a shared host the same computation takes this much longer from one second to the next. So live
# handshakes may differ from their recording by as much, and a larger gap is looked at again before it counts.
_CPU_DRIFT = 1 / 3
_REPLAY_TRIES = 3


class Sampling:
    def __init__(self, job: Job, stock: Stock, journal: Journal, cells: Sequence[Cell]) -> None:
        self._job, self._stock, self._journal = job, stock, journal
        self._cells = list(cells)
        self._twins = replay_check.pick_twins(cells, stock.recorded)
        self._rigs: dict[Hashable, Rig] = {}
        self._controls: dict[tuple[Rig, Suite, Mode], tuple[Station, Alone]] = {}

    def measure(self, deadline_ns: int | None) -> None:
        with ExitStack() as stack:
            self._journal.report("building the network")
            everything = [*self._cells, *(twin for pair in self._twins for twin in pair)]
            for key, cells in group_by(everything, _rig_key).items():
                rig = self._rigs[key] = stack.enter_context(Rig(self._stock, cells))
                self._journal.part["settings"].setdefault("networks", []).append(rig.network.settings())
                self._accept(rig.check_rtt())
            for (rig, suite), cells in group_by(self._cells, self._suite_key).items():
                self._calibrate(rig, suite, cells)
            self._check_twins()
            shifts = [self._shift(cells) for cells in group_by(self._cells, self._shift_key).values()]
            try:
                take_turns(shifts, self._stock.rng, deadline_ns)
            except BaseException:
                with contextlib.suppress(HostError, OSError):
                    self._conclude(shifts)
                raise
            self._conclude(shifts)

    def _rig(self, cell: Cell) -> Rig:
        return self._rigs[_rig_key(cell)]

    def _cost_ns(self, cell: Cell) -> float:
        return self._stock.recorded[Exchange.of(cell)].cost_ns(cell.mode)

    def _suite_key(self, cell: Cell) -> tuple[Rig, Suite]:
        return self._rig(cell), unnamed(cell.suite)

    def _shift_key(self, cell: Cell) -> Hashable:
        if cell.workload.load_pct:
            return self._rig(cell), Exchange.of(cell), cell.workload.load_pct
        exchange = Exchange.of(cell)
        heavy_suite = self._stock.recorded[Exchange(exchange.suite)].cost_ns(cell.mode) > _HEAVY_NS
        heavy_page = self._stock.recorded[exchange].cost_ns("replay") > _HEAVY_NS
        return cell.mode, exchange.suite if heavy_suite else None, exchange.page_bytes if heavy_page else None

    def _accept(self, checks: Iterable[Check]) -> None:
        """Store checks. The cells of one that failed are measured no further."""
        for check in checks:
            self._journal.add_check(check)
            if not check["passed"]:
                self._cells = [cell for cell in self._cells if cell.id not in check["cells"]]

    def _give_up(self, cells: Sequence[Cell], why: str) -> None:
        self._journal.give_up_for_noise(cells, why)
        self._cells = [cell for cell in self._cells if cell not in cells]

    def _calibrate(self, rig: Rig, suite: Suite, cells: Sequence[Cell]) -> None:
        """Time a suite's controls alone and, if it is replayed, hold replay against live."""
        replayed = [cell.id for cell in cells if cell.mode == "replay"]
        modes: set[Mode] = {"live", "replay"} if replayed else {_control_mode(cell) for cell in cells}
        stations = {mode: rig.control_station(suite, mode) for mode in sorted(modes)}
        compute_ns = self._stock.recorded[Exchange(suite)].compute_ns
        slack_ns = self._replay_slack_ns(Exchange(suite))
        for tries in range(1, _REPLAY_TRIES + 1):
            alone = time_alone([*stations.values()], compute_ns, self._job.tolerance_ns, self._journal)
            if alone is None:
                self._give_up(cells, "its handshakes were uneven even when measured alone")
                return
            for mode, station in stations.items():
                self._controls[rig, suite, mode] = (station, alone[station])
            if not replayed:
                return
            live_ns, replay_ns = (alone[stations[mode]].durations_ns for mode in ("live", "replay"))
            check = replay_check.check_alone(live_ns, replay_ns, slack_ns, suite.label, replayed, tries)
            if check["passed"]:
                break
        self._accept([check])

    def _replay_slack_ns(self, exchange: Exchange) -> float:
        compute_ns = self._stock.recorded[exchange].compute_ns
        drift_ns = _CPU_DRIFT * statistics.median(compute_ns)
        return self._job.tolerance_ns + drift_ns + statistics.pstdev(compute_ns)

    def _check_twins(self) -> None:
        twins = {pair: covered for pair in self._twins if (covered := self._covered_by(pair[0]))}
        if not twins:
            return
        wanted = {
            twin: replay_check.sample_count(
                self._stock.recorded[Exchange.of(twin)], self._job.wanted.get(covered[0].id, math.inf)
            )
            for pair, covered in twins.items()
            for twin in pair
        }
        shift = self._build_shift(wanted, "controls")
        shift.work(lambda _: True)
        if shift.is_hopeless:
            replayed = [cell for cell in self._cells if cell.mode == "replay"]
            self._give_up(replayed, "the machine was too busy to hold replay against live handshakes")
            return
        durations = {station.cell: times for station, times in shift.durations.items()}
        for (live, replay), covered in twins.items():
            link = live.columns()
            subject = f"{live.suite.label} at {link['rtt_ms']:g} ms and {link['loss_pct']:g} % loss"
            slack_ns = 2 * self._replay_slack_ns(Exchange.of(live))
            ids = [cell.id for cell in covered]
            self._accept(
                [replay_check.check_twins(durations[live], durations[replay], slack_ns, subject, ids)]
            )

    def _covered_by(self, twin: Cell) -> list[Cell]:
        if (*self._suite_key(twin), "live") not in self._controls:
            return []
        return [
            cell for cell in self._cells if cell.mode == "replay" and Exchange.of(cell) == Exchange.of(twin)
        ]

    def _shift(self, cells: Sequence[Cell]) -> Shift:
        return self._build_shift({cell: self._job.wanted.get(cell.id, math.inf) for cell in cells}, "samples")

    def _build_shift(self, wanted: Mapping[Cell, float], folder: Folder) -> Shift:
        first = next(iter(wanted))
        cost_ns = statistics.mean(map(self._cost_ns, wanted))
        controls = {}
        for key, cells in group_by(wanted, lambda c: (*self._suite_key(c), _control_mode(c))).items():
            station, alone = self._controls[key]
            ids = [cell.id for cell in cells]
            controls[station] = Baseline.of(alone, self._job.tolerance_ns, cost_ns, ids)
        per_core_per_s = NS_PER_S / cost_ns
        highest_per_s = min(highest_rate_per_s(), len(os.sched_getaffinity(0)) * per_core_per_s)
        ballast = None
        if first.workload.load_pct:
            rig = self._rig(first)
            ballast = Ballast(rig.ballast_station(first), rig.nginx, self._stock.rng)
            highest_per_s = 2 * _UTILISATION_UNDER_LOAD * per_core_per_s * worker_count()
        return Shift(
            {self._rig(cell).station(cell): count for cell, count in wanted.items()},
            controls,
            Pacer(_FIRST_UTILISATION * per_core_per_s * worker_count(), highest_per_s),
            self._journal,
            self._stock.rng,
            self._watch,
            folder=folder,
            allocator=Allocator() if self._job.budget_ns is not None and folder == "samples" else None,
            ballast=ballast,
        )

    def _watch(self) -> None:
        for rig in self._rigs.values():
            rig.raise_if_broken()

    def _conclude(self, shifts: Sequence[Shift]) -> None:
        for shift in shifts:
            shift.conclude()
        for rig in self._rigs.values():
            self._accept(rig.check_traffic())


def _rig_key(cell: Cell) -> Hashable:
    return shared_tcp(cell), strains_server(cell), cell.link.loss_unit


def _control_mode(cell: Cell) -> Mode:
    """A server that is busy on purpose can't serve the controls, so they are replayed beside it."""
    return "replay" if cell.workload.load_pct else cell.mode
