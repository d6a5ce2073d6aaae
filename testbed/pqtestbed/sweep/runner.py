"""Runs an experiment into a directory, measuring only what is not stored there yet."""

import contextlib
import random
from collections.abc import Sequence
from pathlib import Path

from pqtestbed.errors import Error
from pqtestbed.model import NS_PER_S, Cell, Experiment
from pqtestbed.sweep import part
from pqtestbed.sweep.estimate import DEFAULT_TARGET_RATE
from pqtestbed.sweep.job import Job, RequestedBackend
from pqtestbed.sweep.ledger import Ledger
from pqtestbed.sweep.progress import Progress


def run_experiment(
    experiment: Experiment,
    run_dir: Path,
    *,
    backend: RequestedBackend = "auto",
    scheduler: str | None = None,
    target_rate_per_s: float = DEFAULT_TARGET_RATE,
) -> bool:
    """Give whether every cell ended well. The manifest has the reason for any that did not."""
    with Progress() as progress, Ledger(run_dir, experiment, progress) as ledger:

        def make_job(cells: Sequence[Cell], number: int = 0) -> Job:
            ledger.reopen(list(cells))
            # Another seed for every part, or a resumed run would lose the same packets again.
            seed = f"{ledger.manifest['seed']}/{len(ledger.manifest['parts'])}/{number}"
            return Job(
                cells=tuple(cells),
                wanted={cell.id: ledger.missing_samples(cell) for cell in cells}
                if experiment.samples
                else {},
                budget_ns=ledger.budget_left_ns(),
                seed=random.Random(seed).getrandbits(31),
                epoch_s=ledger.epoch_s,
                backend=backend,
                providers=experiment.providers,
                tolerance_ns=experiment.tolerance_ns,
                target_rate_per_s=target_rate_per_s,
                throughput={c.id: found for c in cells if (found := ledger.entry(c).get("throughput"))},
            )

        cells = ledger.unfinished()
        _announce(cells, experiment, ledger, progress)
        earlier_parts = len(ledger.manifest["parts"])
        try:
            if cells and scheduler:
                from pqtestbed.sweep.cluster import measure_on_cluster

                measure_on_cluster(scheduler, cells, make_job, ledger)
            elif cells:
                part.measure(make_job(cells), ledger)
        except BaseException:
            # A run that was refused before it began leaves the directory as it was.
            if len(ledger.manifest["parts"]) > earlier_parts:
                with contextlib.suppress(OSError, Error):
                    ledger.settle()
            raise
        ledger.settle()
        return all(ledger.entry(cell)["state"] == "ok" for cell in experiment.cells)


def _announce(cells: Sequence[Cell], experiment: Experiment, ledger: Ledger, progress: Progress) -> None:
    total = sum(
        cell.workload.repeats if cell.workload.kind == "throughput" else ledger.missing_samples(cell)
        for cell in cells
    )
    progress.expect(total, (ledger.budget_left_ns() or 0) / NS_PER_S)
    if ledger.manifest["parts"]:
        progress.say(
            f"resuming {ledger.run_dir}: {len(cells):,} of {len(experiment.cells):,} cells need more"
        )
