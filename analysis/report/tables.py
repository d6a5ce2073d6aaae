"""The report's tables: which rows and columns each has."""

import math
import re
from collections.abc import Callable, Sequence

from pqtestbed.analysis import wording
from pqtestbed.analysis.report import table
from pqtestbed.analysis.report.table import NOTHING, Entry, Table, number
from pqtestbed.analysis.stats import axes
from pqtestbed.analysis.stats.causes import CAUSES, WINDOW_BINDS, Split
from pqtestbed.analysis.stats.comparison import Comparison, Pair
from pqtestbed.analysis.stats.loss_curves import Crossover, suite_and_conditions
from pqtestbed.analysis.stats.pages import MOMENTS, counts_of, moment_heading, other_moments
from pqtestbed.analysis.stats.results import Result
from pqtestbed.analysis.stats.summary import summarise
from pqtestbed.analysis.wording import percentile_heading
from pqtestbed.errors import InputError

_POOLED_NOTE = "Pooled: a cell's figures also rest on the attempts at other loss rates."
_ENDS = {
    "handshake_ms": "the end of the handshake",
    "tls_ms": "the end of the handshake",
    "first_byte_ms": "the server's first byte",
    "total_ms": "a page's last byte",
}
_NOT_SHOWN = "†"


def overview(
    results: Sequence[Result],
    names: Sequence[str] = (),
    *,
    percentiles: Sequence[float] = (),
    intervals: bool = True,
    sizes: bool = True,
) -> Table:
    """The summary's main figures. A column that says nothing about these cells is left out."""
    percentiles = percentiles or results[0].statistics.percentiles
    figures = [_figures(result, percentiles, intervals, sizes) for result in results]
    notes, for_paper = [_time_note(results, intervals)], [*map(percentile_heading, percentiles), "state"]
    if any("effective n" in row for row in figures):
        notes.append(_POOLED_NOTE)
    if any(result.failed for result in results):
        for_paper.append("failed")
    return of_figures(results, names or axes.naming(results), figures, notes, for_paper, order=_counts_first)


def of_columns(results: Sequence[Result], columns: Sequence[str], percentiles: Sequence[float]) -> Table:
    """The user's choice from the summary. A percentile without its unit, such as p99, has its interval."""
    summary, keys = summarise(results, percentiles), []
    figures: list[dict[str, Entry]] = [{} for _ in results]
    for name in columns:
        if axes.is_axis(name):
            keys.append(axes.column_named(name))
        elif (found := re.fullmatch(r"median|p(\d\d?(\.\d+)?)", name)) and (q := float(found[1] or 50)):
            for row, result in zip(figures, results, strict=True):
                row[percentile_heading(q)] = _percentile(result, q, interval=True)
        elif name in summary:
            for row, value in zip(figures, summary[name].tolist(), strict=True):
                row[wording.heading(name)] = _measured(value)
        else:
            raise InputError(
                f"--columns: {axes.unknown(name, summary.columns).replace('no axis', 'no column')}"
            )
    if not all(result.valid for result in results) and "state" not in figures[0]:
        figures = [row | {"state": Entry(result.state)} for row, result in zip(figures, results, strict=True)]
    # Rows must still be told apart.
    names = list(dict.fromkeys([*keys, *axes.find_axes(results, keys)]))
    has_intervals = any(each.aside for row in figures for each in row.values())
    return of_figures(results, names, figures, [_time_note(results, has_intervals)])


def differences(comparison: Comparison, percentiles: Sequence[float]) -> Table:
    results = [pair.result for pair in comparison.pairs]
    figures = [
        {name: each for q in percentiles for name, each in _changes(pair, q).items()}
        for pair in comparison.pairs
    ]
    for row, pair in zip(figures, comparison.pairs, strict=True):
        if pair.slowed:
            row["mean (ms)"] = table.change(pair.mean_difference)
            row["slowed (%)"] = table.time(pair.slowed.share)
    notes = [f"Differences from {comparison.name}, with 95 % intervals."]
    if any(_NOT_SHOWN in each.text for row in figures for each in row.values()):
        notes.append(f"{_NOT_SHOWN} no difference shown.")
    for_paper = list(map(percentile_heading, percentiles))
    return of_figures(results, comparison.naming(results), figures, notes, for_paper)


