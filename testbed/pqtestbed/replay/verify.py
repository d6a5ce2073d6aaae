"""Checks replay against live: each recorded connection against its own replay, made a moment later.

The two share their compute time, so drift of the CPU's speed plays no part. It is a test of equivalence:
replay passes only if it is shown to be close.
"""

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from pqtestbed.clients.base import Sample
from pqtestbed.model import NS_PER_MS
from pqtestbed.store.manifest import Check

# Timers wake late, and system calls are not recorded. A replay that computed twice as long is well outside.
_COMPUTE_SHARE = 0.4
_TIMERS_NS = 100_000
# The chance that a replay at the very margin is shown to be within it, at one look.
_FALSE_PASS = 0.05
# Where TCP has to hold data back, it joins writes as timing has it.
_PACKETS_NEVER_HELD = 40
_HELD_SHARE = 0.1


class Replayed(NamedTuple):
    live: Sample
    replay: Sample


def check_replay(pairs: Sequence[Replayed], compute_ns: float, noise_ns: float, subject: str) -> Check:
    """`noise_ns` is how much wider than the default the user has set `tolerance`."""
    live_packets, replay_packets = (
        statistics.median_low(each.total_packets or each.handshake_packets for each in side)
        for side in zip(*pairs, strict=True)
    )
    # A fetch's count may or may not take in the server's close.
    spare_packets = 1 if pairs[0].live.total_packets else 0
    if live_packets > _PACKETS_NEVER_HELD:
        spare_packets += math.ceil(_HELD_SHARE * live_packets)
    low_ms, high_ms = _median_interval(
        [_handshake_ms(each.replay) - _handshake_ms(each.live) for each in pairs]
    )
    margin_ms = (_COMPUTE_SHARE * compute_ns + _TIMERS_NS + noise_ns) / NS_PER_MS
    figures = {"pairs": len(pairs), "live_packets": live_packets, "replay_packets": replay_packets}
    times = {"low_ms": low_ms, "high_ms": high_ms, "margin_ms": margin_ms}
    return Check(
        kind="replay",
        subject=subject,
        passed=abs(replay_packets - live_packets) <= spare_packets and max(-low_ms, high_ms) <= margin_ms,
        detail=(
            f"{len(pairs)} connections took {live_packets} packets live and {replay_packets} in replay, and "
            f"the handshake {low_ms:+.2f} to {high_ms:+.2f} ms longer in replay (limit ±{margin_ms:.2f})"
        ),
        cells=[],
        figures=figures | {name: ms for name, ms in times.items() if math.isfinite(ms)},
    )


def _handshake_ms(sample: Sample) -> float:
    return (sample.handshake_ns - sample.started_ns) / NS_PER_MS if sample.outcome == "ok" else math.inf


def _median_interval(values: Sequence[float]) -> tuple[float, float]:
    ordered, count = sorted(values), len(values)
    chances = itertools.accumulate(math.comb(count, below) / 2**count for below in range(count))
    rank = sum(chance <= _FALSE_PASS for chance in chances)
    return (ordered[rank - 1], ordered[-rank]) if rank else (-math.inf, math.inf)
