"""The files that a run ends with, and its closing table."""

from pathlib import Path

from pqtestbed.analysis import axes, tables, wording
from pqtestbed.analysis.results import Result, StoredRun

_CLOSING_ROWS = 24


def write_outputs(run_dir: Path) -> None:
    """Write summary.csv, plots/, tables/ and report.html."""
    # Opening a run and reading its summary need no matplotlib.
    from pqtestbed.analysis.figures.gallery import Choices
    from pqtestbed.analysis.report import write_report

    write_report([StoredRun(run_dir)], run_dir, Choices())


def print_summary(run_dir: Path) -> None:
    results = axes.labelled(StoredRun(run_dir).results)
    shown = _thinned(results)
    print(tables.overview(shown, axes.find_axes(results), intervals=False).text())
    if len(shown) < len(results):
        unsound = sum(not result.valid for result in results)
        print(
            f"These are {len(shown)} of {len(results):,} cells"
            + f", of which {unsound:,} are not valid" * bool(unsound)
            + "."
        )
    print()
    for name, path in (("Report", "report.html"), ("Plots", "plots"), ("Summary", "summary.csv")):
        print(f"{name + ':':9}{wording.printable(str(run_dir / path))}")


def _thinned(results: list[Result]) -> list[Result]:
    """Keep the table short: first by the lowest, middle and highest x, then by cutting it off."""
    x = axes.choose_layout(results).x
    if x and len(results) > _CLOSING_ROWS:
        values = axes.values_of(results, x)
        kept = {values[0], values[len(values) // 2], values[-1]}
        results = [result for result in results if result.columns[x] in kept]
    return results[: 2 * _CLOSING_ROWS]
