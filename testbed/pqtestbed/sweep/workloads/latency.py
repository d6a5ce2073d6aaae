"""Times handshakes and fetches on emulated links: check the links, calibrate, and sweep."""

import contextlib
from dataclasses import replace

from pqtestbed.model import NS_PER_S, Cell, Exchange, Mode, group_by
from pqtestbed.store.manifest import Check
from pqtestbed.sweep import link_checks
from pqtestbed.sweep.calibration import time_alone
from pqtestbed.sweep.connector import Connector
from pqtestbed.sweep.job import Job
from pqtestbed.sweep.part_log import PartLog
from pqtestbed.sweep.plan import Batch, Group
from pqtestbed.sweep.plan.batches import CONTROL, CONTROLS_PER_PAGE, HEAVY_NS, LOAD
from pqtestbed.sweep.preflight import Preflight
from pqtestbed.sweep.renewal import Renewal
from pqtestbed.sweep.scaling import scaling_of
from pqtestbed.sweep.scheduling.attempts import ReadyCell
from pqtestbed.sweep.scheduling.controls import Calibration
from pqtestbed.sweep.scheduling.diary import Diary
from pqtestbed.sweep.scheduling.lane_pool import TurnPool, Turns
from pqtestbed.sweep.scheduling.pacer import Pacer
from pqtestbed.sweep.scheduling.scheduler import Scheduler
from pqtestbed.sweep.scheduling.time_slices import take_turns
from pqtestbed.sweep.testbed import Setup, Testbed
from pqtestbed.sweep.user_lanes import UserLanes
from pqtestbed.sweep.workloads.background_load import BackgroundLoad
from pqtestbed.sweep.workloads.sampling import conclude, control_checks, run_slice, scheduler_for

_CONTROL_TIMEOUT_NS = 3 * NS_PER_S


def measure_latency(
    job: Job, setup: Setup, log: PartLog, preflight: Preflight, batch: Batch, deadline_ns: int | None
) -> int:
    """Gives the time that cross traffic took to settle, by which it has put the deadline off."""
    with contextlib.ExitStack() as stack:
        connectors, user_lanes = [], dict[str, UserLanes]()
        for plan in batch.testbeds:
            log.show(f"building and checking the links of {len({c.whole.id for c in plan.cells}):,} cell(s)")
            testbed = stack.enter_context(Testbed(setup, plan))
            connectors.append(Connector.for_plan(testbed, plan.cells[0].stack in preflight.serial))
            user_lanes |= {
                cell.id: UserLanes(cell, connectors[-1], job, preflight.costs[cell.exchange])
                for cell in plan.cells
                if cell.users
            }
            link_checks.check_before_use(testbed, preflight.costs, job.experiment.tolerance_ns, log)
        renewal = stack.enter_context(Renewal(job, setup, log, preflight.recordings))
        return _Sweep(job, setup, log, preflight, connectors, user_lanes).measure(batch, renewal, deadline_ns)


