"""Comparing cells with a baseline."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from pqtestbed.analysis import wording
from pqtestbed.analysis.stats import axes, intervals
from pqtestbed.analysis.stats.intervals import UNKNOWN, Estimate
from pqtestbed.analysis.stats.population import Population
from pqtestbed.analysis.stats.results import Result, timed
from pqtestbed.analysis.stats.slowed_users import SlowedUsers
from pqtestbed.analysis.stats.summary import identifying_columns
from pqtestbed.errors import InputError
from pqtestbed.model.cell import foreign_columns, group_by

Baseline = str | Mapping[str, object] | None
TAKES_A_FETCH = "a client certificate is sent after the clock stops, so this takes a fetch (workload: fetch)"
NOT_WAITED_FOR = "the run did not wait for so high a percentile; add it to `percentiles`"
# A difference matters if it is shown to be over both of these.
SMALL_MS, SMALL_PCT = 1, 2
_FIGURES = ("ms", "low_ms", "high_ms", "pct", "low_pct", "high_pct")
_POPULATION_FIGURES = (
    *("mean_ms", "mean_low_ms", "mean_high_ms"),
    *("slowed_pct", "slowed_low_pct", "slowed_high_pct", "quicker_pct"),
)


@dataclass(frozen=True)
class Difference:
    """`caveat` says why there is no figure, or no interval."""

    ms: Estimate
    pct: Estimate
    caveat: str = ""

    @property
    def figures(self) -> dict[str, float]:
        return dict(zip(_FIGURES, self.ms + self.pct, strict=True))

    @property
    def shown(self) -> bool:
        """Whether the interval excludes zero."""
        return self.ms.low > 0 or self.ms.high < 0

    @property
    def matters(self) -> bool:
        return max(self.ms.low, -self.ms.high) > SMALL_MS and max(self.pct.low, -self.pct.high) > SMALL_PCT

    @property
    def is_small(self) -> bool:
        """Whether it is shown not to matter."""
        return max(-self.ms.low, self.ms.high) <= SMALL_MS or max(-self.pct.low, self.pct.high) <= SMALL_PCT

    @property
    def counts(self) -> bool:
        """Whether it is shown, and may matter."""
        return max(self.ms.low, -self.ms.high) > SMALL_MS and not self.is_small

    @property
    def verdict(self) -> str:
        if self.shown:
            return "slower" if self.ms.low > 0 else "faster"
        return self.caveat or "no difference shown"


@dataclass(eq=False)
class Pair:
    result: Result
    baseline: Result
    # In place of the cells' own.
    other_time: str | None = None
    _known: dict[float, Difference] = field(default_factory=dict)

    def difference(self, q: float) -> Difference:
        if q not in self._known:
            self._known[q] = _difference(self, q)
        return self._known[q]

    @cached_property
    def mean_difference(self) -> Estimate:
        """Known only of two populations."""
        ours, theirs = self.sides
        if isinstance(ours, Population) and isinstance(theirs, Population) and not self.is_unlike:
            return ours.mean(self.column, less=theirs)
        return UNKNOWN

    @cached_property
    def slowed(self) -> SlowedUsers | None:
        ours, theirs = self.sides
        if isinstance(ours, Population) and isinstance(theirs, Population) and not self.is_unlike:
            return SlowedUsers(ours, theirs, self.column)
        return None

    @cached_property
    def population_figures(self) -> dict[str, float]:
        if not self.slowed:
            return {}
        figures = *self.mean_difference, *self.slowed.share, self.slowed.quicker_share.value
        return dict(zip(_POPULATION_FIGURES, figures, strict=True))

    @property
    def sides(self) -> tuple[Result, Result]:
        return self.result, self.baseline

    @property
    def column(self) -> str | None:
        """None for the cells' own time. Only the server's answer shows what a client certificate costs."""
        return "first_byte_ms" if all(map(_hides_certificate, self.sides)) else self.other_time

    @property
    def is_unlike(self) -> bool:
        return _hides_certificate(self.result) != _hides_certificate(self.baseline)

    def percentile(self, side: Result, q: float) -> float:
        return side.percentile(q, self.column).value if side.valid else math.nan

    def rise_ms(self, q: float) -> float:
        return self.percentile(self.result, q) - self.percentile(self.baseline, q)

    def on_step(self, q: float) -> bool:
        return self.result.on_step(q) or self.baseline.on_step(q)


@dataclass(frozen=True)
class Comparison:
    """`columns` are those in which the two sides of a pair differ, and `name` is the baseline's."""

    name: str
    columns: tuple[str, ...]
    pairs: list[Pair]

    def naming(self, results: Sequence[Result]) -> list[str]:
        return list(dict.fromkeys([*self.columns, *axes.find_axes(results)]))


