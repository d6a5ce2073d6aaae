"""Measures each control station alone, for the sweep to be held against."""

import statistics
import time
from collections.abc import Mapping, Sequence

from pqtestbed.model import NS_PER_S
from pqtestbed.sweep.control import Alone, percentile
from pqtestbed.sweep.dispatcher import Station
from pqtestbed.sweep.journal import Journal

_WARM_UP_ROUNDS = 2
_FEWEST_ROUNDS, _MOST_ROUNDS = 10, 60
_TIME_NS = 3 * NS_PER_S
_TRIES = 4


def _time_in_turns(
    stations: Sequence[Station], journal: Journal, lines: list[tuple[str, bool]]
) -> list[list[float]]:
    """Each station's durations, one connection at a time and in turns. Rows are added to `lines`."""
    warm_up_rounds = _WARM_UP_ROUNDS * len(stations[0].dispatcher.timers)
    durations: list[list[float]] = [[] for _ in stations]
    until_ns = time.monotonic_ns() + _TIME_NS
    for round_number in range(-warm_up_rounds, _MOST_ROUNDS):
        if round_number >= _FEWEST_ROUNDS and time.monotonic_ns() > until_ns:
            break
        for station, own in zip(stations, durations, strict=True):
            result = station.dispatcher.alone(station)
            lines.append((journal.line(result), round_number >= 0))
            if round_number >= 0:
                own.append(result.row.duration_ns)
    return durations


def time_alone(
    stations: Sequence[Station], compute_ns: Sequence[int], tolerance_ns: int, journal: Journal
) -> Mapping[Station, Alone] | None:
    """Time one suite's control stations. None if every try was too uneven to serve as a yardstick."""
    spread_ns = percentile(compute_ns, 0.95) - min(compute_ns)
    for _ in range(_TRIES):
        journal.report(f"timing {stations[0].cell.suite.label} alone")
        lines: list[tuple[str, bool]] = []
        found = [Alone(durations, spread_ns) for durations in _time_in_turns(stations, journal, lines)]
        steady = all(
            alone.is_steady(max(tolerance_ns, 0.1 * statistics.median(compute_ns))) for alone in found
        )
        journal.store_lines("controls", [(line, valid and steady) for line, valid in lines])
        if steady:
            return dict(zip(stations, found, strict=True))
    return None
