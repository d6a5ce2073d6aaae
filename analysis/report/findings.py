"""What follows a report's answer: further findings, and what stands against trusting them, in sentences."""

import math
from collections import Counter
from collections.abc import Sequence

from pqtestbed.analysis import wording
from pqtestbed.analysis.report import provenance
from pqtestbed.analysis.stats import axes, comparison
from pqtestbed.analysis.stats.agreement import agreement, share_a_seed
from pqtestbed.analysis.stats.causes import WINDOW_BINDS, amplification_cost
from pqtestbed.analysis.stats.loss_curves import Crossover, suite_and_conditions
from pqtestbed.analysis.stats.results import Result, timed
from pqtestbed.analysis.stats.steps import find_steps
from pqtestbed.analysis.stats.stored_run import StoredRun
from pqtestbed.model.cell import MODES
from pqtestbed.model.stack import CLIENT_PROFILES
from pqtestbed.store.manifest import tolerance_ms_of

_MOST_FINDINGS, _MOST_STEPS = 8, 24
_BUILDS = {"patched": "nginx, with our patches", "stock": "stock nginx, with its own code"}


def stand_ins(results: Sequence[Result]) -> str:
    """Which client and server the figures are of."""
    cells = [result.cell for result in results if result.cell.mode != "imported"]
    clients = dict.fromkeys(cell.client.label(CLIENT_PROFILES[cell.client.profile].label) for cell in cells)
    builds = dict.fromkeys(filter(None, (result.columns["server_build"] for result in results)))
    servers = dict.fromkeys(str(cell.columns()["target"] or cell.server.label("nginx")) for cell in cells)
    named = [name for name in servers if name != "nginx" or not builds]
    named += [f"{_BUILDS[str(build)]} for QUIC" for build in builds]
    found = [f"Client: {'; '.join(clients)}.", f"Server: {'; '.join(named)}."] if cells else []
    if any(cell.workload.har for cell in cells):
        found.append(
            "The page is a stand-in with its file's shape, without the time of scripts, servers and DNS."
        )
    if any(not MODES[cell.mode].computes for cell in cells):
        found.append("Their recorded flights were replayed.")
    return " ".join(found)


def cautions(runs: Sequence[StoredRun], results: Sequence[Result]) -> list[str]:
    found = [message.removeprefix(str(run.path)).lstrip("/: ") for run in runs for message in run.damaged]
    if earlier := sum(bool(result.generation) for result in results):
        found.append(f"Marked earlier: {wording.count(earlier, 'cell')} that the experiment no longer has.")
    for state in ("invalid", "unsupported", "incomplete"):
        if cells := [result for result in results if result.state == state]:
            reason = next((f" One reason: {result.reason}" for result in cells if result.reason), "")
            found.append(
                f"{state.capitalize()}, and in no finding: {len(cells):,} of {len(results):,} cells.{reason}"
            )
    checks = [check for run in runs for check in run.checks]
    if failed := sum(not check["passed"] for check in checks):
        found.append(f"Of the instrument's {len(checks):,} checks on itself, {failed:,} failed; see below.")
    found += filter(None, (MODES[mode].caveat for mode in dict.fromkeys(r.cell.mode for r in results)))
    if names := dict.fromkeys(scheme.name for result in results for scheme in result.cell.suite.schemes):
        found.append(f"Modelled, not implemented: {', '.join(names)}. They are only sizes and compute times.")
    found += provenance.warnings(results)
    if unfinished := sum(result.gathered.unfinished for result in results):
        found.append(
            f"The run did not wait for {wording.count(unfinished, 'attempt')}, which could change no figure."
        )
    if any(result.cell.suite.mtc != "none" for result in results):
        found.append("The Merkle Tree Certificates are from our own log. No other implementation was tried.")
    if not all(result.cell.stack.speaks_tls for result in results):
        found.append(
            "With both commands, a key exchange and a chain are what they were given. "
            "The first is checked only where the wire shows TLS over TCP, and the second is not."
        )
    found += remarks(results)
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


def remarks(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(remark for result in results for remark in result.entry.get("remarks", ())))


def findings(results: Sequence[Result], x: str | None) -> dict[str, list[str]]:
    """Sentences by their subject. `x` is the axis that the user chose, if any."""
    valid = [result for result in results if result.valid]
    models = {result: model for result in timed(valid) if (model := result.model)}
    bound = [result for result, model in models.items() if model.window_binds()]
    limited = {r: cost for r, model in models.items() if (cost := model.amplification_round_trips())}
    found = {
        "Steps": _steps(results, x),
        "Receive window": _window_limits(bound, axes.naming(valid)) if bound else [],
        "Amplification limit": _amplified(limited),
    }
    return {subject: sentences for subject, sentences in found.items() if sentences}