def compare(results: Sequence[Result], baseline: Baseline = None) -> Comparison | None:
    """Pair each result with the baseline under the same conditions. None if there is one suite only."""
    wanted = resolve(results, baseline)
    if not wanted:
        return None
    bases = axes.select(results, wanted)
    for name in wanted:
        if isinstance(wanted[name], list) or (
            "," in str(wanted[name]) and len(axes.values_of(bases, name)) > 1
        ):
            raise InputError(f"baseline: has several values of {wording.title(name)}; give it one")
    free = set(wanted)
    if free & set(axes.SUITE_COLUMNS):
        free |= set(axes.SUITE_COLUMNS)
    if "protocol" in free:
        free |= set(foreign_columns(None))
    if "run" in free:
        free |= set(axes.ORIGIN_COLUMNS)
    every = axes.find_axes(results, list(wanted))
    matched = [name for name in every if name not in free]
    is_base = set(bases)
    others = [result for result in results if result not in is_base]
    partners = _partners(bases, others, lambda result: axes.key_of(result, matched))
    if "run" in free:
        for later in axes.grouped(others, ["run"]).values():
            _pair_changed_cells(bases, later, matched, partners)
    pairs = [Pair(result, partners[result]) for result in timed(others) if result in partners]
    differing = [
        name for name in every if any(p.result.columns[name] != p.baseline.columns[name] for p in pairs)
    ]
    return Comparison(wording.settings(bases[0].columns, wanted), tuple(differing), pairs)


def main_comparisons(results: Sequence[Result], baseline: Baseline) -> list[Comparison]:
    """Several runs are compared with the first, and then the suites with the first suite."""
    runs = axes.values_of(results, "run")
    baselines = [{"run": runs[0]}, None] if baseline is None and len(runs) > 1 else [baseline]
    return [found for each in baselines if (found := compare(results, each)) and found.pairs]


def of_settings(results: Sequence[Result]) -> list[Comparison]:
    """Compare each suite with itself at the first value of each setting, such as the initial window."""
    results = timed(results)
    found = (
        compare(results, {name: axes.having(results, name)[0].columns[name]})
        for name in axes.settings_among(axes.find_axes(results))
    )
    return [each for each in found if each and each.pairs]


def is_of_a_link(baseline: Baseline) -> bool:
    """No population has such a baseline."""
    return not isinstance(baseline, str) and axes.names_a_link(baseline)


def comparison_frame(comparison: Comparison, percentiles: Sequence[float]) -> pd.DataFrame:
    names = identifying_columns([side for pair in comparison.pairs for side in pair.sides])
    rows = []
    for pair, q in itertools.product(comparison.pairs, percentiles):
        found = pair.difference(q)
        rows.append(
            {name: pair.result.columns[name] for name in names}
            | {"suite": pair.result.cell.suite.label, "baseline": comparison.name}
            | {"baseline_cell": pair.baseline.columns["cell"], "percentile": q}
            | {"baseline_ms": pair.percentile(pair.baseline, q)}
            | found.figures
            | {"verdict": found.verdict, "on_step": pair.on_step(q)}
            | {"time": pair.column or pair.result.time_column}
            | {"estimator": pair.result.estimator}
            | pair.population_figures
        )
    return pd.DataFrame(rows)


def without_partner(results: Sequence[Result], pairs: Sequence[Pair], runs: int) -> list[Result]:
    """A cell of the first of so many runs needs a partner in each of the others."""
    sought = Counter(pair.baseline for pair in pairs)
    found = {pair.result for pair in pairs}
    return [result for result in results if result not in found and sought[result] < max(1, runs - 1)]


