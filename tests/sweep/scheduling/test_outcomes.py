"""A sweep plans by the times that the analysis will find."""

import pytest

from pqtestbed.clients.base import Sample
from pqtestbed.model import NS_PER_MS as MS
from pqtestbed.model import Cell
from pqtestbed.sweep.scheduling.attempts import Completed, ReadyCell
from pqtestbed.sweep.scheduling.lane_pool import LanePool
from pqtestbed.sweep.scheduling.outcomes import Outcomes
from pqtestbed.sweep.scheduling.windows import Window


@pytest.mark.parametrize(
    ("protocol", "tcp_ns", "metric", "time_ms"),
    [("tls", 5100 * MS, None, 230), ("tls", 5100 * MS, "tls", 130), ("quic", 0, "tls", 230)],
)
def test_the_tls_metric_counts_from_the_start_where_there_is_no_tcp(protocol, tcp_ns, metric, time_ms):
    ready = ReadyCell(Cell(protocol=protocol), LanePool([]), [], [])
    outcomes, window = Outcomes([ready], metric), Window(0, ready.cell.timeout_ns)
    sample = Sample(0, "ok", started_ns=5000 * MS, tcp_ns=tcp_ns, handshake_ns=5230 * MS)
    outcomes.begin(ready)
    outcomes.end(Completed(ready, None, "", sample, window), window)
    assert outcomes.attempts(ready).times.tolist() == [time_ms]
