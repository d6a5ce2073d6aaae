"""Times handshakes and fetches with real servers, from the host's own network and at a modest rate."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace

from pqtestbed.algorithms.hints import target_hint
from pqtestbed.clients.base import SettingsError
from pqtestbed.errors import InputError, UnsupportedError
from pqtestbed.model import NS_PER_MS, NS_PER_S, Cell, Stack, Suite, group_by
from pqtestbed.replay.script import Scripts
from pqtestbed.servers.remote import Remote
from pqtestbed.store.manifest import Stop
from pqtestbed.sweep.calibration import time_alone
from pqtestbed.sweep.connector import Connector
from pqtestbed.sweep.job import Job
from pqtestbed.sweep.part_log import PartLog
from pqtestbed.sweep.plan import TestbedPlan
from pqtestbed.sweep.plan.guessed_cost import guess_cost
from pqtestbed.sweep.scaling import scaling_of
from pqtestbed.sweep.scheduling.attempts import ReadyCell
from pqtestbed.sweep.scheduling.controls import Calibration
from pqtestbed.sweep.scheduling.lane_pool import LanePool, TargetPool
from pqtestbed.sweep.scheduling.pacer import Pacer
from pqtestbed.sweep.scheduling.time_slices import take_turns
from pqtestbed.sweep.testbed import LOOPBACK, Setup, Testbed
from pqtestbed.sweep.workloads.sampling import conclude, control_checks, run_slice, scheduler_for

# A real network has no loss-free twin. The control is a short wait over loopback instead: it shows
# whether this machine keeps the client from noting the time, and nothing about the network or the server.
_CONTROL_SCRIPTS = Scripts("w64 r64 h", f"r64 c{5 * NS_PER_MS} w64")
_CONTROL_CELL = Cell(suite=Suite("none", ("none",), name="loopback"), mode="replay", timeout_ns=NS_PER_S)
# Slots in which to place starts: enough for a window's controls in about a second.
_FEWEST_SLOTS_PER_S = 75
# More outlasts the first congestion window, and may fill the path.
_FEW_BYTES = 15_000


def measure_targets(job: Job, setup: Setup, log: PartLog, deadline_ns: int | None) -> None:
    with contextlib.ExitStack() as stack:
        remote, connectors = Remote(job.cells), {}
        for kind, alike in group_by(job.cells, lambda cell: cell.stack).items():
            connectors[kind] = Connector(stack.enter_context(Testbed(setup, TestbedPlan(alike))), remote)
        addresses = remote.addresses
        cells = _ready_cells(job, connectors, addresses, log)
        if not cells:
            return
        log.settings |= {
            "addresses": addresses,
            "target_rate_per_s": job.target_rate_per_s,
            "one_at_a_time": cells[0].lanes.exclusive,
        }
        control = connectors[kind].replay(_CONTROL_CELL, LanePool([LOOPBACK]), [_CONTROL_SCRIPTS])
        alone = time_alone({control: [0]}, job.experiment.tolerance_ns, setup, log)
        if not alone:
            log.stop_for_noise([ready.cell for ready in cells], "this machine's own timing was uneven")
            return
        slots_per_s = max(_FEWEST_SLOTS_PER_S, 3 * job.target_rate_per_s * len(addresses))
        ids = [ready.cell.id for ready in cells]
        calibration = Calibration.of(alone[control], job.experiment.tolerance_ns, 0, ids)
        scheduler = scheduler_for(job, setup, cells, {control: calibration}, Pacer(slots_per_s, slots_per_s))
        with log.checking(lambda: control_checks(scheduler)):
            for _ in take_turns([scheduler], setup.rng, setup.host.now_ns, deadline_ns):
                run_slice(scheduler, list(connectors.values()), setup, log)
        conclude(scheduler, log)
        for ready in scheduler.watchdog.never_succeeded():
            if hint := target_hint(ready.cell.suite.kex):
                log.say(f"{ready.cell.suite.label}: no handshake succeeded; {hint}")


def _ready_cells(
    job: Job, connectors: Mapping[Stack, Connector], addresses: Mapping[str, str], log: PartLog
) -> list[ReadyCell]:
    # Large flights would slow each other on the way to this machine, from whichever hosts they come.
    costs = (guess_cost(cell.exchange) for cell in job.cells)
    busy: set[str] | None = set() if any(c.bytes_up + c.bytes_down > _FEW_BYTES for c in costs) else None
    # Names of one address share its rate.
    pools = {
        each: TargetPool(each, round(NS_PER_S / job.target_rate_per_s), busy) for each in addresses.values()
    }
    cells = []
    for cell in job.cells:
        assert cell.target
        pool, connector = pools[addresses[cell.target.host]], connectors[cell.stack]
        try:
            scaling = scaling_of(cell, "client", connector.testbed.setup.workspace)
            cells.append(replace(connector.live(cell, pool), scaling=scaling))
        except UnsupportedError as error:
            if isinstance(error, SettingsError) and error.field == "ca_file":
                ca = connector.server.endpoint(cell).ca
                raise InputError(f"{ca}: holds no PEM certificate that OpenSSL can read") from None
            log.stop([cell], Stop(cause="unsupported", detail=str(error)))
        else:
            # Without a ticket no sample resumes, and each says so.
            connector.keep_ticket(cell, pool, cell.timeout_ns)
    return cells
