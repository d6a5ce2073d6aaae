"""What a back end must do."""

import abc
import contextlib
from collections.abc import Iterable, Sequence
from typing import Any

from pqtestbed.model import Link
from pqtestbed.netns.flows import DrawSource
from pqtestbed.netns.lanes import Lane, LaneCounters
from pqtestbed.netns.namespaces.wiring import Wiring
from pqtestbed.toolchain import Toolchain


class Shaper(abc.ABC):
    """The defaults suit one that lives in the kernel, and so has no process."""

    # Whether packets cross the middle namespace by its routes. If so, it has an edge on either side.
    needs_forwarding: bool
    # How many packets its draw sources can be ahead of its counters.
    packets_in_flight = 0
    # Whether those sources see a duplicate that is lost.
    sees_lost_copies = True

    def __init__(
        self,
        toolchain: Toolchain,
        wiring: Wiring,
        lanes: Sequence[Lane],
        seed: int,
        undo: contextlib.ExitStack,
    ) -> None:
        self.toolchain, self.wiring, self.lanes, self.seed = toolchain, wiring, lanes, seed
        self._build(undo)

    @abc.abstractmethod
    def _build(self, undo: contextlib.ExitStack) -> None:
        """Build the lanes. Whatever must be taken down with the network goes on `undo`."""

    @staticmethod
    def obstacle(links: Iterable[Link]) -> str | None:
        """Why it can't make these links on this machine, if it can't."""
        return None

    @abc.abstractmethod
    def retune(self, lane: Lane, seed: str) -> None:
        """Give the idle lane of that index this one's delay, loss and rates, and random numbers afresh."""

    def route_origins(self, lane: Lane, addresses: Sequence[str]) -> None:
        self.wiring.route_origins(lane, addresses)

    @abc.abstractmethod
    def counters(self, lanes: Iterable[Lane]) -> list[LaneCounters]: ...

    def recent_counters(self, lane: Lane) -> LaneCounters:
        """Cheap enough to ask for at every attempt."""
        return self.counters([lane])[0]

    @abc.abstractmethod
    def draw_sources(self) -> list[DrawSource]:
        """Where each packet's loss draw can be seen."""

    @abc.abstractmethod
    def settings(self) -> dict[str, Any]:
        """As read back, for the manifest."""

    def overruns(self) -> int:
        """Packets that it dropped because it could not keep up."""
        return 0

    def pids(self) -> list[int]:
        """Of its processes. Raises a HostError if one has ended."""
        return []
