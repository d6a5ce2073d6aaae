"""Which figures a grid gets, and how a large grid is cut into legible pages."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from matplotlib.figure import Figure

from pqtestbed.analysis import wording
from pqtestbed.analysis.figures import (
    answer,
    curves,
    flights,
    heatmap,
    spread,
    staircase,
    throughput,
    waterfall,
)
from pqtestbed.analysis.figures.canvas import Frame, in_rows
from pqtestbed.analysis.figures.style import COLOURS, house_style
from pqtestbed.analysis.figures.view import View
from pqtestbed.analysis.stats import axes
from pqtestbed.analysis.stats.answer import Answer
from pqtestbed.analysis.stats.comparison import Comparison, compare, of_settings
from pqtestbed.analysis.stats.intervals import check_percentiles
from pqtestbed.analysis.stats.pages import MOMENTS, typical_load
from pqtestbed.analysis.stats.population import Population, populations
from pqtestbed.analysis.stats.results import Result
from pqtestbed.analysis.stats.steps import find_steps
from pqtestbed.model import Statistics
from pqtestbed.model.cell import SCHEME_COLUMNS

Kind = Literal[
    "answer",
    "percentiles",
    "population",
    "slowed",
    "waterfall",
    "staircase",
    "throughput",
    "overhead",
    "effect",
    "heatmap",
    "stalls",
    "fan",
    "distribution",
    "tail",
    "flights",
]
Drawings = list[Callable[[], Figure]]
_ANSWER_INCHES, _ANSWER_DOTS = 6.5, 24
_PAGES_OF_A_KIND = 2


@dataclass(frozen=True)
class Choices:
    """What the user asked for. Whatever is left open is chosen from the grid."""

    x: str | None = None
    panels: Sequence[str] = ()
    lines: Sequence[str] = ()
    percentiles: Sequence[float] = Statistics().percentiles
    frame: Frame = field(default_factory=Frame)

    def __post_init__(self) -> None:
        check_percentiles(self.percentiles)


@dataclass(frozen=True)
class Page:
    """A figure that is not drawn yet. `name` is its file's, and holds no user's text.

    A report draws it unasked only if it `has_reason`: it shows something of this grid that the others don't.
    """

    kind: Kind
    name: str
    number: int
    _draw: Callable[[], Figure]
    width_inches: float | None = None
    has_reason: bool = True

    def draw(self) -> Figure:
        with house_style(self.width_inches):
            return self._draw()


def pages(
    results: Sequence[Result],
    comparison: Comparison | None,
    choices: Choices,
    *,
    everyone: Sequence[Population] | None = None,
    cut: bool = True,
) -> list[Page]:
    """Without `cut`, each kind is one figure for each workload, however large."""
    found = []
    workloads = axes.grouped(results, ["workload"])
    everyone = [each for each in (populations(results) if everyone is None else everyone) if each.valid]
    # Single links are a detail of all users, unless the user has placed an axis.
    is_of_users = bool(everyone) and not (choices.x or choices.panels or choices.lines)
    for (workload,), group in workloads.items():
        view = _view_of(group, choices)
        prefix = f"{workload}-" if len(workloads) > 1 and group[0].has_times else ""
        users = [each for each in everyone if each.columns["workload"] == workload]
        for kind, drawings in _drawings(view, users, comparison, choices.percentiles, cut):
            has_reason = _has_reason(kind, view, is_of_users)
            found += _numbered(kind, prefix + kind, drawings, choices.frame, has_reason)
    found += _waterfalls(everyone or results, comparison, choices.frame)
    if suites := flights.one_for_each_suite(results):
        ladders = in_rows(suites, 12) if cut else [suites]
        drawings = [partial(flights.flights, part, choices.frame) for part in ladders]
        found += _numbered(
            "flights", "flights", drawings, choices.frame, len(ladders) == 1 or not is_of_users
        )
    return found


def worth_drawing(found: Sequence[Page]) -> list[Page]:
    return [page for page in found if page.has_reason and page.number <= _PAGES_OF_A_KIND]


def of_answer(found: Answer | None, results: Sequence[Result], choices: Choices) -> list[Page]:
    """The first screen's figure and, for all users, whom the change slows."""
    frame = replace(choices.frame, width_inches=choices.frame.width_inches or _ANSWER_INCHES)
    if found and found.rows:
        shown = _numbered("answer", "answer", [partial(answer.differences, found, frame)], frame)
        if (change := found.change) and change.pair.slowed and len(change.pair.slowed.by_trait):
            draw = partial(answer.slowed, change, found.options.name(found.today), choices.frame)
            shown += _numbered("slowed", "slowed", [draw], choices.frame)
        return shown
    if not (valid := [result for result in results if result.valid]):
        return []
    # With nothing to compare, it is the first panel of the times or the loads themselves.
    subject = next((result for result in valid if result.throughput), valid[0])
    alike = [result for result in results if result.cell.workload.kind == subject.cell.workload.kind]
    whole = _view_of(alike, replace(choices, frame=frame))
    view = next(part for part in _cut(whole, 1, _ANSWER_DOTS) if subject in part.results)
    if subject.has_times:
        draw = partial(curves.percentiles, view, choices.percentiles[:1])
    else:
        draw = partial(
            throughput.load_curves, next(p for p in view.with_x_as_panels().panels() if subject in p.results)
        )
    return _numbered("answer", "answer", [draw], frame)


