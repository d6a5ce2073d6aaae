"""From what the flight recorder saw of one connection to the scripts that replay it."""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pqtestbed.clients.timer import Row
from pqtestbed.model import NS_PER_MS
from pqtestbed.store.manifest import Flight, Recording

# A timer costs more than this is worth, so shorter computations are carried on to the next one.
_SHORTEST_TIMER_NS = 50_000


class Step(NamedTuple):
    """One step of a script, with the letters of clients/s_timer/script.h."""

    action: str
    amount: int = 0


@dataclass(frozen=True)
class Take:
    """One real connection: its row, and what each side did."""

    row: Row
    client: list[Step]
    server: list[Step]


def make_take(row: Row, client_log: str, server_log: str) -> Take:
    client = list(_marked(_steps(client_log, is_server=False), row))
    return Take(row, client, list(_steps(server_log, is_server=True)))


def script(steps: Sequence[Step], slowdown: float = 1.0) -> str:
    merged: list[Step] = []
    owed_ns = 0.0
    for step in steps:
        if step.action == "c":
            owed_ns += step.amount * slowdown
            continue
        if owed_ns >= _SHORTEST_TIMER_NS:
            merged.append(Step("c", round(owed_ns)))
            owed_ns = 0
        if step.action == "r" and merged and merged[-1].action == "r":
            merged[-1] = Step("r", merged[-1].amount + step.amount)
        else:
            merged.append(step)
    return " ".join(f"{action}{amount or ''}" for action, amount in merged)


def total(steps: Sequence[Step], action: str) -> int:
    return sum(step.amount for step in steps if step.action == action)


def summarise(takes: Sequence[Take]) -> Recording:
    """Medians over the takes. All takes of a suite have the same flights, though not the same sizes."""
    each = [_flights(take) for take in takes]
    flights = [
        Flight(
            sender=same[0]["sender"],
            bytes=statistics.median_low(flight["bytes"] for flight in same),
            compute_ms=statistics.median(flight["compute_ms"] for flight in same),
        )
        for same in zip(*each, strict=False)
    ]
    until_finished = itertools.takewhile(lambda step: step.action != "h", takes[0].client)
    return Recording(
        connections=len(takes),
        flights=flights,
        handshake_flights=len(_runs(list(until_finished))),
        client_compute_ms=statistics.median(total(take.client, "c") for take in takes) / NS_PER_MS,
        server_compute_ms=statistics.median(
            _compute_before(take.server, total(take.client, "r")) / NS_PER_MS for take in takes
        ),
    )


def _steps(log: str, is_server: bool) -> Iterator[Step]:
    # Work done between waking and reading was caused by what is read, so it is moved behind the read.
    waiting, deferred_ns = is_server, 0
    for event in log.split()[1:]:
        action, result_text, ns_text = event.split(":")
        result, compute_ns = int(result_text), int(ns_text)
        if action == "x" or (action == "r" and result == 0):
            if action == "x" and is_server:
                yield from (Step("c", compute_ns), Step("x"))
            return
        if action == "r" and waiting:
            deferred_ns += compute_ns
            if result > 0:
                yield from (Step("r", result), Step("c", deferred_ns))
                waiting, deferred_ns = False, 0
            continue
        yield Step("c", compute_ns)
        if result > 0:
            yield Step(action, result)
        elif action == "r":
            waiting = True


def _marked(steps: Iterator[Step], row: Row) -> Iterator[Step]:
    """The client's steps, with marks where the real client noted the time."""
    done = {"r": 0, "w": 0}
    marks = {("w", row.bytes_sent): "h", ("r", row.first_byte_offset): "f"}
    for step in steps:
        yield step
        if step.action in done:
            done[step.action] += step.amount
            if mark := marks.get((step.action, done[step.action])):
                yield Step(mark)


def _runs(steps: Sequence[Step]) -> list[Step]:
    """Reads and writes, each joined to its like until the direction changes or the handshake ends."""
    turns = (step for step in steps if step.action in "rwh")
    return [
        Step(action, sum(step.amount for step in same))
        for action, same in itertools.groupby(turns, key=lambda step: step.action)
        if action != "h"
    ]


def _compute_before(steps: Sequence[Step], written_bytes: int) -> int:
    """A side's compute time until it has written that many bytes."""
    compute_ns = 0
    for step in steps:
        if written_bytes <= 0:
            break
        if step.action == "c":
            compute_ns += step.amount
        elif step.action == "w":
            written_bytes -= step.amount
    return compute_ns


def _flights(take: Take) -> list[Flight]:
    flights = []
    written = {"w": 0, "r": 0}
    for action, size in _runs(take.client):
        steps = take.client if action == "w" else take.server
        compute_ns = _compute_before(steps, written[action] + size) - _compute_before(steps, written[action])
        written[action] += size
        flights.append(
            Flight(
                sender="client" if action == "w" else "server", bytes=size, compute_ms=compute_ns / NS_PER_MS
            )
        )
    return flights
