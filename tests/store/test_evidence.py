"""`ok` is earned: rows count only under a check, and only while they are there."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet
import pytest
from support.simulation import SimulatedRun

from pqtestbed import load
from pqtestbed.errors import InputError
from pqtestbed.store import manifest, samples
from pqtestbed.system.files import write_atomically

OK = ("ok", None)
LATER = {"unix_s": 1_800_001_000}
RELEASED = Path(__file__).parent / "released/da55786"


@pytest.fixture(params=["new", "released"])
def stored(request, tmp_path):
    """A run, with the file that has most of its valid samples."""
    if request.param == "new":
        SimulatedRun(tmp_path / "run", samples=20).measure()
    else:
        shutil.copytree(RELEASED, tmp_path / "run")
    return tmp_path / "run", max(
        tmp_path.glob("run/samples/*"), key=lambda path: pd.read_parquet(path).valid.sum()
    )


def cut_to_a_quarter(path):
    table = pyarrow.parquet.read_table(path)
    pyarrow.parquet.write_table(table[: len(table) // 4], path)


@pytest.mark.parametrize("harm", [Path.unlink, cut_to_a_quarter, lambda path: path.write_bytes(b"PAR1")])
def test_a_cell_that_has_lost_samples_is_incomplete(stored, harm):
    run_dir, victim = stored
    harm(victim)
    short = load(run_dir).summary().query("n < 20 and state != 'unsupported'")
    assert set(short.state) == {"incomplete"}


@pytest.mark.parametrize("name", ["{} (1).parquet", "Copy of {}.parquet", "{}1.parquet"])
def test_a_copy_of_a_file_is_named_and_ignored(stored, name, capsys):
    run_dir, original = stored
    copy = shutil.copy(original, original.with_name(name.format(original.stem)))
    assert set(load(run_dir).summary().query("valid").n) == {20}
    assert f"{copy}: a copy of {original.name}" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["link", "control", "replay"])
def test_a_check_that_did_not_run_has_not_passed(tmp_path, kind):
    edited = SimulatedRun(tmp_path, mode="replay", samples=20).measure().manifest
    (part,) = edited["parts"]
    part["checks"] = [check for check in part["checks"] if check["kind"] != kind]
    (tmp_path / "manifest.json").write_text(json.dumps(edited))
    (row,) = load(tmp_path).summary().itertuples()
    assert row.state == "invalid" and f"no {kind} check covers" in row.reason


def killed_runs(tmp_path, monkeypatch, **machine):
    """The run directory as it was after each write."""
    experiment = {"samples": 1500, "timeout": "1s"}
    whole, killed = SimulatedRun(tmp_path / "whole", **experiment), []

    def write_and_copy(path, content):
        write_atomically(path, content)
        killed.append(
            SimulatedRun(shutil.copytree(whole.directory, tmp_path / str(len(killed))), **experiment)
        )

    with monkeypatch.context() as patch:
        for module in (manifest, samples):
            patch.setattr(module, "write_atomically", write_and_copy)
        whole.measure(compute_ms={"X25519": 12}, **machine)
    return killed[:-2]


def test_whenever_a_run_is_killed_its_rows_have_been_checked(tmp_path, monkeypatch):
    with_rows = [run for run in killed_runs(tmp_path, monkeypatch) if run.rows() is not None]
    assert len(with_rows) > 3
    for run in with_rows:
        assert {"loss", "stack"} <= {check["subject"] for check in run.checks("link")}
        (control,) = run.checks("control")
        assert control["figures"]["controls"] > len(run.valid()) / 4


def test_rows_from_a_bad_link_do_not_count_after_a_kill(tmp_path, monkeypatch):
    run = next(run for run in killed_runs(tmp_path, monkeypatch, failing=["loss"]) if run.rows() is not None)
    assert run.states[0][0] == "invalid" and not load(run.directory).samples.valid.any()
    assert run.measure(**LATER).states[0][0] == "invalid"


def test_a_cell_that_gave_up_for_noise_under_a_budget_is_invalid(tmp_path):
    run = SimulatedRun(tmp_path, budget="5min", timeout="1s").measure(
        slowness=lambda seconds: 1 if seconds < 4 else 5
    )
    assert len(run.valid()) > 100 and run.states[0][0] == "invalid"


def test_throughput_at_which_everything_fails_is_invalid(tmp_path):
    workload = {"kind": "throughput", "duration": "1s", "repeats": 2}
    run = SimulatedRun(tmp_path, link={"rtt": "100ms"}, timeout="50ms", workload=workload).measure()
    (entry,) = run.manifest["cells"].values()
    assert entry["state"] == "invalid" and "raise `timeout`" in entry["reason"] and "throughput" not in entry


def test_a_throughput_repeat_with_a_pause_is_made_again(tmp_path):
    workload = {"kind": "throughput", "duration": "20s", "repeats": 2}
    run = SimulatedRun(tmp_path, workload=workload).measure(compute_ms={"X25519": 10}, pauses=[(45, 48)])
    assert run.states == [OK] and run.rows().lag_ms.max() < 1
    assert run.rows("controls").query("not valid").lag_ms.max() > 2000


def test_more_repeats_add_to_the_same_cell(tmp_path):
    run = SimulatedRun(tmp_path, workload={"kind": "throughput", "duration": "1s", "repeats": 2})
    run.measure(compute_ms={"X25519": 10}).experiment["workload"]["repeats"] = 3
    (entry,) = run.measure(compute_ms={"X25519": 10}, **LATER).manifest["cells"].values()
    assert len(entry["throughput"]["repeats_per_s"]) == 3


@pytest.mark.parametrize("samples", [20, 40])
@pytest.mark.parametrize(
    ("keys", "machine", "named"),
    [
        ({"tolerance": "5ms"}, {}, "tolerance of 1 ms"),
        ({"seed": 2}, {}, "seed 1"),
        ({}, {"kernel": "7"}, "kernel 0"),
    ],
)
def test_other_settings_are_refused_and_the_manifest_stays_true(tmp_path, samples, keys, machine, named):
    run = SimulatedRun(tmp_path, samples=20).measure()
    before = run.manifest
    run.experiment |= {"samples": samples, **keys}
    with pytest.raises(InputError, match=f"{named}.*--out"):
        run.measure(**LATER, **machine)
    assert run.manifest == before


def test_a_provider_that_was_rebuilt_is_refused(tmp_path):
    (provider := tmp_path / "mine.so").write_bytes(b"one")
    run = SimulatedRun(tmp_path / "run", samples=20, providers=[str(provider)]).measure()
    provider.write_bytes(b"other")
    with pytest.raises(InputError, match="other providers"):
        run.measure(**LATER)


def test_the_back_end_follows_the_whole_experiment_and_not_what_is_left(tmp_path):
    run = SimulatedRun(tmp_path, link=[{"loss": "1%", "burst": "10ms"}], samples=20).measure()
    run.experiment["link"].append({"rtt": "5ms"})
    assert run.measure(**LATER).states == [OK] * 2
