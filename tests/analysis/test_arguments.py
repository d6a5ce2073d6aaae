"""The Python API takes its arguments as people write them, or raises InputError."""

import numpy as np
import pytest
from support.synthetic import cell, store

from pqtestbed.analysis import arguments, load
from pqtestbed.analysis.stats import axes
from pqtestbed.analysis.stats.stored_run import StoredRun
from pqtestbed.errors import InputError

CELLS = [cell(kex, rtt_ms) for kex in ("P-256", "X25519") for rtt_ms in (31.2, 100)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return load(store(tmp_path_factory.mktemp("run"), dict.fromkeys(CELLS, np.linspace(60, 61, 50))))


def test_percentiles_are_one_number_or_any_iterable(run):
    expected = run.compare(percentiles=[95])
    assert len(expected) == 2
    for given in (95, np.float64(95), np.array([95, 95]), (q for q in [95]), {95}):
        assert run.compare(percentiles=given).equals(expected)


def test_beside_is_one_run_or_any_iterable(run):
    expected = run.compare(beside=[run])
    assert len(expected) == 2 * len(run.compare())
    for given in (run, iter([run]), run.path, str(run.path)):
        assert run.compare(beside=given).equals(expected)


def test_a_baseline_can_be_written_as_on_the_command_line(run):
    assert run.compare("rtt=100").equals(run.compare({"rtt": 100}))


def test_plot_takes_the_same_forms(run):
    def titles(**options):
        return [panel.get_title(loc) for panel in run.plot(**options).axes for loc in ("left", "center")]

    expected = titles(where={"rtt": 31.2}, percentiles=[95], panels=["suite"])
    assert titles(where="rtt=31.2", percentiles=95, panels=iter(["suite"])) == expected
    assert any(expected)


@pytest.mark.parametrize(
    "where",
    ["rtt=31.2, kex=prime256v1", ["rtt = 0.0312s", "kex=secp256r1"], "timeout=1min,rtt=31.2ms,kex=p256"],
)
def test_where_knows_units_and_aliases(run, where):
    chosen = axes.select(StoredRun(run.path).results, arguments.settings("where", where))
    assert [result.cell for result in chosen] == CELLS[:1]


@pytest.mark.parametrize(
    "options",
    [
        *({"percentiles": bad} for bad in ("high", True, [50, "95"], iter(()), float("nan"), 100)),
        *(
            {"where": bad}
            for bad in ("rtt", 31.2, {1: 2}, "rtt=31.2,rtt=5", {"rtt": []}, {"timeout": "60ms"})
        ),
        *({name: 5} for name in ("beside", "baseline", "x", "panels", "lines", "kind", "title", "ax")),
        *({"width": bad} for bad in ("wide", 0, float("nan"), True)),
        *({"x": bad} for bad in ("state", "p50")),
        {"baseline": {"rtt": [31.2, 100]}},
    ],
)
def test_anything_else_is_an_input_error(run, options):
    with pytest.raises(InputError):
        run.plot(**options)
