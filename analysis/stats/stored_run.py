"""A run's results, read from its directory."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from pqtestbed.analysis.data.reading import Gathered, announce, gather
from pqtestbed.analysis.stats.estimators import estimate_directly, estimate_together
from pqtestbed.analysis.stats.results import Result, stall_ms, without_loss
from pqtestbed.errors import InputError
from pqtestbed.model import NS_PER_MS, Cell, Estimator, Metric, content_id
from pqtestbed.pooling.families import family_id, why_direct
from pqtestbed.store.evidence import StatesAsRead
from pqtestbed.store.manifest import cells_of, read_manifest, statistics_of, tolerance_ms_of


class StoredRun:
    """A run's manifest, and its results, which are read when first asked for.

    `metric` and `estimator` replace those of its experiment.
    """

    def __init__(self, path: Path, metric: Metric | None = None, estimator: Estimator | None = None) -> None:
        self.path = path
        self.manifest = read_manifest(path)
        self.damaged: list[str] = []
        self._cells = dict(zip(self.manifest["cells"], cells_of(self.manifest), strict=True))
        own = statistics_of(self.manifest)
        self.statistics = own._replace(metric=metric or own.metric, estimator=estimator or own.estimator)
        for reason in filter(None, (cell.why_not_timed(metric) for cell in self._cells.values())):
            raise InputError(f"{path}: has no metric {metric}: {reason}")

    @cached_property
    def results(self) -> list[Result]:
        """In the experiment's order, and without the loss rates that it added."""
        states = StatesAsRead(self.manifest)
        results = self._read(states)
        if self.statistics.estimator == "pooled":
            self._pool([r for r in results if states.can_be_pooled(_id(r), r.cell, r.gathered.parts)])
        for result in results:
            result.distributions = result.distributions or estimate_directly(
                result.gathered, _compute_ms(result)
            )
            result.gathered.forget_rows()
        results = [result for result in results if not result.entry.get("added")]
        _set_stall_thresholds(results)
        _tell_edited_files_apart(results)
        announce(self.damaged)
        return results

    def _read(self, states: StatesAsRead) -> list[Result]:
        manifest, statistics, results = self.manifest, self.statistics, []
        last_backend = manifest["parts"][-1]["backend"] if manifest["parts"] else None
        gathered_by_cell = gather(self.path, manifest["parts"], self._cells, statistics, self.damaged)
        for name, backends in gathered_by_cell.items():
            cell, entry = self._cells[name], manifest["cells"][name]
            recording = manifest["recordings"].get(entry.get("recording", ""))
            backends = backends or {last_backend: Gathered(cell, statistics)}
            attempts = {backend: len(each.times(each.column)) for backend, each in backends.items()}
            for backend, gathered in backends.items():
                columns = {**cell.columns(), "cell": name, "backend": backend, "run": manifest["name"]}
                standing = states.of(name, cell, sum(attempts.values()), gathered.parts)
                results.append(
                    Result(
                        cell, columns, entry, recording, statistics, gathered, attempts[backend], *standing
                    )
                )
        return results

    def _pool(self, results: Sequence[Result]) -> None:
        families: dict[object, list[Result]] = defaultdict(list)
        for result in results:
            result.why_direct = why_direct(result.cell)
            if not result.why_direct:
                families[family_id(result.cell), result.columns["backend"]].append(result)
        for family in families.values():
            gathered = [result.gathered for result in family]
            found = estimate_together(gathered, self.statistics.percentiles, tolerance_ms_of(self.manifest))
            for at, result in enumerate(family):
                if isinstance(found, str):
                    result.why_direct = found
                else:
                    result.distributions = found[at]
                    result.gathered.forget_rows()


def side_by_side(runs: Sequence[StoredRun]) -> list[Result]:
    """The results of several runs, each under its own name in the `run` column."""
    if len({run.statistics.metric for run in runs}) > 1:
        metrics = ", ".join(f"{run.path} by {run.statistics.metric or 'its workload'}" for run in runs)
        raise InputError(f"these runs are timed differently ({metrics}); choose one with --metric")
    return [
        replace(result, columns={**result.columns, "run": name})
        for run, name in zip(runs, run_names(runs), strict=True)
        for result in run.results
    ]


def run_names(runs: Sequence[StoredRun]) -> list[str]:
    for names in ([run.manifest["name"] for run in runs], [run.path.resolve().name for run in runs]):
        if len(set(names)) == len(runs):
            return names
    return [f"{name} ({number})" for number, name in enumerate(names, 1)]


def _id(result: Result) -> str:
    return str(result.columns["cell"])


def _compute_ms(result: Result) -> float:
    if not (recording := result.recording):
        return 0
    client, server = result.slowdowns.values()
    return client * recording["client_compute_ms"] + server * recording["server_compute_ms"]


def _tell_edited_files_apart(results: list[Result]) -> None:
    """Cells that differ only in a file's content would have the same columns."""
    digests: dict[str, Callable[[Cell], str | None]] = {
        "client_device": lambda cell: cell.client.device_digest,
        "server_device": lambda cell: cell.server.device_digest,
        "server_nginx": lambda cell: cell.server.nginx_digest,
        "client_command": lambda cell: cell.client.command.digest if cell.client.command else None,
        "server_command": lambda cell: cell.server.command.digest if cell.server.command else None,
        "certificate": lambda cell: cell.suite.certificate.digest if cell.suite.certificate else None,
        "like": lambda cell: cell.suite.like.digest if cell.suite.like else None,
        "target": lambda cell: cell.target.ca_digest if cell.target else None,
    }
    for column, digest_of in digests.items():
        versions = Counter(name for name, _ in {(r.columns[column], digest_of(r.cell)) for r in results})
        for result in results:
            if versions[name := result.columns[column]] > 1 and (digest := digest_of(result.cell)):
                result.columns[column] = f"{name} ({digest})"


def _set_stall_thresholds(results: list[Result]) -> None:
    """Compare each cell with the undelayed time of the cells that differ from it only in loss."""
    families: dict[object, list[Result]] = defaultdict(list)
    for result in results:
        if (
            len(times := result.times())
            and math.isfinite(times[0])
            and not result.cell.workload.is_throughput
        ):
            families[content_id(without_loss(result.cell)), result.columns["backend"]].append(result)
    for family in families.values():
        first = family[0]
        jitter_ms = first.cell.link.jitter_ns / NS_PER_MS
        medians = [result.percentile(50).value for result in family if result.cell.is_loss_free]
        # Four one-way trips can each be early or late by the jitter.
        if medians and math.isfinite(medians[0]):
            undelayed_ms = medians[0] + 4 * jitter_ms
        else:
            undelayed_ms = min(float(result.times()[0]) for result in family) + 8 * jitter_ms
        for result in family:
            result.stalled_over_ms = undelayed_ms + stall_ms(first.rtt_ms, undelayed_ms)
