"""What the figures draw, read back from matplotlib's objects."""

import math

import numpy as np
import pytest
from support.synthetic import SUITES, cell, grid, store, sweep, throughput

from pqtestbed.analysis import load
from pqtestbed.analysis.figures import gallery
from pqtestbed.analysis.stats import comparison
from pqtestbed.analysis.stats.labels import labelled
from pqtestbed.analysis.stats.stored_run import StoredRun
from pqtestbed.errors import InputError
from pqtestbed.model import Target, Tcp, Workload


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return load(store(tmp_path_factory.mktemp("run"), sweep(grid(losses_pct=(0, 3, 10)), 100)))


def legend_of(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def curves_of(panel):
    return [line for line in panel.lines if line.get_linestyle() != "None"]


def test_the_lines_are_the_summarys_figures(run):
    figure, summary = run.plot(), run.summary()
    assert [panel.get_title() for panel in figure.axes] == ["RTT 31.2 ms", "RTT 195.7 ms"] * 2
    assert legend_of(figure)[:3] == list(SUITES)
    far_p95 = figure.axes[3]
    for kex, line in zip(SUITES, curves_of(far_p95), strict=True):
        rows = summary[(summary["kex"] == kex) & (summary["rtt_ms"] == 195.7)]
        assert line.get_xydata().tolist() == rows[["loss_pct", "p95_ms"]].to_numpy().tolist()
    assert len(far_p95.collections) == 3


def test_lines_differ_without_colour(run):
    lines = curves_of(run.plot().axes[0])
    assert len({line.get_marker() for line in lines}) == 3
    assert len({str(line._unscaled_dash_pattern) for line in lines}) == 3


def test_axes_can_change_places(run):
    figure = run.plot(x="suite", panels="loss", lines="rtt", percentiles=[75])
    assert [panel.get_title() for panel in figure.axes] == ["loss 0 %", "loss 3 %", "loss 10 %"]
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == list(SUITES)
    assert (legend_of(figure)[:2], figure.axes[0].get_ylabel()) == (
        ["RTT 31.2 ms", "RTT 195.7 ms"],
        "p75 (ms, log scale)",
    )


def test_the_heat_map_holds_the_overheads(run):
    expected = run.compare().query("kex == 'p256_frodo640aes' and percentile == 50 and loss_pct == 0")["pct"]
    panel = next(
        panel for panel in run.plot("heatmap").axes if panel.get_title() == "p256_frodo640aes: median"
    )
    top_row = [text.get_text() for text in panel.texts if text.get_position()[1] == 0.5]
    assert top_row == [f"{pct:+.1f}" for pct in expected]


def test_flights_show_bytes_and_packets(run):
    assert "9,900 B, after 0.75 ms of compute\n7 packets" in [
        text.get_text() for text in run.plot("flights").axes[2].texts
    ]


def test_unsound_cells_and_timeouts_break_the_line_and_are_marked(tmp_path):
    cells = grid(["P-256"], [30], range(5), mode="replay")
    times = {each: np.full(50, math.inf if each is cells[4] else 60.0) for each in cells}
    entries = {cells[1]: {"state": "invalid"}, cells[2]: {"state": "incomplete"}}
    figure = load(store(tmp_path, times, entries)).plot()
    assert np.isfinite(curves_of(figure.axes[0])[0].get_ydata()).tolist() == [True, False, False, True, False]
    assert legend_of(figure)[1:] == ["over the timeout", "incomplete", "no valid figure"]
    assert "(replay)" in figure.texts[0].get_text()


def test_a_curve_that_the_client_limited_says_so(tmp_path):
    cells = [cell(kex, workload=Workload("throughput")) for kex in ("P-256", "X25519")]
    entries = {cells[0]: throughput(2000), cells[1]: throughput(900, "client", "cpu_time")}
    figure = load(store(tmp_path, sweep(cells), entries)).plot()
    assert legend_of(figure)[:2] == ["P-256", "X25519 (limited by the client)"]
    assert [line.get_xdata()[0] for line in figure.axes[0].lines if line.get_marker() == "|"] == [2000]


def test_a_figure_that_the_grid_lacks_is_refused(run):
    with pytest.raises(InputError, match="they have percentiles, overhead"):
        run.plot("heatmap", where={"rtt": 31.2})
    with pytest.raises(InputError, match=r"there is 31\.2, 195\.7"):
        run.plot(where={"rtt": 5})


GRIDS = {
    "one cell": ([cell()], "percentiles distribution tail flights"),
    "ten suites": (
        grid(map(str, range(10)), [30], [0]),
        "percentiles overhead distribution distribution-2 tail tail-2",
    ),
    "targets": (
        [cell(kex, 0, target=Target("localhost", port)) for port in (1, 2) for kex in ("a", "b")],
        "percentiles overhead distribution tail",
    ),
    "two workloads": (
        [cell("a"), *[cell("a", workload=Workload("fetch", size)) for size in (0, 1000, 10**7)]],
        "handshake-percentiles handshake-distribution handshake-tail "
        "fetch-percentiles fetch-fan fetch-distribution fetch-tail",
    ),
    "unlimited among rates": (
        [
            cell("a", link={"rate_down_bps": rate}, tcp=Tcp(name))
            for rate in (None, 10**6)
            for name in ("bbr", "cubic")
        ],
        "percentiles effect effect-2 distribution tail",
    ),
}


@pytest.mark.parametrize("name", GRIDS)
def test_every_text_of_every_figure_lies_on_its_page(tmp_path, name):
    cells, expected = GRIDS[name]
    results = labelled(StoredRun(store(tmp_path, sweep(cells, 30))).results)
    pages = gallery.pages(results, comparison.compare(results), gallery.Choices())
    assert [page.name for page in pages] == expected.split()
    for page in pages:
        figure = page.draw()
        extent, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
        assert 0 <= extent.x0 < extent.x1 <= width, page.name
        assert 0 <= extent.y0 < extent.y1 <= height, page.name


def test_a_setting_shares_the_panel_and_gets_a_figure_of_its_effect(tmp_path):
    extra_ms = {("P-256", "packet"): 1, ("p256_frodo640aes", "packet"): 50}
    times = {
        cell(kex, 30, loss, link={"loss_unit": unit}): np.full(
            50, 100.0 + loss * extra_ms.get((kex, unit), 0)
        )
        for loss in (0, 1, 2)
        for unit in ("aggregate", "packet")
        for kex in ("P-256", "p256_frodo640aes")
    }
    run = load(store(tmp_path, times))
    assert len(curves_of(run.plot(percentiles=[50]).axes[0])) == 4
    figure = run.plot("effect", percentiles=[50])
    assert figure.texts[0].get_text() == "Change from loss per aggregate"
    _, classical, frodo = curves_of(figure.axes[0])
    assert classical.get_ydata() == pytest.approx([0, 1, 2])
    assert frodo.get_ydata() == pytest.approx([0, 50, 100])
