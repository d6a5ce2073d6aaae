"""QUIC on emulated links, as users run it."""

import itertools
import json
import subprocess
import sys

import pytest
from support import PQTESTBED, ROOT, await_ready, counts, pqtestbed
from support.loopback import LOOPBACK, free_ports
from support.sweeps import COUNTABLE_RTT_MS

from pqtestbed.analysis.stats.stored_run import StoredRun
from pqtestbed.config import load_experiment
from pqtestbed.config.nodes import to_python
from pqtestbed.config.yaml_file import read_yaml
from pqtestbed.flights import model_of
from pqtestbed.model import Link, Tcp
from pqtestbed.netns import Network, choose_backend
from pqtestbed.netns.checks.transport import check_udp_sockets
from pqtestbed.toolchain import conda

pytestmark = pytest.mark.namespaces

RTT_MS = COUNTABLE_RTT_MS
MODEL_ERROR_MS = 25
LINK = {"rtt": f"{RTT_MS}ms"}
# A browser would repeat its hello on so long a link.
PATIENT = {"initial_rtt_client": "333ms"}
BOTH = ["tls", "quic"]
# Round trips without Retry, and with it.
SUITES = {
    "hybrid": ({}, 1, 2),
    "Frodo-640": ({"kex": "p256_frodo640aes"}, 1, 2),
    "Frodo-1344": ({"kex": "frodo1344aes"}, 3, 4),
    "ML-DSA-44": ({"sig": "mldsa44"}, 2, 2),
    "14 kB": ({"sig": "mldsa65 > mldsa65 > mldsa65"}, 2, 3),
    "34 kB": ({"padding": "34kB"}, 3, 3),
}
CADDY = to_python(read_yaml(ROOT / "experiments/stacks.yaml"))["server"][1]
CADDY["command"] = CADDY["command"].replace("protocols h1", "protocols h1 h3")


def measure_suites(measure, names):
    """Each must take its round trips."""
    retries = [False, True]
    tls = [{"name": name, **SUITES[name][0]} for name in names]
    measured = measure(protocol="quic", link=LINK, quic=PATIENT | {"retry": retries}, tls=tls, samples=20)
    for name, retry in itertools.product(names, retries):
        assert (
            measured.fastest("handshake_ms", suite=name, retry=retry) // RTT_MS == SUITES[name][1 + retry]
        ), name
    return measured


@pytest.fixture(scope="module")
def loss_free(measure):
    return measure_suites(measure, ["hybrid", "ML-DSA-44"])


@pytest.mark.exhaustive
def test_loss_free_round_trips_of_large_flights(measure):
    assert_model_agrees(measure_suites(measure, ["Frodo-640", "Frodo-1344", "14 kB", "34 kB"]))


def assert_model_agrees(measured):
    """The model lacks the control frames and MTU probes that share a page's windows: 1 kB at most."""
    for result in StoredRun(measured.directory).results:
        *others, last = result.recording["flights"]
        larger = last | {"bytes": last["bytes"] + 1000 * (result.cell.workload.kind == "fetch")}
        least_ms, most_ms = (
            sum(model_of(result.cell, result.recording | {"flights": [*others, each]}).play().end)
            for each in (last, larger)
        )
        fastest_ms = measured.fastest(result.time_column, cell=result.cell.id)
        assert least_ms - MODEL_ERROR_MS < fastest_ms < most_ms + MODEL_ERROR_MS, result.cell


def test_the_flight_model_agrees(loss_free):
    assert_model_agrees(loss_free)


def test_samples_have_no_tcp_time_and_have_their_packets(loss_free):
    rows = loss_free.samples()
    assert rows.tcp_ms.isna().all() and (rows.min_rtt_ms >= RTT_MS).all()
    assert (rows.segments_sent == rows.packets_up).all() and (rows.packets_down >= 3).all()
    counts.assert_sums(loss_free.run.samples, loss_free.manifest["parts"][0]["checks"])


@pytest.mark.exhaustive
def test_the_manifest_and_the_report_name_the_patches_and_the_limit(loss_free):
    (part,) = loss_free.manifest["parts"]
    assert {"nginx_quic", "ngtcp2", "nghttp3"} <= part["versions"].keys()
    assert [check["passed"] for check in part["checks"] if check["subject"] == "UDP sockets"] == [True] * 2
    assert pqtestbed("report", loss_free.directory, "--where", "retry=false").returncode == 0
    page = (loss_free.directory / "report.html").read_text()
    assert all(path.stem in page for path in (ROOT / "native/patches").glob("ng*"))
    assert "For ML-DSA-44, the amplification limit costs 1 round trip" in page
    assert "For hybrid, the amplification" not in page


