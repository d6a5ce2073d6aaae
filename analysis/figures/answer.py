"""Figures of named rows: the answer's, all users' times, and whom a change slows."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D

from pqtestbed.analysis import wording
from pqtestbed.analysis.figures import lettering, scales
from pqtestbed.analysis.figures.canvas import Canvas, Frame, Heading, Legend, in_rows, type_scale
from pqtestbed.analysis.figures.style import COLOURS, GREY
from pqtestbed.analysis.figures.view import View
from pqtestbed.analysis.stats import axes
from pqtestbed.analysis.stats.answer import Answer, Finding, ModelledCost
from pqtestbed.analysis.stats.intervals import UNKNOWN, Estimate
from pqtestbed.analysis.stats.results import Result

_Row = Finding | ModelledCost
_WORSE, _BETTER, _UNSURE, _MODEL = "worse", "better", "no difference shown", "flight model"
# A colour and a marker each, so that they also differ in grey.
_LOOKS = {
    _WORSE: (COLOURS[1], "s"),
    _BETTER: (COLOURS[0], "D"),
    _UNSURE: (GREY, "o"),
    _MODEL: ("black", "x"),
}
_MOST_ACROSS, _WIDE_INCHES = 4, 6


def differences(answer: Answer, frame: Frame) -> Figure:
    rows = answer.rows
    measures: dict[str, Callable[[_Row], Estimate]] = {
        wording.percentile_heading(q): partial(_at, q) for q in answer.percentiles
    }
    if answer.is_of_users:
        measures["mean (ms)"] = lambda row: row.pair.mean_difference if isinstance(row, Finding) else UNKNOWN
    if answer.failures:
        measures = {"more failures (%)": _failures, **measures}
    found = {title: list(map(measure, rows)) for title, measure in measures.items()}
    # A panel in which hardly anything is known would be a picture of nothing.
    known = {title: own for title, own in found.items() if 2 * sum(map(_is_known, own)) >= len(own)}
    shown = known or dict(itertools.islice(found.items(), 1))
    used = {
        _look(row, each)
        for own in shown.values()
        for row, each in zip(rows, own, strict=True)
        if _is_known(each)
    }
    legend: Legend = [
        (name, Line2D([], [], color=colour, marker=marker, ls=""))
        for name, (colour, marker) in _LOOKS.items()
        if name in used
    ]
    heading = Heading("Costs and remedies", "With 95 % intervals. An arrow marks one that runs on")
    canvas = _named_rows(frame, heading, legend, list(shown), [(row.topic, row.name) for row in rows])
    for panel, estimates in zip(canvas.panels, shown.values(), strict=True):
        _draw(panel, estimates, [_LOOKS[_look(*each)] for each in zip(rows, estimates, strict=True)])
    return canvas.finish()


def slowed(change: Finding, baseline: str, frame: Frame) -> Figure:
    assert change.pair.slowed
    kinds = change.pair.slowed.by_trait
    names = [
        (trait, f"{trait}: {wording.printable(value)} ({wording.percent(pct)} %)")
        for trait, value, pct in zip(kinds.trait, kinds.value, kinds.users_pct, strict=True)
    ]
    note = f"Against {baseline}. In brackets, their share of all users. A line marks the figure for all"
    columns = {
        "slowed by a round trip or more (%)": (kinds.slowed_pct, change.pair.slowed.share.value),
        "mean cost (ms)": (kinds.mean_cost_ms, change.pair.mean_difference.value),
    }
    canvas = _named_rows(frame, Heading(f"Whom {change.subject} slows", note), [], list(columns), names)
    for panel, (values, overall) in zip(canvas.panels, columns.values(), strict=True):
        scales.fit_axis(panel, "x", [*values, overall], signed=True)
        panel.barh(range(len(values)), values, 0.6, color=COLOURS[0])
        panel.axvline(overall, color="black", linewidth=0.8, linestyle="--")
    return canvas.finish()


def populations(view: View, wanted: Sequence[float]) -> Figure:
    """Those under the same settings together, and among them the quickest first."""
    names = axes.naming(view.results)
    suite = [name for name in names if name in axes.SUITE_COLUMNS] or names
    settings = [name for name in names if name not in suite]
    rows, labels = list[Result | None](), list[tuple[str, str]]()
    for alike in axes.grouped(view.results, settings).values():
        if title := wording.settings(alike[0].columns, settings):
            rows.append(None)
            labels.append((title, title))
        for each in sorted(alike, key=lambda each: each.percentile(wanted[0]).value):
            rows.append(each)
            labels.append((title, wording.settings(each.columns, suite)))
    note = "With 95 % intervals. An arrow marks one that runs on"
    heading = view.heading(f"{view.time_name}, for all users", note)
    canvas = _named_rows(view.frame, heading, [], list(map(wording.percentile_heading, wanted)), labels)
    for q, panel in zip(wanted, canvas.panels, strict=True):
        estimates = [each.percentile(q) if each else UNKNOWN for each in rows]
        _draw(panel, estimates, [(COLOURS[0], "o")] * len(rows), signed=False)
        for label, row in zip(panel.get_yticklabels(), rows, strict=False):
            label.set_fontweight("normal" if row else "bold")
    return canvas.finish()


def _named_rows(
    frame: Frame, heading: Heading, legend: Legend, titles: Sequence[str], rows: Sequence[tuple[str, str]]
) -> Canvas:
    """Panels that share their rows. Each row has a group and a name, and a rule parts the groups."""
    font = FontProperties(size=matplotlib.rcParams["ytick.labelsize"])
    most_inches = min(3.4, (0.48 if len(titles) < 3 else 0.38) * (frame.width_inches or math.inf))
    names = [lettering.wrapped(name, font, most_inches, 3) for _, name in rows]
    row_inches = 0.07 + font.get_size_in_points() / 60 * max(name.count("\n") + 1 for name in names)
    slots = in_rows(
        titles, frame.across(_MOST_ACROSS, 1.6 if (frame.width_inches or 0) > _WIDE_INCHES else 2.2)
    )
    canvas = Canvas(
        frame,
        heading,
        [[""] * len(row) for row in slots],
        legend,
        height_inches=max(0.5, 0.1 * type_scale() + row_inches * len(names)),
        label_inches=max(lettering.inches_of(name, font) for name in names) - 1.2,
    )
    for row, panels in zip(slots, canvas.rows, strict=True):
        for title, panel in zip(row, panels, strict=True):
            panel.set(ylim=(len(names) - 0.5, -0.5), xlabel=title)
            panel.set_yticks(*((range(len(names)), names) if panel is panels[0] else ([], [])))
            panel.grid(False, axis="y")
            for at, (above, below) in enumerate(itertools.pairwise(rows)):
                if above[0] != below[0]:
                    panel.axhline(at + 0.5, color="#BBBBBB", linewidth=0.6)
    return canvas


def _draw(
    panel: Axes, estimates: Sequence[Estimate], looks: Sequence[tuple[str, str]], signed: bool = True
) -> None:
    values = [each.value for each in estimates if _is_known(each) and math.isfinite(each.value)]
    reach = 2 * max(map(abs, values), default=0)
    ends = [end for each in estimates for end in each[1:] if end and abs(end) <= reach]
    left, right = scales.fit_axis(panel, "x", [*values, *ends], signed=signed)
    if signed:
        panel.axvline(0, color=GREY, linewidth=0.8)
    for at, (found, (colour, marker)) in enumerate(zip(estimates, looks, strict=True)):
        if not _is_known(found):
            continue
        panel.plot(np.clip(found[1:], left, right), [at, at], color=colour, linewidth=1.2)
        if math.isfinite(found.value):
            panel.plot(found.value, at, color=colour, marker=marker, markersize=5)
        for is_beyond, edge, arrow in ((found.low < left, left, "<"), (found.high > right, right, ">")):
            if is_beyond:
                panel.plot(edge, at, color=colour, marker=arrow, markersize=4, clip_on=False)


def _at(q: float, row: _Row) -> Estimate:
    if isinstance(row, Finding):
        return row.pair.difference(q).ms
    return UNKNOWN._replace(value=row.ms) if q == 50 else UNKNOWN


def _failures(row: _Row) -> Estimate:
    if isinstance(row, ModelledCost) or not all(side.valid for side in row.pair.sides):
        return UNKNOWN
    more_pct = row.pair.result.failed_pct - row.pair.baseline.failed_pct
    return Estimate(more_pct, more_pct, more_pct)


def _is_known(found: Estimate) -> bool:
    return not (math.isnan(found.value) or found.could_be_anything)


def _look(row: _Row, found: Estimate) -> str:
    if isinstance(row, ModelledCost):
        return _MODEL
    return _WORSE if found.low > 0 else _BETTER if found.high < 0 else _UNSURE
