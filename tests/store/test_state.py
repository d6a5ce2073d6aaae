"""A cell's state, from each kind of evidence."""

from dataclasses import replace
from pathlib import Path

import pytest

from pqtestbed.config import load_experiment
from pqtestbed.model import Cell, Workload
from pqtestbed.store.evidence import StoredSamples
from pqtestbed.store.manifest import cells_of, read_manifest
from pqtestbed.store.state import Evidence, cell_state

ENOUGH = Evidence(wanted_samples=10, valid_samples=10)
FEW = replace(ENOUGH, valid_samples=9)
BUDGET = Evidence(has_budget=True, valid_samples=6)


@pytest.mark.parametrize(
    ("evidence", "state", "words"),
    [
        (ENOUGH, "ok", ""),
        (FEW, "incomplete", "only 9 valid samples; run the same command"),
        (Evidence(), "incomplete", "raise `budget`"),
        (Evidence(has_percentiles=True), "ok", ""),
        (replace(ENOUGH, is_being_measured=True), "incomplete", "has not ended"),
        (replace(ENOUGH, has_mismatch=True), "invalid", "negotiated something other"),
        (replace(ENOUGH, objection="it lost too many"), "invalid", "it lost too many"),
        (BUDGET, "ok", ""),
        (replace(BUDGET, valid_samples=5), "incomplete", "raise `budget`"),
        (replace(BUDGET, stop={"cause": "noise", "detail": "busy"}), "invalid", "busy; stop other work"),
        (replace(FEW, stop={"cause": "noise", "detail": "busy"}), "invalid", "busy; stop other work"),
        (replace(FEW, stop={"cause": "mismatch", "detail": "other"}), "invalid", "other"),
        (replace(FEW, stop={"cause": "unsupported", "detail": "too large"}), "unsupported", "too large"),
    ],
)
def test_the_state_follows_from_the_evidence(evidence, state, words):
    found = cell_state(Cell(), evidence)
    assert found.state == state and words in found.reason and bool(found.reason) == (state != "ok")


def test_throughput_counts_repeats_and_not_samples():
    cell = Cell(workload=Workload("throughput", repeats=3))
    assert [cell_state(cell, replace(ENOUGH, repeats=n)).state for n in (2, 3)] == ["incomplete", "ok"]


def test_ok_can_be_derived_again_from_a_released_run():
    stored = Path(__file__).parent / "released/da55786"
    manifest = read_manifest(stored)
    cells = cells_of(manifest)
    samples = StoredSamples(stored, manifest, cells, load_experiment(manifest["experiment"]))
    for name, entry in manifest["cells"].items():
        derived = cell_state(cells[name], samples.evidence(name))
        assert (derived.state == "ok") == (entry["state"] == "ok")
