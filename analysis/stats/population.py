"""All users together: the strata of `users`, or weighted links, joined for each suite and setting."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pqtestbed.analysis import wording
from pqtestbed.analysis.stats import axes
from pqtestbed.analysis.stats.intervals import UNKNOWN, Distribution, Estimate
from pqtestbed.analysis.stats.labels import labelled
from pqtestbed.analysis.stats.mixture import Mixture
from pqtestbed.analysis.stats.results import Result, timed
from pqtestbed.analysis.stats.summary import identifying_columns, percentile_columns, percentiles_of
from pqtestbed.errors import InputError
from pqtestbed.model import NS_PER_MS, Cell, ColumnValue, Link, content_id, group_by
from pqtestbed.model.cell import MODES
from pqtestbed.model.users import GROUP_COLUMN
from pqtestbed.store.reading import Gathered

NO_POPULATION = "this run has no population; write `users`, or give each link a `weight`, and run it again"
_NO_LINK = dict.fromkeys(axes.LINK_COLUMNS)
# What one loss can cost, which a mean must allow for even if no attempt met one.
_STALL_MS = 1000
# Of the compute time. A replayed option's users all play the same few recordings.
_RECORDINGS_ERROR = 0.05


@dataclass(eq=False)
class Population(Result):
    """It has figures only if every one of its `strata` is valid."""

    strata: Sequence[Result] = ()
    mixtures: dict[str, Mixture] = field(default_factory=dict)

    @property
    def has_figures(self) -> bool:
        return self.valid

    @property
    def failed_pct(self) -> float:
        return sum(each.cell.weight_pct * each.failed_share for each in self.strata)

    def distribution(self, column: str | None = None) -> Distribution:
        return self.mixtures.get(column or self.time_column) or self.sampled()

    def stalled_share(self) -> Estimate:
        return UNKNOWN

    def mean(self, column: str | None = None, less: "Population | None" = None) -> Estimate:
        """Or its rise over another's. An attempt that failed counts with the whole timeout."""
        sides = [self, less] if less else [self]
        if not all(side.valid for side in sides):
            return UNKNOWN
        ours, *theirs = (side.mixtures[column or side.time_column] for side in sides)
        is_lossy = not all(each.cell.is_loss_free for side in sides for each in side.strata)
        timeout_ms = max(side.cell.timeout_ns for side in sides) / NS_PER_MS
        return ours.mean(timeout_ms, min(timeout_ms, _STALL_MS) if is_lossy else 0, *theirs).estimate()

    def population_columns(self) -> dict[str, ColumnValue]:
        names = "failed_pct", "mean_ms", "mean_low_ms", "mean_high_ms"
        return dict(zip(names, (self.failed_pct if self.valid else math.nan, *self.mean()), strict=True))

    def tail(self, q: float) -> list[tuple[str, float]]:
        """Each group's or link's per cent of the attempts from that percentile on, the largest first."""
        if not self.valid:
            return []
        shares, from_ms = Counter[str](), self.percentile(q).value
        own_shares = self.mixtures[self.time_column].tail_shares(q).tolist()
        for stratum, name, share in zip(self.strata, self.stratum_names, own_shares, strict=True):
            users = stratum.sampled().users
            slow = (
                [name]
                if users is None
                else self.users_of(stratum).group[users.turns[stratum.times() >= from_ms]]
            )
            for group, count in Counter(slow).items():
                shares[group] += 100 * share * count / len(slow)
        return [(name, pct) for name, pct in shares.most_common() if name]

    def users_of(self, stratum: Result) -> pd.DataFrame:
        """By turn, the `group`, `rtt_ms` and `size_bytes` of each user. A link has one kind of user."""
        return self._users[stratum]

    @cached_property
    def _users(self) -> dict[Result, pd.DataFrame]:
        found = {}
        for stratum, name in zip(self.strata, self.stratum_names, strict=True):
            own, gathered = stratum.cell.users, stratum.gathered
            stored = (
                dict(zip(map(own.turn_of, gathered.users), gathered.user_values, strict=True))
                if own
                else {0: "{}"}
            )
            usual = {
                GROUP_COLUMN: name,
                "rtt_ms": stratum.rtt_ms,
                "size_bytes": stratum.cell.workload.page_bytes,
            }
            rows = [usual | values for values in json.loads(f"[{','.join(stored.values())}]")]
            found[stratum] = pd.DataFrame(rows, list(stored), list(usual)).rename(
                columns={GROUP_COLUMN: "group"}
            )
        return found

    @cached_property
    def stratum_names(self) -> list[str]:
        """Those of their links. Empty where `users` has only one."""
        links = [each.cell.link for each in self.strata]
        if self.cell.users:
            return (
                [link.name or link.profile or "" for link in links] if self._has_kinds else [""] * len(links)
            )
        names = [name for name in axes.find_axes(labelled(self.strata)) if name in axes.LINK_COLUMNS]
        return [
            each.cell.link.name or wording.settings(each.columns, names or ["rtt_ms"]) for each in self.strata
        ]

    @property
    def _has_kinds(self) -> bool:
        return bool({"link_name", "profile"} & set(self.cell.drawn))


