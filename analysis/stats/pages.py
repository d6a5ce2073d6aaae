"""What a page's loads showed beside the time that is compared."""

from typing import NamedTuple

from pqtestbed.analysis.stats.results import Result
from pqtestbed.pages.waterfall import Bar, from_text
from pqtestbed.store.reading import PAGE_COUNTS

MOMENTS = {"first_paint_ms": "the first paint", "total_ms": "the load event"}


class PageCounts(NamedTuple):
    """Medians over the loads that succeeded."""

    connections: int
    paint_handshakes: int
    load_handshakes: int


class TypicalLoad(NamedTuple):
    bars: list[Bar]
    # By column.
    moments_ms: dict[str, float]


def counts_of(result: Result) -> PageCounts | None:
    medians = [result.gathered.median_count(name) for name in PAGE_COUNTS]
    return (
        PageCounts(*(round(each or 0) for each in medians)) if result.valid and None not in medians else None
    )


def other_moments(result: Result) -> list[str]:
    """The columns of a page's two times, but for the one that its percentiles describe."""
    return [name for name in MOMENTS if name != result.time_column] if result.cell.workload.har else []


def moment_heading(column: str) -> str:
    return f"{MOMENTS[column].removeprefix('the ')} (ms)"


def typical_load(result: Result) -> TypicalLoad | None:
    """The real one that lies nearest to the median."""
    if not (result.valid and result.gathered.waterfalls):
        return None
    median_ms = min(result.percentile(50).value, max(each.time_ms for each in result.gathered.waterfalls))
    load = min(result.gathered.waterfalls, key=lambda each: abs(each.time_ms - median_ms))
    return TypicalLoad(
        from_text(load.bars), {"first_paint_ms": load.first_paint_ms, "total_ms": load.total_ms}
    )
