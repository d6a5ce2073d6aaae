"""Pages: the typical one's time, stand-ins beside a real site, and what a large chain costs by origin."""

import sys
import tempfile
from pathlib import Path

from support import ROOT
from support.benchmarks import FOLDER, finish, new_sweep, show, timed
from support.pages import LARGE_CHAIN, at_once, in_a_row, loader_for, save, site_and_stand_ins

from pqtestbed import config

_RTT_MS = 100


def typical():
    source = config.load_experiment("page").source
    for part in (source["workload"], *source["tls"]):
        part |= {key: str(ROOT / "experiments" / part[key]) for key in part.keys() & {"har", "like"}}
    sweep = new_sweep("page", **source)
    seconds, peak_mb = timed(sweep)
    is_whole = all(cell["state"] == "ok" for cell in sweep.manifest["cells"].values())
    figure = f"{seconds:.0f} s, {peak_mb:.0f} MB, {len(sweep.valid())} of {len(sweep.rows())} loads valid"
    show("the typical page, for two suites", figure, "180 s", is_whole and seconds <= 180)
    print(sweep.valid().groupby("sig")[["first_paint_ms", "total_ms"]].median().round().to_string())


def site():
    for link in ("cable", "lte", "slow-4g"):
        with tempfile.TemporaryDirectory() as folder:
            site_ms, stand_ins_ms = site_and_stand_ins(Path(folder), link)
        for name, ms in stand_ins_ms.items():
            figure = f"{ms:.0f} ms against the site's {site_ms:.0f}: {100 * (ms / site_ms - 1):+.1f} %"
            show(f"{link}, saved by {name}", figure, "within 10 %", abs(ms / site_ms - 1) <= 0.1)


def origins():
    pages = {
        "the document alone": at_once(0),
        "three more in a row": in_a_row(3),
        "three more at once": at_once(3),
    }
    FOLDER.mkdir(parents=True, exist_ok=True)
    files = [save(FOLDER / f"{name}.har", entries) for name, entries in pages.items()]
    with loader_for(files, link={"rtt": f"{_RTT_MS}ms"}, tls=[{}, LARGE_CHAIN]) as loader:
        times_ms = [loader.median_ms(cell, 5) for cell in loader.cells]
    for at, (name, wanted) in enumerate(zip(pages, (1, 4, 2), strict=True)):
        round_trips = (times_ms[len(pages) + at] - times_ms[at]) / _RTT_MS
        show(
            f"a large chain, {name}",
            f"{round_trips:.2f} round trips",
            wanted,
            abs(round_trips - wanted) < 0.25,
        )


if __name__ == "__main__":
    finish({"typical": typical, "site": site, "origins": origins}, sys.argv[1:])
