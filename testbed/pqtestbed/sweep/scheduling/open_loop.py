"""Starts connections at random times, whatever becomes of them, and then lets them all finish."""

import random
from collections.abc import Sequence

from pqtestbed.sweep.scheduling.attempts import LOOKAHEAD_NS, Completed, ReadyCell, Start
from pqtestbed.sweep.scheduling.schedule import Step


class OpenLoop:
    """Whoever runs it empties `completed`. Latencies count from the scheduled start."""

    def __init__(
        self, ready: ReadyCell, count: int, now_ns: int, duration_ns: int, rng: random.Random
    ) -> None:
        self.begin_ns = now_ns + LOOKAHEAD_NS
        self.stepped_ns = now_ns
        self.completed: list[Completed] = []
        self.latencies_ns: list[float] = []
        self._ready, self._count, self._end_ns = ready, count, self.begin_ns + duration_ns
        self._due_ns = sorted(
            (self.begin_ns + rng.randrange(duration_ns) for _ in range(count)), reverse=True
        )
        self._ends_ns: list[int] = []
        # For how long the client stood still.
        self.paused_ns = 0

    @property
    def finished_in_time(self) -> int:
        """Within a span as long as the starts', moved by the time that one needs anyway."""
        latest_ns = self._end_ns + min(self.latencies_ns)
        return sum(end_ns <= latest_ns for end_ns in self._ends_ns)

    def step(self, now_ns: int, completed: Sequence[Completed]) -> Step:
        for attempt in (each for each in completed if each.tag is self):
            sample = attempt.sample
            self.completed.append(attempt)
            self.paused_ns += max(0, min(sample.still_ns, sample.woke_ns - self.begin_ns))
            self.latencies_ns.append(sample.duration_ns + sample.started_ns - sample.scheduled_ns)
            self._ends_ns += [sample.total_ns] if sample.outcome == "ok" else []
        starts, addresses = [], self._ready.lanes.addresses
        while self._due_ns and self._due_ns[-1] < now_ns + LOOKAHEAD_NS:
            starts.append(
                Start(self._ready, self._due_ns.pop(), addresses[len(self._due_ns) % len(addresses)], self)
            )
        # Not in the first step after the beginning, so that even a load that was held up has two readings.
        is_last = (
            len(self.latencies_ns) == self._count
            and now_ns >= self._end_ns
            and self.stepped_ns >= self.begin_ns
        )
        self.stepped_ns = now_ns
        return Step(starts, is_last=is_last)
