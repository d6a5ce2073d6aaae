"""Which cell is compared with which, and what is claimed."""

import math
from dataclasses import replace

import numpy as np
import pytest
from support.synthetic import add, attempts, cell, grid, store, sweep

from pqtestbed.analysis import load
from pqtestbed.analysis.stats import axes
from pqtestbed.analysis.stats.axes import Layout
from pqtestbed.analysis.stats.labels import labelled
from pqtestbed.analysis.stats.loss_curves import crossovers
from pqtestbed.analysis.stats.stored_run import StoredRun
from pqtestbed.errors import InputError
from pqtestbed.model import Tcp, Workload

NOISE = np.linspace(0, 1, 200)
MLDSA = {"chain": ("mldsa65",)}


def medians(path, *arguments, **options):
    return load(path).compare(*arguments, percentiles=[50], **options)


def results_of(path, cells):
    return labelled(StoredRun(store(path, {each: [1.0] for each in cells})).results)


def test_each_cell_meets_the_baseline_on_its_own_link(tmp_path):
    times = {cell(): 60, cell("X25519"): 66, cell(rtt_ms=100): 200, cell("X25519", 100): 190}
    found = medians(store(tmp_path, {each: ms + NOISE for each, ms in times.items()}))
    assert found["ms"].tolist() == pytest.approx([6, -10])
    assert found["pct"].tolist() == pytest.approx([600 / 60.5, -1000 / 200.5], abs=0.01)
    assert found["verdict"].tolist() == ["slower", "faster"]
    assert (found["high_ms"] - found["low_ms"]).between(0.1, 0.3).all()


@pytest.mark.parametrize("baseline", ["P-256", "prime256v1", {"kex": "P-256"}])
def test_a_key_exchange_as_baseline_keeps_the_signature(tmp_path, baseline):
    times = {cell(): 60, cell("X25519"): 61, cell(suite=MLDSA): 90, cell("X25519", suite=MLDSA): 92}
    found = medians(store(tmp_path, {each: ms + NOISE for each, ms in times.items()}), baseline)
    assert found["ms"].tolist() == pytest.approx([1, 2])


def test_any_setting_can_be_the_baseline(tmp_path):
    wide = Tcp(initcwnd=20)
    times = {cell(): 60, cell("X25519"): 90, cell(tcp=wide): 60, cell("X25519", tcp=wide): 61}
    found = medians(store(tmp_path, {each: ms + NOISE for each, ms in times.items()}), {"initcwnd": 10})
    assert found[["ms", "verdict"]].to_numpy().tolist() == [
        [0, "no difference shown"],
        [pytest.approx(-29), "faster"],
    ]


def test_suites_are_not_compared_across_back_ends_or_modes(tmp_path):
    store(tmp_path, {cell(): NOISE, cell("X25519"): [], cell("X25519", mode="replay"): NOISE})
    add(tmp_path, attempts(cell("X25519"), NOISE, backend="netem"))
    with pytest.raises(InputError, match="nothing to compare"):
        load(tmp_path).compare("P-256")


def test_runs_are_compared_only_under_the_same_conditions(tmp_path):
    old = store(tmp_path / "a", {cell(rtt_ms=31.169): 60 + NOISE, cell(rtt_ms=80): NOISE}, name="old")
    new = store(tmp_path / "b", {cell(rtt_ms=31.2): 63 + NOISE, cell(rtt_ms=200): NOISE}, name="new")
    found = medians(old, "old", beside=[load(new)])
    assert found[["run", "ms"]].to_numpy().tolist() == [["new", pytest.approx(3)]]


@pytest.mark.parametrize("state", ["invalid", "incomplete"])
def test_an_unsound_cell_gives_no_difference(tmp_path, state):
    store(tmp_path, {cell(): NOISE, cell("X25519"): NOISE + 9}, {cell("X25519"): {"state": state}})
    (row,) = medians(tmp_path).to_dict("records")
    assert math.isnan(row["ms"])
    assert row["verdict"] == f"cell is {state}"


def test_timeouts_make_a_suite_slower(tmp_path):
    store(tmp_path, {cell(): 60 + NOISE, cell("X25519"): [*NOISE[:50], *[math.inf] * 150]})
    (row,) = medians(tmp_path).to_dict("records")
    assert (row["ms"], row["verdict"]) == (math.inf, "slower")


def test_an_unknown_baseline_lists_the_suites(tmp_path):
    with pytest.raises(InputError, match="whose suites are P-256, X25519"):
        load(store(tmp_path, {cell(): NOISE, cell("X25519"): NOISE})).compare("mlkem768")


def test_the_crossover_lies_between_the_last_and_the_first_sure_rate(tmp_path):
    big_ms = {0: 50, 1: 55, 2: 60, 3: 70, 4: 90}
    times = {cell(loss_pct=loss): 60 + NOISE for loss in big_ms}
    times |= {cell("X25519", loss_pct=loss): ms + NOISE for loss, ms in big_ms.items()}
    results = labelled(StoredRun(store(tmp_path, times)).results)
    (found,) = crossovers(results, [50], most_suites=2)
    assert (found.winner.cell.suite.kex, found.from_pct, found.to_pct) == ("P-256", 1, 3)


def test_like_suites_never_cross(tmp_path):
    results = labelled(StoredRun(store(tmp_path, sweep(grid(["a", "b"], [30], range(12))))).results)
    assert crossovers(results, [50, 95], most_suites=2) == []


PROFILES = [
    cell(kex, rtt, link={"profile": name}) for name, rtt in (("a", 5), ("b", 50)) for kex in ("X", "Y")
]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([cell()], Layout(None, (), ("label",))),
        (grid(), Layout("loss_pct", ("rtt_ms",), ("label",))),
        (grid(losses_pct=[0]), Layout("rtt_ms", (), ("label",))),
        (PROFILES, Layout(None, ("profile",), ("label",))),
        (
            [replace(each, workload=Workload("fetch", size)) for each in PROFILES for size in (1, 10, 100)],
            Layout("size_bytes", ("profile",), ("label",)),
        ),
        (
            [
                cell(suite={"padding_bytes": size}, tcp=Tcp(initcwnd=n))
                for size in (0, 5, 9)
                for n in (10, 20)
            ],
            Layout("padding_bytes", (), ("initcwnd",)),
        ),
        ([cell(link={"loss_up_pct": loss}) for loss in (0, 1, 2)], Layout("loss_up_pct", (), ("label",))),
    ],
)
def test_a_grid_gets_a_sensible_layout(tmp_path, cells, expected):
    assert axes.choose_layout(results_of(tmp_path, cells)) == expected


def test_any_axis_can_go_anywhere(tmp_path):
    results = results_of(tmp_path, grid())
    found = axes.choose_layout(results, x="link.rtt", panels=["suite"])
    assert found == Layout("rtt_ms", ("label",), ("loss_pct",))
    with pytest.raises(InputError, match="did you mean initcwnd"):
        axes.choose_layout(results, x="initcwd")
    with pytest.raises(InputError, match="only one of"):
        axes.choose_layout(results, x="loss", lines=["loss_pct"])