def agreement_of(runs: Sequence[StoredRun], results: Sequence[Result], percentiles: Sequence[float]) -> str:
    """Empty for one run."""
    if len(names := axes.values_of(results, "run")) < 2:
        return ""
    results = [result for result in results if not result.generation]
    compared = comparison.compare(results, {"run": names[0]})
    every = compared.pairs if compared else []
    # What neither run could measure is no figure of either.
    pairs = [pair for pair in every if {pair.result.state, pair.baseline.state} != {"unsupported"}]
    tolerance_ms = max(tolerance_ms_of(run.manifest) for run in runs)
    found, doubts = agreement(pairs, percentiles, tolerance_ms), []
    if share_a_seed(runs):
        doubts.append("they share a seed, so they met the same losses and are no test of each other")
    if alone := len(comparison.without_partner(results, every, len(names))):
        doubts.append(f"{alone:,} of {len(results):,} cells {'has' if alone == 1 else 'have'} no partner")
    if unjudged := len(pairs) * len(percentiles) - found.judged:
        doubts.append(f"{wording.count(unjudged, 'figure')} can't be judged")
    if found.differing:
        pair, q = found.differing[0]
        where = _with(pair.result, [name for name in axes.find_axes(results) if name != "run"])
        amount = "; ".join([f"by {wording.change(pair.difference(q).ms, 'ms')}", *doubts])
        return (
            f"The runs do not agree: {len(found.differing):,} of {wording.count(found.judged, 'figure')} "
            f"differ, most of all the {wording.percentile_name(q)}{where}, {amount}."
        )
    if doubts or found.judged == found.unbounded:
        return (
            f"The runs can't confirm each other: {'; '.join(doubts) or 'no cell has enough samples in both'}."
        )
    few = f"; {found.unbounded:,} have too few samples to tell much" if found.unbounded else ""
    return (
        f"The runs agree: none of {wording.count(found.judged, 'figure')} is shown to differ "
        f"by over {tolerance_ms:g} ms and {comparison.SMALL_PCT} %, beyond chance{few}."
    )


def _steps(results: Sequence[Result], x: str | None) -> list[str]:
    sentences = []
    for group in axes.grouped(results, ["workload"]).values():
        size = axes.choose_layout(group, x).x or ""
        names = [name for name in axes.find_axes(group, ["label", size] if size else []) if name != size]
        sentences += [
            f"From {wording.setting(size, step.before.columns[size])} "
            f"to {wording.value_text(step.after.columns[size])} B"
            f"{_with(step.after, names)}: "
            f"{wording.count(step.round_trips, 'round trip')} more "
            f"({wording.number(step.rise_ms, signed=True)} ms). "
            f"By the flight model, it outgrows {step.cause}."
            for step in find_steps(group, size)
        ]
    return wording.at_most(sentences, _MOST_STEPS, "{} more are in the figure.")


def overtakings(results: Sequence[Result], found: Sequence[Crossover]) -> list[str]:
    suite, rest = suite_and_conditions(results)
    sentences = [
        f"{wording.settings(each.winner.columns, suite)} "
        f"overtakes {wording.settings(each.loser.columns, suite)} "
        f"at the {wording.percentile_name(each.percentile)} at {each.at_pct:.3g} % loss "
        f"({each.from_pct:.3g} to {each.to_pct:.3g}){_with(each.winner, rest)}."
        for each in found
        if not math.isnan(each.at_pct)
    ]
    return wording.at_most(sentences, _MOST_FINDINGS, "{} more are in the table.")


def _window_limits(bound: Sequence[Result], names: Sequence[str]) -> list[str]:
    cells = list(dict.fromkeys(wording.settings(result.columns, names) for result in bound))
    cells = wording.at_most(cells, _MOST_FINDINGS, "and {} more")
    return [f"By the flight model {WINDOW_BINDS}, for {'; '.join(cells)}."]


def _amplified(limited: dict[Result, int]) -> list[str]:
    names = [name for name in axes.find_axes(list(limited)) if name not in axes.LINK_COLUMNS]
    sentences = (
        f"For {wording.settings(each.columns, ['label', *names])}, "
        f"{amplification_cost(limited[each])}, by the flight model."
        for each in limited
    )
    return wording.at_most(list(dict.fromkeys(sentences)), _MOST_FINDINGS, "And so for {} more.")


def capacity_range(results: Sequence[Result]) -> str:
    """Empty without throughput."""
    measured = [(result, found) for result in results if result.valid and (found := result.throughput)]
    measured.sort(key=lambda each: each[1]["connections_per_s"])
    names = axes.naming([result for result, _ in measured])
    ends = dict.fromkeys(
        f"{found['connections_per_s']:,.0f} connections a second ({wording.settings(result.columns, names)}"
        + f"; {wording.capacity_caveat(found)}".removesuffix("; ")
        + ")"
        for result, found in measured[:1] + measured[-1:]
    )
    return f"The server takes {'from ' if len(ends) > 1 else ''}{' to '.join(ends)}." if ends else ""


def _with(result: Result, conditions: Sequence[str]) -> str:
    return f", with {wording.settings(result.columns, conditions)}" if conditions else ""
