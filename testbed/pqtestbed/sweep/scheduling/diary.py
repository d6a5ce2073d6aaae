"""Keeps attempts from needing a side while it computes for long.

Evenly spaced starts don't: on links of different lengths, their flights arrive together.
"""

from collections.abc import Mapping
from typing import NamedTuple

from pqtestbed.model import NS_PER_MS
from pqtestbed.sweep.scheduling.attempts import Completed, ReadyCell

# Waiting for a shorter step hardly shows.
_LONG_NS = 2 * NS_PER_MS
# A step comes about this much early or late, and can take longer by this share.
_UNSURE_NS, _MARGIN = NS_PER_MS, 0.25


class _Booking(NamedTuple):
    side: str
    from_ns: int
    until_ns: int
    is_long: bool

    def meets(self, other: "_Booking") -> bool:
        overlaps = self.from_ns < other.until_ns and other.from_ns < self.until_ns
        return overlaps and self.side == other.side and (self.is_long or other.is_long)


class Diary:
    """When each side will work for the attempts that have started, unless they lose a packet.

    A handshake's `steps_ns` are the client's for its hello, the server's, and the client's for the answer.
    """

    def __init__(self, steps_ns: Mapping[ReadyCell, tuple[float, float, float]], workers: int = 1) -> None:
        self._steps_ns, self._workers = steps_ns, workers
        self._booked: list[_Booking] = []
        # To the end of the handshake, and to that of the attempt.
        self._quickest_ns: dict[ReadyCell, tuple[int, int]] = {}

    def note(self, attempt: Completed) -> None:
        """Windows and rates decide when an answer has come, so that is taken from real attempts."""
        ready, sample = attempt.ready, attempt.sample
        if ready in self._steps_ns and sample.outcome == "ok" and sample.handshake_ns:
            took_ns = sample.handshake_ns - sample.started_ns, sample.total_ns - sample.started_ns
            self._quickest_ns[ready] = min(took_ns, self._quickest_ns.get(ready, took_ns), key=sum)

    def earliest_start_ns(self, ready: ReadyCell, at_ns: int) -> int:
        while waits_ns := [
            other.until_ns - own.from_ns
            for own in self._bookings(ready, at_ns)
            for other in self._booked
            if own.meets(other)
        ]:
            at_ns += max(waits_ns)
        return at_ns

    def book(self, ready: ReadyCell, start_ns: int) -> None:
        ahead = [each for each in self._booked if each.until_ns > start_ns - _UNSURE_NS]
        self._booked = ahead + self._bookings(ready, start_ns)

    def _bookings(self, ready: ReadyCell, start_ns: int) -> list[_Booking]:
        if ready not in self._steps_ns:
            return []
        (hello_ns, server_ns, answer_ns), rtt_ns = self._steps_ns[ready], ready.cell.link.rtt_ns
        connected_ns = ready.cell.stack.transport.connects_first * rtt_ns
        guess_ns = connected_ns + rtt_ns + hello_ns + server_ns + answer_ns
        handshake_ns, total_ns = self._quickest_ns.get(ready, (guess_ns, guess_ns + rtt_ns))
        steps = [
            # A start that has to wait would move all the rest.
            ("client", 0, 0),
            ("client", connected_ns, hello_ns),
            ("server", connected_ns + hello_ns + rtt_ns / 2, server_ns),
            ("client", handshake_ns - answer_ns, answer_ns),
        ]
        if ready.cell.workload.page_bytes is not None:
            steps += [("server", handshake_ns + rtt_ns / 2, 0), ("client", total_ns, 0)]
        return [
            _Booking(
                side,
                from_ns := start_ns + int(after_ns) - _UNSURE_NS,
                from_ns + int((2 * _UNSURE_NS + (1 + _MARGIN) * ns) / self._workers),
                ns > _LONG_NS,
            )
            for side, after_ns, ns in steps
        ]
