"""Tables for people, as text, HTML, Markdown and LaTeX."""

import html
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pandas as pd
from tabulate import tabulate

from pqtestbed.analysis import wording
from pqtestbed.analysis.data.export import frame_csv
from pqtestbed.analysis.stats import axes
from pqtestbed.analysis.stats.causes import CAUSES, WINDOW_BINDS, Split
from pqtestbed.analysis.stats.comparison import Comparison, Pair
from pqtestbed.analysis.stats.loss_curves import Crossover
from pqtestbed.analysis.stats.results import Result
from pqtestbed.text_table import aligned

_CELL_PADDING = re.compile(r"(<t[dh]\b[^>]*>) +| +(?=</t[dh]>)")
_STEP = "*"
_STEP_NOTE = "* on a retransmission step: a few samples more could move it far."
_POOLED_NOTE = "Pooled: n is a cell's own attempts, and its figures are as precise as from the effective n."
_ENDS = {
    "handshake_ms": "the end of the handshake",
    "tls_ms": "the end of the handshake",
    "first_byte_ms": "the server's first byte",
    "total_ms": "a page's last byte",
}
_BOUND, _AMPLIFIED = " (bound)", " (amplification)"
_AMPLIFIED_NOTE = f"Where marked{_AMPLIFIED}, QUIC's amplification limit costs a round trip."
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "–": "--",
        "±": r"$\pm$",
    },
}


@dataclass(frozen=True)
class Table:
    """The first `keys` columns say which cell a row is; the rest are its figures."""

    caption: str
    headings: list[str]
    rows: list[list[str]]
    keys: int
    notes: list[str] = field(default_factory=list)

    def text(self) -> str:
        body = aligned([self.headings, *self.rows], to_the_right=range(self.keys, len(self.headings)))
        return "\n".join(filter(None, [self.caption, body, *self.notes]))

    def html(self, title: str = "", most_rows: int | None = None, warnings: Sequence[str] = ()) -> str:
        rows = self.rows[:most_rows]
        cut = [f"The first {len(rows)} of {len(self.rows):,} rows."] * (len(rows) < len(self.rows))
        body = _CELL_PADDING.sub(r"\1", self._laid_out("unsafehtml", _html, rows))
        return "\n".join(
            [
                f"<p><b>{_html(title)}</b> {_html(self.caption)}</p>",
                f'<div class="table">{body}</div>',
                *[f"<p><small>{_html(note)}</small></p>" for note in (*cut, *self.notes, *warnings)],
            ]
        )

    def csv(self) -> bytes:
        return frame_csv(pd.DataFrame(self.rows, columns=self.headings))

    def markdown(self) -> str:
        body = self._laid_out("pipe", _markdown, self.rows)
        return "\n\n".join([_markdown(self.caption), body, *map(_markdown, self.notes)]) + "\n"

    def latex(self) -> str:
        notes = [rf"\par {_latex(note)}" for note in (self.caption, *self.notes)]
        return "\n".join([self._laid_out("latex_raw", _latex, self.rows), *notes, ""])

    def _laid_out(self, style: str, escape: Callable[[str], str], rows: list[list[str]]) -> str:
        sides = ["left"] * self.keys + ["right"] * (len(self.headings) - self.keys)
        headings, *body = (list(map(escape, row)) for row in (self.headings, *rows))
        return tabulate(
            body, headings, tablefmt=style, colalign=sides if body else None, disable_numparse=True
        )


def overview(
    results: Sequence[Result],
    names: Sequence[str] = (),
    *,
    percentiles: Sequence[float] = (),
    intervals: bool = True,
    sizes: bool = True,
) -> Table:
    """The summary's main figures. A column that says nothing about these cells is left out."""
    figures = [
        _figures(result, percentiles or results[0].statistics.percentiles, intervals, sizes)
        for result in results
    ]
    headings = list(dict.fromkeys(name for row in figures for name in row))
    headings.sort(key=lambda name: (name not in ("n", "effective n", "failed"), name == "state"))
    return of_figures(
        results,
        names or axes.find_axes(results) or ["label"],
        headings,
        figures,
        [_time_note(results, intervals), *[_POOLED_NOTE] * ("effective n" in headings)],
    )


