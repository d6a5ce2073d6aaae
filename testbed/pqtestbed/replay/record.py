"""From what the flight recorder noted of a connection to each side's reads, writes and compute time."""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pqtestbed.clients.base import Sample
from pqtestbed.clients.flight_recorder import FlightRecorder
from pqtestbed.model import NS_PER_MS, Link
from pqtestbed.model.headers import TCP_IP_BYTES
from pqtestbed.store.manifest import Flight, Flights

# A new socket takes two initial windows. Writes beyond that are cut to fit it, and so are particular to
# the link on which they were recorded.
_UNCUT_BYTES = 2 * 10 * (Link.mtu - TCP_IP_BYTES)


class Action(NamedTuple):
    """One step of a script, with the letters of clients/s_timer/replay/script.h."""

    letter: str
    amount: int = 0


@dataclass(frozen=True)
class Recording:
    sample: Sample
    client: list[Action]
    server: list[Action]

    @property
    def hello_compute_ns(self) -> int:
        return _compute_before(self.client, written_bytes=1)


def read_connection(sample: Sample, client: FlightRecorder, server: FlightRecorder) -> Recording | None:
    """The one connection since both were cleared. None if either missed it."""
    client_line = client.line()
    server_line = client_line and server.line(client_port=client_line.partition(" ")[0])
    if not (client_line and server_line):
        return None
    client_actions = list(_marked(_actions(client_line, is_server=False), sample))
    return Recording(sample, client_actions, list(_actions(server_line, is_server=True)))


def summarise(connections: Sequence[Recording]) -> Flights:
    """Medians over the connections. All of a suite have the same flights, though not the same sizes."""
    each = [_flights(connection) for connection in connections]
    flights = [_median_flight(same) for same in zip(*each, strict=False)]
    until_finished = itertools.takewhile(lambda action: action.letter != "h", connections[0].client)
    return Flights(
        connections=len(connections),
        flights=flights,
        handshake_flights=len(_runs(list(until_finished))),
        client_compute_ms=statistics.median(total(connection.client, "c") for connection in connections)
        / NS_PER_MS,
        server_compute_ms=statistics.median(
            _compute_before(connection.server, total(connection.client, "r")) / NS_PER_MS
            for connection in connections
        ),
    )


def _median_flight(same: Sequence[Flight]) -> Flight:
    size = statistics.median_low(flight["bytes"] for flight in same)
    typical = next(flight for flight in same if flight["bytes"] == size)
    return {**typical, "compute_ms": statistics.median(flight["compute_ms"] for flight in same)}


def _actions(log: str, is_server: bool) -> Iterator[Action]:
    # Work done between waking and reading was caused by what is read, so it is moved behind the read.
    waiting, deferred_ns = is_server, 0
    for event in log.split()[1:]:
        letter, result_text, ns_text = event.split(":")
        result, compute_ns = int(result_text), int(ns_text)
        if letter == "x" or (letter == "r" and result == 0):
            if letter == "x" and is_server:
                yield from (Action("c", compute_ns), Action("x"))
            return
        if letter == "r" and waiting:
            deferred_ns += compute_ns
            if result > 0:
                yield from (Action("r", result), Action("c", deferred_ns))
                waiting, deferred_ns = False, 0
            continue
        yield Action("c", compute_ns)
        if result > 0:
            yield Action(letter, result)
        elif letter == "r":
            waiting = True


def _marked(actions: Iterator[Action], sample: Sample) -> Iterator[Action]:
    """The client's actions, with marks where the real client noted the time."""
    done = {"r": 0, "w": 0}
    marks = {("w", sample.bytes_sent): "h", ("r", sample.first_byte_offset): "f"}
    for action in actions:
        yield action
        if action.letter in done:
            done[action.letter] += action.amount
            if mark := marks.get((action.letter, done[action.letter])):
                yield Action(mark)


def _runs(actions: Sequence[Action]) -> list[Action]:
    """Reads and writes, each joined to its like until the direction changes or the handshake ends."""
    turns = (action for action in actions if action.letter in "rwh")
    return [
        Action(letter, sum(action.amount for action in same))
        for letter, same in itertools.groupby(turns, key=lambda action: action.letter)
        if letter != "h"
    ]


def _compute_before(actions: Sequence[Action], written_bytes: int) -> int:
    """A side's compute time until it has written that many bytes."""
    compute_ns = 0
    for action in actions:
        if written_bytes <= 0:
            break
        if action.letter == "c":
            compute_ns += action.amount
        elif action.letter == "w":
            written_bytes -= action.amount
    return compute_ns


def _flights(connection: Recording) -> list[Flight]:
    flights = []
    sides = {"w": connection.client, "r": connection.server}
    unclaimed = {letter: (a.amount for a in actions if a.letter == "w") for letter, actions in sides.items()}
    seen, written = {"w": 0, "r": 0}, {"w": 0, "r": 0}
    for letter, size in _runs(connection.client):
        seen[letter] += size
        before, writes = written[letter], []
        # Whole writes, since a client may answer before it has read the last bytes of one.
        while written[letter] < seen[letter]:
            writes.append(next(unclaimed[letter], seen[letter] - written[letter]))
            written[letter] += writes[-1]
        compute_ns = _compute_before(sides[letter], written[letter]) - _compute_before(sides[letter], before)
        flight = Flight(
            sender="client" if letter == "w" else "server",
            bytes=sum(writes),
            compute_ms=compute_ns / NS_PER_MS,
        )
        if flight["bytes"] <= _UNCUT_BYTES:
            flight["writes"] = writes
        flights.append(flight)
    return flights


def total(actions: Sequence[Action], letter: str) -> int:
    return sum(action.amount for action in actions if action.letter == letter)
