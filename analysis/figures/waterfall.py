"""A page's requests over time, for the baseline beside a suite."""

from collections.abc import Mapping

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from pqtestbed.analysis.figures.canvas import Canvas, Frame, Heading, Legend, in_rows, type_scale
from pqtestbed.analysis.figures.style import COLOURS
from pqtestbed.analysis.stats.pages import MOMENTS, TypicalLoad
from pqtestbed.pages.waterfall import Bar

_PHASES = {"connecting": COLOURS[1], "waiting": "#C8C8C8", "receiving": COLOURS[0]}
_LINES = dict(zip(MOMENTS, ("--", "-"), strict=True))
_ROW_INCHES, _MOST_NAMED = 0.125, 70


def waterfall(loads: Mapping[str, TypicalLoad], critical_to: str, where: str, frame: Frame) -> Figure:
    """Of one page, by each suite's name. The path that is marked leads to the column `critical_to`."""
    rows = next(iter(loads.values())).bars
    legend: Legend = [(name, Patch(color=colour)) for name, colour in _PHASES.items()]
    legend += [
        (MOMENTS[name], Line2D([], [], color="black", lw=0.9, ls=dashes)) for name, dashes in _LINES.items()
    ]
    legend.append(
        (f"on the critical path to {MOMENTS[critical_to]}", Line2D([], [], color="black", marker=">", ls=""))
    )
    canvas = Canvas(
        frame,
        Heading(
            "The page's requests", ". ".join(filter(None, [where, "Of the load nearest to each median"]))
        ),
        in_rows(list(loads), frame.across(2, 2.4)),
        legend,
        height_inches=max(1, _ROW_INCHES * type_scale() * min(len(rows), _MOST_NAMED)),
        label_inches=0.8,
    )
    end_ms = max(
        max(*load.moments_ms.values(), *(bar.ended_ms for bar in load.bars)) for load in loads.values()
    )
    for panel, load in zip(canvas.panels, loads.values(), strict=True):
        panel.set(
            xlim=(-0.04 * end_ms, 1.02 * end_ms), ylim=(len(rows) - 0.3, -0.7), xlabel="time (ms)", yticks=[]
        )
        _draw(panel, load, critical_to, end_ms)
    for first, *_ in canvas.rows if len(rows) <= _MOST_NAMED else ():
        first.set_yticks(
            range(len(rows)), [f"{bar.kind}, origin {bar.origin}" for bar in rows], size="x-small"
        )
        first.grid(False, axis="y")
    return canvas.finish("" if len(rows) <= _MOST_NAMED else f"{len(rows):,} requests, in the file's order")


def _draw(panel: Axes, load: TypicalLoad, critical_to: str, end_ms: float) -> None:
    edges = [_edges_ms(bar) for bar in load.bars]
    for phase, colour in enumerate(_PHASES.values()):
        # Even the quickest answer must be seen.
        least_ms = end_ms / 400 if phase == len(_PHASES) - 1 else 0
        spans = [(own[phase], max(least_ms, own[phase + 1] - own[phase])) for own in edges]
        panel.barh(
            range(len(edges)), [ms for _, ms in spans], 0.72, [ms for ms, _ in spans], color=colour, lw=0
        )
    for at, bar in enumerate(load.bars):
        if bar.is_critical_to_paint if critical_to == "first_paint_ms" else bar.is_critical_to_load:
            panel.plot(bar.asked_ms - 0.015 * end_ms, at, color="black", marker=">", markersize=4)
    for name, ms in load.moments_ms.items():
        panel.axvline(ms, color="black", linewidth=0.9, linestyle=_LINES[name])


def _edges_ms(bar: Bar) -> tuple[float, float, float, float]:
    return bar.asked_ms, bar.connected_ms or bar.asked_ms, bar.first_byte_ms, bar.ended_ms
