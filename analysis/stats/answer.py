"""A run's answer, as data: what fails, what a change costs, what wins that back, and what it all hangs on.

The terminal, the page and `report --json` are made from this alone.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from scipy.special import bdtrc

from pqtestbed.analysis import wording
from pqtestbed.analysis.stats import axes, comparison
from pqtestbed.analysis.stats.comparison import SMALL_MS, Baseline, Difference, Pair
from pqtestbed.analysis.stats.explanation import Cause, CostModel, cause_of
from pqtestbed.analysis.stats.options import Alternative, Options
from pqtestbed.analysis.stats.results import Result, timed
from pqtestbed.analysis.stats.steps import find_steps
from pqtestbed.model import group_by
from pqtestbed.model.experiment import TAIL

Topic = Literal["fails", "cost", "remedy", "hangs on"]

# What the first screen has room for.
_MOST_FAILURES, _MOST_COSTS, _MOST_SAVINGS, _MOST_BACKFIRES, _MOST_IDLE, _MOST_PARTINGS = 3, 6, 4, 3, 2, 3
# Few people meet more, so what happens beyond it does not lead an answer.
_USUAL_LOSS_PCT = 5
_CLEARLY = 1.25
# A smaller kind of user could stand out by chance.
_FEWEST_USERS = 30


@dataclass(frozen=True)
class Finding:
    """A difference, spoken of at the percentile `q`. `where` is its place, unless that is today's."""

    topic: Topic
    subject: str
    where: str
    pair: Pair
    q: float
    # Of a remedy.
    how: str = ""
    ends_failures: bool = False

    @property
    def name(self) -> str:
        return f"{self.subject}, with {self.where}" if self.where else self.subject

    @property
    def difference(self) -> Difference:
        return self.pair.difference(self.q)

    @property
    def backfires(self) -> bool:
        return self.difference.ms.low > 0 and not self.ends_failures

    @cached_property
    def cause(self) -> Cause:
        return cause_of(self.pair, self.q)


class ModelledCost(NamedTuple):
    """The change's median cost by the flight model, at a size that was not measured."""

    subject: str
    where: str
    ms: float
    topic: Topic = "hangs on"

    @property
    def name(self) -> str:
        return f"{self.subject}, with {self.where}"


