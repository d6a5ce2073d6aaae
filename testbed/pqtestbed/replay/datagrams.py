"""Records a connection whose flights only its client can tell, since the wire shows nothing but datagrams.

The client names the datagram that began each flight (s_timer/quic/flights.h), and the flight recorder has
each side's compute time up to that datagram.
"""

import itertools
from collections.abc import Iterable

from pqtestbed.clients.base import Sample
from pqtestbed.clients.flight_recorder import FlightRecorder
from pqtestbed.replay.record import Action, Recording


def read_connection(sample: Sample, client: FlightRecorder, server: FlightRecorder) -> Recording | None:
    """The one connection since both were cleared. None if either missed it."""
    flights = [(word[0], [*map(int, word.split(":")[1:])]) for word in sample.flights.split()]
    computed: dict[str, list[int]] = {}
    for letter, recorder in (("w", client), ("r", server)):
        last = max(numbers[0] for own, numbers in flights if own == letter)
        polled = map(_computed_ns, recorder.poll(str(sample.client_port)))
        if not (found := next((each for each in polled if len(each) > last + 1), None)):
            return None
        computed[letter] = found
    actions: dict[str, list[Action]] = {"w": [], "r": []}
    spent_ns = dict.fromkeys(actions, 0)
    for letter, numbers in flights:
        if letter == "h":
            actions["w"].append(Action("h"))
            continue
        datagram, *sizes = numbers
        actions[letter].append(Action("c", computed[letter][datagram] - spent_ns[letter]))
        actions[letter] += [Action("w", size) for size in sizes if size]
        actions["r" if letter == "w" else "w"].append(Action("r", sum(sizes)))
        spent_ns[letter] = computed[letter][datagram]
    closing = [Action("c", computed["r"][-1] - spent_ns["r"]), Action("x")]
    return Recording(sample, actions["w"], [*actions["r"], *closing])


def _computed_ns(lines: Iterable[str]) -> list[int]:
    """The compute time before each datagram that was sent, and last that of the whole connection."""
    events = [event.split(":") for line in lines for event in line.split()[1:]]
    totals = [0, *itertools.accumulate(int(ns) for _, _, ns in events)]
    sent = (
        total
        for (letter, result, _), total in zip(events, totals[1:], strict=True)
        if letter == "w" and int(result) > 0
    )
    return [*sent, totals[-1]]
