"""One load's requests, and which of them the first paint and the load event waited for."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from pqtestbed.pages.shape import Shape


class Bar(NamedTuple):
    """One request, in milliseconds."""

    resource: int
    origin: int
    # Its resource's, or "redirect".
    kind: str
    asked_ms: float
    # When the handshake that it waited for ended, if it waited for one.
    connected_ms: float | None
    first_byte_ms: float
    ended_ms: float
    is_critical_to_paint: bool = False
    is_critical_to_load: bool = False

    def later_by(self, ms: float) -> "Bar":
        times = {name: getattr(self, name) for name in self._fields if name.endswith("_ms")}
        moved = {name: None if own is None else round(own + ms, 1) for name, own in times.items()}
        return self._replace(**moved)  # type: ignore[arg-type]


def with_critical_paths(bars: Sequence[Bar], shape: Shape, paint_ms: float, load_ms: float) -> list[Bar]:
    """The hops of each resource must be in order."""
    last = {bar.resource: bar for bar in bars}
    blocking = [bar for bar in last.values() if shape[bar.resource].holds_parser]

    def waited_for(bar: Bar) -> Bar | None:
        """The hop before it, or its initiator, or what blocked the parser until later than that."""
        hops = [each for each in bars if each.resource == bar.resource]
        if at := hops.index(bar):
            return hops[at - 1]
        if (initiator := shape[bar.resource].initiator) is None:
            return None
        before = (each for each in blocking if each.asked_ms < bar.asked_ms and each.ended_ms <= bar.asked_ms)
        return max([last[initiator], *before], key=lambda each: each.ended_ms)

    def path_to(candidates: Sequence[Bar], instant_ms: float) -> set[Bar]:
        ended = [each for each in candidates if each.ended_ms <= instant_ms]
        bar: Bar | None = max(ended, key=lambda each: each.ended_ms, default=last[0])
        path = set()
        while bar and bar not in path:
            path.add(bar)
            bar = waited_for(bar)
        return path

    painting = [bar for bar in blocking if shape[bar.resource].blocks == "paint" and _frame(shape, bar) == 0]
    to_paint = path_to(painting, paint_ms)
    # The load event does not wait for a script's own requests.
    to_load = path_to([bar for bar in last.values() if bar.kind != "fetch"], load_ms)
    return [
        bar._replace(is_critical_to_paint=bar in to_paint, is_critical_to_load=bar in to_load) for bar in bars
    ]


def critical_handshakes(bars: Sequence[Bar]) -> tuple[int, int]:
    """On the way to the first paint, and to the load event."""
    waiting = [bar for bar in bars if bar.connected_ms is not None]
    return sum(bar.is_critical_to_paint for bar in waiting), sum(bar.is_critical_to_load for bar in waiting)


def to_text(bars: Sequence[Bar]) -> str:
    return json.dumps(bars, separators=(",", ":"))


def from_text(text: str) -> list[Bar]:
    return [Bar(*row) for row in json.loads(text)]


def _frame(shape: Shape, bar: Bar) -> int:
    """The place of its document."""
    at = bar.resource
    while shape[at].kind != "document":
        at = shape[at].initiator or 0
    return at
