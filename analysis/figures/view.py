"""The part of a grid that one figure shows, and how it is laid out."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from pqtestbed.analysis import wording
from pqtestbed.analysis.figures.canvas import Canvas, Frame, Heading, Legend, in_rows
from pqtestbed.analysis.figures.scales import fit_axis
from pqtestbed.analysis.figures.style import Style, line_style
from pqtestbed.analysis.stats import axes
from pqtestbed.analysis.stats.axes import Key, Layout
from pqtestbed.analysis.stats.results import Result
from pqtestbed.model.cell import MODES

_TIMES = {
    "handshake_ms": "Handshake time",
    "tls_ms": "TLS time, after TCP's handshake",
    "first_byte_ms": "Time to the first byte",
    "first_paint_ms": "Time to the first paint",
    "total_ms": "Time to the last byte",
}


@dataclass(frozen=True)
class View:
    """Results of one kind of workload. A line keeps its style in every view that is cut from this one."""

    results: Sequence[Result]
    layout: Layout
    frame: Frame
    styles: dict[Key, Style]

    @classmethod
    def of(cls, results: Sequence[Result], layout: Layout, frame: Frame) -> "View":
        keys = axes.grouped(results, layout.lines)
        return cls(results, layout, frame, {key: line_style(index) for index, key in enumerate(keys)})

    @property
    def time_name(self) -> str:
        first = self.results[0]
        if not first.has_times:
            return "Latency at the knee"
        if first.cell.workload.har and first.time_column == "total_ms":
            return "Time to the load event"
        is_bare = first.time_column == "total_ms" and not first.cell.has_first_byte
        return _TIMES["handshake_ms" if is_bare else first.time_column]

    @property
    def numeric_x(self) -> bool:
        return self.layout.x is not None and axes.is_numeric(self.results, self.layout.x)

    def only(self, results: Sequence[Result]) -> "View":
        return replace(self, results=results)

    def with_x_as_panels(self) -> "View":
        panels = (*self.layout.panels, *filter(None, [self.layout.x]))
        if len(self.frame.axes) == 1:
            return View.of(self.results, Layout(None, (), (*self.layout.lines, *panels)), self.frame)
        return replace(self, layout=Layout(None, panels, self.layout.lines))

    def panels(self) -> list["View"]:
        return [self.only(group) for group in axes.grouped(self.results, self.layout.panels).values()]

    def lines(self) -> list["View"]:
        return [self.only(group) for group in axes.grouped(self.results, self.layout.lines).values()]

    def panel_name(self) -> str:
        return wording.settings(self.results[0].columns, self.layout.panels)

    def line_name(self) -> str:
        return wording.settings(self.results[0].columns, self.layout.lines)

    def line_style(self) -> Style:
        return self.styles[axes.key_of(self.results[0], self.layout.lines)]

    def heading(self, title: str, note: str = "") -> Heading:
        mode, *others = {result.cell.mode for result in self.results}
        if MODES[mode].caveat and not others:
            title += f" ({mode})"
        # A suite's label says so, and so do the shared settings. Lines by `kex` or `sig` would not.
        modelled = axes.values_of(self.results, "modelled")
        if len(modelled) > 1 and "label" not in (self.layout.x, *self.layout.lines, *self.layout.panels):
            note = ". ".join(filter(None, [f"Modelled: {'; '.join(map(str, filter(None, modelled)))}", note]))
        return Heading(title, ". ".join(filter(None, [axes.shared_settings(self.results), note])))

    def canvas(self, heading: Heading, across: int, legend: Legend, inches: float | None = None) -> Canvas:
        """With a panel for each of its own, `inches` high."""
        titles = in_rows([part.panel_name() for part in self.panels()], across)
        return Canvas(self.frame, heading, titles, legend, height_inches=inches)

    def with_caveat(self, note_on_intervals: str) -> str:
        if any(result.estimator == "pooled" for result in self.results):
            note_on_intervals += ", pooled over loss rates"
        widened = any(result.has_margin for result in self.results)
        return f"{note_on_intervals}. {wording.WIDENED}" if widened else note_on_intervals

    def against(self) -> str:
        if not (x := self.layout.x):
            return ""
        is_size = x.endswith("_bytes") and x != "padding_bytes"
        return f" against {wording.title(x)}{' size' if is_size else ''}"

    def legend(self) -> Legend:
        return [(line.line_name(), Line2D([], [], **line.line_style()._asdict())) for line in self.lines()]

    def positions(self) -> dict[object, float]:
        """Where each value of the x column lies."""
        values = axes.values_of(self.results, self.layout.x or "workload")
        if self.numeric_x:
            return {value: float(value or 0) for value in values}
        return {value: float(index) for index, value in enumerate(values)}

    def draw_x_axis(self, canvas: Canvas, panel: Axes) -> None:
        x = self.layout.x or "workload"
        places = list(self.positions().values())
        panel.set_xlabel("page size" if x == "size_bytes" else wording.heading(x))
        if not self.numeric_x:
            groups = axes.grouped(self.results, [x]).values()
            canvas.name_ticks(panel, places, [wording.value_of(group[0].columns, x)[:40] for group in groups])
            panel.set_xlim(-0.5, len(places) - 0.5)
            return
        fit_axis(panel, "x", places)
        if x == "size_bytes":
            panel.xaxis.set_major_formatter(FuncFormatter(lambda value, _: wording.size(value)))
        span = sorted(panel.transScale.transform([(place, 1) for place in places])[:, 0])
        if min((b - a for a, b in itertools.pairwise(span)), default=1) >= (span[-1] - span[0]) / 5:
            panel.set_xticks(places)
        elif panel.get_xscale() == "log" and x == "size_bytes":
            decades = [10**power for power in range(10) if min(places) <= 10**power <= max(places)]
            panel.set_xticks(decades[:: 1 + len(decades) // 6] or [min(places), max(places)])
        elif x == "size_bytes":
            panel.xaxis.set_major_locator(MaxNLocator(4, integer=True))
