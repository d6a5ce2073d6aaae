"""The packets and drops that a sweep stores with each sample."""

from pathlib import Path

import pytest
from support import counts
from support.sweeps import Sweep

from pqtestbed.toolchain import Toolchain

pytestmark = pytest.mark.namespaces

# Well above the 60 ms for which the machine may pause unnoticed, so that only a drop can add one.
RTT_MS = 150


@pytest.fixture(scope="module", params=["live", pytest.param("replay", marks=pytest.mark.exhaustive)])
def sweep(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory, toolchain: Toolchain
) -> Sweep:
    sweep = Sweep(
        tmp_path_factory.mktemp("counts"),
        link={"rtt": f"{RTT_MS}ms", "loss_up": "15%", "loss_down": ["0%", "5%"]},
        tls={"kex": "P-256"},
        mode=request.param,
        samples=100,
        timeout="900ms",
    )
    sweep.run()
    return sweep


def test_a_loss_free_handshake_has_its_packets_and_no_closing_ones(sweep: Sweep) -> None:
    rows = sweep.valid()
    counts.assert_loss_free_counts(rows.query("lost_up == 0 and lost_down == 0"))
    finished = rows.query("outcome == 'ok'")
    assert (finished.packets_up == finished.segments_sent).all()


def test_drops_come_at_each_directions_rate(sweep: Sweep) -> None:
    rows = sweep.rows()
    for check in sweep.checks("link"):
        if check["subject"].startswith("loss:"):
            rates = (check["figures"][f"{way}_expected_pct"] / 100 for way in ("up", "down"))
            counts.assert_rates(rows[rows.cell == check["cells"][0]], *rates)


def test_a_delayed_sample_has_a_drop(sweep: Sweep) -> None:
    counts.assert_only_drops_delay(sweep.valid(), RTT_MS)


def test_a_timeout_is_counted_too(sweep: Sweep) -> None:
    unconnected = sweep.valid().query("outcome == 'timeout' and tcp_ms.isna()")
    assert len(unconnected) and (unconnected.packets_up == 1).all()
    assert (unconnected.lost_up + unconnected.lost_down == 1).all()


def test_the_samples_add_up_to_the_loss_check(sweep: Sweep) -> None:
    counts.assert_sums(sweep.rows(), sweep.checks("link"))


def test_controls_have_no_counts(sweep: Sweep) -> None:
    assert sweep.rows("controls")[counts.COLUMNS].isna().all(axis=None)


@pytest.mark.exhaustive
def test_a_page_counts_all_its_packets_on_lanes_with_a_queue(tmp_path: Path, toolchain: Toolchain) -> None:
    sweep = Sweep(
        tmp_path,
        link={"rtt": "20ms", "loss": "1%", "rate": "20Mbit", "queue": 5},
        tls={"kex": "P-256"},
        workload={"kind": "fetch", "size": "100kB"},
        samples=60,
    )
    sweep.run()
    rows = sweep.rows()
    assert (rows.packets_down - rows.lost_down > 100_000 / 1448).all()
    counts.assert_rates(rows, 0.01, 0.01)
    counts.assert_sums(rows, sweep.checks("link"))


@pytest.mark.exhaustive
def test_throughput_has_no_counts(tmp_path: Path, toolchain: Toolchain) -> None:
    workload = {"kind": "throughput", "duration": "1s", "repeats": 2}
    sweep = Sweep(tmp_path, link={"rtt": "2ms"}, tls={"kex": "P-256"}, workload=workload)
    sweep.run()
    assert sweep.rows()[counts.COLUMNS].isna().all(axis=None)
