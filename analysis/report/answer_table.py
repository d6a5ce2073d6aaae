"""The answer's rows, as a table and as JSON."""

import math
import re
from collections.abc import Sequence
from typing import Any

from pqtestbed.analysis import wording
from pqtestbed.analysis.report import table
from pqtestbed.analysis.report.table import Entry, Table
from pqtestbed.analysis.stats.answer import Answer, Finding, ModelledCost, distinct, fails_more
from pqtestbed.analysis.stats.comparison import Pair
from pqtestbed.analysis.stats.intervals import Estimate
from pqtestbed.analysis.stats.pages import MOMENTS, counts_of, other_moments
from pqtestbed.analysis.stats.population import Population
from pqtestbed.analysis.stats.results import Result

FORMAT = 1
_UNTOLD = Entry("can't tell")
_CRITICAL = "critical handshakes"
_BLANK = Entry("", exact={"": None})
_MEAN, _SLOWED, _QUICKER, _FAILED = "mean (ms)", "slowed (%)", "sped up (%)", "failed (%)"


def first_screen(answer: Answer, notes: Sequence[str]) -> Table:
    shown = {each.pair.sides for each in answer.rows if isinstance(each, Finding)}
    told = shown | {(each.pair.result, answer.today) for each in answer.remedies}
    left_out = [
        wording.count(count, noun, plural)
        for noun, plural, count in (
            ("failing option", "", len({each.pair.sides for each in answer.failures} - shown)),
            ("suite", "", len({each.pair.sides for each in answer.costs} - told)),
            ("remedy", "remedies", len({each.pair.sides for each in answer.remedies} - shown)),
        )
        if count
    ]
    cut = [f"Left out here, and in tables/ranking: {wording.listed(left_out)}."] if left_out else []
    kinds = [f"{trait} {value}, {wording.percent(pct)} %" for trait, value, pct in answer.most_slowed]
    most = [wording.printable(f"Slowed most often: {'; '.join(kinds)}.")] if kinds else []
    return _table(answer, answer.rows, [*most, *cut, *notes])


def ranking(answer: Answer) -> Table:
    """Every failing option, cost and remedy."""
    return _table(answer, [*answer.failures, *answer.costs, *distinct(answer.remedies)], [])


def as_json(answer: Answer | None) -> dict[str, Any]:
    if answer is None:
        return {"format": FORMAT, "costs": [], "remedies": [], "failures": []}
    options = answer.options
    costs = [
        {"suite": each.pair.result.cell.suite.label, "baseline": answer.today.cell.suite.label}
        | {"name": each.name, "percentile": q}
        | {name: table.finite(value) for name, value in each.pair.difference(q).figures.items()}
        | {name: table.finite(value) for name, value in each.pair.population_figures.items()}
        | page_figures(each.pair, q)
        for each in answer.costs
        for q in answer.percentiles
    ]
    remedies = [
        {"change": each.name, "how": each.how or each.subject, "percentile": each.q}
        | dict(
            zip(
                ("saves_ms", "high_ms", "low_ms"),
                (table.finite(-ms) for ms in each.difference.ms),
                strict=True,
            )
        )
        | {
            "backfires": each.backfires,
            "ends_failures": each.ends_failures,
            "fails_more": fails_more(each.pair),
        }
        for each in answer.remedies
    ]
    failures = [
        {
            "suite": each.cell.suite.label,
            "name": options.name(each),
            "failed_pct": table.finite(each.failed_pct),
        }
        | {"where": wording.settings(each.columns, options.place_axes)}
        for each in sorted(answer.failing, key=lambda each: -each.failed_pct)
    ]
    today = wording.settings(answer.today.columns, options.place_axes)
    return {"format": FORMAT, "today": today, "costs": costs, "remedies": remedies, "failures": failures}


def page_figures(pair: Pair, q: float) -> dict[str, Any]:
    """For JSON. Empty unless it is of a page."""
    if not (counts := counts_of(pair.result)):
        return {}
    paint = Pair(*pair.sides, "first_paint_ms").difference(q).ms
    names = "first_paint_ms", "first_paint_low_ms", "first_paint_high_ms"
    return dict(zip(names, map(table.finite, paint), strict=True)) | counts._asdict()


