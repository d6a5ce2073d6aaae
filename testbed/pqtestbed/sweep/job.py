"""What a host is asked to measure, and where it reports."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar

from pqtestbed.model import NS_PER_MS, Cell
from pqtestbed.store.manifest import Part, Recording, Throughput
from pqtestbed.store.samples import Folder
from pqtestbed.sweep.estimate import DEFAULT_TARGET_RATE

RequestedBackend = Literal["auto", "netem", "userspace"]
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Job:
    cells: tuple[Cell, ...]
    # Valid samples still wanted, by cell id. With a budget there is no such number.
    wanted: dict[str, int]
    budget_ns: int | None
    seed: int
    # The Unix time from which `started_s` counts.
    epoch_s: float
    backend: RequestedBackend = "auto"
    providers: tuple[str, ...] = ()
    tolerance_ns: int = NS_PER_MS
    target_rate_per_s: float = DEFAULT_TARGET_RATE
    # What an interrupted run had found for its throughput cells.
    throughput: dict[str, Throughput] = field(default_factory=dict)


class Sink(Protocol):
    def put_part(self, part: Part) -> None: ...
    def put_file(self, folder: Folder, part: str, content: bytes) -> None: ...
    def put_recording(self, key: str, recording: Recording) -> None: ...
    def update_cell(self, cell: str, fields: dict[str, Any]) -> None: ...
    def say(self, text: str) -> None: ...
    def show_progress(self, part: str, done: int, activity: str) -> None: ...


def group_by(cells: Iterable[Cell], key: Callable[[Cell], Key]) -> dict[Key, list[Cell]]:
    groups: dict[Key, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(key(cell), []).append(cell)
    return groups


def split_by_link(cells: Iterable[Cell], count: int) -> list[tuple[Cell, ...]]:
    """Deal the links into at most `count` batches, so that all suites of a link are measured together."""
    groups = list(group_by(cells, lambda cell: (cell.link, cell.target)).values())
    return [
        tuple(cell for group in groups[first::count] for cell in group)
        for first in range(min(count, len(groups)))
    ]
