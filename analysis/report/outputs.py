"""The files that a run ends with, and its closing table."""

import textwrap
from collections import Counter
from pathlib import Path

from pqtestbed.analysis import wording
from pqtestbed.analysis.report import findings, tables, users
from pqtestbed.analysis.report.lead import Lead
from pqtestbed.analysis.report.server_table import server_table
from pqtestbed.analysis.stats import axes
from pqtestbed.analysis.stats.labels import labelled
from pqtestbed.analysis.stats.population import populations
from pqtestbed.analysis.stats.results import Result, timed
from pqtestbed.analysis.stats.stored_run import StoredRun

_CLOSING_ROWS, _LINE_LENGTH = 24, 100


def write_outputs(run_dir: Path) -> None:
    """Write summary.csv, plots/, tables/ and report.html."""
    # Opening a run and reading its summary need no matplotlib.
    from pqtestbed.analysis.figures.gallery import Choices
    from pqtestbed.analysis.report.page import write_report

    run = StoredRun(run_dir)
    write_report([run], run_dir, Choices(percentiles=run.statistics.percentiles))


def print_summary(run_dir: Path) -> None:
    run = StoredRun(run_dir)
    results = labelled(run.results)
    everyone = populations(results)
    # A few cells out of many would only distract from the users' own table.
    if (cells := timed(results)) and not (everyone and len(cells) > _CLOSING_ROWS):
        shown = _thinned(cells)
        names = axes.find_axes(cells)
        only_suites = set(names) <= set(axes.SUITE_COLUMNS)
        print(tables.overview(shown, names, intervals=False, sizes=only_suites).text())
        if len(shown) < len(cells):
            print(f"These are {len(shown)} of {len(cells):,} cells.")
        print(*map(wording.printable, findings.remarks(cells)), "", sep="\n")
    if everyone:
        print(
            users.overview(everyone[:_CLOSING_ROWS], results[0].statistics.percentiles, False).text(),
            end="\n\n",
        )
    if capacities := server_table(results):
        print(capacities.text(), end="\n\n")
    if reasons := Counter((result.state, result.reason) for result in results if not result.valid):
        for (state, reason), count in reasons.items():
            print(wording.printable(f"{wording.count(count, 'cell')} {state}: {reason}".removesuffix(": ")))
        print()
    lead = Lead(results, everyone, None, run.statistics.percentiles, [run])
    print(*(textwrap.fill(sentence, _LINE_LENGTH) for sentence in lead.sentences()), "", sep="\n")
    for name, path in (("Report", "report.html"), ("Plots", "plots"), ("Summary", "summary.csv")):
        print(f"{name + ':':9}{wording.printable(str(run_dir / path))}")


def _thinned(results: list[Result]) -> list[Result]:
    """Keep the table short: by the first, middle and last x, then the first and last panel, then a cut."""
    layout = axes.choose_layout(results)
    if layout.x and len(results) > _CLOSING_ROWS:
        values = axes.values_of(results, layout.x)
        kept = {values[0], values[len(values) // 2], values[-1]}
        results = [result for result in results if result.columns[layout.x] in kept]
    panels = list(axes.grouped(results, layout.panels).values())
    if len(results) > _CLOSING_ROWS and len(panels) > 2:
        results = panels[0] + panels[-1]
    return results[: 2 * _CLOSING_ROWS]
