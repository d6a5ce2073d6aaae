"""A rough TCP handshake under independent loss, with its draws counted: a truth to hold pooling against."""

import numpy as np

from pqtestbed.pooling.families import LossRate
from pqtestbed.pooling.pool import NO_ATTEMPTS, Attempts
from pqtestbed.pooling.stages import Goal, plan_further

RTT_MS, TIMEOUT_MS = 31.2, 60_000
# Packets in the client's flight and in the server's.
SMALL, LARGE = (1, 1), (7, 8)
PAPER_RATES = [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, *range(4, 21)]


def both(pct):
    return LossRate(pct, pct)


def attempts(rng, rate, count, flights=SMALL):
    """A lost SYN costs a second and a flight's last packet 200 ms, doubling. Any other costs a round trip."""
    times = 2 * RTT_MS + rng.gamma(4, 0.15, count)
    draws = np.zeros((count, 4), np.int32)

    def send(rows, way, packets):
        lost = rng.binomial(packets, rate[way] / 100, len(rows))
        draws[rows, 2 * way] += packets
        draws[rows, 2 * way + 1] += lost
        return lost

    rows, timer_ms = np.arange(count), 1000.0
    while len(rows):
        lost = send(rows, 0, 1)
        lost[lost == 0] = send(rows[lost == 0], 1, 1)
        rows = rows[lost > 0]
        times[rows] += timer_ms * rng.uniform(1, 1.06, len(rows))
        timer_ms *= 2
    for way, packets in enumerate(flights):
        rows, left, timer_ms = np.arange(count), np.full(count, packets), np.full(count, 200.0 + RTT_MS)
        while len(rows):
            last_lost = send(rows, way, 1)
            lost = last_lost + send(rows, way, left[rows] - 1)
            send(rows, 1 - way, left[rows] - lost)
            times[rows] += np.where(last_lost, timer_ms[rows], RTT_MS * (lost > 0)) * rng.uniform(
                1, 1.06, len(rows)
            )
            timer_ms[rows] *= 1 + last_lost
            left[rows], rows = lost, rows[lost > 0]
    return Attempts(np.where(times < TIMEOUT_MS, times, np.inf), draws)


def measure(rng, asked_pct, added_pct, percentiles, effective, flights=SMALL):
    """Sample as a sweep would, planning anew whenever the attempts have grown by half, until it may stop."""
    goal = Goal({both(pct): 1 for pct in asked_pct}, percentiles, effective)
    sampled = {both(pct): NO_ATTEMPTS for pct in (*asked_pct, *added_pct)}
    while True:
        counts = {rate: len(each.times) for rate, each in sampled.items()}
        if not (further := plan_further(goal, sampled, counts, list(sampled))):
            return sampled
        share = min(1, sum(counts.values()) / 2 / sum(further.values())) or 1
        for rate, count in further.items():
            sampled[rate] = Attempts.joined(
                [sampled[rate], attempts(rng, rate, round(share * count), flights)]
            )