class _Sweep:
    def __init__(
        self,
        job: Job,
        setup: Setup,
        log: PartLog,
        preflight: Preflight,
        connectors: list[Connector],
        user_lanes: dict[str, UserLanes],
    ) -> None:
        self._job, self._setup, self._log, self._preflight = job, setup, log, preflight
        self._connectors, self._user_lanes = connectors, user_lanes
        self._connector_of = {
            cell.id: connector for connector in connectors for cell in connector.testbed.plan.cells
        }
        self._loads: dict[Scheduler, BackgroundLoad] = {}
        self._groups: dict[Scheduler, Group] = {}

    def measure(self, batch: Batch, renewal: Renewal, deadline_ns: int | None) -> int:
        def renew(scheduler: Scheduler) -> None:
            for ready in renewal.renew_if_due(scheduler.cells):
                ready.requests = self._ready(ready.cell).requests

        setup, log = self._setup, self._log
        schedulers = [scheduler for group in batch.groups if (scheduler := self._scheduler(group))]
        with contextlib.ExitStack() as stack:
            # Only now, so that the controls' times alone are without its cost.
            settling_ns = self._start_cross_traffic(stack) if schedulers else 0
            stack.enter_context(log.checking(lambda: self._checks(schedulers)))
            deadline_ns = deadline_ns and deadline_ns + settling_ns
            for scheduler in take_turns(schedulers, setup.rng, setup.host.now_ns, deadline_ns):
                self._set_priority(self._groups[scheduler])
                run_slice(scheduler, self._connectors, setup, log, self._loads.get(scheduler), renew)
        for scheduler in schedulers:
            conclude(scheduler, log)
        return settling_ns

    def _start_cross_traffic(self, stack: contextlib.ExitStack) -> int:
        testbeds = (connector.testbed for connector in self._connectors)
        loaded = [
            each.network for each in testbeds if any(plan.is_common for plan in each.plan.lanes.values())
        ]
        began_ns = self._setup.host.now_ns()
        running = [stack.enter_context(network.cross_traffic()) for network in loaded]
        for each in running:
            self._log.show("waiting for the cross traffic to settle")
            each.settle()
        return self._setup.host.now_ns() - began_ns

    def _checks(self, schedulers: list[Scheduler]) -> list[Check]:
        checks = [check for scheduler in schedulers for check in control_checks(scheduler)]
        checks += [load.check() for scheduler, load in self._loads.items() if scheduler.valid_attempts]
        checks += [check for lanes in self._user_lanes.values() for check in lanes.checks()]
        for connector in self._connectors:
            checks += [
                *link_checks.check_losses(connector.testbed),
                link_checks.check_stack(connector.testbed),
            ]
        return checks

    def _set_priority(self, group: Group) -> bool:
        """The same for its calibration as for its sweep. Gives whether that is real time."""
        testbeds = {self._connector_of[cell.id].testbed for cell in group.cells}
        pids = [pid for testbed in testbeds for pid in testbed.pids()]
        return self._setup.host.set_real_time(pids, group.is_real_time)

    def _ready(self, cell: Cell) -> ReadyCell:
        connector = self._connector_of[cell.id]
        if cell.mode == "live":
            scaling = scaling_of(cell, "client", self._setup.workspace)
            ready = replace(connector.live(cell, connector.lanes(cell.id)), scaling=scaling)
        else:
            ready = connector.replay(cell, connector.lanes(cell.id), self._preflight.recordings.scripts(cell))
        if lanes := self._user_lanes.get(cell.id):
            ready.visits, ready.note = lanes.visits, lanes.note
        return connector.on_own_path(ready, self._preflight.costs[cell.exchange].loss_free_ns(cell))

    def _control(self, connector: Connector, handshake: Exchange, mode: Mode) -> ReadyCell:
        lanes, cost = connector.testbed.plan.lanes[CONTROL], self._preflight.costs[handshake]
        cell = Cell.making(
            handshake,
            link=lanes.link,
            tcp=lanes.tcp,
            mode=mode,
            timeout_ns=_CONTROL_TIMEOUT_NS + 10 * max(*cost.compute_ns, cost.longest_ns),
        )
        if mode == "live":
            return connector.live(cell, connector.lanes(CONTROL))
        # Always the same recording, so that only the machine can change its time.
        return connector.replay(cell, connector.lanes(CONTROL), self._preflight.recordings.scripts(cell)[:1])

    def _calibrate(self, group: Group) -> dict[ReadyCell, Calibration]:
        by_control = group_by(
            self._log.not_stopped(group.cells),
            lambda cell: (self._connector_of[cell.id], cell.exchange.handshake, cell.control_mode),
        )
        cells = {self._control(*key): alike for key, alike in by_control.items()}
        costs, tolerance_ns = self._preflight.costs, self._job.experiment.tolerance_ns
        compute_ns = {c: costs[c.cell.exchange].compute_ns if c.cell.mode == "live" else [0] for c in cells}
        self._log.add_setting("groups", {"cells": len(group.cells), "real_time": self._set_priority(group)})
        alone = time_alone(compute_ns, tolerance_ns, self._setup, self._log)
        for control in cells.keys() - alone.keys():
            self._log.stop_for_noise(cells[control], "its handshakes were uneven even when measured alone")
        return {
            control: Calibration.of(times, tolerance_ns, group.cpu_ns, [cell.id for cell in cells[control]])
            for control, times in alone.items()
        }

    def _scheduler(self, group: Group) -> Scheduler | None:
        if not (controls := self._calibrate(group)):
            return None
        cells = self._log.not_stopped(group.cells)
        pacer, ready = Pacer(group.first_per_s, group.highest_per_s), list(map(self._ready, cells))
        if group.loads_pages:
            turns = Turns()
            for each in (*ready, *controls):
                each.lanes = TurnPool(each.lanes, turns, leaves=0 if each in controls else CONTROLS_PER_PAGE)
        scheduler = scheduler_for(self._job, self._setup, ready, controls, pacer)
        self._groups[scheduler] = group
        first, costs = cells[0], self._preflight.costs
        connector = self._connector_of[first.id]
        steps_ns = {each: costs[each.cell.exchange.handshake].steps_ns for each in (*ready, *controls)}
        if first.mode == "live" and not group.loads_pages and max(map(sum, steps_ns.values())) > HEAVY_NS:
            scheduler.diary = Diary(steps_ns, connector.testbed.plan.workers)
        if first.workload.load_pct:
            load = ReadyCell(
                first, connector.lanes(LOAD), [connector.requests(first).load], connector.testbed.clients
            )
            server_ns = costs[first.exchange].server_compute_ns
            self._loads[scheduler] = BackgroundLoad(
                scheduler, load, connector.server, connector.testbed.plan.workers, server_ns, self._setup.rng
            )
        return scheduler