def _waterfalls(results: Sequence[Result], comparison: Comparison | None, frame: Frame) -> list[Page]:
    """Each page beside its baseline, or else alone."""
    if not any(each.gathered.waterfalls for each in results):
        return []
    if comparison is None or (comparison.pairs[:1] and comparison.pairs[0].result not in results):
        comparison = compare(results)
    pairs = [(pair.baseline, pair.result) for pair in comparison.pairs] if comparison else []
    names, drawings = axes.naming(results), Drawings()
    for sides in [*pairs, *((each,) for each in results if not any(each in pair for pair in pairs))]:
        own = [name for name in names if len(axes.values_of(sides, name)) > 1] or ["label"]
        loads = {wording.settings(each.columns, own): load for each in sides if (load := typical_load(each))}
        if loads and len({each.cell.workload.har for each in sides}) == 1:
            moment = sides[0].time_column if sides[0].time_column in MOMENTS else "total_ms"
            drawings.append(partial(waterfall.waterfall, loads, moment, axes.shared_settings(sides), frame))
    return _numbered("waterfall", "waterfall", drawings, frame)


def _has_reason(kind: Kind, view: View, is_of_users: bool) -> bool:
    if kind in ("population", "throughput"):
        return True
    if is_of_users:
        # The cells of `users` are populations, and their spread is that of all users.
        return kind == "distribution" and all(isinstance(result, Population) for result in view.results)
    if kind == "fan":
        return view.layout.x in axes.LOSS_COLUMNS
    if kind == "tail":
        return any(result.valid and result.stalled_share().value > 0 for result in view.results)
    # Under one condition, the answer has these differences.
    return kind != "overhead" or bool(view.layout.x or view.layout.panels)


def _view_of(results: Sequence[Result], choices: Choices) -> View:
    layout = axes.choose_layout(results, choices.x, choices.panels, choices.lines)
    if len(choices.frame.axes) == 1:
        layout = axes.Layout(layout.x, (), (*layout.lines, *layout.panels))
    return View.of(results, layout, choices.frame)


def _drawings(
    view: View,
    everyone: Sequence[Population],
    comparison: Comparison | None,
    wanted: Sequence[float],
    cut: bool,
) -> Iterator[tuple[Kind, Drawings]]:
    def parts(draw: Callable[..., Figure], whole: View, panels: int, lines: int, *rest: object) -> Drawings:
        return [partial(draw, part, *rest) for part in (_cut(whole, panels, lines) if cut else [whole])]

    lines = len(COLOURS) if view.layout.x else 40
    sampled = any(result.valid and result.attempts for result in view.results)
    if not view.results[0].has_times:
        yield "throughput", parts(throughput.load_curves, view, 4, len(COLOURS))
        return
    yield "percentiles", parts(curves.percentiles, view, 8, lines, wanted)
    if everyone:
        yield "population", [partial(answer.populations, view.only(everyone), wanted)]
    steps = find_steps(view.results, view.layout.x)
    if view.numeric_x and (steps or view.layout.x in SCHEME_COLUMNS):
        yield "staircase", parts(staircase.staircase, view, 4, 40, steps)
    paired = {pair.result for pair in comparison.pairs} if comparison else set()
    if comparison and (others := [result for result in view.results if result in paired]):
        yield "overhead", parts(curves.overhead, view.only(others), 8, lines, comparison, wanted)
        emulated = [result for result in others if result.is_on_grid]
        if emulated and (loss := heatmap.loss_axis(emulated)):
            maps = list(axes.grouped(emulated, heatmap.other_axes(emulated, loss)).values())
            shares = [list(itertools.chain(*share)) for share in in_rows(maps, 4 if cut else len(maps))]
            draw = partial(heatmap.heatmap, comparison=comparison, loss=loss, wanted=wanted)
            yield "heatmap", [partial(draw, view.only(share)) for share in shares]
    changes: Drawings = []
    for effect in of_settings(view.results):
        changed = view.only([pair.result for pair in effect.pairs])
        changes += parts(curves.overhead, changed, 8, lines, effect, wanted, "Change from")
    yield "effect", changes if cut else changes[:1]
    if any(result.valid and result.stalled_share().value > 0 for result in view.results):
        yield "stalls", parts(curves.stalls, view, 8, lines)
    if view.layout.x and len(view.positions()) > 1:
        yield "fan", parts(spread.fan, view, 4, 4 if view.layout.panels else 12)
    if sampled:
        shown = _few_conditions(view) if cut else view
        yield "distribution", parts(spread.distributions, shown, 6, len(COLOURS))
        yield "tail", parts(spread.tails, shown, 6, len(COLOURS))


def _cut(view: View, most_panels: int, most_lines: int) -> list[View]:
    return [
        view.only([result for line in lines for result in line.results])
        for panels in in_rows(view.panels(), most_panels)
        for lines in in_rows(view.only([r for panel in panels for r in panel.results]).lines(), most_lines)
    ]


def _few_conditions(view: View) -> View:
    """The lowest, middle and highest x, in the first and last panel."""
    if view.layout.x is None:
        return view
    panels, positions = view.panels(), view.positions()
    values = sorted(positions, key=positions.__getitem__)
    kept = {values[0], values[len(values) // 2], values[-1]}
    ends = [panels[0], panels[-1]] if len(panels) > 1 else panels
    return view.only(
        [r for panel in ends for r in panel.results if r.columns[view.layout.x] in kept] or view.results
    )


def _numbered(kind: Kind, name: str, drawings: Drawings, frame: Frame, has_reason: bool = True) -> list[Page]:
    return [
        Page(kind, name if number == 1 else f"{name}-{number}", number, draw, frame.width_inches, has_reason)
        for number, draw in enumerate(drawings, 1)
    ]
