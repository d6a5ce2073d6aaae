"""The answer that a report starts with: the largest effect, its cause, and what reduces it."""

import math
from collections.abc import Sequence
from functools import cached_property

from pqtestbed.analysis import wording
from pqtestbed.analysis.report import findings, table
from pqtestbed.analysis.report.explanation import explain
from pqtestbed.analysis.report.table import Entry, Table
from pqtestbed.analysis.stats import axes, comparison
from pqtestbed.analysis.stats.agreement import agreement, share_a_seed
from pqtestbed.analysis.stats.comparison import Baseline, Pair
from pqtestbed.analysis.stats.effects import (
    CONDITIONS,
    SMALL_MS,
    SMALL_PCT,
    Effect,
    best_remedy,
    effects,
    neighbours,
)
from pqtestbed.analysis.stats.population import Population
from pqtestbed.analysis.stats.results import Result, timed
from pqtestbed.analysis.stats.steps import find_steps
from pqtestbed.analysis.stats.stored_run import StoredRun
from pqtestbed.store.manifest import tolerance_ms_of

_MOST_SENTENCES, _MOST_STEPS, _MOST_NAMES = 5, 3, 6


class Lead:
    """`everyone` are the populations of `results`, if they are to be judged as such."""

    def __init__(
        self,
        results: Sequence[Result],
        everyone: Sequence[Population],
        baseline: Baseline,
        percentiles: Sequence[float],
        runs: Sequence[StoredRun],
    ) -> None:
        self._all, self._percentiles, self._runs = results, percentiles, runs
        self._timed = timed(results)
        self._everyone = everyone if any(each.valid for each in everyone) else []
        self._axes = {False: axes.find_axes(self._timed), True: axes.find_axes(self._everyone)}
        self._effects = effects(self._timed, self._everyone, baseline, percentiles) if self._timed else []
        self._large = [each for each in self._effects if each.size == "matters"]
        # A slow network is slow whatever is chosen, and seldom what was asked.
        self._first = next((each for each in self._large if each.is_choice), next(iter(self._large), None))

    @property
    def subject(self) -> tuple[Result, float] | None:
        """What its figure must show, and at which percentile."""
        valid = [result for result in self._all if result.valid]
        loaded = [result for result in valid if result.throughput]
        if self._first and not loaded:
            return self._first.pair.result, self._first.q
        some = loaded or [each for each in self._everyone if each.valid] or valid
        return (some[0], self._percentiles[0]) if some else None

    def sentences(self) -> list[str]:
        found = [self.agreement, findings.capacity_range(self._all)]
        if self._first:
            found += self._about(self._first)
        elif self._effects and not self.agreement:
            found.append(self._nothing_matters())
        if not self._first and (valid := [result for result in self._timed if result.valid]):
            found += findings.times(valid, self._percentiles)[:2]
        doubt = []
        if unsound := sum(not result.valid for result in self._all):
            doubt = [f"No valid figure for {unsound:,} of {len(self._all):,} cells: see the cautions."]
        if unsound == len(self._all):
            return ["No cell has a valid figure."]
        said = list(filter(None, found))[: _MOST_SENTENCES - len(doubt)]
        return [
            wording.printable(sentence)
            for sentence in filter(None, (*said, *doubt, findings.stand_ins(self._all)))
        ]

    @cached_property
    def agreement(self) -> str:
        """Empty for one run."""
        if len(runs := axes.values_of(self._all, "run")) < 2:
            return ""
        results = [result for result in self._all if not result.generation]
        compared = comparison.compare(results, {"run": runs[0]})
        every = compared.pairs if compared else []
        # What neither run could measure is no figure of either.
        pairs = [pair for pair in every if {pair.result.state, pair.baseline.state} != {"unsupported"}]
        tolerance_ms = max(tolerance_ms_of(run.manifest) for run in self._runs)
        found = agreement(pairs, self._percentiles, tolerance_ms)
        doubts = []
        if share_a_seed(self._runs):
            doubts.append("they share a seed, so they met the same losses and are no test of each other")
        if alone := len(comparison.without_partner(results, every, len(runs))):
            doubts.append(f"{alone:,} of {len(results):,} cells {'has' if alone == 1 else 'have'} no partner")
        if unjudged := len(pairs) * len(self._percentiles) - found.judged:
            doubts.append(f"{wording.count(unjudged, 'figure')} can't be judged")
        if found.differing:
            pair, q = found.differing[0]
            return (
                f"The runs do not agree: {len(found.differing):,} of {wording.count(found.judged, 'figure')} "
                f"differ, most of all the {wording.percentile_name(q)}{self._where(pair)}, "
                + "; ".join([f"by {wording.change(pair.difference(q).ms, 'ms')}", *doubts])
                + "."
            )
        if doubts or found.judged == found.unbounded:
            why = "; ".join(doubts) or "no cell has enough samples in both"
            return f"The runs can't confirm each other: {why}."
        few = f"; {found.unbounded:,} have too few samples to tell much" if found.unbounded else ""
        return (
            f"The runs agree: none of {wording.count(found.judged, 'figure')} is shown to differ "
            f"by over {tolerance_ms:g} ms and {SMALL_PCT} %, beyond chance{few}."
        )

    def ranking(self) -> Table | None:
        rows = [
            [
                *map(Entry, (*self._sides(each.pair), self._conditions(each.pair) or wording.NOTHING)),
                Entry(wording.percentile_name(each.q)),
                table.change(each.difference.ms, each.pair.on_step(each.q)),
                table.change(each.difference.pct),
            ]
            for each in self._large
        ]
        headings = ["this", "against", "is largest for", "at the", "difference (ms)", "difference (%)"]
        notes = ["Ranked by the least that is shown, with 95 % intervals.", *table.step_note(rows)]
        return Table("", headings, rows, 4, notes, headings[:-1]) if rows else None

    def others(self) -> list[str]:
        """A line for the effects that are too small to matter, and one for those that may be."""
        openings = {
            "small": f"Too small to matter, at under {SMALL_MS} ms or {SMALL_PCT} % of the median",
            "unknown": "Not shown to matter, though more samples might",
        }
        lines = []
        for size, opening in openings.items():
            names = [self._name(each) for each in self._effects if each.size == size]
            if names:
                lines.append(f"{opening}: {'; '.join(wording.at_most(names, _MOST_NAMES, '{} more'))}.")
        return list(map(wording.printable, lines))

    def _about(self, first: Effect) -> list[str]:
        cause, advice = explain(first.pair, first.q)
        found, said = [self._statement(first), self._steps(first) or cause], {first.axis}
        if first.difference.ms.value > 0:
            remedies = self._remedies(first)
            said |= {axis for axis, _ in remedies}
            found += [sentence for _, sentence in remedies]
            if not remedies and advice:
                found.append(f"Nothing else that was measured reduces it; try {advice}.")
        for each in self._large:
            if each.axis not in said or (each.axis == first.axis and each is not first and len(said) == 1):
                said.add(each.axis)
                found.append(self._statement(each))
        return found

    def _statement(self, effect: Effect) -> str:
        (ours, theirs), found = self._sides(effect.pair), effect.difference
        who = "For all users, " if isinstance(effect.pair.result, Population) else ""
        at = f"at the {wording.percentile_name(effect.q)}{self._where(effect.pair)}"
        if math.isinf(found.ms.value):
            late, other = (ours, theirs) if found.ms.value > 0 else (theirs, ours)
            return f"{who}{late} is {wording.OVER_TIMEOUT} {at}, and {other} is not."
        takes = f"takes {_amount(effect)} {'longer' if found.ms.value > 0 else 'less'} than"
        if effect.axis == "label":
            return f"{who}{ours} {takes} {theirs}, {at}."
        return f"{who}{'with' if who else 'With'} {ours}, it {takes} with {theirs}, {at}."

    def _steps(self, effect: Effect) -> str:
        line = [effect.pair.result, *neighbours(self._timed, effect.pair.result, effect.axis)]
        steps = find_steps(line, effect.axis)
        words = [
            f"between {wording.value_text(step.before.columns[effect.axis])} and "
            f"{wording.value_text(step.after.columns[effect.axis])} B, it outgrows {step.cause}"
            for step in steps
        ]
        listed = "; ".join(wording.at_most(words, _MOST_STEPS, "and so on"))
        return f"It rises by round trips, in {wording.count(len(steps), 'step')}: {listed}." if steps else ""

    def _remedies(self, first: Effect) -> list[tuple[str, str]]:
        """The best setting and the best suite, each with its axis."""
        slow, q = first.pair.result, first.q
        peers: Sequence[Result] = self._everyone if isinstance(slow, Population) else self._timed
        names = self._axes[isinstance(slow, Population)]
        settings = [name for name in axes.settings_among(names) if name not in (*CONDITIONS, first.axis)]
        found = []
        if best := best_remedy(peers, slow, q, settings):
            ours, theirs = self._sides(best.pair)
            found.append((best.axis, f"There, {ours} in place of {theirs} saves {_amount(best)}."))
        if "label" in names:
            base = first.pair.baseline.columns["label"] if first.axis == "label" else None
            others = [each for each in peers if each.columns["label"] != base]
            over = {
                each.cell.protocol: each for each in reversed([slow, *neighbours(peers, slow, "protocol")])
            }
            savings = [
                f"{best.pair.result.columns['label']} saves most"
                + (f" over {wording.entry('protocol', protocol)}" if len(over) > 1 else "")
                + f", {_amount(best)}"
                for protocol, each in reversed(over.items())
                if (best := best_remedy(others, each, q, ["label"]))
            ]
            if savings:
                opening = f"In place of {slow.columns['label']}, as far as is shown,"
                found.append(("", f"{opening} {'; '.join(savings)}."))
        return found

    def _nothing_matters(self) -> str:
        opening = "No difference is shown to be large enough to matter"
        largest = max(self._effects, key=lambda each: abs(each.difference.ms.value))
        ours, theirs = self._sides(largest.pair)
        ms, pct = largest.difference.ms, wording.number(largest.difference.pct.value, signed=True)
        return (
            f"{opening}: the largest estimate is {ours} against {theirs}, "
            f"{wording.change(ms, 'ms')} or {pct} %, "
            f"at the {wording.percentile_name(largest.q)}{self._where(largest.pair)}."
        )

    def _name(self, effect: Effect) -> str:
        is_number = axes.is_numeric([effect.pair.result], effect.axis)
        return wording.title(effect.axis) if is_number else " against ".join(self._sides(effect.pair))

    def _sides(self, pair: Pair) -> tuple[str, str]:
        names = self._axes_of(pair, alike=False)
        return wording.settings(pair.result.columns, names), wording.settings(pair.baseline.columns, names)

    def _conditions(self, pair: Pair) -> str:
        return wording.settings(pair.result.columns, self._axes_of(pair, alike=True))

    def _axes_of(self, pair: Pair, *, alike: bool) -> list[str]:
        names = self._axes[isinstance(pair.result, Population)]
        return [name for name in names if (pair.result.columns[name] == pair.baseline.columns[name]) == alike]

    def _where(self, pair: Pair) -> str:
        return f" ({conditions})" if (conditions := self._conditions(pair)) else ""


def _amount(effect: Effect) -> str:
    found = effect.difference
    if math.isinf(found.ms.value):
        return "the timeout"
    return f"{wording.number(abs(found.ms.value))} ms ({abs(found.pct.value):,.0f} %)"
