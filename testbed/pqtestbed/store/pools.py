"""A pooled run's families as they are stored, and whether pooling holds for each."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pqtestbed.model import Statistics, group_by
from pqtestbed.pooling.check import Checked, pool_if_sound
from pqtestbed.pooling.families import family_id, rate_of, why_direct
from pqtestbed.store.manifest import Check, Manifest, tolerance_ms_of
from pqtestbed.store.reading import Gathered


class Family(NamedTuple):
    members: list[Gathered]
    checked: Checked

    def checks(self) -> list[Check]:
        first, by_rate = self.members[0].cell, {rate_of(each.cell): each.name for each in self.members}
        return [
            Check(
                kind="pooling",
                subject=f"{first.suite.label}, rtt {first.columns()['rtt_ms']:g}ms",
                passed=each.holds,
                detail=each.describe(),
                cells=[by_rate[each.rate]],
                figures={"time_ms": each.time_ms, "own": each.own, "expected": round(each.expected, 2)},
            )
            for each in self.checked.agreements
        ]


def pooled(trusted: Iterable[Gathered], manifest: Manifest, statistics: Statistics) -> Iterator[Family]:
    def family(each: Gathered) -> object:
        superseded = manifest["cells"][each.name].get("superseded")
        return family_id(each.cell), each.backend, superseded and tuple(superseded["parts"])

    poolable = (each for each in trusted if statistics.estimator == "pooled" and not why_direct(each.cell))
    for members in group_by(poolable, family).values():
        sampled = {rate_of(each.cell): each.attempts() for each in members}
        yield Family(members, pool_if_sound(sampled, statistics.percentiles, tolerance_ms_of(manifest)))
