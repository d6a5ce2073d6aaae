"""Every output is of the experiment as it now is."""

import json
import random

import pytest
from support import ROOT
from support.simulation import SimulatedRun

from pqtestbed import load
from pqtestbed.cli import main
from pqtestbed.system.outputs import Outputs

SCHEME = {"kind": "sig", "public_key": "2kB", "sign": "1ms", "verify": "1ms"}
# Each key with the values that an edit may give it.
EDITS = {
    "link": [
        *(
            {"rtt": rtt, "loss": loss}
            for rtt in ("20ms", ["20ms", "40ms"])
            for loss in ("0%", "1%", ["1%", "3%"])
        ),
        *(
            [{"name": "a", "rtt": "20ms", "weight": f"{w}%"}, {"rtt": "40ms", "weight": f"{100 - w}%"}]
            for w in (30, 60)
        ),
    ],
    "tls": [
        *({"kex": kex} for kex in ("X25519", ["P-256", "X25519"])),
        {"name": "renamed", "kex": "X25519"},
        {"kex": "X25519", "sig": ["ecdsa-p256", "mysig"]},
        {"kex": "X25519", "like": str(ROOT / "experiments/typical-chain.pem")},
    ],
    "schemes": [{"mysig": SCHEME | {"signature": size}} for size in ("16kB", "1.6kB")],
    "timeout": ["5s", "6s"],
    "ending": [{"samples": 8}, {"effective_samples": 8}, {"budget": "12s"}],
}


def measured(folder, values, turn):
    experiment = {name: value for name, value in values.items() if name != "ending"} | values["ending"]
    SimulatedRun(folder, percentiles=50, **experiment).measure(unix_s=1_800_000_000 + 1000 * turn)
    return load(folder)


@pytest.mark.parametrize("seed", range(4))
def test_after_any_edit_a_run_has_the_cells_of_a_fresh_one(tmp_path, seed):
    generator = random.Random(seed)
    values = {name: generator.choice(choices) for name, choices in EDITS.items()}
    for turn in range(4):
        edited = measured(tmp_path / "edited", values, turn)
        fresh = measured(tmp_path / str(turn), values, turn)
        ours, theirs = (run.summary().loc[:, :"backend"].to_dict() for run in (edited, fresh))
        assert str(ours) == str(theirs) and set(edited.summary().state) == {"ok"}
        assert set(edited.samples.cell) <= set(fresh.manifest["cells"])
        assert list(edited.samples) == list(fresh.samples)
        values |= {name: generator.choice(EDITS[name]) for name in generator.sample(list(EDITS), 2)}


@pytest.fixture
def edited(tmp_path):
    run = SimulatedRun(tmp_path, samples=8, link={"rtt": "100ms"}).measure()
    Outputs(tmp_path, "report").replace({"summary.csv": b"of 100 ms"})
    run.experiment["link"] = {"rtt": "10ms"}
    return run.measure(unix_s=1_800_001_000)


def test_earlier_cells_show_only_when_asked_for_and_then_marked(edited, capsysbinary):
    assert list(load(edited.directory).summary().rtt_ms) == [10]
    both = load(edited.directory, earlier=True)
    for frame in (both.summary(), both.samples):
        assert set(zip(frame.rtt_ms, frame.earlier, strict=True)) == {(10, False), (100, True)}
    assert "X25519+ecdsa-p256 (earlier)" in both._repr_html_()
    raw = [
        "export",
        str(edited.directory),
        "--format",
        "pq-tls-benchmark",
        "--out",
        str(edited.directory / "raw"),
    ]
    assert main(raw) == 0 and [path.name for path in edited.directory.glob("raw/*")] == [
        "X25519_10p000ms.csv"
    ]


def test_the_report_of_the_experiment_as_it_was_is_gone(edited):
    assert not (edited.directory / "summary.csv").exists()


def test_a_changed_default_lets_no_old_sample_into_the_new_cell(tmp_path):
    run = SimulatedRun(tmp_path, samples=8).measure()
    # As if an MTU of 1,400 had been the default, which the id then left out.
    (tmp_path / "manifest.json").write_text(json.dumps(run.manifest).replace('"mtu": 1500', '"mtu": 1400'))
    run.measure(unix_s=1_800_001_000, slowness=lambda seconds: 3)
    new, old = load(tmp_path, earlier=True).summary().itertuples()
    assert (new.mtu, new.n, new.state, old.mtu, old.n, old.state) == (1500, 8, "ok", 1400, 8, "ok")
    assert new.p50_ms == pytest.approx(old.p50_ms + 2, abs=0.5)


def test_anew_measures_only_what_could_have_changed_unseen(tmp_path):
    (conf := tmp_path / "more.conf").write_text("include /somewhere;")
    run = SimulatedRun(tmp_path / "run", samples=8, server={"nginx": ["none", str(conf)]}).measure()
    for turn in (1, 2):
        run.measure(anew=True, unix_s=1_800_000_000 + 1000 * turn, slowness=lambda _, turn=turn: 1 + turn)
    summary = load(run.directory, earlier=True).summary()
    assert list(summary.earlier) == [False, False, True, True] and set(summary.n) == {8}
    assert sorted(round(ms) for ms in summary.p50_ms[summary.earlier]) == [41, 42]
    assert [round(ms) for ms in load(run.directory).summary().p50_ms] == [41, 43]
