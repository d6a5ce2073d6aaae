"""When a page may start, and when its load counts, on a fake clock."""

import pytest

from pqtestbed.clients.base import Sample
from pqtestbed.model import NS_PER_MS, NS_PER_S, Cell, Workload
from pqtestbed.model.user_files import PageFile
from pqtestbed.sweep.scheduling.attempts import Completed, ReadyCell
from pqtestbed.sweep.scheduling.controls import Calibration, TimesAlone
from pqtestbed.sweep.scheduling.lane_pool import LanePool, TurnPool, Turns
from pqtestbed.sweep.scheduling.watchdog import Watchdog
from pqtestbed.sweep.scheduling.windows import Window

PAGE = Cell(workload=Workload("page", har=PageFile("site.har", "0", requests=1, origins=1, transfer_bytes=9)))


def test_a_page_runs_alone_and_the_next_waits_for_its_controls():
    turns = Turns()
    pages, controls = TurnPool(LanePool("ab"), turns, leaves=2), TurnPool(LanePool("cd"), turns)
    taken = []
    for now_ns in range(6):
        pool, lane = next((pool, lane) for pool in (pages, controls) if (lane := pool.take(now_ns)))
        assert pages.take(now_ns) is controls.take(now_ns) is None
        pool.give_back(lane, now_ns)
        taken.append(pool is pages)
    assert taken == [True, False, False] * 2


@pytest.mark.parametrize(
    ("crowded_pct", "tolerance_ms", "void"),
    [
        ([0, 50, 0, 50, 0], 1, []),
        ([9] * 5, 1, []),
        ([0, 0, 20, 20, 0], 1, [1, 2, 3]),
        ([0, 0, 20, 20, 0], 100, []),
    ],
)
def test_crowding_twice_in_a_row_voids_those_loads_and_the_one_before(crowded_pct, tolerance_ms, void):
    page, control = (ReadyCell(cell, LanePool("a"), [], []) for cell in (PAGE, Cell()))
    calibration = Calibration.of(TimesAlone([NS_PER_MS] * 10), NS_PER_MS, NS_PER_MS)
    watchdog = Watchdog([page], {control: calibration}, tolerance_ms * NS_PER_MS)
    for number, pct in enumerate(crowded_pct):
        at_ns = number * NS_PER_S
        watchdog.undecided.append(window := Window(at_ns, PAGE.timeout_ns, number, last_start_ns=at_ns))
        sample = Sample(number, "ok", at_ns, at_ns, total_ns=at_ns + NS_PER_MS, crowded_pct=pct)
        watchdog.note(Completed(page, None, "a", sample, window))
    assert [window.number for window in watchdog.undecided if window.is_void] == void
