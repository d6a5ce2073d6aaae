"""Runs schedulers in the loop, and stores what they find."""

import math
from collections.abc import Callable, Mapping, Sequence

from pqtestbed.store.manifest import Check, Stop
from pqtestbed.sweep.connector import Connector
from pqtestbed.sweep.job import Job
from pqtestbed.sweep.part_log import PartLog
from pqtestbed.sweep.scheduling.allocation import Allocation
from pqtestbed.sweep.scheduling.attempts import ReadyCell
from pqtestbed.sweep.scheduling.budget import WidestFirst
from pqtestbed.sweep.scheduling.controls import Calibration, control_check
from pqtestbed.sweep.scheduling.pacer import Pacer
from pqtestbed.sweep.scheduling.pooled import PooledAllocation
from pqtestbed.sweep.scheduling.schedule import Schedule, Step
from pqtestbed.sweep.scheduling.scheduler import Scheduler
from pqtestbed.sweep.testbed import Setup


def scheduler_for(
    job: Job,
    setup: Setup,
    cells: Sequence[ReadyCell],
    controls: Mapping[ReadyCell, Calibration],
    pacer: Pacer,
) -> Scheduler:
    allocation, most_open = _allocation(job, cells), setup.host.most_open_attempts
    return Scheduler(allocation, controls, job.experiment.tolerance_ns, pacer, setup.rng, most_open)


def _allocation(job: Job, cells: Sequence[ReadyCell]) -> Allocation:
    wanted = {ready: job.wanted.get(ready.cell.id, math.inf) for ready in cells}
    statistics = job.experiment.statistics
    if any(ready.cell in job.pooled or (ready.cell.users and job.budget_ns) for ready in cells):
        return PooledAllocation(wanted, statistics, job.pooled, job.added, job.experiment.effective_samples)
    return Allocation(wanted, statistics) if job.budget_ns is None else WidestFirst(cells, statistics)


def run_slice(
    scheduler: Scheduler,
    connectors: Sequence[Connector],
    setup: Setup,
    log: PartLog,
    wrapped_in: Schedule | None = None,
    renew: Callable[[Scheduler], None] | None = None,
) -> None:
    done_by_others = log.done - scheduler.valid_attempts
    planned_by_others = log.planned - scheduler.allocation.planned(scheduler.rounds)

    def after_step(step: Step) -> None:
        log.samples.hold(step.judged)
        log.done = done_by_others + scheduler.valid_attempts
        log.planned = planned_by_others + scheduler.allocation.planned(scheduler.rounds)
        if step.is_last:
            return
        for connector in connectors:
            connector.watch()
        log.samples.store_if_due()
        if not scheduler.is_starting:
            left = scheduler.open_attempts
            log.show(f"waiting for the last {left:,} attempts" if left else "checking the last samples")
            return
        pace = f"at {scheduler.pacer.rate_per_s:.0f} starts/s"
        log.show(f"measuring {'one page at a time' if scheduler.cells[0].cell.workload.har else pace}")
        if renew:
            renew(scheduler)

    setup.loop.run(wrapped_in or scheduler, after_step)


def control_checks(scheduler: Scheduler) -> list[Check]:
    """A suite whose own controls have not had a turn rests on those of the first that has."""
    controls, tolerance_ns = scheduler.watchdog.controls, scheduler.watchdog.tolerance_ns
    others = [
        cell for calibration in controls.values() if not calibration.valid_ns for cell in calibration.cells
    ]
    checks = []
    for control, calibration in controls.items():
        if calibration.valid_ns:
            cells, others = [*calibration.cells, *others], []
            checks.append(control_check(calibration, tolerance_ns, control.cell.suite.label, cells))
    return checks


def conclude(scheduler: Scheduler, log: PartLog) -> None:
    """Stop the cells that could not be measured cleanly, and store how the others fared."""
    if scheduler.has_given_up:
        unfinished = [ready.cell for ready in scheduler.allocation.unfinished(scheduler.rounds)]
        log.stop_for_noise(unfinished, "the control lanes stayed disturbed at the slowest pace")
    for ready in scheduler.cells:
        if ready.breakage and ready.breakage.broken:
            log.add_remarks(ready.cell, [ready.breakage.remark])
    for ready in scheduler.broken():
        log.stop([ready.cell], Stop(cause="blocked", detail="its path broke all of its first attempts"))
    watchdog = scheduler.watchdog
    log.add_setting(
        "watchdogs", {"pauses": watchdog.pauses, "most_cpu_drift_pct": round(100 * watchdog.most_drift)}
    )
