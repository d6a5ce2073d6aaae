"""The whole measuring half on real netem: a sweep in the VM, whose plots are then drawn on the host."""

import re
import subprocess
from pathlib import Path

import pytest
from support import PQTESTBED, ROOT, counts, pqtestbed, within_binomial_bounds

from pqtestbed import load
from pqtestbed import toolchain as toolchains
from pqtestbed.netns.vm import run_in_vm

pytestmark = pytest.mark.vm

RTT_MS = 50
GROUPS = {"P-256", "p256_frodo640aes"}

# Compiles what a run imports, the late imports too.
IMPORTS = "import pqtestbed.cli.commands.run, pqtestbed.config, pqtestbed.sweep.run"


def programs_and_libraries(toolchain):
    """The guest's clock leaps while it waits for a file, which would time out whatever was starting."""
    programs = [toolchain.nginx, toolchain.provider, toolchain.program("s_timer"), *toolchain.quic]
    libraries = re.findall(r"=> (/.+) \(0x", subprocess.check_output(["ldd", *programs], text=True))
    return [toolchain.prefix, *toolchain.quic, *{Path(library).resolve() for library in libraries}]


@pytest.fixture(scope="module")
def run(precompile, tmp_path_factory):
    out = tmp_path_factory.mktemp("smoke") / "run"
    experiment = out.with_name("smoke.yaml")
    experiment.write_text((ROOT / "experiments/smoke.yaml").read_text() + "protocol: [tls, quic]\n")
    status = run_in_vm(
        [*PQTESTBED, "run", experiment, "--backend", "netem", "--no-report", "--out", out],
        keep=out,
        warm=programs_and_libraries(toolchains.ensure(quic=True)),
        environment=precompile("-c", IMPORTS),
        timeout_s=1200,
    )
    assert status == 0
    return load(out)


def test_every_handshake_went_over_netem_with_the_group_asked_for(run):
    [part] = run.manifest["parts"]
    assert part["backend"] == "netem" and all(check["passed"] for check in part["checks"])
    samples = run.samples
    assert set(samples.backend) == {"netem"} and set(samples.outcome) == {"ok"}
    assert set(samples.kex) == GROUPS
    assert list(run.summary().n) == [40] * 8


@pytest.mark.parametrize(("protocol", "round_trips"), [("tls", 2), ("quic", 1)])
def test_a_loss_free_handshake_takes_its_round_trips(run, protocol, round_trips):
    medians_ms = run.summary().query("loss_pct == 0 and protocol == @protocol").set_index("kex").p50_ms
    print(f"loss-free medians over {protocol} in virtual ms: {medians_ms.to_dict()}")
    assert set(medians_ms.index) == GROUPS
    assert medians_ms.between(round_trips * RTT_MS, round_trips * RTT_MS + 30).all()


def test_drops_are_within_binomial_bounds(run):
    checks = [check for check in run.manifest["parts"][0]["checks"] if check["subject"].startswith("loss:")]
    totals = {0: [0, 0], 5: [0, 0]}
    for figures in (check["figures"] for check in checks):
        for way in ("up", "down"):
            total = totals[figures[f"{way}_expected_pct"]]
            total[0] += figures[f"{way}_lost"]
            total[1] += figures[f"{way}_offered"]
    for loss_pct, (lost, offered) in totals.items():
        print(f"at {loss_pct} % netem dropped {lost} of {offered}")
        # With this many, a link that drops nothing is out of bounds.
        assert offered > 1000
        assert within_binomial_bounds(lost, offered, loss_pct / 100)
    assert run.samples.query("loss_pct == 5").handshake_ms.max() > 4 * RTT_MS


def test_every_sample_has_its_packets_and_drops(run):
    rows = run.samples
    over_tcp = rows.query("protocol == 'tls'")
    counts.assert_loss_free_counts(over_tcp.query("kex == 'P-256' and loss_pct == 0"))
    assert (over_tcp.segments_sent == over_tcp.packets_up).all()
    counts.assert_rates(rows.query("loss_pct == 0"), 0, 0)
    counts.assert_rates(rows.query("loss_pct == 5"), 0.05, 0.05)
    counts.assert_only_drops_delay(rows, RTT_MS)
    counts.assert_sums(rows, run.manifest["parts"][0]["checks"])


def test_the_host_draws_the_plots(run):
    assert pqtestbed("report", run.path).returncode == 0
    print(f"plots are in {run.path / 'plots'}")
    assert {plot.suffix for plot in (run.path / "plots").iterdir()} >= {".png", ".svg"}
    assert (run.path / "report.html").exists()
