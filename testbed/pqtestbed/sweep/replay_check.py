"""Holds replay against live handshakes: every suite without loss, and a few of the run's own cells."""

import math
import statistics
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pqtestbed.model import NS_PER_MS, NS_PER_S, Cell, Pace
from pqtestbed.store.manifest import Check
from pqtestbed.sweep.lanes import transmission_time_ns
from pqtestbed.sweep.recording import Exchange, Recorded

_MOST_CELLS = 3
_SAMPLES = 200
_FEWEST_SAMPLES = 20
# The live twin of a costly cell gets this much CPU time, and fewer samples.
_CPU_NS = NS_PER_S // 2
# Enough loss to tell packet counts apart, and little enough to end soon.
_TELLING_LOSS_PCT = 5
_FIRST_RETRANSMISSIONS_NS = 4 * NS_PER_S
_FALSE_ALARM_RATE = 1e-5


def pick_twins(cells: Sequence[Cell], recorded: Mapping[Exchange, Recorded]) -> list[tuple[Cell, Cell]]:
    """Live and replay copies of a few replay cells, each of another exchange, the cheapest first."""
    best: dict[Exchange, Cell] = {}
    for cell in sorted((cell for cell in cells if cell.mode == "replay"), key=_how_untelling):
        best.setdefault(Exchange.of(cell), cell)
    twins: list[tuple[Cell, Cell]] = []
    for exchange in sorted(best, key=lambda exchange: recorded[exchange].cost_ns("live"))[:_MOST_CELLS]:
        if twins and sample_count(recorded[exchange], _SAMPLES) < _SAMPLES // 2:
            break
        cell = best[exchange]
        # The odd nanosecond keeps a twin's id apart from every cell's.
        timeout_ns = (
            min(cell.timeout_ns, _FIRST_RETRANSMISSIONS_NS + _slowest_ns(cell, recorded[exchange])) + 1
        )
        replay = replace(cell, client=Pace(), server=Pace(), timeout_ns=timeout_ns)
        twins.append((replace(replay, mode="live"), replay))
    return twins


def sample_count(recorded: Recorded, cell_samples: float) -> int:
    return int(max(_FEWEST_SAMPLES, min(_SAMPLES, cell_samples, _CPU_NS / recorded.cost_ns("live"))))


def check_alone(
    live_ns: Sequence[float],
    replay_ns: Sequence[float],
    slack_ns: float,
    subject: str,
    cells: list[str],
    tries: int = 1,
) -> Check:
    live_ms, replay_ms = (statistics.median(times) / NS_PER_MS for times in (live_ns, replay_ns))
    return Check(
        kind="replay",
        subject=subject,
        passed=abs(replay_ms - live_ms) <= slack_ns / NS_PER_MS,
        detail=(
            f"without loss the median is {live_ms:.2f} ms live and {replay_ms:.2f} ms in replay "
            f"(they may differ by {slack_ns / NS_PER_MS:.1f})" + (f", at try {tries}" if tries > 1 else "")
        ),
        cells=cells,
        figures={"live_median_ms": live_ms, "replay_median_ms": replay_ms},
    )


def check_twins(
    live_ns: Sequence[float], replay_ns: Sequence[float], slack_ns: float, subject: str, cells: list[str]
) -> Check:
    """A Kolmogorov-Smirnov test that forgives small shifts, since steps of a staircase are steep."""
    live, replay = sorted(live_ns), sorted(replay_ns)
    distance = max(_lead(live, replay, slack_ns), _lead(replay, live, slack_ns))
    limit = math.sqrt(-math.log(_FALSE_ALARM_RATE / 2) / 2 * (1 / len(live) + 1 / len(replay)))
    return Check(
        kind="replay",
        subject=subject,
        passed=distance <= limit,
        detail=(
            f"the distributions of {len(live)} live and {len(replay)} replayed samples are at most "
            f"{100 * distance:.0f} percentile points apart (chance allows {100 * limit:.0f})"
        ),
        cells=cells,
        figures={"distance": distance, "limit": limit},
    )


def _lead(ours: Sequence[float], theirs: Sequence[float], slack_ns: float) -> float:
    """The largest share by which `ours` has finished and `theirs` has not, a little later."""
    return max(
        (rank + 1) / len(ours) - bisect_right(theirs, 1.02 * ns + slack_ns) / len(theirs)
        for rank, ns in enumerate(ours)
    )


def _how_untelling(cell: Cell) -> tuple[float, int]:
    return abs(max(cell.link.loss_up_pct, cell.link.loss_down_pct) - _TELLING_LOSS_PCT), cell.link.rtt_ns


def _slowest_ns(cell: Cell, recorded: Recorded) -> int:
    return round(
        12 * cell.link.rtt_ns + 3 * transmission_time_ns(cell.link, recorded) + max(recorded.compute_ns)
    )
