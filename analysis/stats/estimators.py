"""Turns gathered attempts into distributions: each cell's own, or its family's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pqtestbed.analysis.stats.intervals import Direct, Sampled, UserTurns
from pqtestbed.analysis.stats.pooled import Pooled
from pqtestbed.analysis.stats.sharing import sharing_of
from pqtestbed.analysis.stats.unfinished import Unfinished
from pqtestbed.pooling.families import rate_of
from pqtestbed.pooling.pool import Pool
from pqtestbed.store.reading import Gathered

# By time column.
Distributions = dict[str, Sampled]

# For runs that did not store what their samples shared. docs/reference/statistics.md has the reasons.
_COMPUTE_MARGIN, _CACHE_MARGIN = 0.5, 0.25


def estimate_directly(gathered: Gathered, compute_ms: float, seed: int) -> Distributions:
    """`compute_ms` is what its recordings hold, and `seed` the run's."""
    shared, found = gathered.shared(), Distributions()
    unknown = {name for name, values in shared.items() if np.isnan(values).any()}
    margins = {
        "margin_ms": _COMPUTE_MARGIN * compute_ms if "recording" in unknown else 0,
        "margin_share": _CACHE_MARGIN if "lane" in unknown else 0,
    }
    for column in gathered.columns:
        times, ages = gathered.times(column), gathered.unfinished_ms(column)
        order, ages = times.argsort(), ages[~np.isnan(ages)]
        unfinished = Unfinished(ages, np.full(len(ages), 1 / len(times))) if len(ages) else None
        sharing = replace(sharing_of(shared, order), **margins)  # type: ignore[arg-type]
        found[column] = Direct(times[order], sharing, unfinished)
        if stratum := gathered.cell.users:
            turns = np.array(list(map(stratum.turn_of, gathered.users)), np.intp)
            found[column].users = UserTurns(f"{seed}/{stratum.key}", turns[order])
    return found


def estimate_together(family: Sequence[Gathered], of_own_time: Pool) -> list[Distributions]:
    """For each of the family's cells."""
    sampled = [each for each in family if each.count]
    shared = {name: np.concatenate([each.shared()[name] for each in sampled]) for name in sampled[0].shared()}
    found = [Distributions() for _ in family]
    for column in family[0].columns:
        pool = of_own_time
        if column != family[0].column:
            pool = Pool({rate_of(each.cell): each.attempts(column) for each in sampled})
        ages = np.concatenate([each.unfinished_ms(column) for each in sampled])[pool.order]
        sharing, unfinished_ms = sharing_of(shared, pool.order), None if np.isnan(ages).all() else ages
        for own, each in zip(found, family, strict=True):
            own[column] = Pooled(pool, rate_of(each.cell), sharing, unfinished_ms)
    return found