def differences(comparison: Comparison, percentiles: Sequence[float]) -> Table:
    results = [pair.result for pair in comparison.pairs]
    names = list(dict.fromkeys([*comparison.columns, *axes.find_axes(results)]))
    figures = [
        {name: text for q in percentiles for name, text in _changes(pair, q).items()}
        for pair in comparison.pairs
    ]
    note = f"Differences from {comparison.name}, with 95 % intervals."
    return of_figures(results, names, list(figures[0]), figures, [note])


def causes(comparison: Comparison, splits: Sequence[Split]) -> Table:
    results = [found.pair.result for found in splits]
    headings = [*[f"{cause} (ms)" for cause in (*CAUSES, "together", "measured")], "adds up"]
    headings += ["round trips (model)", "packets up (model)", "packets down (model)"]
    figures, binds = [], False
    for found in splits:
        amounts = [wording.number(ms, signed=True) for ms in (*found.parts, found.sum_ms, found.measured_ms)]
        ours, theirs = found.suite, found.baseline
        binds |= ours.window_binds
        counts = [
            f"{found.round_trips:+g}"
            + _BOUND * ours.window_binds
            + _AMPLIFIED * (ours.amplification_round_trips > 0),
            f"{ours.packets_up:,} ({ours.packets_up - theirs.packets_up:+,})",
            f"{ours.packets_down:,} ({ours.packets_down - theirs.packets_down:+,})",
        ]
        figures.append(
            dict(zip(headings, [*amounts, "yes" if found.adds_up else "NO", *counts], strict=True))
        )
    note = (
        f"Differences of the median from {comparison.name}. The parts come from a model of the recorded "
        "flights, and add up if they are within 10 % or 1 ms of the measured whole."
    )
    return of_figures(
        results,
        list(dict.fromkeys([*comparison.columns, *axes.find_axes(results)])),
        headings,
        figures,
        [
            note,
            *[f"Where marked{_BOUND}, {WINDOW_BINDS}."] * binds,
            *[_AMPLIFIED_NOTE] * any(found.suite.amplification_round_trips for found in splits),
        ],
    )


def crossovers(results: Sequence[Result], found: Sequence[Crossover]) -> Table:
    every = axes.find_axes(results)
    suite = [name for name in every if name in axes.SUITE_COLUMNS]
    rest = [name for name in every if name not in (*suite, *axes.LOSS_COLUMNS)]
    is_pooled = any(not math.isnan(each.at_pct) for each in found)
    rows = [
        [wording.settings(side.columns, suite) for side in (each.winner, each.loser)]
        + [wording.value_text(each.winner.columns[name]) for name in rest]
        + [wording.percentile_name(each.percentile), f"{each.from_pct:.3g}", f"{each.to_pct:.3g}"]
        + [wording.NOTHING if math.isnan(each.at_pct) else f"{each.at_pct:.3g}"] * is_pooled
        for each in found
    ]
    headings = [
        "suite",
        "overtakes",
        *map(wording.heading, rest),
        "at the",
        "slower at loss (%)",
        "faster at loss (%)",
        *["curves cross at (%)"] * is_pooled,
    ]
    return Table("", headings, rows, 3 + len(rest), ["The two change places between these loss rates."])


def unsound(results: Sequence[Result]) -> Table:
    """The cells that are not valid, and why."""
    names = axes.find_axes(results) or ["label"]
    rows = [
        [wording.settings(result.columns, names), result.state, wording.printable(result.reason)]
        for result in results
        if not result.valid
    ]
    return Table("These cells have no valid figure.", ["cell", "state", "reason"], rows, 3)


