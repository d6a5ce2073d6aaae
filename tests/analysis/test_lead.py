"""The answer that a report starts with, for runs whose times are known."""

import re

import numpy as np
import pytest
from support import pqtestbed
from support.synthetic import cell, grid, recording, store, sweep

from pqtestbed.analysis.report.lead import Lead
from pqtestbed.analysis.stats.labels import labelled
from pqtestbed.analysis.stats.population import populations
from pqtestbed.analysis.stats.stored_run import StoredRun, side_by_side
from pqtestbed.config import load_experiment
from pqtestbed.flights import model_of
from pqtestbed.store.manifest import read_manifest, write_manifest

NOISE = np.linspace(0, 0.5, 150)
TWO_SETTINGS = {
    "link": ["lte", "3g"],
    "tcp": {"congestion": ["cubic", "bbr"], "initcwnd": [10, 20]},
    "tls": [{"name": "today"}, {"name": "ML-DSA", "padding": "18kB"}],
}


def as_modelled(path, experiment):
    """Every cell takes what the flight model says."""
    cells = load_experiment(experiment).cells
    recorded = {each: recording(300, 2000 + each.suite.padding_bytes, 1) for each in cells}
    times = {each: sum(model_of(each, recorded[each]).play().end) + NOISE for each in cells}
    store(path, times, {each: {"recording": each.id} for each in cells})
    manifest = read_manifest(path)
    manifest["recordings"] |= {each.id: recorded[each] for each in cells}
    write_manifest(path, manifest)
    return path


def lead_of(*paths):
    results = labelled(side_by_side(runs := [StoredRun(path) for path in paths]))
    return Lead(results, populations(results), None, (50, 95), runs)


def test_it_gives_the_effect_its_cause_and_the_setting_that_reduces_it(tmp_path):
    lead = lead_of(as_modelled(tmp_path, TWO_SETTINGS))
    effect, cause, remedy, network, client = lead.sentences()
    assert client == "Client: plain (one socket, no browser)."
    assert re.match(r"ML-DSA takes 3\d\d\.\d ms \(\d\d %\) longer than today, at the median \(3g, ", effect)
    assert "1 extra round trip (300.0 ms), as a flight outgrows the server's initial window" in cause
    assert re.match(r"There, initcwnd 20 in place of initcwnd 10 saves 2\d\d\.\d ms \(2\d %\)", remedy)
    assert network.startswith("With 3g, it takes")
    assert [row[0].text for row in lead.ranking().rows] == ["3g", "ML-DSA", "initcwnd 20"]
    (small,) = lead.others()
    assert small.startswith("Too small to matter") and small.endswith(": bbr against cubic.")


def test_without_such_a_setting_it_says_what_to_try(tmp_path):
    assert (
        lead_of(as_modelled(tmp_path, TWO_SETTINGS | {"tcp": {"initcwnd": 10}}))
        .sentences()[2]
        .endswith("try a larger initcwnd.")
    )


def test_many_sizes_get_their_steps(tmp_path):
    sizes = {"from": "0kB", "to": "48kB", "step": "2kB"}
    lead = lead_of(as_modelled(tmp_path, {"link": {"rtt": "100ms"}, "tls": {"padding": sizes}}))
    assert len(lead.ranking().rows) == 1
    assert re.search(
        r"in 2 steps: between 1\d,000 and 1\d,000 B, it outgrows the server's initial", lead.sentences()[1]
    )


def test_all_users_come_first_and_a_label_shows_what_overrides_a_profile(tmp_path):
    links = [
        {"profile": "lte", "loss": "1%", "weight": "90%"},
        {"profile": "3g", "mtu": 1400, "weight": "10%"},
    ]
    sentences = lead_of(as_modelled(tmp_path, {"link": links, "tls": TWO_SETTINGS["tls"]})).sentences()
    assert sentences[0].startswith("For all users, ML-DSA takes")
    assert sentences[1].startswith("100 % of the attempts that take so long are on 3g, MTU 1,400 B, where")
    assert "than with lte, 1 % loss," in sentences[-2]
    assert sentences[-1] == "Client: browser (our stand-in for one)."


def test_under_loss_the_cause_is_the_packets(tmp_path):
    lead = lead_of(store(tmp_path, sweep(grid(rtts_ms=[30], losses_pct=[0, 5]), 2000)))
    assert lead.sentences()[0].startswith("p256_frodo640aes takes")
    assert re.search(r"mostly loss: .* since it has 1\d packets to lose against \d\.", lead.sentences()[1])


def test_loss_is_no_cause_of_a_gap_between_two_that_stall_alike(tmp_path):
    quick, slow, *_ = grid(rtts_ms=[30], losses_pct=[5])
    times = np.concatenate([60 + np.tile(NOISE, 6), 1060 + NOISE])
    effect, *rest = lead_of(store(tmp_path, {quick: times, slow: times + 30})).sentences()
    assert "at the median" in effect and not any("mostly loss" in sentence for sentence in rest)


def test_chance_is_no_effect(tmp_path):
    lead = lead_of(store(tmp_path, sweep(grid("abcd", [30], np.arange(8, 8.25, 0.01).round(2)), 200)))
    assert lead.sentences()[0].startswith("No difference is shown to be large enough to matter")
    assert lead.ranking() is None


@pytest.mark.parametrize(("slower_ms", "opening"), [(0, "The runs agree"), (30, "The runs do not agree: ")])
def test_two_runs_agree_unless_even_one_cell_has_moved(tmp_path, slower_ms, opening):
    cells = grid(losses_pct=range(12))
    old, new = sweep(cells, seed=1), sweep(cells, seed=2)
    new[cells[4]] += slower_ms
    assert lead_of(store(tmp_path / "old", old), store(tmp_path / "new", new)).agreement.startswith(opening)


@pytest.mark.exhaustive
def test_report_says_when_it_cannot_tell(tmp_path):
    runs = [store(tmp_path / name, {cell(): [ms] * 3}) for name, ms in (("old", 60), ("new", 90))]
    assert "can't confirm each other" in pqtestbed("report", *runs).stderr
