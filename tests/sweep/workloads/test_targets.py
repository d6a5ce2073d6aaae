"""`serve` and `target:`, on loopback and between two namespaces."""

import contextlib
import json
import os
import socket
import subprocess

import pytest
from support import PQTESTBED, await_ready, pqtestbed
from support.loopback import LOOPBACK, free_ports

from pqtestbed.model import NS_PER_MS, Link, Tcp
from pqtestbed.netns import Network, choose_backend

SUITES = [
    {"name": "hybrid", "kex": "p256_frodo640aes", "sig": "mldsa44 > mldsa44", "scts": 1, "ocsp": True},
    {"name": "mutual", "kex": "X25519", "client_sig": "ed25519"},
    {"name": "resumed", "kex": "X25519", "resume": True},
    {"name": "retry", "kex": "P-256", "first_share": "X25519"},
]
RTTS_MS = [40, 80]


def without_privilege(argv):
    return ["setpriv", "--bounding-set=-all", "--inh-caps=-all", *argv] if os.geteuid() == 0 else argv


def command_under(wrap):
    def command(*arguments, env):
        argv = wrap([*PQTESTBED, *map(str, arguments)])
        return subprocess.run(argv, env=env, capture_output=True, text=True, timeout=600)

    return command


@contextlib.contextmanager
def serving(wrap, experiment, listen, bundle):
    argv = wrap([*PQTESTBED, "serve", str(experiment), "--listen", listen, "--bundle", str(bundle)])
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as child:
        try:
            await_ready(child)
            yield
        finally:
            child.terminate()


@pytest.fixture(scope="module")
def on_loopback(measure, write_experiment, tmp_path_factory):
    port, bundle = free_ports(len(SUITES) + 1), tmp_path_factory.mktemp("served") / "bundle"
    experiment = {
        "target": {"host": LOOPBACK, "port": port, "bundle": str(bundle)},
        "tls": [*SUITES, {"name": "too large", "sig": "slhdsasha2256f", "scts": 16, "padding": "16MB"}],
        "workload": {"kind": "fetch", "size": "10kB"},
        "samples": 6,
    }
    with serving(without_privilege, write_experiment(**experiment), f"{LOOPBACK}:{port}", bundle):
        return measure(command=command_under(without_privilege), status=1, report=True, **experiment)


@pytest.mark.parametrize("suite", SUITES, ids=lambda suite: suite["name"])
def test_each_suite_is_measured_without_privilege(on_loopback, suite):
    name = suite["name"]
    assert list(on_loopback.samples(suite=name)["outcome"]) == ["ok"] * 6
    assert on_loopback.only("backend", suite=name) == "real"
    assert on_loopback.only("group", suite=name) == suite["kex"]
    assert on_loopback.only("resumed", suite=name) == (name == "resumed")
    assert on_loopback.only("hello_retry", suite=name) == (name == "retry")


def test_a_suite_that_the_server_refused_is_unsupported(on_loopback):
    entry = on_loopback.entry("too large")
    assert entry["state"] == "unsupported"
    assert "the server could not serve it" in entry["reason"]


def test_no_loss_rate_is_claimed_for_a_real_network(on_loopback):
    assert on_loopback.run.summary().filter(like="loss").isna().all(axis=None)
    assert "loss 0" not in on_loopback.done.stdout


def starts_per_s(samples):
    return (len(samples) - 1) / (samples["started_s"].max() - samples["started_s"].min())


def test_the_default_rate_is_five_a_second_for_all_suites_together(on_loopback):
    assert starts_per_s(on_loopback.run.samples) < 5.5


def test_two_names_of_one_machine_share_its_rate(measure, on_loopback):
    bundle = json.loads(on_loopback.directory.with_name("experiment.yaml").read_text())["target"]["bundle"]
    family, *_, address = socket.getaddrinfo("localhost", 0, type=socket.SOCK_STREAM)[0]
    with socket.socket(family) as deaf:
        deaf.bind(address)
        target = {"host": ["localhost", address[0]], "port": deaf.getsockname()[1], "bundle": bundle}
        refused = measure("--target-rate", 10, target=target, tls=SUITES[0], samples=10)
    assert starts_per_s(refused.run.samples) < 11


@pytest.fixture(scope="module")
def across_namespaces(toolchain, measure, write_experiment, tmp_path_factory):
    links = [Link(rtt_ns=rtt_ms * NS_PER_MS) for rtt_ms in RTTS_MS]
    bundle = tmp_path_factory.mktemp("served") / "bundle"
    with Network(
        toolchain, [(link, Tcp()) for link in links], choose_backend("auto", links)[0], 0
    ) as network:
        experiment = {
            "target": {
                "host": [lane.server_address for lane in network.lanes],
                "port": 4433,
                "bundle": str(bundle),
            },
            "tls": {"kex": ["X25519", "X25519MLKEM768"]},
            "samples": 20,
        }
        with serving(network.server.wrap, write_experiment(**experiment), "0.0.0.0:4433", bundle):
            return measure("--target-rate", 15, command=command_under(network.client.wrap), **experiment)


@pytest.mark.namespaces
@pytest.mark.exhaustive
def test_the_rtt_that_was_seen_is_recorded(across_namespaces):
    summary = across_namespaces.run.summary().sort_values("rtt_seen_ms")
    assert summary["target"].nunique() == 2
    for cell, rtt_ms in zip(summary.itertuples(), sorted(2 * RTTS_MS), strict=True):
        assert rtt_ms <= cell.rtt_seen_ms < 1.5 * rtt_ms
        assert across_namespaces.fastest("handshake_ms", cell=cell.cell) // rtt_ms == 2


@pytest.mark.exhaustive
@pytest.mark.namespaces
def test_suites_and_targets_are_interleaved(across_namespaces):
    cells = list(across_namespaces.samples().sort_values("started_s")["cell"])
    half = len(cells) // 2
    assert len(set(cells[:half])) == len(set(cells[half:])) == 4


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"port": 4433, "ca": "junk.pem"}, "needs a host"),
        ({"host": LOOPBACK, "ca": "junk.pem"}, "needs a port"),
        ({"host": LOOPBACK, "port": None, "ca": "junk.pem"}, "junk.pem: holds no certificate"),
        ({"host": LOOPBACK, "port": None, "bundle": "."}, "run `pqtestbed serve`"),
    ],
)
def test_a_bad_target_is_bad_input(toolchain, write_experiment, target, message):
    path = write_experiment(target={key: value or free_ports(1) for key, value in target.items()}, samples=1)
    path.with_name("junk.pem").write_text("not a certificate\n")
    done = pqtestbed("run", path, cwd=path.parent)
    assert done.returncode == 2
    assert message in done.stderr