def as_whole_cells(results: Iterable[Result]) -> list[Result]:
    """With one result in place of the strata of each cell that has `users`."""
    groups = group_by(
        results, lambda r: (r.cell.whole.id, r.columns["backend"], r.generation) if r.cell.users else r
    )
    return [_join(own[0].cell.whole, own) if own[0].cell.users else own[0] for own in groups.values()]


def populations(results: Iterable[Result]) -> list[Population]:
    """Those among the results, and those that weighted links make."""
    current = [result for result in timed(results) if not result.generation]
    links = (result for result in current if result.cell.link.weight_pct)
    groups = group_by(links, lambda r: (content_id(_on_no_link(r.cell)), *axes.key_of(r, ("run", "backend"))))
    joined = [_join(_on_no_link(own[0].cell), own) for own in groups.values()]
    return [*(result for result in current if isinstance(result, Population)), *joined]


def population_frame(results: Sequence[Result], also: Iterable[float] = ()) -> pd.DataFrame:
    """`results` are the links' own, or their populations."""
    if not (found := populations(results)):
        raise InputError(NO_POPULATION)
    names = [name for name in identifying_columns(found) if name not in (*axes.LINK_COLUMNS, "cell", "suite")]
    rows, percentiles = [], percentiles_of(results, also)
    for each in found:
        row = {"suite": each.cell.suite.label} | {name: each.columns[name] for name in names}
        row |= {"n": each.attempts, "failed": each.failed, "valid": each.valid, "failed_pct": None}
        row |= percentile_columns(each, percentiles) | each.population_columns()
        for column in filter(each.mixtures.get, ("first_byte_ms", "first_paint_ms")):
            row |= percentile_columns(each, percentiles, column)
        for q in percentiles:
            link, share_pct = next(iter(each.tail(q)), (None, None))
            row |= {f"tail_link_p{q:g}": link, f"tail_share_p{q:g}_pct": share_pct}
        rows.append(row | {"state": each.state, "reason": each.reason})
    return pd.DataFrame(rows)


def _join(cell: Cell, strata: Sequence[Result]) -> Population:
    first, total_pct = strata[0], round(sum(each.cell.weight_pct for each in strata), 6)
    columns = first.columns | (cell.columns() if cell.users else _NO_LINK | {"cell": cell.id})
    gathered = Gathered.joined(cell, [each.gathered for each in strata], first.statistics)
    gathered.name = cell.id + first.gathered.name.removeprefix(first.cell.id)
    remarks = dict.fromkeys(remark for each in strata for remark in each.entry.get("remarks", ()))
    entry = first.entry | {"remarks": list(remarks)}
    joined = Population(
        cell, columns, entry, None, first.statistics, gathered, gathered.count, "ok", "", strata=strata
    )
    for each, name in zip(strata, joined.stratum_names, strict=True):
        if not each.valid:
            who = name or (f"{each.cell.weight_pct:.2g} % of the users" if len(strata) > 1 else "")
            return replace(joined, state=each.state, reason=": ".join(filter(None, [who, each.reason])))
    if total_pct != 100:
        return replace(
            joined, state="incomplete", reason=f"its links stand for only {total_pct:g} % of the users"
        )
    weights = [each.cell.weight_pct / 100 for each in strata]
    is_replayed = cell.users and not MODES[cell.mode].computes
    margin_ms = (
        _RECORDINGS_ERROR * float(np.dot(weights, [each.compute_ms for each in strata])) if is_replayed else 0
    )
    for column in first.distributions:
        joined.mixtures[column] = Mixture([each.sampled(column) for each in strata], weights, margin_ms)
    return joined


def _on_no_link(cell: Cell) -> Cell:
    return replace(cell, link=Link())