def causes(comparison: Comparison, splits: Sequence[Split]) -> Table:
    results, figures = [found.pair.result for found in splits], list(map(_causes, splits))
    notes = [
        f"Differences of the median from {comparison.name}. The parts come from a model of the recorded "
        "flights, and add up if they are within 10 % or 1 ms of the measured whole.",
    ]
    if any(found.suite.window_binds for found in splits):
        notes.append(f"Where marked (bound), {WINDOW_BINDS}.")
    if any(found.suite.amplification_round_trips for found in splits):
        notes.append("Where marked (amplification), QUIC's amplification limit costs a round trip.")
    for_paper = [f"{cause} (ms)" for cause in (*CAUSES, "measured")]
    return of_figures(results, comparison.naming(results), figures, notes, for_paper)


def crossovers(results: Sequence[Result], found: Sequence[Crossover]) -> Table:
    suite, rest = suite_and_conditions(results)
    rates = ["slower at loss (%)", "faster at loss (%)"]
    if any(not math.isnan(each.at_pct) for each in found):
        rates.append("curves cross at (%)")
    rows = [
        [
            *(Entry(wording.settings(side.columns, suite)) for side in (each.winner, each.loser)),
            *(_key(each.winner, name) for name in rest),
            Entry(wording.percentile_name(each.percentile)),
            *(
                NOTHING if math.isnan(pct) else number(f"{pct:.3g}", pct)
                for pct in (each.from_pct, each.to_pct, each.at_pct)[: len(rates)]
            ),
        ]
        for each in found
    ]
    headings = ["suite", "overtakes", *map(wording.heading, rest), "at the", *rates]
    return Table("", headings, rows, 3 + len(rest), ["The two change places between these loss rates."])


def unsound(results: Sequence[Result]) -> Table:
    """The cells that are not valid, and why."""
    names = axes.naming(results)
    texts = [
        (wording.settings(result.columns, names), result.state, wording.printable(result.reason))
        for result in results
        if not result.valid
    ]
    rows = [list(map(Entry, row)) for row in texts]
    return Table("These cells have no valid figure.", ["cell", "state", "reason"], rows, 3)


def of_figures(
    results: Sequence[Result],
    names: Sequence[str],
    figures: list[dict[str, Entry]],
    notes: Sequence[str],
    for_paper: Sequence[str] = (),
    caption: str = "",
    order: Callable[[str], tuple[bool, ...]] = lambda _: (),
) -> Table:
    """A row for each result: the columns `names`, any other condition that varies, and its figures."""
    names = [*names, *axes.also_varying(results, names)]
    headings = sorted(dict.fromkeys(name for row in figures for name in row), key=order)
    rows = [
        [_key(result, name) for name in names] + [row.get(name, NOTHING) for name in headings]
        for result, row in zip(results, figures, strict=True)
    ]
    return Table(
        caption or axes.shared_settings(results),
        [*map(wording.heading, names), *headings],
        rows,
        len(names),
        [*notes, *table.step_note([row[len(names) :] for row in rows])],
        for_paper,
    )


def _counts_first(heading: str) -> tuple[bool, bool]:
    return heading not in ("n", "effective n", "failed"), heading == "state"


def _key(result: Result, name: str) -> Entry:
    text, value = wording.entry(name, result.columns[name]), result.columns[name]
    return Entry(text) if isinstance(value, str) else number(text, value)


def _measured(value: object) -> Entry:
    if isinstance(value, float) and not value.is_integer():
        return number(wording.time(value), value)
    return (
        NOTHING
        if value is None
        else Entry(wording.value_text(value if isinstance(value, int | float) else str(value)))
    )


def _percentile(result: Result, q: float, interval: bool) -> Entry:
    found = table.time(result.percentile(q), result.on_step(q), interval=interval)
    return (
        found
        if result.valid or math.isnan(result.percentile(q).value)
        else found._replace(text=f"{found.text}?")
    )


