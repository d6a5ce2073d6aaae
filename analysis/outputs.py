"""The files that a run ends with, and its closing table."""

import gc
from pathlib import Path

from pqtestbed.analysis import axes, comparison, tables
from pqtestbed.analysis.export import frame_csv
from pqtestbed.analysis.results import StoredRun
from pqtestbed.analysis.summary import summarise
from pqtestbed.store.files import write_atomically


def write_outputs(run_dir: Path) -> None:
    from pqtestbed.analysis.figures import gallery

    run = StoredRun(run_dir)
    write_atomically(run_dir / "summary.csv", frame_csv(summarise(run.results)))
    results = axes.labelled(run.results)
    for page in gallery.pages(results, comparison.compare(results), gallery.Choices()):
        chart = page.draw()
        for suffix in ("png", "svg"):
            write_atomically(run_dir / "plots" / f"{page.name}.{suffix}", chart.render(suffix))
        gc.collect()


def print_summary(run_dir: Path) -> None:
    print(tables.overview(axes.labelled(StoredRun(run_dir).results), intervals=False).text())
