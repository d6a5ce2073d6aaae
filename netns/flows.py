"""Counting the loss draws of each flow. pqtestbed-tally (tally/main.c) does the work for each packet."""

import contextlib
import itertools
import struct
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pqtestbed.netns.lanes import Lane
from pqtestbed.system import process

_NAME = "the program that counts packets"
_KEEP, _CLAIM, _TOTAL = range(3)
_MOST_ITEMS = 1024
_HEAD = struct.Struct("2q")
# `struct item` and `struct counts`.
_ITEM = _COUNTS = struct.Struct("4q")
# If the wall clock is set, draws are dated this much too early at most (tally/stamps.h).
_KEEP_MARGIN_NS = 250_000_000


class DrawSource(NamedTuple):
    """A link program's ring and the pipe that wakes it, or a tap's socket and whether it looks down."""

    kind: Literal["link", "tap"]
    descriptor: int
    detail: int

    @property
    def descriptors(self) -> list[int]:
        return [self.descriptor, self.detail] if self.kind == "link" else [self.descriptor]


class Counts(NamedTuple):
    packets_up: int = 0
    packets_down: int = 0
    lost_up: int = 0
    lost_down: int = 0


class LaneTotals(NamedTuple):
    """`other` is closing packets, probes, uncounted connections, and attempts that are still open."""

    in_samples: Counts
    other: Counts


def add_counts(counts: Iterable[Sequence[int]]) -> Counts:
    return Counts(*map(sum, zip(*counts, strict=True)))


class FlowCounter:
    """A flow is a lane, given by its server address, and a client port. Times are monotonic."""

    def __init__(
        self, program: Path, lanes: Sequence[Lane], sources: Sequence[DrawSource], undo: contextlib.ExitStack
    ) -> None:
        self._indexes = {lane.server_address: lane.index for lane in lanes}
        self._watched: set[str] = set()
        self._requests = 0
        # Draws that it could not count, or counted wrongly, as of its last answer.
        self.missed = 0
        self._program = process.Helper(
            [program, str(len(lanes)), *map(str, itertools.chain(*sources))],
            has_channel=True,
            stdout=subprocess.DEVNULL,
            pass_fds=[descriptor for source in sources for descriptor in source.descriptors],
            env={},
        )
        self._channel = undo.enter_context(self._program).channel
        # Its first answer shows that its taps are open.
        self._exchange(_KEEP, b"")

    def watch(self, addresses: Iterable[str]) -> None:
        """Keep the draws of these lanes from now on, until they are claimed or forgotten."""
        new = set(addresses) - self._watched
        self._watched |= new
        self._keep(dict.fromkeys(new, time.monotonic_ns()))

    def claim(self, flows: Sequence[tuple[str, int, int, int]]) -> list[tuple[int, int, int, int]]:
        """For each address, port, start and finish, the fields of `Counts`. A draw is given only once."""
        indexes = self._indexes
        items = [_ITEM.pack(indexes[address], port, start, finish) for address, port, start, finish in flows]
        return self._ask(_CLAIM, items)

    def forget(self, oldest_ns: Mapping[str, int]) -> None:
        """Drop what no attempt can claim, given the earliest start on each lane that has any still open."""
        now_ns = time.monotonic_ns()
        self._keep({address: min(oldest_ns.get(address, now_ns), now_ns) for address in self._watched})

    def totals(self) -> list[LaneTotals]:
        """For each lane, with every draw that was made before this call."""
        now_ns = time.monotonic_ns()
        counts = self._ask(_TOTAL, [_ITEM.pack(index, 0, 0, now_ns) for index in self._indexes.values()])
        return [
            LaneTotals(Counts(*counts[at]), add_counts(counts[at + 1 : at + 3]))
            for at in range(0, len(counts), 3)
        ]

    def pid(self) -> int:
        """Raises a HostError if its process has ended."""
        return self._program.live_pid(_NAME)

    def _keep(self, from_ns: Mapping[str, int]) -> None:
        items = [_ITEM.pack(self._indexes[lane], 0, ns - _KEEP_MARGIN_NS, 0) for lane, ns in from_ns.items()]
        self._ask(_KEEP, items)

    def _ask(self, kind: int, items: Sequence[bytes]) -> list[tuple[int, int, int, int]]:
        counts: list[tuple[int, int, int, int]] = []
        for first in range(0, len(items), _MOST_ITEMS):
            counts += _COUNTS.iter_unpack(self._exchange(kind, b"".join(items[first : first + _MOST_ITEMS])))
        return counts

    def _exchange(self, kind: int, items: bytes) -> bytes:
        self._requests += 1
        with contextlib.suppress(ConnectionError):
            self._channel.send(_HEAD.pack(self._requests, kind) + items)
            while reply := self._channel.recv(_HEAD.size + 3 * _MOST_ITEMS * _COUNTS.size):
                number, self.missed = _HEAD.unpack_from(reply)
                # Otherwise this answers a request that was interrupted.
                if number == self._requests:
                    return reply[_HEAD.size :]
        raise self._program.failure(_NAME)
