"""`server.build: stock` is nginx with its own code and defaults. Tests that need it built are exhaustive."""

import json
import subprocess
from types import SimpleNamespace

import pytest
from support import PQTESTBED, ROOT, await_ready, pqtestbed
from support.loopback import LOOPBACK, free_ports
from support.quic import PAGES, Relay, cell_of, connect, losing_servers
from support.sweeps import Sweep

from pqtestbed import InputError
from pqtestbed.config import load_experiment
from pqtestbed.model import NS_PER_S
from pqtestbed.protocols import open_workspace, patches_in
from pqtestbed.toolchain import patches

BUILDS = ["patched", "stock"]
STOCK = {"build": "stock"}
LIKE = str(ROOT / "experiments/typical-chain.pem")
FOREIGN = {"host": LOOPBACK, "port": 4433, "ca": LIKE}


def projects_of(names):
    return {name.partition("-")[0] for name in names}


@pytest.mark.parametrize("source", [{"protocol": "quic"}, {"protocol": "tls", "server": STOCK}])
def test_it_is_built_only_for_a_cell_that_needs_it(monkeypatch, source):
    monkeypatch.delattr("pqtestbed.toolchain.quic.ensure_stock_nginx")
    with open_workspace(load_experiment(source).measurable, ()) as workspace:
        assert workspace.toolchain.stock_nginx is None


@pytest.mark.parametrize(
    ("source", "projects"),
    [
        ({}, {"libssl", "ngtcp2", "nginx"}),
        ({"server": STOCK}, {"libssl", "ngtcp2"}),
        ({"server": {"command": "true"}}, {"libssl", "ngtcp2"}),
        ({"target": FOREIGN}, {"libssl", "ngtcp2"}),
        ({"protocol": "tls"}, {"libssl"}),
    ],
)
def test_a_cell_has_the_patches_of_its_own_programs(source, projects):
    built = SimpleNamespace(patches=patches.reasons("libssl", "ngtcp2", "nginx"))
    assert projects_of(patches_in(cell_of(**source), built)) == projects


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ({"tls": {"compression": "zlib"}}, "compresses no chain"),
        ({"target": FOREIGN}, "a bundle in place of ca"),
    ],
)
def test_what_it_cannot_do_is_refused_with_the_reason(source, reason):
    with pytest.raises(InputError, match=reason):
        cell_of(**{"server": STOCK} | source)


@pytest.mark.exhaustive
def test_it_holds_a_page_to_64_kb_a_round_trip():
    times_s = {}
    for build in BUILDS:
        sample = connect(cell_of(server={"build": build}), relay=Relay(0.07), page=PAGES[-1])
        assert sample.outcome == "ok", sample.failure
        times_s[build] = (sample.total_ns - sample.started_ns) / NS_PER_S
    assert times_s["patched"] < 0.07 * PAGES[-1] / 65536 < times_s["stock"]


@pytest.mark.exhaustive
@pytest.mark.parametrize(("build", "outcome"), [("patched", "ok"), ("stock", "timeout")])
@pytest.mark.parametrize("place", [0, 1])
def test_a_lost_packet_of_its_server_hello_hangs_it(build, outcome, place):
    cell = cell_of(server={"build": build}, tls={"like": LIKE, "sig": "mldsa44"})
    assert connect(cell, relay=losing_servers(place, 0.02), timeout_s=4).outcome == outcome


@pytest.mark.exhaustive
def test_it_sends_tickets_and_a_longer_header_unasked():
    received = {}
    for build in BUILDS:
        relay = Relay(0.05)
        assert connect(cell_of(server={"build": build}), relay=relay, page=1).outcome == "ok"
        received[build] = sum(each.size for each in relay.sent_by("server") if each.size != 1472)
    assert received["stock"] > received["patched"] + 400


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "tls",
    [{"resume": True}, {"client_sig": "mldsa44"}, {"client_sig": "mysig"}, {"padding": "100kB"}],
    ids=str,
)
def test_without_loss_it_serves_what_ours_does(tls):
    mysig = {"kind": "sig", "public_key": 32, "signature": 60_000, "sign": 0, "verify": 0}
    sample = connect(cell_of(server=STOCK, schemes={"mysig": mysig}, tls=tls), relay=Relay(0.02), page=1)
    assert (sample.outcome, sample.resumed) == ("ok", "resume" in tls), sample.failure


@pytest.mark.exhaustive
@pytest.mark.namespaces
def test_a_run_counts_its_hangs_and_says_which_patches_each_cell_had(tmp_path):
    sweep = Sweep(
        tmp_path,
        protocol="quic",
        server={"build": BUILDS},
        link={"rtt": "20ms", "loss": "5%"},
        tls={"like": LIKE, "sig": "mldsa44"},
        samples=300,
        timeout="5s",
        percentiles=[50, 99],
        tolerance="100ms",
    )
    sweep.run()
    cells, rows = sweep.manifest["cells"], sweep.valid()
    assert [entry["state"] for entry in cells.values()] == ["ok", "ok"]
    ours, stock = (cell.id for cell in load_experiment(sweep.file).cells)
    hung = rows[rows.outcome == "timeout"].cell.value_counts()
    assert hung[stock] >= 10 > hung.get(ours, 0)
    groups = sweep.manifest["parts"][0]["settings"]["patches_by_cell"]
    found = {cell: projects_of(group["patches"]) for group in groups for cell in group["cells"]}
    assert found == {ours: {"nginx", "ngtcp2"}, stock: {"ngtcp2"}}


@pytest.mark.exhaustive
@pytest.mark.namespaces
def test_headroom_and_exec_take_it(tmp_path):
    flags = ["--protocol", "quic", "--server-build", "stock", "--json"]
    assert 5000 < json.loads(pqtestbed("headroom", "X25519MLKEM768", *flags).stdout)["bytes"] < 7500
    (path := tmp_path / "stock.yaml").write_text(json.dumps({"protocol": "quic", "server": STOCK}))
    done = pqtestbed("exec", path, "--", "s_timer", "X25519MLKEM768", 3)
    assert done.returncode == 0 and len(done.stdout.split(",")) == 3, done.stderr


@pytest.mark.exhaustive
def test_a_bundle_tells_the_builds_apart(tmp_path):
    port, bundle = free_ports(2), tmp_path / "bundle"
    target = {"host": LOOPBACK, "port": port, "bundle": str(bundle)}
    served = Sweep(tmp_path, protocol=["tls", "quic"], server=STOCK, target=target, samples=3)
    served.arguments()
    argv = [*PQTESTBED, "serve", served.file, "--listen", f"{LOOPBACK}:{port}", "--bundle", bundle]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as child:
        try:
            await_ready(child)
            served.run("--target-rate", "50")
            other = Sweep(tmp_path / "other", protocol="quic", target=target, samples=3)
            refused = pqtestbed(*other.arguments("--no-report"))
        finally:
            child.terminate()
    assert list(served.valid().outcome) == ["ok"] * 6
    assert refused.returncode and "run `pqtestbed serve` with this experiment" in refused.stderr
