"""A grid of panels under a title and a legend, laid out so that no text is clipped or overlaps."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, cast

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.transforms import Affine2DBase, Bbox, BboxBase, ScaledTranslation

from pqtestbed.analysis import wording
from pqtestbed.analysis.figures import lettering
from pqtestbed.analysis.figures.style import GREY, Chart
from pqtestbed.errors import InputError

_Item = TypeVar("_Item")
Legend = list[tuple[str, Artist]]

_LEAST_INCHES, _MOST_INCHES = 2, 40
# Around the figure, and to the right of each panel, where the last tick's label reaches out.
_EDGE_INCHES, _GAP_INCHES = 0.06, 0.16


class Heading(NamedTuple):
    title: str
    subtitle: str


@dataclass(frozen=True)
class Frame:
    """What the user asked of a figure's outside. With `axes`, it is drawn into these."""

    width_inches: float | None = None
    title: str | bool = True
    axes: Sequence[Axes] = ()

    def __post_init__(self) -> None:
        if self.width_inches is not None and not _LEAST_INCHES <= self.width_inches <= _MOST_INCHES:
            raise InputError(
                f"width: {self.width_inches:g} is not from {_LEAST_INCHES} to {_MOST_INCHES} inches"
            )

    def across(self, most: int, inches_each: float = 1.6) -> int:
        """How many panels go side by side."""
        return (
            min(most, max(1, int(self.width_inches / (inches_each * type_scale()))))
            if self.width_inches
            else most
        )


