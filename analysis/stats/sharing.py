"""What a cell's samples share, and how many independent samples they are then worth.

The number of samples below a percentile varies more if they come in groups that are alike. That variance is
found from the groups' own counts, as resampling whole groups would find it (Korn and Graubard, 1998).
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from pqtestbed.model.experiment import TAIL, fewest_to_bound

# Each sample's group, numbered from 0, in the order of the samples' times.
Groups = NDArray[np.int32]

_FEWEST_SPELLS, _MOST_SPELLS, _FEWEST_IN_SPELL = 4, 20, 25


@dataclass(frozen=True)
class Sharing:
    # One for each kind of thing that is shared outright: recordings, and lanes with a metrics cache.
    things: Sequence[Groups] = ()
    # Spells of time, in which the CPU's speed is alike.
    spells: Groups | None = None
    # Where a run did not store what was shared: a time, and a share of the delay beyond the quickest sample.
    margin_ms: float = 0
    margin_share: float = 0

    def worth(self, count: int, rank: int, q: float) -> int:
        """The effective number of samples, for the percentile `q`, which is the sample of that rank."""
        return self._least(count, lambda groups: _worth(groups, rank), q)

    def worth_of_weighted(self, effective: float, residuals: NDArray[np.float64], q: float) -> int:
        """`effective` holds for independent samples, each of which adds its residual to the error."""
        variance = float(residuals @ residuals)

        def worth(groups: Groups) -> int:
            return _deflated(effective, np.bincount(groups, residuals).astype(float), variance or math.inf)

        return self._least(max(1, round(effective)), worth, q)

    def _least(self, count: int, worth_with: Callable[[Groups], int], q: float) -> int:
        worth = min(map(worth_with, self.things), default=count)
        if self.spells is None:
            return worth
        # A few spells that differ by chance must not leave it without an interval.
        return min(worth, max(worth_with(self.spells), fewest_to_bound(q)))


INDEPENDENT = Sharing()


def sharing_of(shared: Mapping[str, NDArray[np.float64]], order: NDArray[np.intp]) -> Sharing:
    """From each sample's `lane`, `recording` or `started_s`, where known. `order` sorts them by time."""
    known = {name: values for name, values in shared.items() if not np.isnan(values).any()}
    things = [
        np.unique(known[name], return_inverse=True)[1] for name in ("lane", "recording") if name in known
    ]
    # When its computing was done.
    when, spells = known.get("recording", known.get("started_s", np.empty(0))), None
    if (count := min(_MOST_SPELLS, len(when) // _FEWEST_IN_SPELL)) >= _FEWEST_SPELLS:
        spells = (when.argsort(kind="stable").argsort() * count // len(when))[order].astype(np.int32)
    return Sharing([groups[order].astype(np.int32) for groups in things], spells)


def _worth(groups: Groups, rank: int) -> int:
    count, sizes = len(groups), np.bincount(groups)
    if len(sizes) == count or rank == count:
        return len(sizes)
    share = rank / count
    surplus = np.bincount(groups[:rank], minlength=len(sizes)) - share * sizes
    return _deflated(count, surplus, count * share * (1 - share))


def _deflated(count: float, surplus: NDArray[np.float64], variance_if_independent: float) -> int:
    """`surplus` is what each group adds to the error."""
    if (groups := len(surplus)) == 1:
        return 1
    effect = groups / (groups - 1) * float(surplus @ surplus) / variance_if_independent
    # What goes beyond independent samples' variance is itself estimated, from few groups.
    doubt = float(stdtrit(groups - 1, TAIL) / ndtri(TAIL)) ** 2
    return max(1, round(count / (1 + max(0, effect - 1) * doubt)))
