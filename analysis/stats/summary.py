"""The summary: one row for each cell and back end."""

import statistics as moments
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pqtestbed.analysis import wording
from pqtestbed.analysis.stats import axes
from pqtestbed.analysis.stats.results import Result
from pqtestbed.errors import InputError
from pqtestbed.model import FIXED_PERCENTILES, ColumnValue, shown_columns
from pqtestbed.store.manifest import Throughput
from pqtestbed.store.reading import COUNTS, PAGE_COUNTS


def summarise(results: Sequence[Result], also: Iterable[float] = ()) -> pd.DataFrame:
    percentiles = percentiles_of(results, also)
    pooled = any(result.statistics.estimator == "pooled" for result in results)
    metric = any(result.statistics.metric for result in results)
    unfinished = any(result.gathered.unfinished for result in results)
    names = identifying_columns(results)
    first_byte = any(len(result.times("first_byte_ms")) for result in results)
    pages = any(result.cell.workload.har for result in results)
    target = any(result.cell.rtt_column for result in results)
    throughput = not all(result.has_times for result in results)
    rows = []
    for result in results:
        row = {name: result.columns[name] for name in names}
        row |= {"n": result.attempts, "failed": result.failed, "valid": result.valid}
        row["stalled_pct"] = result.stalled_share().value
        row |= percentile_columns(result, percentiles)
        row |= result.population_columns()
        if first_byte:
            row |= percentile_columns(result, percentiles, "first_byte_ms")
        if pages:
            row |= percentile_columns(result, percentiles, "first_paint_ms")
        for name in (*COUNTS, *PAGE_COUNTS) if pages else COUNTS:
            row[name] = result.gathered.median_count(name) if result.has_figures else None
        if target:
            row["rtt_seen_ms"] = result.rtt_ms if result.cell.rtt_column else None
        if throughput:
            row |= throughput_columns(result.throughput)
        row["stalled_over_ms"] = result.stalled_over_ms
        row["on_step"] = " ".join(f"p{q:g}" for q in percentiles if result.on_step(q))
        row |= {"disturbed": result.gathered.disturbed, "state": result.state, "reason": result.reason}
        row |= {"estimator": result.estimator, "effective_n": result.effective_n}
        if pooled:
            row |= {f"effective_n_p{q:g}": int(result.distribution().effective(q)) for q in percentiles}
            row["why_direct"] = result.why_direct
        if unfinished:
            row["unfinished"] = result.gathered.unfinished
        if metric:
            row["metric"] = result.time_column.removesuffix("_ms")
        rows.append(row)
    return pd.DataFrame(rows)


def with_column(
    results: Sequence[Result], name: str | None, percentiles: Iterable[float]
) -> Sequence[Result]:
    """If `name` is a measured column of the summary: copies of the results with that among their own."""
    if name is None or axes.is_axis(name):
        return results
    numbers = summarise(results, percentiles).apply(pd.to_numeric, errors="coerce").select_dtypes("number")
    if name not in numbers or not np.isfinite(numbers[name]).any():
        raise InputError(f"x: {axes.unknown(name, numbers.dropna(axis=1, how='all').columns)}")
    placed = [
        replace(result, columns=result.columns | {name: float(value)})
        for result, value in zip(results, numbers[name], strict=True)
        if np.isfinite(value)
    ]
    if len(placed) < len(results):
        wording.announce([f"not drawn: {wording.count(len(results) - len(placed), 'cell')} without {name}"])
    return placed


def percentiles_of(results: Sequence[Result], also: Iterable[float] = ()) -> list[float]:
    """The fixed ones, those that the runs asked for, and `also` these."""
    asked = {q for result in results for q in result.statistics.percentiles}
    return sorted({*FIXED_PERCENTILES, *asked, *also})


def identifying_columns(results: Sequence[Result]) -> list[str]:
    names = [*shown_columns([result.cell for result in results]), "backend"]
    names = [name for name in names if not all(name in result.cell.drawn for result in results)]
    if any(result.generation for result in results):
        names.append("earlier")
    return ["run", *names] if len(axes.values_of(results, "run")) > 1 else names


def percentile_columns(
    result: Result, percentiles: Iterable[float], column: str | None = None
) -> dict[str, ColumnValue]:
    prefix = column.removesuffix("ms") if column else ""
    return {
        f"{prefix}p{q:g}{end}_ms": time_ms
        for q in percentiles
        for end, time_ms in zip(("", "_low", "_high"), result.percentile(q, column), strict=True)
    }


def throughput_columns(found: Throughput | None) -> dict[str, ColumnValue]:
    repeats = found["repeats_per_s"] if found else []
    return {
        "connections_per_s": found["connections_per_s"] if found else None,
        "connections_per_s_sd": moments.stdev(repeats) if len(repeats) > 1 else None,
        "server_cpu_pct": found["server_cpu_pct"] if found else None,
        "server_cpu_ms_per_connection": found["server_cpu_ms_per_connection"] if found else None,
        "limit": found["limit"] if found else None,
        "basis": found["basis"] if found else None,
    }
