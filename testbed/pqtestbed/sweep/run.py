"""Runs an experiment into a directory, measuring only what is not stored there yet."""

import contextlib
import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pqtestbed.config.portable import PortableExperiment
from pqtestbed.errors import Error
from pqtestbed.model import NS_PER_S, Cell, Experiment, RequestedBackend
from pqtestbed.pooling.families import why_direct
from pqtestbed.progress import Progress
from pqtestbed.store.run_directory import RunDirectory
from pqtestbed.sweep import part
from pqtestbed.sweep.host import Host
from pqtestbed.sweep.job import Job
from pqtestbed.sweep.plan.estimate import DEFAULT_TARGET_RATE


def run_experiment(
    experiment: Experiment,
    run_dir: Path,
    *,
    backend: RequestedBackend = "auto",
    scheduler: str | None = None,
    target_rate_per_s: float = DEFAULT_TARGET_RATE,
    host: Host | None = None,
) -> bool:
    """Give whether every cell ended well. The manifest has the reason for any that did not."""
    host = host or Host()
    portable = PortableExperiment(experiment)
    kernel = None if scheduler else host.kernel
    with Progress() as progress, RunDirectory(run_dir, experiment, kernel, progress.say) as directory:

        def make_job(cells: Sequence[Cell], number: int = 0) -> Job:
            directory.begin_measuring(cells)
            # Another seed for every part, or a resumed run would lose the same packets again.
            seed = f"{directory.manifest['seed']}/{len(directory.manifest['parts'])}/{number}"
            pooled = directory.pooled_attempts(cells)
            return Job(
                cells=tuple(cells),
                links=frozenset(cell.link for cell in experiment.cells),
                wanted={
                    cell.id: directory.missing_samples(cell)
                    for cell in cells
                    if experiment.budget_ns is None and cell not in pooled
                },
                budget_ns=directory.budget_left_ns(),
                seed=random.Random(seed).getrandbits(31),
                epoch_s=directory.first_started_s or host.unix_s(),
                backend=backend,
                providers=experiment.providers,
                compresses=experiment.compresses,
                tolerance_ns=experiment.tolerance_ns,
                target_rate_per_s=target_rate_per_s,
                statistics=experiment.statistics,
                pooled=pooled,
                added=directory.added,
                effective_samples=experiment.effective_samples,
                throughput={c.id: found for c in cells if (found := directory.entry(c).get("throughput"))},
            )

        def conclude() -> None:
            directory.end_measuring()
            portable.save(directory.manifest["seed"], run_dir, progress.say)

        cells = directory.unfinished()
        _announce(cells, experiment, directory, progress)
        earlier_parts = len(directory.manifest["parts"])
        try:
            if cells and scheduler:
                from pqtestbed.sweep.dask import measure_on_cluster

                measure_on_cluster(scheduler, cells, make_job, directory, progress)
            elif cells:
                part.measure(make_job(cells), directory, progress, host)
        except BaseException:
            # A run that was refused before it began leaves the directory as it was.
            if len(directory.manifest["parts"]) > earlier_parts:
                with contextlib.suppress(OSError, Error):
                    conclude()
            raise
        conclude()
        return all(directory.entry(cell)["state"] == "ok" for cell in experiment.cells)


def _announce(
    cells: Sequence[Cell], experiment: Experiment, directory: RunDirectory, progress: Progress
) -> None:
    pooled = directory.pooled_attempts(cells)
    total = sum(
        cell.workload.repeats if cell.workload.is_throughput else directory.missing_samples(cell)
        for cell in cells
        if cell not in pooled
    )
    if experiment.estimator == "pooled":
        for reason, count in Counter(filter(None, map(why_direct, cells))).items():
            progress.say(
                f"note: {count:,} of {len(experiment.cells):,} cells are estimated directly: {reason}"
            )
    progress.expect(total, (directory.budget_left_ns() or 0) / NS_PER_S)
    if directory.manifest["parts"]:
        short = sum(cell.id not in directory.added for cell in cells)
        progress.say(f"resuming {directory.run_dir}: {short:,} of {len(experiment.cells):,} cells need more")
