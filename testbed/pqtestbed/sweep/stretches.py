"""A stretch is the attempts that start within a second or so. It is valid or invalid as a whole."""

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from pqtestbed.model import NS_PER_S
from pqtestbed.store.samples import Folder
from pqtestbed.sweep.control import Reading, Verdict
from pqtestbed.sweep.dispatcher import Station

_CONTROLS = 20
# Suites that compute for long start too seldom for that many.
_LONG_NS = 10 * NS_PER_S
_CONTROLS_IF_LONG = 2
_LINES_PER_PACK = 250


class PackedLines:
    """Rows wait a whole timeout before they are stored, and unpacked they would be most of our memory."""

    def __init__(self) -> None:
        self._packs: list[bytes] = []
        self._loose: list[str] = []

    def append(self, line: str) -> None:
        self._loose.append(line)
        if len(self._loose) == _LINES_PER_PACK:
            self._packs.append(zlib.compress("\0".join(self._loose).encode(), level=1))
            self._loose = []

    def __iter__(self) -> Iterator[str]:
        for pack in self._packs:
            yield from zlib.decompress(pack).decode().split("\0")
        yield from self._loose


@dataclass(eq=False)
class Stretch:
    start_ns: int
    timeout_ns: int
    folder: Folder = "samples"
    last_start_ns: int = 0
    slots: int = 0
    started: Counter[Station] = field(default_factory=Counter)
    open_attempts: int = 0
    lines: PackedLines = field(default_factory=PackedLines)
    controls_started: int = 0
    readings: list[Reading] = field(default_factory=list)
    control_lines: PackedLines = field(default_factory=PackedLines)
    durations: list[tuple[Station, float]] = field(default_factory=list)
    verdict: Verdict | None = None
    # Settled once the next stretch is judged too, since attempts run on into it.
    valid: bool | None = None

    def lines_for(self, folder: Folder) -> Iterator[str]:
        if folder == self.folder:
            yield from self.lines
        if folder == "controls":
            yield from self.control_lines

    def may_close(self, at_ns: int, shortest_ns: int) -> bool:
        length_ns = at_ns - self.start_ns
        enough = _CONTROLS_IF_LONG if length_ns >= _LONG_NS else _CONTROLS
        return length_ns >= shortest_ns and self.controls_started >= enough

    @property
    def was_full(self) -> bool:
        return self.started.total() + self.controls_started >= 0.8 * self.slots

    @property
    def is_finished(self) -> bool:
        return self.valid is not None and self.open_attempts == 0

    def is_safe(self, now_ns: int) -> bool:
        """Whether keeping it can't depend on how long its attempts took, because all have had their time."""
        return self.is_finished and now_ns >= self.last_start_ns + self.timeout_ns
