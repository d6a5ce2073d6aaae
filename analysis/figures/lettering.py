"""Fitting text into the room that there is, in whatever font the user has set."""

import itertools
import textwrap

import numpy as np
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text

# Hinting makes small letters up to 6 % wider at matplotlib's usual resolution than at a finer one.
_RENDERERS = [RendererAgg(1, 1, dpi) for dpi in (100, 200)]
# Each file format spaces letters a little differently.
_SLACK = 1.04


def inches_of(text: str, font: FontProperties) -> float:
    coarse, fine = (
        max(
            (each.get_text_width_height_descent(line, font, False)[0] for line in text.splitlines()),
            default=0,
        )
        / each.dpi
        for each in _RENDERERS
    )
    return float(max(coarse, _SLACK * fine))


def wrapped(text: str, font: FontProperties, inches: float, most_lines: int = 6) -> str:
    lines, characters = text, len(text)
    while (found := inches_of(lines, font)) > inches and characters > 4:
        characters = max(4, min(characters - 1, round(max(map(len, lines.splitlines())) * inches / found)))
        lines = textwrap.fill(text, characters, max_lines=most_lines, placeholder="…")
    return lines


def wrap(text: Text, inches: float) -> None:
    text.set_text(wrapped(text.get_text(), text.get_fontproperties(), inches))


def shrink(texts: list[Text], inches: float) -> None:
    """All alike, until the widest fits."""
    longest = sorted(texts, key=lambda text: len(text.get_text()))[-8:]
    if (
        widest := max((inches_of(each.get_text(), each.get_fontproperties()) for each in longest), default=0)
    ) > inches:
        for text in texts:
            text.set_fontsize(float(text.get_fontsize()) * inches / widest)


def fit_names(axis: Axis, inches_each: float) -> None:
    """No name along a horizontal axis can be left out, so those that are too wide are wrapped or turned."""
    labels = axis.get_majorticklabels()
    names, font = [label.get_text() for label in labels], labels[0].get_fontproperties()
    if max(inches_of(word, font) for name in names for word in name.split() or [""]) < inches_each - 0.05:
        axis.set_ticklabels([wrapped(name, font, inches_each - 0.05) for name in names])
    else:
        axis.set_tick_params(labelrotation=90)


def thin_numbers(axis: Axis, inches: float, beyond_inches: float) -> None:
    """Keep every second tick of a horizontal axis, or every third, until their labels are apart."""
    places = np.array(axis.get_majorticklocs())
    scale = axis.get_transform().transform
    start, end = scale(np.array(axis.get_view_interval()))
    centres = (scale(places) - start) / (end - start) * inches
    shown = [
        (place, centre, inches_of(label.get_text(), label.get_fontproperties()))
        for place, centre, label in zip(places, centres, axis.get_majorticklabels(), strict=True)
        if 0 <= centre <= inches
    ]
    fitting = [each for each in shown if each[1] + each[2] / 2 < inches + beyond_inches]
    for stride in range(1, len(shown) + 1):
        kept = fitting[::stride]
        if all(b[1] - a[1] > (a[2] + b[2]) / 2 + 0.04 for a, b in itertools.pairwise(kept)):
            if kept != shown:
                axis.set_ticks([place for place, *_ in kept])
            return
