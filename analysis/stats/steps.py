"""Where one more byte costs a round trip: found in the measured medians, and named by the flight model."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pqtestbed.analysis.stats import axes
from pqtestbed.analysis.stats.results import Result

SIZE_COLUMNS = ("signature_bytes", "public_key_bytes", "ciphertext_bytes", "padding_bytes", "size_bytes")
# On a shorter path, the scatter of compute time could pass for a round trip.
_SHORTEST_RTT_MS = 2


class SizeStep(NamedTuple):
    """Between two neighbours on the axis. `rise_ms` is the whole difference of their medians."""

    before: Result
    after: Result
    round_trips: int
    rise_ms: float
    cause: str


def find_steps(results: Sequence[Result], x: str | None) -> list[SizeStep]:
    """Only loss-free cells have steps that are sharp."""
    if x is None or x not in SIZE_COLUMNS:
        return []
    others = [name for name in axes.find_axes(results, ["label", x]) if name != x]
    usable = [
        result
        for result in results
        if result.valid and result.columns[x] is not None and result.model
        if result.rtt_ms >= _SHORTEST_RTT_MS and math.isfinite(result.percentile(50).value)
    ]
    return [
        step
        for line in axes.grouped(usable, others).values()
        for step in _steps(sorted(line, key=lambda result: float(result.columns[x] or 0)))
    ]


def _steps(line: Sequence[Result]) -> Iterator[SizeStep]:
    # What more bytes take to send and to compute is a slope, and no step.
    busy_ms = {each: sum(each.model.play(each.slowdowns).end[1:]) for each in line if each.model and line[1:]}
    for before, after in itertools.pairwise(line):
        rise_ms = after.percentile(50).value - before.percentile(50).value
        slope_ms = busy_ms[after] - busy_ms[before]
        round_trips = round((rise_ms - max(0, slope_ms)) / after.rtt_ms)
        if round_trips > 0 and after.percentile(50).low > before.percentile(50).high:
            yield SizeStep(
                before, after, round_trips, rise_ms, outgrown(before, after) or "no limit that we know"
            )


def outgrown(before: Result, after: Result) -> str:
    """The limits that hold up the flights of `after` alone."""
    return " and ".join(_waits(after) - _waits(before))


def _waits(result: Result) -> Counter[str]:
    return Counter(burst.note for burst in (result.model.bursts() if result.model else ()) if burst.note)
