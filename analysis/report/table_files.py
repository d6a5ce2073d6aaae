"""Which tables a run gets, and their files."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from pqtestbed.analysis.report import tables, users
from pqtestbed.analysis.report.export import frame_csv
from pqtestbed.analysis.report.latex import latex
from pqtestbed.analysis.report.server_table import server_table
from pqtestbed.analysis.report.table import Table
from pqtestbed.analysis.stats import comparison
from pqtestbed.analysis.stats.causes import split
from pqtestbed.analysis.stats.comparison import Baseline, Comparison
from pqtestbed.analysis.stats.population import Population, population_frame
from pqtestbed.analysis.stats.results import Result
from pqtestbed.analysis.stats.summary import summarise


class Listed(NamedTuple):
    """`frame` is its CSV file, where that has more than the table shows."""

    name: str
    title: str
    table: Table
    frame: pd.DataFrame | None = None

    def files(self) -> dict[str, bytes]:
        return {
            f"{self.name}.csv": frame_csv(self.table.frame() if self.frame is None else self.frame),
            f"{self.name}.md": self.table.markdown().encode(),
            f"{self.name}.tex": latex(self.table).encode(),
        }


def of_cells(
    results: Sequence[Result],
    comparisons: Sequence[Comparison],
    wanted: Sequence[float],
    columns: Sequence[str],
) -> Iterator[Listed]:
    if capacities := server_table(results):
        yield Listed("server", "Server capacity", capacities)
    yield from _differences("differences", "Differences from", comparisons, wanted)
    yield from _differences("effect", "Changes from", comparison.of_settings(results), wanted)
    if splits := [found for each in comparisons[-1:] for pair in each.pairs if (found := split(pair))]:
        yield Listed("causes", "Causes of the loss-free differences", tables.causes(comparisons[-1], splits))
    cells = (
        tables.of_columns(results, columns, wanted)
        if columns
        else tables.overview(results, percentiles=wanted)
    )
    yield Listed("cells", "Every cell", cells, summarise(results, wanted))


def of_users(everyone: Sequence[Population], baseline: Baseline, wanted: Sequence[float]) -> Iterator[Listed]:
    yield Listed(
        "population", "All users", users.overview(everyone, wanted), population_frame(everyone, wanted)
    )
    if comparison.is_of_a_link(baseline):
        return
    compared = (comparison.main_comparisons(everyone, baseline) or comparison.of_settings(everyone))[:1]
    yield from _differences("population-differences", "All users' differences from", compared, wanted)


def _differences(
    name: str, title: str, comparisons: Sequence[Comparison], wanted: Sequence[float]
) -> Iterator[Listed]:
    for number, each in enumerate(comparisons, 1):
        frame = comparison.comparison_frame(each, wanted)
        file_name = f"{name}-{number}" if number > 1 else name
        yield Listed(file_name, f"{title} {each.name}", tables.differences(each, wanted), frame)
