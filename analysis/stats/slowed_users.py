"""Which users an option slows by a round trip or more."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from pqtestbed.analysis import wording
from pqtestbed.analysis.stats.intervals import UNKNOWN, Direct, Estimate, Sampled, Times, UserTurns
from pqtestbed.analysis.stats.mixture import Mixture
from pqtestbed.analysis.stats.population import Population
from pqtestbed.analysis.stats.results import Result
from pqtestbed.model import NS_PER_MS

# Of the user's RTT. Compute time and noise can take a little off a whole round trip.
_NEARLY = 0.9
_RTT_EDGES_MS, _SIZE_EDGES_BYTES = (20, 50, 100, 200, 400), (3000, 10_000, 30_000, 100_000, 300_000)
_MOST_GROUPS = 8
_OTHERS = "all others"


class SlowedUsers:
    """Each user's time under an option, against the same user's under the baseline.

    On weighted links no user is met twice. There the quickest attempt is set against the quickest, and so on.
    """

    def __init__(self, option: Population, baseline: Population, column: str | None = None) -> None:
        self._option, self._column = option, column
        sides = [option.strata, baseline.strata]
        kinds = [[(each.cell.users, each.cell.link, each.cell.weight_pct) for each in side] for side in sides]
        is_known = option.valid and baseline.valid and kinds[0] == kinds[1]
        self._strata = list(zip(*sides, strict=True)) if is_known else []

    @cached_property
    def share(self) -> Estimate:
        """In per cent."""
        return self._share_of("slowed")

    @cached_property
    def quicker_share(self) -> Estimate:
        """Losses also make some users that much quicker, which shows how much is luck."""
        return self._share_of("quicker")

    @cached_property
    def by_trait(self) -> pd.DataFrame:
        """A row for each `value` of each `trait` in which users differ: group, RTT, protocol, visit and page.

        It has their per cent of all users, the per cent of them who are slowed, and their mean cost.
        """
        rows = []
        users = pd.concat(self._frames, ignore_index=True) if self._frames else pd.DataFrame()
        for trait, values in _traits(users).items() if len(users) else ():
            for value, own in (
                users.groupby(pd.Series(values), observed=True) if len(values.unique()) > 1 else ()
            ):
                weight = own.weight.sum()
                rows.append(
                    (
                        trait,
                        value,
                        weight,
                        100 * own.weight @ own.slowed / weight,
                        own.weight @ own.cost_ms / weight,
                        len(own),
                    )
                )
        return pd.DataFrame(rows, columns=["trait", "value", "users_pct", "slowed_pct", "mean_cost_ms", "n"])

    @cached_property
    def _frames(self) -> list[pd.DataFrame]:
        return [self._paired(*sides) for sides in self._strata]

    def _share_of(self, column: str) -> Estimate:
        if not self._frames or not all(map(len, self._frames)):
            return UNKNOWN
        parts = []
        for number, frame in enumerate(self._frames):
            hits = 100.0 * frame[column].to_numpy()
            order = hits.argsort(kind="stable")
            parts.append(Direct(hits[order]))
            if self._option.cell.users and (users := self._strata[number][0].sampled().users):
                parts[-1].users = UserTurns(users.key, frame.index.to_numpy()[order])
        weights = [ours.cell.weight_pct / 100 for ours, _ in self._strata]
        return Estimate(*np.clip(Mixture(parts, weights).mean(math.inf, 100).estimate(), 0, 100).tolist())

    def _paired(self, ours: Result, theirs: Result) -> pd.DataFrame:
        one, other, users = (
            ours.sampled(self._column),
            theirs.sampled(self._column),
            self._option.users_of(ours),
        )
        if one.users and other.users and one.users.key == other.users.key:
            turns, here, there = np.intersect1d(one.users.turns, other.users.turns, return_indices=True)
            times, frame = (one.times[here], other.times[there]), users.loc[turns]
        else:
            # Of two runs, the users differ, and ranks would pair a near one with a far one.
            count = (
                0 if one.users else math.floor(min(one.effective(50), other.effective(50), len(one.times)))
            )
            times, frame = (_by_rank(one, count), _by_rank(other, count)), users.iloc[[0] * count]
        after, before = np.minimum(times, ours.cell.timeout_ns / NS_PER_MS)
        step_ms = np.maximum(_NEARLY * frame.rtt_ms.to_numpy(), np.finfo(float).tiny)
        return frame.assign(
            weight=ours.cell.weight_pct / max(1, len(frame)),
            cost_ms=after - before,
            slowed=after - before >= step_ms,
            quicker=before - after >= step_ms,
            protocol=ours.cell.stack.transport.label,
            visit="resumed" if ours.cell.suite.resume else "first",
        )


def _by_rank(sampled: Sampled, count: int) -> Times:
    places = np.searchsorted(sampled.shares(), (np.arange(count) + 0.5) / max(1, count))
    return sampled.times[np.minimum(places, len(sampled.times) - 1)]


def _traits(users: pd.DataFrame) -> dict[str, pd.Categorical]:
    users = users.assign(group=users.group.replace("", _OTHERS))
    groups = users.groupby("group").weight.sum().sort_values(ascending=False, kind="stable").index.tolist()
    if len(groups) > _MOST_GROUPS:
        groups = list(dict.fromkeys([*groups[: _MOST_GROUPS - 1], _OTHERS]))
    return {
        "group": pd.Categorical(users.group.where(users.group.isin(groups), _OTHERS), groups),
        "RTT": _bands(users.rtt_ms, _RTT_EDGES_MS, [f"{ms} ms" for ms in _RTT_EDGES_MS]),
        "protocol": pd.Categorical(users.protocol),
        "visit": pd.Categorical(users.visit),
        "page": _bands(users.size_bytes, _SIZE_EDGES_BYTES, list(map(wording.size, _SIZE_EDGES_BYTES))),
    }


def _bands(values: "pd.Series[float]", edges: Sequence[float], words: Sequence[str]) -> pd.Categorical:
    between = (f"{low.split()[0]} to {high}" for low, high in itertools.pairwise(words))
    names = [f"under {words[0]}", *between, f"{words[-1]} or more"]
    return pd.cut(values.to_numpy(float), [-math.inf, *edges, math.inf], right=False, labels=names)
