"""What `pqtestbed compare` says: differences and their causes, as text or JSON."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pqtestbed.analysis import wording
from pqtestbed.analysis.report import findings
from pqtestbed.analysis.report.answer_table import page_figures
from pqtestbed.analysis.report.sentences import critical_path
from pqtestbed.analysis.report.table import finite
from pqtestbed.analysis.stats import axes, comparison, gate
from pqtestbed.analysis.stats.causes import WINDOW_BINDS, Split, amplification_cost, split
from pqtestbed.analysis.stats.comparison import Pair
from pqtestbed.analysis.stats.labels import labelled
from pqtestbed.analysis.stats.pages import MOMENTS, other_moments
from pqtestbed.analysis.stats.results import Result
from pqtestbed.analysis.stats.stored_run import StoredRun
from pqtestbed.analysis.stats.summary import identifying_columns
from pqtestbed.model import Suite

FORMAT = 1


class Judgement(NamedTuple):
    """Sentences on all that stands against passing a gate."""

    problems: list[str]
    unsure: list[str]
    exceeded: list[str]

    @property
    def outcome(self) -> gate.Outcome:
        return "exceeded" if self.exceeded else "inconclusive" if self.problems or self.unsure else "passed"


@dataclass(frozen=True)
class Compared:
    """`pairs` are those that were asked about. `splits` may be of further, loss-free cells."""

    results: list[Result]
    pairs: list[Pair]
    splits: list[Split]
    percentiles: Sequence[float]
    # Before the name of a key, where the user gave it as a flag.
    dashes: str = "--"

    def judge(self, limit: gate.Limit | None) -> Judgement:
        unsure = self.rulings(limit, "inconclusive") if limit else []
        return Judgement(self.problems(), unsure, self.rulings(limit, "exceeded") if limit else [])

    def problems(self) -> list[str]:
        """Why the answer is not whole."""
        found = [f"{self.name(r)}: {r.state}: {r.reason}" for r in self.results if not r.valid]
        for pair in (each for each in self.pairs if each.result.valid and each.baseline.valid):
            for q in self.percentiles:
                if (caveat := pair.difference(q).caveat) == comparison.TAKES_A_FETCH:
                    found.append(f"{self.name(pair.result)}: {caveat}")
                elif caveat:
                    found.append(
                        f"{self.name(pair.result)}: {wording.percentile_name(q)}: {caveat}; "
                        f"raise {self.dashes}timeout"
                    )
        return [wording.printable(line) for line in dict.fromkeys(found)]

    def rulings(self, limit: gate.Limit, outcome: gate.Outcome) -> list[str]:
        """A sentence for each difference with that outcome. Those without a figure are among the problems."""
        lines = []
        for pair, q in itertools.product(self.pairs, self.percentiles):
            ruling = gate.rule(pair, q, limit)
            if ruling.outcome != outcome or pair.difference(q).caveat:
                continue
            value, unit = ruling.found.value, limit.unit
            change = f"{wording.number(abs(value))} {unit} {'faster' if value < 0 else 'slower'}"
            amount = wording.OVER_TIMEOUT if value == math.inf else change
            line = f"{self.name(pair.result)}: {wording.percentile_name(q)} is {amount}"
            if outcome == "inconclusive":
                key = "effective_samples" if pair.result.estimator == "pooled" else "samples"
                line = (
                    f"inconclusive: {line} ({wording.interval(ruling.found, unit, signed=True)}); "
                    f"it would take about {ruling.samples:,} samples to tell "
                    f"({self.dashes}{key.replace('_', self.dashes[:1] or '_')})"
                )
            lines.append(wording.printable(f"{line}; the limit is {limit.amount:g} {unit}"))
        return lines

    def text(self) -> str:
        blocks = [self._difference_lines(pair) for pair in self.pairs]
        blocks += [self._split_lines(found) for found in self.splits]
        blocks.append([wording.printable(findings.stand_ins(self.results))])
        return "\n\n".join("\n".join(lines) for lines in blocks)

    def json(self) -> dict[str, Any]:
        differences = [
            self._identity(pair)
            | {
                "percentile": q,
                "time": pair.column or pair.result.time_column,
                "baseline_ms": finite(pair.percentile(pair.baseline, q)),
                "suite_ms": finite(pair.percentile(pair.result, q)),
            }
            | {
                name: finite(value)
                for name, value in (pair.difference(q).figures | pair.population_figures).items()
            }
            | page_figures(pair, q)
            | {"verdict": pair.difference(q).verdict, "on_step": pair.on_step(q)}
            | {"n": pair.result.attempts, "failed": pair.result.failed}
            | {"baseline_n": pair.baseline.attempts, "baseline_failed": pair.baseline.failed}
            | {"estimator": pair.result.estimator, "why_direct": pair.result.why_direct}
            | {
                "effective_n": _effective(pair.result, q),
                "baseline_effective_n": _effective(pair.baseline, q),
            }
            for pair in self.pairs
            for q in self.percentiles
        ]
        splits = [
            self._identity(found.pair)
            | {"round_trips": found.round_trips, **found.parts._asdict(), "sum_ms": round(found.sum_ms, 6)}
            | {"measured_ms": finite(found.measured_ms), "adds_up": found.adds_up}
            | {"basis": "model"}
            | {
                prefix + name: getattr(side, name)
                for prefix, side in (("", found.suite), ("baseline_", found.baseline))
                for name in ("packets_up", "packets_down", "window_binds", "amplification_round_trips")
            }
            for found in self.splits
        ]
        return {"format": FORMAT, "differences": differences, "splits": splits, "problems": self.problems()}

    def _identity(self, pair: Pair) -> dict[str, Any]:
        names = [*identifying_columns(self.results), "client_profile", "server_build"]
        values = {name: pair.result.columns[name] for name in names}
        cell = {name: finite(value) if isinstance(value, float) else value for name, value in values.items()}
        return {
            "suite": pair.result.cell.suite.label,
            "baseline": pair.baseline.cell.suite.label,
            "cell": cell,
        }

    def name(self, result: Result) -> str:
        names = [name for name in axes.find_axes(self.results) if name not in ("label", "kex", "sig")]
        return ", ".join(filter(None, [result.cell.suite.label, wording.settings(result.columns, names)]))

    def _difference_lines(self, pair: Pair) -> list[str]:
        ours, theirs = pair.sides
        names = [name for name in identifying_columns(self.results) if name not in ("cell", "kex", "sig")]
        conditions = wording.settings(ours.columns, names)
        against = theirs.cell.suite.label
        if ours.cell.suite.label == against:
            against += " (measured separately)"
        if pair.column:
            conditions += "; to the server's first byte, which waits for the client's certificate"
        lines = [wording.printable(f"{ours.cell.suite.label} against {against}"), f"  {conditions}"]
        for q in self.percentiles:
            found = pair.difference(q)
            before, after = (wording.milliseconds(pair.percentile(side, q)) for side in (theirs, ours))
            line = f"  {wording.percentile_name(q):6}  "
            if math.isnan(found.ms.value):
                lines.append(f"{line}no figure: {found.verdict}")
                continue
            line += f"{before} -> {after}: "
            if not found.shown or math.isinf(found.ms.value):
                line += f"{found.verdict} ({wording.interval(found.ms, 'ms', signed=True)})"
            else:
                line += f"{wording.change(found.ms, 'ms')}, {wording.change(found.pct, '%')}"
            lines.append(f"{line}, {wording.ON_STEP}" if pair.on_step(q) else line)
        if pair.slowed and not math.isnan((slowed := pair.slowed.share).value):
            lines.append(
                f"  mean    {wording.change(pair.mean_difference, 'ms')}; a failure counts as the timeout"
            )
            lines.append(
                f"  slowed by a round trip or more: {wording.number(slowed.value)} % of users "
                f"({wording.interval(slowed)}); sped up as much: "
                f"{wording.number(pair.slowed.quicker_share.value)} %"
            )
        for column in other_moments(ours):
            paint = wording.change(Pair(ours, theirs, column).difference(50).ms, "ms")
            lines.append(f"  median to {MOMENTS[column]}: {paint}")
        if path := critical_path(ours, theirs, against):
            lines.append(wording.printable(f"  {path}"))
        attempts = " and ".join(f"{side.attempts:,} ({side.failed:,} failed)" for side in (theirs, ours))
        lines.append(f"  95 % intervals, from {attempts} attempts")
        if ours.estimator == "pooled":
            lines[-1] += (
                f", pooled with other loss rates: worth {theirs.effective_n:,} and {ours.effective_n:,}"
            )
        return [*lines, f"  {wording.WIDENED}"] if ours.has_margin or theirs.has_margin else lines

    def _split_lines(self, found: Split) -> list[str]:
        lines = [
            f"  {cause:18}{wording.number(ms, signed=True):>9} ms" for cause, ms in found.amounts_ms.items()
        ]
        lines[0] += f"  ({found.round_trips:+g})"
        ours, theirs = found.suite, found.baseline
        lines.append(
            f"  The parts are a model's. Its packets: {theirs.packets_up:,} -> {ours.packets_up:,} up, "
            f"{theirs.packets_down:,} -> {ours.packets_down:,} down."
        )
        for side, result in ((theirs, found.pair.baseline), (ours, found.pair.result)):
            limits = [WINDOW_BINDS] if side.window_binds else []
            if side.amplification_round_trips:
                limits.append(amplification_cost(side.amplification_round_trips))
            lines += [wording.printable(f"  For {result.cell.suite.label}, {limit}.") for limit in limits]
        if not found.adds_up:
            missed_ms = wording.number(found.measured_ms - found.sum_ms, signed=True)
            lines.append(
                f"  These parts do not add up: {missed_ms} ms is unexplained. Trust the measured figure."
            )
        return [
            f"Why the median differs without loss: {wording.printable(self.name(found.pair.result))}",
            *lines,
        ]


def compared(run_dir: Path, suites: Sequence[Suite], asked: Collection[str]) -> Compared:
    """Compare the other suites with the first. `asked` are the ids of the cells that the user named."""
    named = {(suite.kex, suite.sig) for suite in suites}
    run = StoredRun(run_dir)
    results = [r for r in labelled(run.results) if axes.key_of(r, ("kex", "sig")) in named]
    baseline = {"kex": suites[0].kex, "sig": suites[0].sig, "copy": 0}
    found = comparison.compare(results, baseline)
    pairs = found.pairs if found else []
    splits = [each for pair in pairs if (each := split(pair))]
    pairs = [pair for pair in pairs if pair.result.columns["cell"] in asked]
    return Compared(results, pairs, splits, run.statistics.percentiles)


def _effective(result: Result, q: float) -> int:
    return int(result.distribution().effective(q))