class Canvas:
    """A panel for each of `titles`. Draw into them, and then `finish`.

    The layout is our own, since matplotlib's neither wraps text nor grows a figure, and doubles the time.
    """

    def __init__(
        self,
        frame: Frame,
        heading: Heading,
        titles: Sequence[Sequence[str]],
        legend: Legend | None = None,
        *,
        height_inches: float | None = None,
        label_inches: float = 0.0,
    ) -> None:
        """Without `height_inches`, a panel's height follows its width. `label_inches` widens the default."""
        self._frame, self._heading, self._legend = frame, heading, legend or []
        self._height_inches, self._columns = height_inches, max(map(len, titles))
        self._named: list[Axes] = []
        usual_inches = {1: 6.6, 2: 4.4}.get(self._columns, 3.4) * self._columns + label_inches
        self._width_inches = frame.width_inches or usual_inches
        count = sum(map(len, titles))
        if frame.axes and len(frame.axes) != count:
            raise InputError(
                f"ax: this figure has {wording.count(count, 'panel')}; give as many axes, "
                "or choose fewer with `percentiles` and `where`"
            )
        if frame.axes:
            self.figure, self.panels = frame.axes[0].figure.figure, list(frame.axes)
        else:
            self.figure = Chart(figsize=(self._width_inches, 10))
            self.figure.set_layout_engine("none")
            FigureCanvasAgg(self.figure)
            self.panels = [self.figure.add_axes((0, 0, 1, 1)) for _ in range(count)]
        unplaced = iter(self.panels)
        self.rows = [[next(unplaced) for _ in row] for row in titles]
        for panel, title in zip(self.panels, itertools.chain(*titles), strict=True):
            panel.set_title(title, loc="center")

    def name_ticks(self, panel: Axes, places: Sequence[float], names: Sequence[str]) -> None:
        panel.set_xticks(places, names)
        self._named.append(panel)

    def finish(self, y_label: str = "") -> Figure:
        """`y_label` goes on the first panel of each row."""
        for row in self.rows if y_label else ():
            row[0].set_ylabel(y_label)
        self._label_log_scales()
        if not self._frame.axes:
            self._lay_out(self._add_header())
            return self.figure
        first = self.panels[0]
        if self._legend:
            first.legend([handle for _, handle in self._legend], [name for name, _ in self._legend])
        if isinstance(self._frame.title, str):
            first.set_title(self._frame.title)
        return self.figure

    def finish_lettered(self, share: float) -> Figure:
        """For panels of text, with no ticks or frame. No text is wider than that share of its panel."""
        for panel in self.panels:
            panel.tick_params(length=0)
            panel.spines[:].set_visible(False)
        self.finish()
        for panel in self.panels:
            lettering.shrink(list(panel.texts), share * width_inches(panel))
        return self.figure

    def _label_log_scales(self) -> None:
        for row in self.rows:
            for panel in row[1:]:
                if not panel.get_ylabel() and panel.get_yscale() != row[0].get_yscale():
                    panel.set_ylabel(row[0].get_ylabel())
        for axis in (axis for panel in self.panels for axis in (panel.xaxis, panel.yaxis)):
            if axis.get_scale() == "log" and (label := axis.get_label_text()):
                axis.set_label_text(
                    f"{label[:-1]}, log scale)" if label.endswith(")") else f"{label} (log scale)"
                )

    def _add_header(self) -> float:
        """Gives the inches that it takes."""
        figure, title, room = self.figure, self._frame.title, self._width_inches - 2 * _EDGE_INCHES
        from_top = figure.dpi_scale_trans + ScaledTranslation(0, 1, cast(Affine2DBase, figure.transFigure))
        texts: list[tuple[str, dict[str, str]]] = []
        if title:
            texts.append((self._heading.title if title is True else title, {"size": "large"}))
        if title is True:
            texts.append((self._heading.subtitle, {"size": "small", "color": GREY}))
        top = _EDGE_INCHES
        for words, look in texts:
            text = figure.text(_EDGE_INCHES, -top, words, look, va="top", transform=from_top)
            lettering.wrap(text, room)
            top += self._inches(text.get_window_extent()).height + _EDGE_INCHES
        if not self._legend:
            return top
        font = FontProperties(size=matplotlib.rcParams["legend.fontsize"])
        parts = ("legend.handlelength", "legend.handletextpad", "legend.columnspacing")
        beside = sum(matplotlib.rcParams[part] for part in parts) * font.get_size_in_points() / 72  # type: ignore[index]
        names = [lettering.wrapped(name, font, room - beside) for name, _ in self._legend]
        handles = [handle for _, handle in self._legend]
        widths = [lettering.inches_of(name, font) + beside for name in names]
        legend = figure.legend(
            handles,
            names,
            loc="upper left",
            bbox_to_anchor=(_EDGE_INCHES, -top),
            bbox_transform=from_top,
            ncols=_most_columns(widths, room),
            borderaxespad=0,
        )
        return top + self._inches(legend.get_window_extent()).height

    def _lay_out(self, top: float) -> None:
        share = self._width_inches / self._columns
        height = self._height_inches or min(2.4, max(1.35 * type_scale(), 0.55 * share))
        # Only the sizes matter so far.
        for panel in self.panels:
            panel.set_position((0.25, 0.25, 0.5, height / self.figure.get_figheight()))
            lettering.wrap(panel.yaxis.label, height + 0.2)
        lefts = [
            max(_GAP_INCHES / 2, *(self._beyond(row[column], "y") for row in self.rows if column < len(row)))
            for column in range(self._columns)
        ]
        width = (self._width_inches - _EDGE_INCHES - sum(lefts)) / self._columns - _GAP_INCHES
        if width < 0.3:
            raise InputError(
                f"width: {self._width_inches:g} inches leave no room beside this figure's labels"
            )
        bottoms = []
        for row in self.rows:
            for panel in row:
                self._fit_across(panel, width)
            titles = [
                self._inches(panel.title.get_window_extent()).height for panel in row if panel.get_title()
            ]
            top += (
                height
                + _EDGE_INCHES
                + (max(titles) + matplotlib.rcParams["axes.titlepad"] / 72 if titles else 0.08)
            )
            bottoms.append(top)
            top += max(self._beyond(panel, "x") for panel in row) + _EDGE_INCHES
        self.figure.set_figheight(top)
        for row, bottom in zip(self.rows, bottoms, strict=True):
            for column, panel in enumerate(row):
                left = _EDGE_INCHES + sum(lefts[: column + 1]) + column * (width + _GAP_INCHES)
                box = Bbox.from_bounds(left, top - bottom, width, height)
                panel.set_position(box.transformed(self.figure.dpi_scale_trans - self.figure.transFigure))

    def _fit_across(self, panel: Axes, inches: float) -> None:
        for text in (panel.title, panel.xaxis.label):
            lettering.wrap(text, inches + 1.5 * _GAP_INCHES)
        if panel in self._named:
            lettering.fit_names(panel.xaxis, inches / len(panel.get_xticks()))
        else:
            lettering.thin_numbers(panel.xaxis, inches, _GAP_INCHES)

    def _beyond(self, panel: Axes, which: str) -> float:
        """How far the ticks and label of "x" reach below the panel, or those of "y" to its left."""
        if (box := (panel.xaxis if which == "x" else panel.yaxis).get_tightbbox()) is None:
            return 0
        own, box = self._inches(panel.bbox), self._inches(box)
        return 1.03 * max(0, own.y0 - box.y0 if which == "x" else own.x0 - box.x0)

    def _inches(self, pixels: BboxBase) -> Bbox:
        return pixels.transformed(self.figure.dpi_scale_trans.inverted())


def type_scale() -> float:
    """Lengths that hold text are given for a font of 10 points."""
    return float(matplotlib.rcParams["font.size"]) / 10


def width_inches(panel: Axes) -> float:
    return float(panel.bbox.width / panel.figure.dpi)


def in_rows(items: Sequence[_Item], most: int) -> list[list[_Item]]:
    """Split into rows of at most `most`, as evenly as whole rows allow."""
    across = math.ceil(len(items) / math.ceil(len(items) / most))
    return [list(items[start : start + across]) for start in range(0, len(items), across)]


def _most_columns(widths: Sequence[float], room: float) -> int:
    """A legend fills its columns one after another, and the first ones get any entries that are over."""
    for count in range(len(widths), 1, -1):
        each, over = divmod(len(widths), count)
        starts = [column * each + min(column, over) for column in range(count + 1)]
        if sum(max(widths[start:end]) for start, end in itertools.pairwise(starts)) <= room:
            return count
    return 1
