"""The look that all figures share: a grid of panels under a title, and styles that need no colour."""

import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, Locator, LogLocator, MaxNLocator, NullLocator

# Okabe and Ito's palette for colour-blind readers, with wine for its yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#000000", "#E69F00", "#56B4E9", "#882255")
GREY = "#555555"
_MARKERS = "osDPpXh"
_DASHES = ("-", (0, (5, 2)), (0, (1, 1.2)), (0, (6, 1.5, 1, 1.5)), (0, (3, 1, 1, 1, 1, 1)))
_SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#E4E4E4",
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 4.5,
    # Users' names may hold dollar signs.
    "text.parse_math": False,
    "text.usetex": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "pqtestbed",
}
_CHARACTERS_PER_INCH = 14
_LINE_INCHES = 0.17
# A logarithmic axis is used from this ratio of largest to smallest value.
_LOG_RATIO = 8


class Style(NamedTuple):
    color: str
    marker: str
    linestyle: Any


class Heading(NamedTuple):
    title: str
    subtitle: str


class Chart(Figure):
    """A figure that shows itself in a notebook, without pyplot."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with house_style():
            super().savefig(*arguments, **options)

    def render(self, file_format: str) -> bytes:
        sink = io.BytesIO()
        undated: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
        self.savefig(sink, format=file_format, dpi=130, metadata=undated.get(file_format))
        return sink.getvalue()

    def _repr_png_(self) -> bytes:
        return self.render("png")


@contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def style(index: int) -> Style:
    """The three cycles have no common factor, so 280 lines all differ."""
    return Style(
        COLOURS[index % len(COLOURS)], _MARKERS[index % len(_MARKERS)], _DASHES[index % len(_DASHES)]
    )


def new_chart(
    heading: Heading,
    titles: Sequence[Sequence[str | None]],
    legend: Sequence[tuple[str, Artist]] = (),
    *,
    height_inches: float = 2.1,
    label_inches: float = 0.0,
) -> tuple[Chart, list[list[Axes]]]:
    """Make a panel for each title that is not None, with `label_inches` more room on the left.

    Margins are computed from the texts' lengths: matplotlib's layout engines would double the drawing time.
    """
    columns, left, gap, right = max(map(len, titles)), 0.85 + label_inches, 0.8, 0.3
    panel_inches = {1: 5.6, 2: 3.6}.get(columns, 2.7)
    width = left + columns * panel_inches + (columns - 1) * gap + right
    subtitle = wrap(heading.subtitle, width - 0.3, most_lines=6)
    labels = [wrap(label, width - 1) for label, _ in legend]
    longest = max((len(line) for label in labels for line in label.splitlines()), default=1)
    across = max(1, min(len(labels), int((width - 0.3) / (longest / _CHARACTERS_PER_INCH + 0.75))))
    legend_inches = 0.2 * math.ceil(len(labels) / across) * max(map(_line_count, labels), default=0)
    legend_top = 0.42 + _LINE_INCHES * _line_count(subtitle)
    wrapped = [[title and wrap(title, panel_inches) for title in row] for row in titles]
    above = [0.15 + _LINE_INCHES * max(_line_count(title or "") for title in row) for row in wrapped]
    height = legend_top + legend_inches + 0.1 + sum(above) + len(titles) * (height_inches + 0.55)

    chart = Chart(figsize=(width, height))
    chart.set_layout_engine("none")
    chart.text(0.15 / width, 1 - 0.12 / height, heading.title, va="top", size=12, weight="bold")
    chart.text(0.15 / width, 1 - 0.38 / height, subtitle, va="top", color=GREY)
    if legend:
        corner = (0.1 / width, 1 - legend_top / height)
        handles = [handle for _, handle in legend]
        chart.legend(
            handles,
            labels,
            loc="upper left",
            bbox_to_anchor=corner,
            ncols=across,
            handlelength=3,
            borderaxespad=0,
        )
    panels: list[list[Axes]] = []
    top = height - legend_top - legend_inches - 0.1
    for row, room in zip(wrapped, above, strict=True):
        top -= room + height_inches
        panels.append([])
        for column, title in enumerate(row):
            if title is not None:
                start = left + column * (panel_inches + gap)
                panel = chart.add_axes(
                    (start / width, top / height, panel_inches / width, height_inches / height)
                )
                panel.set_title(title)
                panels[-1].append(panel)
        top -= 0.55
    return chart, panels


def needs_log(values: Iterable[float]) -> bool:
    finite = [value for value in values if math.isfinite(value)]
    return bool(finite) and 0 < _LOG_RATIO * min(finite) < max(finite)


def fit_axis(
    panel: Axes, which: str, values: Sequence[float], *, signed: bool = False, log: bool = False
) -> tuple[float, float]:
    """Scale "x" or "y" to the finite values and give the limits. A `signed` axis is linear and shows zero."""
    finite = [value for value in values if math.isfinite(value)]
    low, high = min(finite, default=0.0), max(finite, default=1.0)
    axis: Axis = panel.xaxis if which == "x" else panel.yaxis
    locator: Locator = MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3)
    if not signed and 0 < low < high and (log or needs_log(finite)):
        margin = (high / low) ** 0.08
        limits = (low / margin, high * margin)
        panel.set(**{f"{which}scale": "log"})
        if high / low > 5:
            locator = LogLocator(subs=(1,) if high / low > 1000 else (1, 3) if high / low > 40 else (1, 2, 5))
    else:
        low, high = (min(low, 0.0), max(high, 0.0)) if signed else (low, high)
        margin = 0.08 * (high - low) or 0.05 * abs(high) or 1.0
        limits = (low - margin, high + margin)
    axis.set_major_locator(locator if finite else NullLocator())
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(value, 9) + 0:,.7g}"))
    panel.set(**{f"{which}lim": limits})
    return limits


def in_rows(items: Sequence[Any], most: int) -> list[list[Any]]:
    """Split into rows of at most `most`, as evenly as whole rows allow."""
    across = math.ceil(len(items) / math.ceil(len(items) / most))
    return [list(items[start : start + across]) for start in range(0, len(items), across)]


def flat(panels: Sequence[Sequence[Axes]]) -> list[Axes]:
    return list(itertools.chain.from_iterable(panels))


def wrap(text: str, inches: float, most_lines: int = 3) -> str:
    return textwrap.fill(text, int(inches * _CHARACTERS_PER_INCH), max_lines=most_lines, placeholder="…")


def inches_for(labels: Iterable[str]) -> float:
    return max(len(line) for label in labels for line in label.splitlines() or [""]) / _CHARACTERS_PER_INCH


def _line_count(text: str) -> int:
    return len(text.splitlines())