def _partners(
    bases: Sequence[Result], others: Sequence[Result], key: Callable[[Result], Hashable]
) -> dict[Result, Result]:
    candidates = group_by(bases, key)
    return {each: _most_alike(each, candidates[key(each)]) for each in others if key(each) in candidates}


def _pair_changed_cells(
    old: Sequence[Result], new: Sequence[Result], names: Sequence[str], partners: dict[Result, Result]
) -> None:
    """Among the cells of two runs that have no partner yet, by ever less of what they are."""
    within = (name for side in (old, new) for name in axes.find_axes(side, ["suite", "kex", "sig"]))
    path = (name for name in names if name in (*axes.LINK_COLUMNS, "target", "workload", "size_bytes"))
    telling = [name for name in dict.fromkeys([*within, *path]) if name not in axes.ORIGIN_COLUMNS]
    conditions = [name for name in telling if name not in axes.SUITE_COLUMNS]

    def site(result: Result) -> Hashable:
        """Another chain brings other algorithms and another label."""
        suite = result.cell.suite
        is_site = suite.like or suite.certificate
        return (suite.name, suite.kex, *axes.key_of(result, conditions)) if is_site else result

    # Only a label has changed; or the chain or a program has.
    for key in (lambda r: r.cell.id, lambda r: axes.key_of(r, telling), site):
        taken = {partners[result] for result in new if result in partners}
        left = [result for result in new if result not in partners]
        partners |= _partners([result for result in old if result not in taken], left, key)


def _hides_certificate(result: Result) -> bool:
    return bool(result.cell.suite.client_chain) and result.time_column in ("handshake_ms", "tls_ms")


def _difference(pair: Pair, q: float) -> Difference:
    result, baseline, column = pair.result, pair.baseline, pair.column
    for side, name in ((result, "cell"), (baseline, "baseline")):
        if not side.valid:
            return Difference(UNKNOWN, UNKNOWN, f"{name} is {side.state}")
    if pair.is_unlike:
        return Difference(UNKNOWN, UNKNOWN, TAKES_A_FETCH)
    if len(result.times()) and len(baseline.times()):
        if any(math.isnan(pair.percentile(side, q)) for side in (result, baseline)):
            return Difference(UNKNOWN, UNKNOWN, NOT_WAITED_FOR)
        ms, pct = intervals.difference(result.distribution(column), baseline.distribution(column), q)
        return Difference(ms, pct, f"both {wording.OVER_TIMEOUT}" if math.isnan(ms.value) else "")
    ours, theirs = result.percentile(q).value, baseline.percentile(q).value
    pct_value = 100 * (ours / theirs - 1) if theirs else math.nan
    return Difference(
        UNKNOWN._replace(value=ours - theirs), UNKNOWN._replace(value=pct_value), "no samples to judge by"
    )


def resolve(results: Sequence[Result], baseline: Baseline) -> dict[str, object]:
    """The values that the baseline has. Empty if there is nothing to compare."""
    if isinstance(baseline, Mapping):
        return {axes.column_named(name): value for name, value in baseline.items()}
    if baseline is None:
        names = [name for name in axes.find_axes(results) if name in (*axes.SUITE_COLUMNS, "run")]
        first = next((result for result in results if result.valid), None)
        return {names[0]: first.columns[names[0]]} if names and first else {}
    kex, plus, sig = baseline.partition("+")
    readings: list[dict[str, object]] = [{"label": baseline}, {"suite": baseline}, {"run": baseline}]
    readings += [{"kex": axes.canonical(kex, "kex"), "sig": axes.canonical(sig, "sig")}] if plus else []
    readings += [{"kex": axes.canonical(baseline, "kex")}, {"sig": axes.canonical(baseline, "sig")}]
    for reading in readings:
        if any(axes.key_of(result, list(reading)) == tuple(reading.values()) for result in results):
            return reading
    suites = ", ".join(wording.value_text(label) for label in axes.values_of(results, "label"))
    raise InputError(f"the baseline {baseline!r} is not in this run, whose suites are {suites}")


def _most_alike(result: Result, candidates: Sequence[Result]) -> Result:
    names = (*axes.SUITE_COLUMNS, *axes.ORIGIN_COLUMNS)
    return max(
        candidates, key=lambda other: sum(other.columns[name] == result.columns[name] for name in names)
    )
