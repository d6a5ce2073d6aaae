"""Where one more byte costs a round trip: found in the measured medians, and named by the flight model."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pqtestbed.analysis.stats import axes
from pqtestbed.analysis.stats.causes import recording_to_model
from pqtestbed.analysis.stats.results import Result
from pqtestbed.protocols import protocol_of
from pqtestbed.protocols.timeline import Moment

SIZE_COLUMNS = ("signature_bytes", "public_key_bytes", "ciphertext_bytes", "padding_bytes", "size_bytes")
# On a shorter path, the scatter of compute time could pass for a round trip.
_SHORTEST_RTT_MS = 2


class Step(NamedTuple):
    """Between two neighbours on the axis. `rise_ms` is the whole difference of their medians."""

    before: Result
    after: Result
    round_trips: int
    rise_ms: float
    cause: str


def find_steps(results: Sequence[Result], x: str | None) -> list[Step]:
    """Only loss-free cells have steps that are sharp."""
    if x is None or x not in SIZE_COLUMNS:
        return []
    others = [name for name in axes.find_axes(results, ["label", x]) if name != x]
    usable = [
        result
        for result in results
        if result.valid and result.columns[x] is not None and recording_to_model(result)
        if result.rtt_ms >= _SHORTEST_RTT_MS and math.isfinite(result.percentile(50).value)
    ]
    return [
        step
        for line in axes.grouped(usable, others).values()
        for step in _steps(sorted(line, key=lambda result: float(result.columns[x] or 0)))
    ]


def _steps(line: Sequence[Result]) -> Iterator[Step]:
    # What more bytes take to send and to compute is a slope, and no step.
    busy_ms = {result: sum(_model(result)[1:]) for result in line if len(line) > 1}
    for before, after in itertools.pairwise(line):
        rise_ms = after.percentile(50).value - before.percentile(50).value
        slope_ms = busy_ms[after] - busy_ms[before]
        round_trips = round((rise_ms - max(0, slope_ms)) / after.rtt_ms)
        if round_trips > 0 and after.percentile(50).low > before.percentile(50).high:
            yield Step(
                before, after, round_trips, rise_ms, outgrown(before, after) or "no limit that we know"
            )


def outgrown(before: Result, after: Result) -> str:
    """The limits that hold up the flights of `after` alone."""
    return " and ".join(_waits(after) - _waits(before))


def _waits(result: Result) -> Counter[str]:
    assert result.recording
    bursts = protocol_of(result.cell).bursts(result.cell, result.recording)
    return Counter(burst.note for burst in bursts if burst.note)


def _model(result: Result) -> Moment:
    assert result.recording
    return protocol_of(result.cell).predict(result.cell, result.recording, result.slowdowns)