def test_datagrams_that_a_socket_drops_fail_the_check(toolchain):
    flood = """if True:
        import socket
        deaf = socket.socket(type=socket.SOCK_DGRAM)
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        deaf.bind(("127.0.0.1", 0))
        for _ in range(50):
            deaf.sendto(bytes(1200), deaf.getsockname())"""
    with Network(toolchain, [(Link(), Tcp())], choose_backend("auto", [Link()])[0], 0) as network:
        assert check_udp_sockets(network.client, network.server, 1000)["passed"]
        subprocess.run(network.server.wrap([sys.executable, "-c", flood]), check=True)
        check = check_udp_sockets(network.client, network.server, 1000)
        assert not check["passed"] and "found a receive buffer full" in check["detail"]
        assert check_udp_sockets(network.client, network.server, 1_000_000)["passed"]


def test_exec_times_quic(write_experiment):
    path = write_experiment(
        protocol="quic", link=LINK, tls={"sig": "mldsa44"}, quic=PATIENT | {"datagram": 1452}
    )
    done = pqtestbed("exec", path, "--", "s_timer", "X25519MLKEM768", 3)
    assert done.returncode == 0 and min(map(float, done.stdout.split(","))) // RTT_MS == 1, done.stderr


@pytest.mark.exhaustive
def test_the_model_agrees_on_other_settings_and_on_fetches(measure):
    tls = [{"kex": "frodo1344aes"}, {"sig": "mldsa44"}, {"client_sig": "mldsa87"}, {"first_share": "X25519"}]
    measured = measure(
        protocol="quic",
        link=[LINK, LINK | {"rate": "2Mbit"}],
        quic=[PATIENT | {"datagram": 1452}, PATIENT | {"initcwnd": [4, 40]}],
        tls=[*tls, {"resume": True}],
        workload=["handshake", {"kind": "fetch", "size": "30kB"}],
        samples=4,
    )
    assert_model_agrees(measured)
    wide = measured.samples(kex="frodo1344aes", initcwnd=40, rate_down_mbit=float("inf"))
    assert wide.handshake_ms.median() // RTT_MS == 1


@pytest.mark.exhaustive
def test_large_flights_survive_loss(measure):
    tls = [{"kex": "frodo1344aes"}, {"padding": "34kB"}]
    # So high a percentile makes the run wait for every attempt.
    lossy = measure(
        protocol="quic", link={"rtt": "20ms", "loss": "5%"}, tls=tls, samples=2000, percentiles=99.99
    )
    assert list(lossy.samples().outcome) == ["ok"] * 4000


@pytest.mark.exhaustive
def test_every_link_key_works_and_a_lossy_population_is_pooled(measure):
    keys = [{"jitter": "5ms"}, {"loss": "3%", "burst": "10ms"}, {"loss": "3%", "loss_unit": "aggregate"}]
    keys += [
        {"rate": "2Mbit", "queue": 4},
        {"mtu": 1280},
        {"mtu": 9000},
        {"reorder": "20%"},
        {"duplicate": "20%"},
    ]
    keys += [{"corrupt": "3%"}, {"loss_up": "1%", "loss_down": "4%"}]
    links = [{"rtt": "20ms", "weight": "10%", **each} for each in keys]
    workload = {"kind": "fetch", "size": "30kB"}
    measured = measure(
        protocol="quic", link=links, tls={"sig": "mldsa44"}, workload=workload, effective_samples=100
    )
    assert set(measured.samples().outcome) <= {"ok", "unfinished"}
    assert "pooled" in set(measured.run.summary().estimator) and measured.run.population().valid.all()


@pytest.mark.exhaustive
@pytest.mark.quiet
def test_throughput_and_load(measure):
    workloads = [{"kind": "throughput", "duration": "2s", "repeats": 1}, {"kind": "fetch", "load": "50%"}]
    measured = measure(protocol="quic", tls={"sig": "rsa3072"}, workload=workloads, samples=100)
    loaded, fetched = measured.run.summary().itertuples()
    assert loaded.limit == "server" and 100 < loaded.connections_per_s < 5000 and fetched.failed == 0
    assert [
        check["passed"] for check in measured.manifest["parts"][0]["checks"] if check["kind"] == "load"
    ] == [True]