class Answer:
    """`results` are labelled. If `everyone` has their populations, it speaks of those."""

    def __init__(
        self,
        results: Sequence[Result],
        everyone: Sequence[Result],
        baseline: Baseline,
        percentiles: Sequence[float],
    ) -> None:
        self.percentiles = percentiles
        self._cells = [each for each in timed(results) if not each.generation] or timed(results)
        self.is_of_users = any(each.valid for each in everyone) and not comparison.is_of_a_link(baseline)
        self.options = Options(everyone if self.is_of_users else self._cells, baseline)
        self.today = self.options.today
        suites = [each for each in self.options.beside(self.today) if each is not self.today]
        # The change in question, or the only suite.
        self.subject = self._subject(suites)
        pairs = {each: Pair(each, self.today) for each in suites}
        self.q = self._telling(pairs[self.subject]) if suites else percentiles[0]
        self.costs = [self._cost("cost", pair, self.q) for pair in pairs.values()]
        self.change = next((each for each in self.costs if each.pair.result is self.subject), None)

    @cached_property
    def failing(self) -> list[Result]:
        return [each for each in self.options.results if each.valid and each.failed]

    @cached_property
    def failures(self) -> list[Finding]:
        """Options that fail more than the baseline in their place, or for the baseline, than today."""
        found = []
        for each in self.failing:
            base = self.options.at(self.today, each)
            base = self.today if base in (None, each) else base
            if base and base.valid and each.failed_pct > base.failed_pct:
                pair = Pair(each, base)
                if fails_more(pair) or (self.is_usual(each) and not base.failed):
                    found.append(self._cost("fails", pair, self.q))
        return sorted(
            found, key=lambda each: (not self.is_usual(each.pair.result), -each.pair.result.failed_pct)
        )

    def is_usual(self, result: Result) -> bool:
        return float(result.columns["loss_pct"] or 0) <= max(
            _USUAL_LOSS_PCT, float(self.today.columns["loss_pct"] or 0)
        )

    @cached_property
    def remedies(self) -> list[Finding]:
        """The best first. One that saves at one percentile and backfires at another comes twice."""
        cures = self._cures()
        found = []
        for each in self.options.alternatives(self.subject):
            if any(cure.pair.result is each.option for cure in cures):
                continue
            remedy = self._remedy(each)
            telling = [q for q in (self.q, *self.percentiles) if remedy.pair.difference(q).matters]
            slower = [q for q in telling if remedy.pair.difference(q).ms.low > 0]
            found += [replace(remedy, q=q) for q in dict.fromkeys([*(telling[:1] or [self.q]), *slower[:1]])]
        known = [each for each in found if not math.isnan(each.difference.ms.value)]
        return cures + sorted(known, key=lambda each: each.difference.ms.value)

    @cached_property
    def shown_failures(self) -> list[Finding]:
        usual = [each for each in self.failures if self.is_usual(each.pair.result)]
        # The worst of each suite and cause.
        kinds = group_by(usual, lambda each: (each.subject, *each.pair.result.entry.get("remarks", ())))
        return [alike[0] for alike in kinds.values()][:_MOST_FAILURES] or self.failures[:1]

    @cached_property
    def rivals(self) -> list[Finding]:
        """The suites that are no remedies. Of a sweep, only the points that lie just past a step."""
        axis, line = self.options.sweep(self.subject)
        steps = {step.after for step in find_steps(line, axis)}
        return [
            each
            for each in self.costs
            if each is not self.change
            and not any(remedy.pair.result is each.pair.result for remedy in self.remedies)
            and (each.pair.result not in line or each.pair.result in steps)
        ]

    @cached_property
    def shown_rivals(self) -> list[Finding]:
        return self.rivals[:_MOST_COSTS]

    @cached_property
    def savings(self) -> list[Finding]:
        """The best, and if there is no room for all, those under today's protocol."""
        found = list(filter(self._saves, self.remedies))
        kept = sorted(found, key=lambda each: bool(each.where) and not each.ends_failures)[:_MOST_SAVINGS]
        return [each for each in found if each in kept]

    @cached_property
    def backfires(self) -> list[Finding]:
        found = [each for each in reversed(self.remedies) if each.backfires and each.difference.counts]
        return sorted(found, key=lambda each: each.q != self.q)[:_MOST_BACKFIRES]

    @cached_property
    def idle(self) -> list[Finding]:
        """Remedies under today's protocol that are not shown to matter."""
        found = (each for each in self.remedies if not (each.where or each.difference.counts))
        return [each for each in found if not (self._saves(each) or fails_more(each.pair))][:_MOST_IDLE]

    @cached_property
    def protocols(self) -> list[Finding]:
        others = self.options.protocols(self.subject)[1:] if self.change else []
        return [self._cost("hangs on", pair, self.q) for pair in self._against_baseline(others)]

    @cached_property
    def worst(self) -> Finding | None:
        """Where the change is shown to cost most, if that is clearly more than is said elsewhere."""
        if not self.change:
            return None
        cells = Options(self._cells) if self.is_of_users else self.options
        deployed = [name for name in self.options.place_axes if name in self.options.settings]
        held = [*self.options.suite_axes, *deployed, *axes.ORIGIN_COLUMNS]
        usual = {axes.key_of(each, held) for each in self.options.protocols(self.subject)}
        pairs = [
            Pair(each, base)
            for each in cells.results
            if axes.key_of(each, held) in usual and (base := cells.at(self.today, each))
        ]
        figures = [(pair, q) for pair in pairs for q in self.percentiles if self._exceeds_today(pair, q)]
        if not figures:
            return None
        # A percentile that is not clearly worse would only be one more thing to take in.
        pair, q = max(figures, key=lambda each: _gap_ms(*each) * (_CLEARLY if each[1] == self.q else 1))
        told = [each.difference.ms.value for each in (*self.protocols, *self.pages) if each.q == q]
        if not pair.difference(q).shown or any(_gap_ms(pair, q) < _CLEARLY * ms for ms in told):
            return None
        where = self.options.where(pair.result, more=cells.place_axes)
        return Finding("hangs on", self.change.subject, where, pair, q) if where else None

    @cached_property
    def pages(self) -> list[Finding]:
        """The change at the measured page sizes where it costs least and most."""
        if not self.change or "size_bytes" not in self.options.place_axes:
            return []
        pairs = self._against_baseline(self.options.along(self.subject, "size_bytes"))
        bounded = (pair for pair in pairs if pair.difference(self.q).ms.is_bounded)
        known = sorted(bounded, key=lambda pair: pair.rise_ms(self.q))
        ends = (known[0], known[-1]) if len(known) > 1 else ()
        return [
            replace(
                self._cost("hangs on", pair, self.q),
                where=wording.settings(pair.result.columns, ["size_bytes"]),
            )
            for pair in ends
        ]

    @cached_property
    def modelled_pages(self) -> list[ModelledCost]:
        """The same, where one size was measured."""
        if self.pages or not self._forecast or not (costs := self._forecast.by_page()):
            return []
        least, *_, most = sorted(costs, key=costs.__getitem__)
        name = self.options.name(self.subject)
        return [
            ModelledCost(name, wording.setting("size_bytes", size), costs[size]) for size in (least, most)
        ]

    @cached_property
    def step(self) -> ModelledCost | None:
        if not self._forecast or not (found := self._forecast.nearest_step()):
            return None
        where = f"{abs(found[0]):,} B {'more' if found[0] > 0 else 'less'}"
        return ModelledCost(self.options.name(self.subject), where, found[1])

    @cached_property
    def partings(self) -> dict[str, Finding | None]:
        """By suite, the lowest loss rate from which it costs half a round trip more than today, if any."""
        loss = next((name for name in self.options.place_axes if name in axes.LOSS_COLUMNS), None)
        suites = [self.change, *self.shown_rivals] if self.change and loss else []
        return {
            each.subject: self._parting(each.pair, loss or "") for each in suites if each.pair.result.valid
        }

    @cached_property
    def shown_partings(self) -> list[Finding]:
        found = filter(None, self.partings.values())
        return sorted(found, key=lambda each: float(each.pair.result.columns["loss_pct"] or 0))[
            :_MOST_PARTINGS
        ]

    @cached_property
    def most_slowed(self) -> list[tuple[str, str, float]]:
        """The two kinds of user whom the change slows most often: a trait, its value, and their per cent."""
        slowed = self.change.pair.slowed if self.change else None
        if not slowed or not (share := slowed.share).low > slowed.quicker_share.value:
            return []
        kinds = slowed.by_trait
        kinds = kinds[(kinds.n >= _FEWEST_USERS) & (kinds.slowed_pct > share.high)]
        most = (
            kinds.sort_values("slowed_pct", ascending=False, kind="stable").drop_duplicates("trait").head(2)
        )
        return list(zip(most.trait, most.value, most.slowed_pct, strict=True))

    @cached_property
    def times(self) -> list[Result]:
        """The baseline today. With one suite, also where that is slowest."""
        known = [each for each in self.options.results if each.valid and each.percentile(self.q).value > 0]
        if self.change or not known:
            return [self.today]
        slowest = max(known, key=lambda each: each.percentile(self.q).value)
        is_told = any(slowest in each.pair.sides for each in self.remedies)
        return [self.today] if is_told or slowest is self.today else [self.today, slowest]

    @cached_property
    def rows(self) -> list[Finding | ModelledCost]:
        """What the first screen speaks of, each once."""
        ranked = sorted([*self.savings, *self.idle, *self.backfires], key=self.remedies.index)
        found = [*self.shown_failures, self.change, *self.shown_rivals, *ranked]
        found += [*self.protocols, *self.shown_partings, *self.pages, self.worst]
        return [*distinct(found), *self.modelled_pages, *filter(None, [self.step])]

    @cached_property
    def _forecast(self) -> CostModel | None:
        return CostModel.of(self.change.pair) if self.change and 50 in self.percentiles else None

    def _subject(self, suites: Sequence[Result]) -> Result:
        """The second suite. In a sweep that would be any size, so it is the first that lies past a step."""
        measured = [each for each in suites if self.options.is_measured(each)] or suites
        if not measured:
            return self.today
        axis, line = self.options.sweep(measured[0])
        past = [step.after for step in find_steps(line, axis)]
        return next((each for each in (*past, *reversed(line)) if each in measured), measured[0])

    def _telling(self, pair: Pair) -> float:
        """The first percentile, unless another's cost matters and is shown to be far larger."""
        first = self.percentiles[0]
        floor_pct = 3 * abs(pair.difference(first).pct.value) if pair.difference(first).matters else 0
        found = ((q, pair.difference(q)) for q in self.percentiles[1:])
        return next((q for q, each in found if each.matters and each.pct.low > floor_pct), first)

    def _cost(self, topic: Topic, pair: Pair, q: float) -> Finding:
        return Finding(topic, self.options.name(pair.result), self.options.where(pair.result), pair, q)

    def _against_baseline(self, results: Sequence[Result]) -> list[Pair]:
        return [Pair(each, base) for each in results if (base := self.options.at(self.today, each))]

    def _remedy(self, found: Alternative) -> Finding:
        option, current = found.option, found.current
        how = wording.deployment(option.columns, current.columns, found.columns)
        subject = self.options.name(option) if found.is_suite else how
        # A suite without a name of its own is named by what it changes.
        how = how if found.is_suite and option.cell.suite.name else ""
        return Finding("remedy", subject, self.options.where(current), Pair(option, current), self.q, how)

    def _saves(self, remedy: Finding) -> bool:
        """Even a small saving counts, if it is most of the cost. None does that comes with failures."""
        found, cost_ms = remedy.difference, self.change.difference.ms.value if self.change else math.inf
        if fails_more(remedy.pair):
            return False
        if found.ms.high < -SMALL_MS and (found.counts or -found.ms.value > cost_ms / 2 > 0):
            return True
        return remedy.ends_failures or (not found.counts and remedy.pair.mean_difference.high < -SMALL_MS)

    def _cures(self) -> list[Finding]:
        """What brings failures down to the baseline's, other than doing without a remedy."""
        return [
            replace(self._remedy(each), ends_failures=True)
            for failing, base in (failure.pair.sides for failure in self.shown_failures)
            if not self._is_remedy(failing)
            for each in self.options.alternatives(failing)
            if each.current is failing and each.option.valid
            if each.is_suite
            or axes.key_of(each.option, each.columns) != axes.key_of(self.today, each.columns)
            if fails_more(Pair(failing, each.option)) and not fails_more(Pair(each.option, base))
        ]

    def _is_remedy(self, result: Result) -> bool:
        suites = map(self.options.suite, (result, self.subject))
        return len(set(suites)) > 1 and self.options.mends(result, self.subject)

    def _exceeds_today(self, pair: Pair, q: float, by_ms: float = SMALL_MS) -> bool:
        assert self.change
        today_ms = self.change.pair.rise_ms(q)
        return _gap_ms(pair, q) > (max(0, today_ms) if math.isfinite(today_ms) else 0) + by_ms

    def _parting(self, today: Pair, loss: str) -> Finding | None:
        line = sorted(self.options.along(today.result, loss), key=lambda each: float(each.columns[loss] or 0))
        pairs = self._against_baseline(line[line.index(today.result) + 1 :])
        pairs = [pair for pair in pairs if pair.result.valid and pair.baseline.valid]
        by_ms = max(SMALL_MS, today.result.rtt_ms / 2)
        apart = [
            [q for q in self.percentiles if _gap_ms(pair, q) > max(0, today.rise_ms(q)) + by_ms]
            for pair in pairs
        ]
        # Among many loss rates one alone could be chance, so the next must agree.
        first = next((at for at in range(len(pairs)) if all(apart[at : at + 2])), None)
        return None if first is None else self._cost("hangs on", pairs[first], apart[first][0])


def distinct(findings: Sequence[Finding | None]) -> list[Finding]:
    """One for each pair of results, and for each that is also a remedy."""
    found: dict[object, Finding] = {}
    for each in filter(None, findings):
        found.setdefault((each.pair.sides, each.topic == "remedy"), each)
    return list(found.values())


def fails_more(pair: Pair) -> bool:
    """Beyond chance: whether the failures of both could as well have been shared out by their attempts."""
    ours, theirs = pair.sides
    share = ours.attempts / max(1, ours.attempts + theirs.attempts)
    return bool(ours.failed and bdtrc(ours.failed - 1, ours.failed + theirs.failed, share) < TAIL)


def _gap_ms(pair: Pair, q: float) -> float:
    """How far its interval lies above the baseline's. That is quick to have, and no wild estimate wins."""
    if pair.is_unlike or not all(side.valid for side in pair.sides):
        return -math.inf
    ours, theirs = (side.percentile(q, pair.column) for side in pair.sides)
    return -math.inf if math.isnan(gap_ms := ours.low - theirs.high) else gap_ms
