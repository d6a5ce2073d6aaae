"""The report's opening: what the results show, and what stands against trusting them, in sentences."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pqtestbed.analysis import wording
from pqtestbed.analysis.stats import axes
from pqtestbed.analysis.stats.causes import (
    CAUSES,
    WINDOW_BINDS,
    Split,
    amplification_cost,
    amplification_round_trips,
    window_binds,
)
from pqtestbed.analysis.stats.comparison import Comparison, Pair
from pqtestbed.analysis.stats.loss_curves import Crossover
from pqtestbed.analysis.stats.results import Result
from pqtestbed.analysis.stats.steps import find_steps
from pqtestbed.analysis.stats.stored_run import StoredRun

_MOST_FINDINGS, _MOST_STEPS = 8, 24


class Finding(NamedTuple):
    subject: str
    sentences: list[str]


def cautions(runs: Sequence[StoredRun], results: Sequence[Result]) -> list[str]:
    found = [message for run in runs for message in run.damaged]
    for state in ("invalid", "unsupported", "incomplete"):
        if cells := [result for result in results if result.state == state]:
            reason = next((f" One reason: {result.reason}" for result in cells if result.reason), "")
            found.append(
                f"{state.capitalize()}, and in no finding: {len(cells):,} of {len(results):,} cells.{reason}"
            )
    checks = [check for run in runs for part in run.manifest["parts"] for check in part["checks"]]
    if failed := sum(not check["passed"] for check in checks):
        found.append(f"Of the instrument's {len(checks):,} checks on itself, {failed:,} failed; see below.")
    if any(result.cell.mode == "replay" for result in results):
        found.append(
            "Cells marked replay played recorded flights over real TCP, with timers for compute time."
        )
    if names := dict.fromkeys(scheme.name for result in results for scheme in result.cell.suite.schemes):
        found.append(
            f"Modelled, not implemented: {', '.join(names)}. "
            "Their bytes and compute times are those that the experiment gave them."
        )
    if any(result.cell.suite.mtc != "none" for result in results):
        found.append("The Merkle Tree Certificates are from our own log. No other implementation was tried.")
    if any(result.cell.stack.has_own_protocol for result in results):
        found.append(
            "With both commands, a key exchange and a chain are what they were given. "
            "The first is checked only where the wire shows TLS over TCP, and the second is not."
        )
    found += retries(results)
    for reason, cells_alike in Counter(result.why_direct for result in results if result.why_direct).items():
        found.append(
            f"Estimated directly, not pooled: {wording.count(cells_alike, 'cell')}, because {reason}."
        )
    if any(result.has_margin for result in results):
        found.append(f"{wording.WIDENED}.")
    if len(backends := axes.values_of(results, "backend")) > 1:
        found.append(
            f"These results come from several back ends ({', '.join(map(str, backends))}), kept apart."
        )
    return [wording.printable(line) for line in found]


def retries(results: Sequence[Result]) -> list[str]:
    return [
        f"With {kex}, client.command offers another key share first. The retry costs it a round trip."
        for kex in dict.fromkeys(r.cell.suite.kex for r in results if r.entry.get("hello_retry"))
    ]


def findings(
    results: Sequence[Result],
    comparisons: Sequence[Comparison],
    splits: Sequence[Split],
    wanted: Sequence[float],
) -> list[Finding]:
    valid = [result for result in results if result.valid]
    found = []
    for comparison in comparisons:
        pairs = {pair.result: pair for pair in comparison.pairs if pair.result.valid and pair.baseline.valid}
        groups = list(axes.grouped(pairs, comparison.columns).values())
        for group in groups[:_MOST_FINDINGS]:
            subject = f"{wording.settings(group[0].columns, comparison.columns)} against {comparison.name}"
            found.append(Finding(subject, _differences([pairs[result] for result in group], splits, wanted)))
        if len(groups) > _MOST_FINDINGS:
            found.append(
                Finding(f"{len(groups) - _MOST_FINDINGS} more", ["They are in the table of differences."])
            )
    if timed := [result for result in valid if result.cell.workload.kind != "throughput"]:
        found.append(Finding("Times", _times(timed, wanted)))
    if bound := [result for result in timed if window_binds(result)]:
        found.append(Finding("Receive window", _window_limits(bound, axes.find_axes(valid))))
    if limited := [result for result in timed if amplification_round_trips(result)]:
        found.append(Finding("Amplification limit", _amplified(limited)))
    if capacities := _capacities(valid):
        found.append(Finding("Server throughput", capacities))
    return found or [Finding("Nothing to report", ["No cell has a valid figure."])]


def _differences(pairs: Sequence[Pair], splits: Sequence[Split], wanted: Sequence[float]) -> list[str]:
    conditions = axes.find_axes([pair.result for pair in pairs])
    sentences = []
    clean = [
        p.difference(50)
        for p in pairs
        if p.result.cell.is_loss_free and math.isfinite(p.difference(50).ms.value)
    ]
    if clean and len(pairs) > 1:
        ms, pct = _span([each.ms.value for each in clean]), _span([each.pct.value for each in clean])
        unsure = "" if any(each.shown for each in clean) else f": {clean[0].verdict}"
        sentences.append(f"Without loss, the median differs by {ms} ms ({pct} %){unsure}.")
    own = [each for each in splits if each.pair in pairs and each.adds_up and each.pair.difference(50).shown]
    if own:
        largest = max(own, key=lambda each: abs(each.measured_ms))
        cause, part_ms = max(zip(CAUSES, largest.parts, strict=True), key=lambda part: abs(part[1]))
        amounts = (
            f"{wording.number(part_ms, signed=True)} of {wording.number(largest.measured_ms, signed=True)} ms"
        )
        where = _where(largest.pair.result, conditions)
        sentences.append(f"The main cause is {cause}, by the flight model: {amounts}{where}.")
    return sentences + [_verdict(pairs, q, conditions) for q in wanted]


def _verdict(pairs: Sequence[Pair], q: float, conditions: Sequence[str]) -> str:
    name = wording.percentile_name(q)
    verdicts = [pair.difference(q).verdict for pair in pairs]
    tally = ", ".join(f"{verdict} in {verdicts.count(verdict)}" for verdict in dict.fromkeys(verdicts))
    opening = (
        f"The {name}, over {len(pairs)} conditions: {tally}."
        if len(pairs) > 1
        else f"The {name}: {verdicts[0]}."
    )
    shown = [pair for pair in pairs if pair.difference(q).shown or len(pairs) == 1]
    if not shown or math.isnan(shown[0].difference(q).ms.value):
        return opening
    if 20 * len(shown) <= len(pairs):
        return f"{opening} Chance alone could give that many."
    # The interval's near end picks it, so that a wild estimate does not win.
    most = max(shown, key=lambda pair: max(pair.difference(q).ms.low, -pair.difference(q).ms.high))
    found = most.difference(q)
    amount = wording.change(found.ms, "ms")
    if math.isfinite(found.pct.value):
        amount += f", or {wording.number(found.pct.value, signed=True)} %"
    lead = "The clearest difference is" if len(pairs) > 1 else "The difference is"
    step = "; it sits on a retransmission step" * most.on_step(q)
    return f"{opening} {lead} {amount}{_where(most.result, conditions)}{step}."


def _times(results: Sequence[Result], wanted: Sequence[float]) -> list[str]:
    names, sentences = axes.find_axes(results), []
    for q in wanted:
        known = [result for result in results if not math.isnan(result.percentile(q).value)]
        ordered = sorted(known, key=lambda result: result.percentile(q).value)
        name = wording.percentile_name(q)
        if len(ordered) == 1:
            found, step = ordered[0].percentile(q), ", on a retransmission step" * ordered[0].on_step(q)
            value, interval = wording.milliseconds(found.value), wording.interval(found, "ms")
            sentences.append(f"The {name} is {value} ({interval}){step}.")
        elif ordered:
            low, high = (
                wording.milliseconds(end.percentile(q).value) + f" ({wording.settings(end.columns, names)})"
                for end in (ordered[0], ordered[-1])
            )
            sentences.append(f"The {name} runs from {low} to {high}.")
    if attempts := sum(result.attempts for result in results):
        failed = sum(result.failed for result in results)
        counted = " and count as slower than any success" * bool(failed)
        sentences.append(f"Of {wording.count(attempts, 'attempt')}, {failed:,} failed{counted}.")
    if unfinished := sum(result.gathered.unfinished for result in results):
        sentences.append(
            f"The run did not wait for {unfinished:,}, which could no longer change these figures."
        )
    return sentences


def steps(results: Sequence[Result], x: str | None) -> list[Finding]:
    """`x` is the axis that the user chose, if any."""
    sentences = []
    for group in axes.grouped(results, ["workload"]).values():
        size = axes.choose_layout(group, x).x or ""
        names = [name for name in axes.find_axes(group, ["label", size] if size else []) if name != size]
        sentences += [
            f"From {wording.setting(size, step.before.columns[size])} "
            f"to {wording.value_text(step.after.columns[size])} B"
            f"{_where(step.after, names).replace(' at', ', with', 1)}: "
            f"{wording.count(step.round_trips, 'round trip')} more "
            f"({wording.number(step.rise_ms, signed=True)} ms). "
            f"By the flight model, it outgrows {step.cause}."
            for step in find_steps(group, size)
        ]
    more = [f"{len(sentences) - _MOST_STEPS} more are in the figure."] * (len(sentences) > _MOST_STEPS)
    return [Finding("Steps", sentences[:_MOST_STEPS] + more)] if sentences else []


def overtakings(results: Sequence[Result], found: Sequence[Crossover]) -> list[str]:
    every = axes.find_axes(results)
    suite = [name for name in every if name in axes.SUITE_COLUMNS]
    rest = [name for name in every if name not in (*suite, *axes.LOSS_COLUMNS)]
    return [
        f"{wording.settings(each.winner.columns, suite)} "
        f"overtakes {wording.settings(each.loser.columns, suite)} "
        f"at the {wording.percentile_name(each.percentile)} at {each.at_pct:.3g} % loss "
        f"({each.from_pct:.3g} to {each.to_pct:.3g}){_where(each.winner, rest).replace(' at', ', with', 1)}."
        for each in found
        if not math.isnan(each.at_pct)
    ][:_MOST_FINDINGS]


def _window_limits(bound: Sequence[Result], names: Sequence[str]) -> list[str]:
    cells = list(dict.fromkeys(wording.settings(result.columns, names or ["label"]) for result in bound))
    more = [f"and {len(cells) - _MOST_FINDINGS} more"] * (len(cells) > _MOST_FINDINGS)
    return [f"By the flight model {WINDOW_BINDS}, for {'; '.join([*cells[:_MOST_FINDINGS], *more])}."]


def _amplified(limited: Sequence[Result]) -> list[str]:
    names = [name for name in axes.find_axes(limited) if name not in axes.LINK_COLUMNS]
    sentences = (
        f"For {wording.settings(each.columns, ['label', *names])}, "
        f"{amplification_cost(amplification_round_trips(each))}, by the flight model."
        for each in limited
    )
    return list(dict.fromkeys(sentences))[:_MOST_FINDINGS]


def _capacities(results: Sequence[Result]) -> list[str]:
    measured = [(result, result.throughput) for result in results if result.throughput]
    names = axes.find_axes([result for result, _ in measured]) or ["label"]
    sentences = []
    for result, found in measured[:_MOST_FINDINGS]:
        caveat = wording.capacity_caveat(found)
        rate = f"{found['connections_per_s']:,.0f} connections a second" + f" ({caveat})" * bool(caveat)
        cost = f"{wording.number(found['server_cpu_ms_per_connection'])} ms of server CPU each"
        sentences.append(f"{wording.settings(result.columns, names)}: {rate}, at {cost}.")
    more = len(measured) - len(sentences)
    return sentences + [f"{more} more are in the table of cells."] * (more > 0)


def _where(result: Result, conditions: Sequence[str]) -> str:
    return f" at {wording.settings(result.columns, conditions)}" if conditions else ""


def _span(values: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(wording.number(end, signed=True) for end in (min(values), max(values))))