@pytest.mark.exhaustive
def test_compare_splits_the_difference_and_headroom_finds_the_limit(measure):
    flags = ["--protocol", "quic", "--rtt", LINK["rtt"], "--samples", 30, "--tolerance", "20ms", "--json"]
    flags += ["--initial-rtt-client", PATIENT["initial_rtt_client"]]
    found = json.loads(pqtestbed("compare", "X25519MLKEM768", "X25519MLKEM768+mldsa44", *flags).stdout)
    (split,) = found["splits"]
    assert (split["round_trips"], split["amplification_round_trips"], split["adds_up"]) == (1, 1, True)
    room = found["headroom"][0]["bytes"]
    run = measure(
        protocol="quic", link=LINK, quic=PATIENT, tls={"padding": [room - 40, room + 40]}, samples=5
    )
    assert [run.fastest("handshake_ms", padding_bytes=room + more) // RTT_MS for more in (-40, 40)] == [1, 2]


@pytest.mark.exhaustive
def test_pcap_holds_http3_that_wireshark_decrypts_and_a_qlog(measure):
    folder = measure("--pcap", protocol="quic", workload="fetch", samples=1).directory / "pcap"
    (capture,) = folder.glob("*-quic.pcap")
    keys = f"tls.keylog_file:{capture.with_suffix('.keylog')}"
    assert "HEADERS" in subprocess.check_output(["tshark", "-r", capture, "-o", keys], text=True)
    head, *events = map(json.loads, capture.with_suffix(".sqlog").read_text().split("\x1e")[1:])
    assert head["qlog_format"] == "JSON-SEQ" and "transport:packet_sent" in {each["name"] for each in events}


def test_serve_and_target_do_both_protocols(measure, write_experiment, tmp_path):
    port = free_ports(4)
    experiment = {
        "protocol": BOTH,
        "target": {"host": LOOPBACK, "port": port, "bundle": str(tmp_path / "bundle")},
        "quic": {"retry": [False, True]},
        "tls": {"resume": True, "early_data": [False, True]},
        "workload": "fetch",
        "samples": 3,
    }
    argv = [*PQTESTBED, "serve", write_experiment(**experiment), "--listen", f"{LOOPBACK}:{port}"]
    with subprocess.Popen(
        [*argv, "--bundle", tmp_path / "bundle"], stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            await_ready(child)
            summary = measure("--target-rate", 50, status=1, **experiment).run.summary()
        finally:
            child.terminate()
    assert list(summary.valid) == list((summary.protocol == "tls") | ~summary.early_data)
    working = summary[summary.valid]
    assert len(working) == 4 and not working.failed.any() and (working.rtt_seen_ms > 0).all()


@pytest.mark.exhaustive
def test_our_client_fetches_from_caddy(measure):
    measured = measure(protocol="quic", link=LINK, server=CADDY, workload="fetch", samples=10)
    assert measured.only("group") == "X25519MLKEM768" and measured.fastest("handshake_ms") // RTT_MS == 1


@pytest.mark.exhaustive
def test_caddy_fetches_from_our_nginx(write_experiment, tmp_path):
    """As a proxy it is a client too, with quic-go. Our nginx takes no other group than the hybrid."""
    (tmp_path / "Caddyfile").write_text(
        "{\nadmin off\nauto_https off\n}\nhttp://127.0.0.1:8080 {\n"
        "reverse_proxy https://{$PQTESTBED_HOST}:{$PQTESTBED_PORT} {\ntransport http {\nversions 3\n"
        "tls_server_name {$PQTESTBED_SERVER_NAME}\n}\n}\n}\n"
    )
    # Caddy's tls_trust_pool has no effect on HTTP/3.
    script = (
        'SSL_CERT_FILE=$PQTESTBED_CA XDG_CONFIG_HOME=. XDG_DATA_HOME=. "$0" run & '
        "curl --noproxy '*' -sf --retry-connrefused --retry 20 --retry-delay 1 "
        "http://127.0.0.1:8080/1000 | wc -c; kill $!"
    )
    path = write_experiment(protocol="quic", workload="fetch")
    assert load_experiment(path).cells[0].suite.kex == "X25519MLKEM768"
    caddy = conda.Environment("caddy").cached() / "bin/caddy"
    done = pqtestbed("exec", path, "--", "sh", "-c", script, caddy, cwd=tmp_path)
    assert done.stdout.strip() == "1000", done.stderr