def _figures(result: Result, percentiles: Sequence[float], intervals: bool, sizes: bool) -> dict[str, Entry]:
    effective = {"effective n": f"{result.effective_n:,}"} if result.statistics.estimator == "pooled" else {}
    counts = {"n": f"{result.attempts:,}", **effective, "failed": f"{result.failed:,}"}
    row = {} if "percentiles" in result.entry else {name: Entry(text) for name, text in counts.items()}
    row |= {percentile_heading(q): _percentile(result, q, intervals) for q in percentiles}
    if not math.isnan(stalled := result.stalled_share().value):
        row["stalled (%)"] = Entry(f"{stalled:.1f}")
    if counts_of_page := counts_of(result):
        for column in other_moments(result):
            row[moment_heading(column)] = table.time(result.percentile(50, column), interval=False)
        row["connections"] = Entry(f"{counts_of_page.connections:,}")
        for moment, count in zip(("paint", "load"), counts_of_page[1:], strict=True):
            row[f"handshakes to {moment}"] = Entry(str(count))
    elif len(result.times("first_byte_ms")) and not result.cell.workload.har:
        row["first byte (ms)"] = table.time(result.percentile(50, "first_byte_ms"), interval=False)
    if result.cell.rtt_column:
        row["RTT seen (ms)"] = Entry(wording.number(result.rtt_ms))
    if found := result.throughput:
        row["connections/s"] = Entry(wording.capacity(found), wording.capacity_caveat(found))
        row["server CPU (%)"] = Entry(f"{found['server_cpu_pct']:.0f}")
    for name, column in (("sent (B)", "bytes_sent"), ("received (B)", "bytes_received")) if sizes else ():
        if result.has_figures and (median := result.gathered.median_count(column)) is not None:
            row[name] = Entry(f"{median:,.0f}")
    if not result.valid:
        row["state"] = Entry(result.state.upper())
    return row


def _changes(pair: Pair, q: float) -> dict[str, Entry]:
    found = pair.difference(q)
    ms = table.change(found.ms, pair.on_step(q))
    if math.isnan(found.ms.value):
        ms = ms._replace(aside=found.caveat)
    elif not found.shown:
        ms = ms._replace(text=ms.text + _NOT_SHOWN)
    return {percentile_heading(q): ms, f"{wording.percentile_name(q)} (%)": table.change(found.pct)}


def _causes(found: Split) -> dict[str, Entry]:
    ours, theirs, amounts = found.suite, found.baseline, found.amounts_ms
    row = {f"{cause} (ms)": number(wording.number(ms, signed=True), ms) for cause, ms in amounts.items()}
    row["adds up"] = Entry("yes" if found.adds_up else "NO")
    limits = {"bound": ours.window_binds, "amplification": ours.amplification_round_trips > 0}
    row["round trips (model)"] = Entry(
        f"{found.round_trips:+g}",
        ", ".join(name for name, holds in limits.items() if holds),
        exact={"": found.round_trips} | {f", {name}": holds for name, holds in limits.items()},
    )
    for way, own, other in (
        ("up", ours.packets_up, theirs.packets_up),
        ("down", ours.packets_down, theirs.packets_down),
    ):
        row[f"packets {way} (model)"] = Entry(
            f"{own:,}", f"{own - other:+,}", exact={"": own, ", more": own - other}
        )
    return row


def _end_of(result: Result) -> str:
    if result.cell.workload.har:
        return MOMENTS.get(result.time_column) or f"{_ENDS[result.time_column]} of the page's first request"
    return _ENDS[result.time_column if result.cell.has_first_byte else "handshake_ms"]


def _time_note(results: Sequence[Result], intervals: bool) -> str:
    own = [result for result in results if result.cell.client.program.times_handshake]
    end = " or ".join(sorted(set(map(_end_of, own))))
    is_after_tcp = any(r.time_column == "tls_ms" and r.cell.stack.transport.connects_first for r in results)
    start = "the end of TCP's handshake" if is_after_tcp else "the first packet"
    spans = [f"from {start} to {end}"] if own else []
    if len(own) < len(results):
        spans.append("from a command's first packet to its exit")
    note = f"Times run {', or '.join(spans)}{', with 95 % intervals' if intervals else ''}."
    if any(result.state == "incomplete" and result.attempts for result in results):
        note += " ? marks a figure of an incomplete cell."
    return note
