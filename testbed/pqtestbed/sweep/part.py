"""Measures one host's share of a run."""

import contextlib
import functools
import hashlib
import math
import os
import platform
import random
import secrets
import socket
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pqtestbed import __version__
from pqtestbed.clients.primitives import device_slowdown
from pqtestbed.errors import UnsupportedError
from pqtestbed.model import Backend, Cell, Pace, Suite
from pqtestbed.netns import choose_backend
from pqtestbed.store.manifest import Part
from pqtestbed.sweep import flights
from pqtestbed.sweep.job import Job, Sink, split_by_link
from pqtestbed.sweep.journal import Journal
from pqtestbed.sweep.recording import Exchange, MismatchError, Recorded, open_recorder
from pqtestbed.sweep.rig import Slowdowns, Stock
from pqtestbed.sweep.sampling import Sampling
from pqtestbed.sweep.targets import measure_targets
from pqtestbed.sweep.throughput import measure_throughput
from pqtestbed.sweep.workshop import Workshop

_TAKES = {"live": 15, "replay": 60}
# What one network has lanes for.
_CELLS_PER_BATCH = 1500


def measure(job: Job, sink: Sink) -> None:
    backend = None
    if job.cells[0].target is None:
        backend, why = choose_backend(job.backend, {cell.link for cell in job.cells})
        sink.say(f"back end: {backend} ({why})")
    with Workshop(job.cells, job.providers) as workshop:
        journal = Journal(_describe(job, workshop, backend or "real"), sink, job.epoch_s)
        journal.save_part()
        deadline_ns = None if job.budget_ns is None else time.monotonic_ns() + job.budget_ns
        try:
            if backend:
                _measure_emulated(job, workshop, backend, journal, deadline_ns)
            else:
                measure_targets(job, workshop, journal, deadline_ns)
            journal.store_all()
        except BaseException:
            # The first error is the one to report. With a full disk, these fail too.
            with contextlib.suppress(OSError):
                journal.store_safe()
                journal.save_part()
            raise
        journal.save_part()


def _measure_emulated(
    job: Job, workshop: Workshop, backend: Backend, journal: Journal, deadline_ns: int | None
) -> None:
    cells, recorded = _preflight(job.cells, workshop, backend, journal)
    stock = Stock(
        workshop, backend, random.Random(job.seed), recorded, _slowdowns(cells, workshop, journal.sink)
    )
    timed = [cell for cell in cells if cell.workload.kind != "throughput"]
    batches = [
        batch[first : first + 2 * _CELLS_PER_BATCH]
        for batch in split_by_link(timed, math.ceil(len(timed) / _CELLS_PER_BATCH))
        for first in range(0, len(batch), 2 * _CELLS_PER_BATCH)
    ]
    for done, batch in enumerate(batches):
        now_ns = time.monotonic_ns()
        share_ends_ns = deadline_ns and now_ns + (deadline_ns - now_ns) // (len(batches) - done)
        Sampling(job, stock, journal, batch).measure(share_ends_ns)
    journal.store_all()

    measure_throughput(job, stock, journal, [cell for cell in cells if cell.workload.kind == "throughput"])


def _preflight(
    cells: Sequence[Cell], workshop: Workshop, backend: Backend, journal: Journal
) -> tuple[list[Cell], dict[Exchange, Recorded]]:
    """Record every exchange, and the bare handshake that its control lane makes. Give the cells that work."""
    most_takes = max(_TAKES[cell.mode] for cell in cells)
    recorded: dict[Exchange, Recorded] = {}
    refused: dict[Exchange, UnsupportedError] = {}
    working = []
    with open_recorder(workshop, backend) as recorder:
        for cell in cells:
            own = Exchange.of(cell)
            try:
                for exchange in (Exchange(own.suite), own):
                    if exchange in refused:
                        raise refused[exchange]
                    if exchange not in recorded:
                        journal.report(f"preflight of {cell.suite.label}")
                        recorded[exchange] = recorder.record(exchange, most_takes)
                        journal.sink.put_recording(exchange.key, flights.summarise(recorded[exchange].takes))
            except UnsupportedError as error:
                refused[exchange] = error
                state = "invalid" if isinstance(error, MismatchError) else "unsupported"
                journal.sink.update_cell(cell.id, {"state": state, "reason": str(error)})
            else:
                journal.sink.update_cell(cell.id, {"recording": own.key})
                working.append(cell)
    return working, recorded


def _slowdowns(cells: Sequence[Cell], workshop: Workshop, sink: Sink) -> dict[str, Slowdowns]:
    @functools.cache
    def factor(pace: Pace, suite: Suite, side: Literal["client", "server"]) -> float:
        if pace.device is None:
            return pace.slowdown
        return device_slowdown(workshop.toolchain, pace.device, suite, side, workshop.providers)

    slowdowns = {}
    for cell in cells:
        if (cell.client, cell.server) != (Pace(), Pace()):
            client, server = (
                factor(cell.client, cell.suite, "client"),
                factor(cell.server, cell.suite, "server"),
            )
            slowdowns[cell.id] = (client, server)
            sink.update_cell(cell.id, {"slowdown": {"client": client, "server": server}})
    return slowdowns


def _describe(job: Job, workshop: Workshop, backend: str) -> Part:
    providers = [hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12] for path in job.providers]
    return Part(
        id=secrets.token_hex(4),
        host=socket.gethostname(),
        started=datetime.now(UTC).isoformat(timespec="milliseconds"),
        duration_s=0,
        kernel=platform.release(),
        cpu=_cpu_model(),
        cores=len(os.sched_getaffinity(0)),
        backend=backend,
        toolchain="+".join([workshop.toolchain.fingerprint, *providers]),
        versions={"pqtestbed": __version__, **workshop.toolchain.versions},
        settings={"seed": job.seed, "tolerance_ms": job.tolerance_ns / 1e6},
        checks=[],
    )


def _cpu_model() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()