def of_figures(
    results: Sequence[Result],
    names: Sequence[str],
    headings: list[str],
    figures: list[dict[str, str]],
    notes: Sequence[str],
    caption: str = "",
) -> Table:
    """A row for each result: the columns `names`, any other condition that varies, and its figures."""
    names = [*names, *axes.also_varying(results, names)]
    rows = [
        [wording.entry(name, result.columns[name]) for name in names]
        + [row.get(name, wording.NOTHING) for name in headings]
        for result, row in zip(results, figures, strict=True)
    ]
    stepped = any(_STEP in text for row in figures for text in row.values())
    return Table(
        caption or axes.shared_settings(results),
        [*map(wording.heading, names), *headings],
        rows,
        len(names),
        [*notes, *[_STEP_NOTE] * stepped],
    )


def _figures(result: Result, percentiles: Sequence[float], intervals: bool, sizes: bool) -> dict[str, str]:
    effective = {"effective n": f"{result.effective_n:,}"} if result.statistics.estimator == "pooled" else {}
    counts = {"n": f"{result.attempts:,}", **effective, "failed": f"{result.failed:,}"}
    row = {} if "percentiles" in result.entry else counts
    for q in percentiles:
        found = result.percentile(q)
        text = wording.time(found.value) + _STEP * result.on_step(q)
        if intervals and not math.isnan(found.low) and math.isfinite(found.low):
            text += f" ({wording.interval(found)})"
        row[f"{wording.percentile_name(q)} (ms)"] = (
            text if result.valid or math.isnan(found.value) else f"{text}?"
        )
    if not math.isnan(stalled := result.stalled_share().value):
        row["stalled (%)"] = f"{stalled:.1f}"
    if len(result.times("first_byte_ms")):
        row["first byte (ms)"] = wording.time(result.percentile(50, "first_byte_ms").value)
    if result.cell.target:
        row["RTT seen (ms)"] = wording.number(result.rtt_ms)
    if found_rate := result.throughput:
        caveat = wording.capacity_caveat(found_rate)
        row["connections/s"] = wording.capacity(found_rate) + f" ({caveat})" * bool(caveat)
        row["server CPU (%)"] = f"{found_rate['server_cpu_pct']:.0f}"
    for name, column in (("sent (B)", "bytes_sent"), ("received (B)", "bytes_received")) if sizes else ():
        if result.has_figures and (median := result.gathered.median_count(column)) is not None:
            row[name] = f"{median:,.0f}"
    if not result.valid:
        row["state"] = result.state.upper()
    return row


def _changes(pair: Pair, q: float) -> dict[str, str]:
    found, name = pair.difference(q), wording.percentile_name(q)
    step = _STEP * pair.on_step(q)
    return {
        f"{name} (ms)": wording.change(found.ms) + step,
        f"{name} (%)": wording.change(found.pct),
        f"{name} is": found.verdict,
    }


def _time_note(results: Sequence[Result], intervals: bool) -> str:
    columns = {
        r.time_column if r.cell.has_first_byte else "handshake_ms"
        for r in results
        if not r.cell.client.command
    }
    end = " or ".join(sorted({_ENDS[column] for column in columns}))
    is_after_tcp = any(r.time_column == "tls_ms" and not r.cell.is_quic for r in results)
    start = "the end of TCP's handshake" if is_after_tcp else "the first packet"
    unsure = " ? marks a figure of an incomplete cell." * any(
        r.state == "incomplete" and r.attempts for r in results
    )
    spans = [f"from {start} to {end}"] * bool(end)
    spans += ["from a command's first packet to its exit"] * any(r.cell.client.command for r in results)
    return f"Times run {', or '.join(spans)}{', with 95 % intervals' * intervals}.{unsure}"


def _html(text: str) -> str:
    # Between dollar signs, a notebook would typeset mathematics.
    return html.escape(text).replace("$", "<span>$</span>")


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]|$~#])", r"\\\1", html.escape(text, quote=False))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)
