"""The scripts that replay a recorded connection, with the letters of clients/s_timer/replay/script.h."""

from collections.abc import Sequence
from dataclasses import dataclass

from pqtestbed.clients.base import UNSCALED, Sample, Scaling
from pqtestbed.replay.record import Action, Recording

# A timer costs more than this is worth, so shorter computations are carried on to the next one.
_SHORTEST_TIMER_NS = 50_000


@dataclass(frozen=True, eq=False)
class Scripts:
    """Both sides of one connection. If it was a real one, its sample and its number too."""

    client: str
    server: str
    sample: Sample | None = None
    number: int | None = None


def scripts_of(
    connection: Recording, number: int, client: Scaling = UNSCALED, server: Scaling = UNSCALED
) -> Scripts:
    sides = _script(connection.client, client), _script(connection.server, server)
    return Scripts(*sides, connection.sample, number)


def _script(actions: Sequence[Action], scaling: Scaling) -> str:
    merged: list[Action] = []
    owed_ns, added_ns, is_sending = 0.0, iter(scaling.added_ns), False
    for action in actions:
        if action.letter == "c":
            owed_ns += action.amount * scaling.factor
            continue
        if action.letter == "w" and not is_sending:
            owed_ns += next(added_ns, 0)
        is_sending = action.letter == "w"
        if owed_ns >= _SHORTEST_TIMER_NS:
            merged.append(Action("c", round(owed_ns)))
            owed_ns = 0
        if action.letter == "r" and merged and merged[-1].letter == "r":
            merged[-1] = Action("r", merged[-1].amount + action.amount)
        else:
            merged.append(action)
    return " ".join(f"{letter}{amount or ''}" for letter, amount in merged)
