"""Overhead over the baseline, on a grid of RTT and loss."""

import math
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from pqtestbed.analysis import wording
from pqtestbed.analysis.figures.canvas import Canvas, in_rows, type_scale
from pqtestbed.analysis.figures.style import GREY
from pqtestbed.analysis.figures.view import View
from pqtestbed.analysis.stats import axes
from pqtestbed.analysis.stats.comparison import Comparison, Difference
from pqtestbed.analysis.stats.results import Result

# Overheads run from a fraction of a per cent to thousands, so each shade is a class.
_CLASS_EDGES_PCT = (-50, -10, 0, 3, 10, 30, 100, 300)
_SHADES = (0.8, 0.68, 0.58, 0.43, 0.36, 0.28, 0.2, 0.12, 0.04)
_NO_DIFFERENCE = "#F1F1F1"
_NOTE = (
    "Orange is slower, purple faster. In brackets: no difference shown (95 % interval). "
    "*: on a retransmission step. ▲ ▼: one side over the timeout. ×: no valid figure"
)


def loss_axis(results: Sequence[Result]) -> str | None:
    """The loss column, if the grid has both it and the RTT as axes."""
    found = axes.find_axes(results, ["rtt_ms"])
    return next((name for name in found if name in axes.LOSS_COLUMNS), None) if "rtt_ms" in found else None


def other_axes(results: Sequence[Result], loss: str) -> list[str]:
    return [name for name in axes.find_axes(results, ["rtt_ms", loss]) if name not in ("rtt_ms", loss)]


def heatmap(view: View, comparison: Comparison, loss: str, wanted: Sequence[float]) -> Figure:
    pairs = {pair.result: pair for pair in comparison.pairs}
    names = list(dict.fromkeys([*comparison.columns, *other_axes(view.results, loss)]))
    maps = [(group, q) for group in axes.grouped(view.results, names).values() for q in wanted]
    rtts, rates = (
        sorted(axes.values_of(view.results, name), key=lambda v: float(v or 0)) for name in ("rtt_ms", loss)
    )
    # The longer axis runs down the page, where there is room for it.
    (down, downs), (across, acrosses) = sorted(
        [(loss, rates), ("rtt_ms", rtts)], key=lambda axis: -len(axis[1])
    )
    titles = [
        f"{wording.settings(group[0].columns, names)}: {wording.percentile_name(q)}" for group, q in maps
    ]
    canvas = Canvas(
        view.frame,
        view.heading(f"Overhead over {comparison.name[:40]} (%)", view.with_caveat(_NOTE)),
        in_rows(titles, view.frame.across(2 if len(acrosses) <= 8 else 1, 0.7 + 0.5 * len(acrosses))),
        height_inches=(0.3 + 0.2 * len(downs)) * type_scale(),
    )
    for (group, q), panel in zip(maps, canvas.panels, strict=True):
        classes = np.full((len(downs), len(acrosses)), np.nan)
        for result in group:
            row, column = downs.index(result.columns[down]), acrosses.index(result.columns[across])
            found = pairs[result].difference(q)
            if found.shown:
                classes[row, column] = np.searchsorted(_CLASS_EDGES_PCT, found.pct.value)
            text = _text(found) + ("*" if pairs[result].on_step(q) else "")
            ink = "white" if classes[row, column] in (0, 7, 8) else "black" if found.shown else GREY
            panel.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=ink, size="small")
        _paint(panel, classes)
        panel.set_xticks(np.arange(len(acrosses)) + 0.5, [wording.value_text(value) for value in acrosses])
        panel.set_yticks(np.arange(len(downs)) + 0.5, [wording.value_text(value) for value in downs])
        panel.set(xlabel=wording.heading(across), ylabel=wording.heading(down))
    return canvas.finish_lettered(0.95 / len(acrosses))


def _paint(panel: Axes, classes: "np.ndarray[tuple[int, int], np.dtype[np.float64]]") -> None:
    shades = ListedColormap(matplotlib.colormaps["PuOr"](_SHADES)).with_extremes(bad=_NO_DIFFERENCE)
    panel.grid(False)
    panel.pcolormesh(
        classes, cmap=shades, vmin=-0.5, vmax=len(_SHADES) - 0.5, edgecolors="white", linewidth=0.5
    )
    panel.invert_yaxis()


def _text(found: Difference) -> str:
    value = found.pct.value
    if math.isnan(value):
        return "×"
    text = f"{value:+,.{2 if abs(value) < 0.1 else 1 if abs(value) < 10 else 0}f}"
    if math.isinf(found.ms.value):
        text = "▲" if value > 0 else "▼"
    return text if found.shown else f"({text})"
