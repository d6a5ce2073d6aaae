"""What a schedule says to the loop."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from pqtestbed.sweep.scheduling.attempts import Completed, Start
from pqtestbed.sweep.scheduling.windows import Window


class Step(NamedTuple):
    starts: Sequence[Start] = ()
    judged: Sequence[Window] = ()
    is_last: bool = False
    # Attempts that were to start by this time are waited for no longer.
    abandons_ns: int | None = None


class Schedule(Protocol):
    def step(self, now_ns: int, completed: Sequence[Completed]) -> Step:
        """`completed` may hold attempts that others started."""