def _table(answer: Answer, rows: Sequence[Finding | ModelledCost], notes: Sequence[str]) -> Table:
    options = answer.options
    named = [
        (
            "time",
            ", with ".join(filter(None, [options.name(each), options.where(each)])),
            _times(answer, each),
        )
        for each in answer.times
    ]
    named += [(each.topic, _name(each), _figures(answer, each)) for each in rows]
    order = [name for q in answer.percentiles for name in (wording.percentile_heading(q), _share_heading(q))]
    order += [*(_moment_heading(name, answer.q) for name in MOMENTS), _CRITICAL]
    headings = [
        name for name in (*order, _MEAN, _SLOWED, _QUICKER, _FAILED) if any(name in own for *_, own in named)
    ]
    # The sentences say so, if a percentile has too few samples to tell anything.
    for q in answer.percentiles if answer.change else ():
        if q != answer.q and all(
            own.get(wording.percentile_heading(q), _UNTOLD).text == _UNTOLD.text for *_, own in named[1:]
        ):
            headings = [name for name in headings if name != wording.percentile_heading(q)]
    body = [
        [
            Entry("" if at and named[at - 1][0] == topic else topic, exact={"": topic}),
            Entry(name),
            *(own.get(heading, _BLANK) for heading in headings),
        ]
        for at, (topic, name, own) in enumerate(named)
    ]
    key = "With 95 % intervals."
    if rows:
        key += f" A cost is against {options.name(answer.today)} under the same conditions"
        key += ", and a remedy against doing without it." if any(r.topic == "remedy" for r in rows) else "."
    if _CRITICAL in headings:
        key += " Critical handshakes are those on the way to the load event, and to the first paint."
    if _SLOWED in headings:
        key += " Users count as slowed or sped up from one of their round trips."
    if _MEAN in headings and answer.failing:
        key += " In a mean, a failure counts with the whole timeout."
    caption = wording.settings(answer.today.columns, options.place_axes)
    steps = table.step_note([row[2:] for row in body])
    for_paper = [*map(wording.percentile_heading, answer.percentiles), _FAILED]
    return Table(
        caption and f"Today's settings: {caption}",
        ["kind", "option", *headings],
        body,
        2,
        [key, *steps, *notes],
        for_paper,
    )


def _name(row: Finding | ModelledCost) -> str:
    """With what a remedy changes, if that is a number."""
    return f"{row.name} ({row.how})" if isinstance(row, Finding) and re.search(r" \d", row.how) else row.name


def _times(answer: Answer, result: Result) -> dict[str, Entry]:
    if not result.valid:
        return {wording.percentile_heading(answer.q): Entry(result.state.upper())}
    row = {
        wording.percentile_heading(q): table.time(result.percentile(q), result.on_step(q))
        for q in answer.percentiles
    }
    for column in other_moments(result):
        row[_moment_heading(column, answer.q)] = table.time(result.percentile(answer.q, column))
    row |= _critical(result)
    if isinstance(result, Population):
        row[_MEAN] = table.time(result.mean())
    if answer.failing:
        row[_FAILED] = table.number(wording.percent(result.failed_pct), result.failed_pct)
    return row


def _figures(answer: Answer, found: Finding | ModelledCost) -> dict[str, Entry]:
    if isinstance(found, ModelledCost):
        text = wording.number(found.ms, signed=True)
        return {wording.percentile_heading(50): Entry(text, "model", exact={"": found.ms})}
    pair, row = found.pair, {}
    for q in answer.percentiles:
        difference = pair.difference(q)
        row[wording.percentile_heading(q)] = _change(difference.ms, pair.on_step(q))
        if q == answer.q and difference.ms.is_bounded:
            pct = difference.pct.value
            row[_share_heading(q)] = table.number(wording.percent(pct, signed=True), pct)
    for column in other_moments(pair.result):
        row[_moment_heading(column, answer.q)] = _change(Pair(*pair.sides, column).difference(answer.q).ms)
    row |= _critical(pair.result)
    if pair.slowed:
        row[_MEAN] = _change(pair.mean_difference)
    if pair.slowed and found.topic != "remedy":
        for heading, name in ((_SLOWED, "slowed_pct"), (_QUICKER, "quicker_pct")):
            pct = pair.population_figures[name]
            row[heading] = table.number(wording.percent(pct), pct)
    if answer.failing and all(side.valid for side in pair.sides):
        ours, theirs = (side.failed_pct for side in pair.sides)
        aside = f"against {wording.percent(theirs)}" if found.topic == "fails" else ""
        row[_FAILED] = Entry(wording.percent(ours), aside, exact={"": ours, ", against": theirs})
    return row


def _change(found: Estimate, on_step: bool = False) -> Entry:
    entry = table.change(found, on_step)
    if math.isinf(found.value) and found.low == found.high:
        return Entry(wording.OVER_TIMEOUT if found.value > 0 else "within the timeout", exact=entry.exact)
    return _UNTOLD._replace(exact=entry.exact) if found.could_be_anything else entry


def _critical(result: Result) -> dict[str, Entry]:
    if not (counts := counts_of(result)):
        return {}
    exact = {
        "": counts.load_handshakes,
        ", to paint": counts.paint_handshakes,
        ", connections": counts.connections,
    }
    return {
        _CRITICAL: Entry(
            f"{counts.load_handshakes} and {counts.paint_handshakes}",
            f"of {counts.connections:,}",
            exact=exact,
        )
    }


def _moment_heading(column: str, q: float) -> str:
    return f"{MOMENTS[column].removeprefix('the ')}, {wording.percentile_heading(q)}"


def _share_heading(q: float) -> str:
    return f"{wording.percentile_name(q)} (%)"
