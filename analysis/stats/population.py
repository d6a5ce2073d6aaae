"""All users together: the results of weighted links, joined for each suite and setting."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import pandas as pd

from pqtestbed.analysis import wording
from pqtestbed.analysis.stats import axes
from pqtestbed.analysis.stats.intervals import Distribution
from pqtestbed.analysis.stats.labels import labelled
from pqtestbed.analysis.stats.mixture import Mixture
from pqtestbed.analysis.stats.results import Result, timed
from pqtestbed.analysis.stats.summary import identifying_columns, percentile_columns, percentiles_of
from pqtestbed.errors import InputError
from pqtestbed.model import Cell, Link, content_id, group_by

NO_POPULATION = "this run has no population; give each link a `weight`, and run it again"
_NO_LINK = dict.fromkeys(axes.LINK_COLUMNS)


@dataclass(eq=False)
class Population(Result):
    """It has figures only if every one of its `links` is valid."""

    links: Sequence[Result] = ()
    mixtures: dict[str, Mixture] = field(default_factory=dict)

    @property
    def has_figures(self) -> bool:
        return self.valid

    @property
    def failed(self) -> int:
        return sum(link.failed for link in self.links)

    @property
    def failed_pct(self) -> float:
        return sum(_weight_pct(link) * link.sampled().beyond(float("inf"))[0] for link in self.links)

    def distribution(self, column: str | None = None) -> Distribution:
        return self.mixtures.get(column or self.time_column) or self.sampled()

    def tail(self, q: float) -> list[tuple[str, float]]:
        """Each link's name and its per cent of the attempts from that percentile on, the largest first."""
        if not self.valid:
            return []
        shares = (100 * self.mixtures[self.time_column].tail_shares(q)).tolist()
        return sorted(zip(self.link_names, shares, strict=True), key=lambda each: -each[1])

    @cached_property
    def link_names(self) -> list[str]:
        names = [name for name in axes.find_axes(labelled(self.links)) if name in axes.LINK_COLUMNS]
        return [
            link.cell.link.name or wording.settings(link.columns, names or ["rtt_ms"]) for link in self.links
        ]


def populations(results: Iterable[Result]) -> list[Population]:
    weighted = (result for result in timed(results) if _weight_pct(result) and not result.generation)
    groups = group_by(
        weighted, lambda r: (content_id(_on_no_link(r.cell)), *axes.key_of(r, ("run", "backend")))
    )
    return [_join(links) for links in groups.values()]


def population_frame(results: Sequence[Result], also: Iterable[float] = ()) -> pd.DataFrame:
    """`results` are the links' own, or their populations."""
    if not (found := [each for each in results if isinstance(each, Population)] or populations(results)):
        raise InputError(NO_POPULATION)
    names = [name for name in identifying_columns(found) if name not in (*axes.LINK_COLUMNS, "cell", "suite")]
    rows, percentiles = [], percentiles_of(results, also)
    for each in found:
        row = {"suite": each.cell.suite.label} | {name: each.columns[name] for name in names}
        row |= {"n": each.attempts, "failed": each.failed, "valid": each.valid}
        row["failed_pct"] = each.failed_pct if each.valid else None
        row |= percentile_columns(each, percentiles)
        if "first_byte_ms" in each.mixtures:
            row |= percentile_columns(each, percentiles, "first_byte_ms")
        for q in percentiles:
            link, share_pct = next(iter(each.tail(q)), (None, None))
            row |= {f"tail_link_p{q:g}": link, f"tail_share_p{q:g}_pct": share_pct}
        rows.append(row | {"state": each.state, "reason": each.reason})
    return pd.DataFrame(rows)


def _join(links: Sequence[Result]) -> Population:
    first, total_pct = links[0], round(sum(map(_weight_pct, links)), 6)
    cell = _on_no_link(first.cell)
    columns = first.columns | _NO_LINK | {"cell": cell.id}
    joined = Population(
        cell, columns, first.entry, None, first.statistics, first.gathered, 0, "ok", "", links=links
    )
    joined.attempts = sum(link.attempts for link in links)
    for link, name in zip(links, joined.link_names, strict=True):
        if not link.valid:
            return replace(joined, state=link.state, reason=f"{name}: {link.reason}")
    if total_pct != 100:
        return replace(
            joined, state="incomplete", reason=f"its links stand for only {total_pct:g} % of the users"
        )
    weights = [_weight_pct(link) / 100 for link in links]
    for column in first.distributions:
        joined.mixtures[column] = Mixture([link.sampled(column) for link in links], weights)
    return joined


def _on_no_link(cell: Cell) -> Cell:
    return replace(cell, link=Link())


def _weight_pct(result: Result) -> float:
    return result.cell.link.weight_pct or 0
