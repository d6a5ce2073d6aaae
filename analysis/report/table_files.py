"""Which tables a run gets, and their files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from pqtestbed.analysis.report import answer_table, provenance, tables, users
from pqtestbed.analysis.report.export import frame_csv
from pqtestbed.analysis.report.first_screen import FirstScreen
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
    # Whose code its figures come from. A paper has no other place for that.
    versions: Sequence[str] = ()

    def files(self) -> dict[str, bytes]:
        noted = replace(self.table, notes=[*self.table.notes, *self.versions])
        return {
            f"{self.name}.csv": frame_csv(self.table.frame() if self.frame is None else self.frame),
            f"{self.name}.md": noted.markdown().encode(),
            f"{self.name}.tex": latex(noted).encode(),
        }


def of_answer(screen: FirstScreen) -> Iterator[Listed]:
    if not (screen.answer and screen.table):
        return
    yield Listed("answer", "The answer", screen.table)
    if screen.answer.rows:
        yield Listed("ranking", "Every cost and remedy", answer_table.ranking(screen.answer))
    if (change := screen.answer.change) and change.pair.slowed and len(kinds := change.pair.slowed.by_trait):
        yield Listed("slowed", f"Whom {change.subject} slows", users.slowed(kinds), kinds)


def of_cells(
    results: Sequence[Result],
    comparisons: Sequence[Comparison],
    wanted: Sequence[float],
    columns: Sequence[str],
) -> Iterator[Listed]:
    if capacities := server_table(results):
        yield Listed("server", "Server capacity", capacities, versions=provenance.versions(results))
    yield from _differences("differences", "Differences from", comparisons, wanted)
    yield from _differences("effect", "Changes from", comparison.of_settings(results), wanted)
    if splits := [found for each in comparisons[-1:] for pair in each.pairs if (found := split(pair))]:
        yield Listed("causes", "Causes of the loss-free differences", tables.causes(comparisons[-1], splits))
    cells = (
        tables.of_columns(results, columns, wanted)
        if columns
        else tables.overview(results, percentiles=wanted)
    )
    yield Listed("cells", "Every cell", cells, summarise(results, wanted), provenance.versions(results))
    if algorithms := provenance.algorithms(results):
        yield Listed("algorithms", "Implementations and versions", algorithms)


def of_users(everyone: Sequence[Population], baseline: Baseline, wanted: Sequence[float]) -> Iterator[Listed]:
    yield Listed(
        "population",
        "All users",
        users.overview(everyone, wanted),
        population_frame(everyone, wanted),
        provenance.versions(everyone),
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
        versions = provenance.versions([side for pair in each.pairs for side in pair.sides])
        yield Listed(file_name, f"{title} {each.name}", tables.differences(each, wanted), frame, versions)
