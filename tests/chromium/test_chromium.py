"""The real browser on real links."""

import contextlib
import json
import os
import signal
import socket
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from support.loopback import eventually, is_running
from support.sweeps import COUNTABLE_RTT_MS, WORKLOAD_TOLERANCE_MS, Sweep, descendants, named
from support.traffic import BACKEND

from pqtestbed.clients.base import Settings
from pqtestbed.model import NS_PER_MS, NS_PER_S, Cell, ClientEnd, Link, Suite, Workload
from pqtestbed.sweep import plan
from pqtestbed.sweep import testbed as testbeds
from pqtestbed.sweep.connector import Connector
from pqtestbed.sweep.host import Host
from pqtestbed.sweep.plan.lanes import LanePlan

pytestmark = pytest.mark.namespaces

CELL = Cell(client=ClientEnd(profile="chromium"), link=Link(rtt_ns=10 * NS_PER_MS))
_EVERY_PROTOCOL = 3


class Bench:
    """One cell on one lane."""

    def __init__(self, testbed, cell):
        self.testbed, self.cell = testbed, cell
        self.connector = Connector.for_plan(testbed)

    def ready(self, **changes):
        ready = self.connector.live(self.cell, self.connector.lanes(self.cell.id))
        ready.cell = replace(self.cell, **changes)
        return ready

    def attempt(self, ready=None):
        return self.testbed.setup.loop.once(ready or self.ready()).sample


@contextlib.contextmanager
def bench_for(cell, before_serving=None):
    lanes = dict.fromkeys((cell.id, "control"), LanePlan(cell.link, cell.tcp, exclusive=True))
    with (
        testbeds.open_setup(Host(), [cell], [], BACKEND, 0) as setup,
        testbeds.Testbed(setup, plan.TestbedPlan([cell], lanes)) as testbed,
    ):
        if before_serving:
            before_serving(setup.workspace.credentials(cell.exchange.suite))
        yield Bench(testbed, cell)


def rtt_of(ms):
    return Link(rtt_ns=ms * NS_PER_MS)


def packets_of(bench, action):
    """Whether the client sent it, its port, and its length from the transport's header on."""
    client = bench.testbed.network.client
    with client.open_socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(_EVERY_PROTOCOL)) as tap:
        result, packets = action(), []
        tap.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True:
                packet, (_, _, kind, *_) = tap.recvfrom(2000)
                is_sent = kind == socket.PACKET_OUTGOING
                packets.append(
                    (is_sent, int.from_bytes(packet[20 if is_sent else 22 :][:2]), len(packet) - 20)
                )
    return result, packets


def test_a_sweep_fetches_over_tcp_and_quic(tmp_path, monkeypatch):
    for name in ("TMPDIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "outside"))
    (tmp_path / "outside").mkdir()
    sweep = Sweep(
        tmp_path,
        client="chromium",
        protocol=["tls", "quic"],
        link={"rtt": f"{COUNTABLE_RTT_MS}ms"},
        workload={"kind": "fetch", "size": "2kB"},
        samples=3,
        tolerance=f"{WORKLOAD_TOLERANCE_MS}ms",
    )
    sweep.run()
    rows = sweep.valid()
    assert set(rows.outcome) == {"ok"} and set(rows.group) == {"X25519MLKEM768"}
    assert rows.bytes_sent.isna().all() and (rows.packets_down >= 3).all()
    trips = (rows[["handshake_ms", "first_byte_ms", "total_ms"]] // COUNTABLE_RTT_MS).groupby(
        rows.tcp_ms.isna()
    )
    assert trips.min().to_numpy().tolist() == [[2, 3, 3], [1, 2, 2]]
    assert sweep.manifest["parts"][0]["versions"]["chromium"][0].isdigit()
    assert not any((tmp_path / "outside").iterdir())


@pytest.mark.parametrize("protocol", ["tls", "quic"])
def test_each_attempt_is_a_new_connection_that_gets_the_whole_chain(protocol):
    with bench_for(replace(CELL, protocol=protocol, suite=Suite(padding_bytes=5000))) as bench:
        ports = set()
        for _ in range(4):
            sample, packets = packets_of(bench, bench.attempt)
            assert sample.outcome == "ok" and sample.client_port not in ports
            ports.add(sample.client_port)
            assert {port for _, port, _ in packets} <= ports
            own = [(is_sent, size) for is_sent, port, size in packets if port == sample.client_port]
            assert sum(size for is_sent, size in own if not is_sent) > 6000
            assert protocol == "tls" or own[0] == (True, 8 + 1250)


def test_a_crash_is_a_failure_and_the_next_attempt_has_a_new_browser():
    with bench_for(replace(CELL, link=rtt_of(200))) as bench:
        first = named(os.getpid(), "chromium")
        threading.Timer(0.2, os.kill, [first[1], signal.SIGKILL]).start()
        assert bench.attempt().failure == "command_error (Chromium crashed)"
        assert bench.attempt().outcome == "ok"
        assert not any(map(is_running, first))
        second = named(os.getpid(), "chromium")
    assert second and not any(map(is_running, second))


@pytest.mark.exhaustive
@pytest.mark.parametrize("part", ["--remote-debugging-pipe", "--type=renderer", "network.mojom"])
def test_so_is_a_hang(part):
    with bench_for(CELL) as bench:
        first = named(os.getpid(), "chromium")
        hung = [pid for pid in first[1:] if part in Path(f"/proc/{pid}/cmdline").read_text()]
        os.kill(hung[0], signal.SIGSTOP)
        assert bench.attempt().failure == "command_error (Chromium did not answer for 5 s)"
        assert bench.attempt().outcome == "ok"
        assert not any(map(is_running, first))


@pytest.mark.exhaustive
def test_a_sweep_counts_a_crash_and_goes_on(tmp_path):
    sweep = Sweep(tmp_path, client="chromium", link={"rtt": "1s"}, samples=60, tolerance="100ms")
    with sweep.start() as child:
        next(line for line in child.stderr if line.startswith("measuring"))
        time.sleep(1.5)
        os.kill(named(child.pid, "chromium")[1], signal.SIGKILL)
        said = child.stderr.read()
    assert child.returncode == 0 and "attempt(s) failed, controls included: Chromium crashed" in said, said
    assert (sweep.rows().detail == "Chromium crashed").any() and len(sweep.valid()) >= 60


@pytest.mark.exhaustive
def test_nothing_is_left_if_we_are_killed_while_it_hangs(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    (tmp_path / "temporary").mkdir()
    with Sweep(tmp_path, client="chromium", samples=10_000).start() as child:
        assert eventually(lambda: len(named(child.pid, "chromium")) >= 4, 60)
        started = descendants(child.pid)
        for pid in named(child.pid, "chromium"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
        child.kill()
    assert eventually(lambda: not any(map(is_running, started)), 10)
    assert eventually(lambda: not any((tmp_path / "temporary").iterdir()), 10)


@pytest.mark.exhaustive
def test_time_runs_from_the_first_packet_and_both_connections_are_counted():
    with bench_for(replace(CELL, link=rtt_of(400))) as bench:
        for _ in range(2):
            sample, packets = packets_of(bench, bench.attempt)
            assert sample.backup_port and {sample.client_port, sample.backup_port} <= {p[1] for p in packets}
            assert sample.duration_ns // (400 * NS_PER_MS) == 2
            # On each, a SYN, an ACK and a hello of two packets.
            assert sample.packets_up >= 8


@pytest.mark.exhaustive
def test_an_earlier_attempts_syn_does_not_start_the_clock():
    with bench_for(replace(CELL, link=rtt_of(3000), workload=Workload("fetch", 0))) as bench:
        given_up = bench.attempt(bench.ready(timeout_ns=900 * NS_PER_MS))
        sample = bench.attempt(bench.ready(timeout_ns=900 * NS_PER_MS))
        assert given_up.outcome == sample.outcome == "timeout"
        assert sample.client_port and sample.backup_port
        assert not {sample.client_port, sample.backup_port} & {given_up.client_port, given_up.backup_port}


@pytest.mark.exhaustive
def test_a_handshake_is_judged_by_its_own_end_and_not_by_the_answers():
    with bench_for(replace(CELL, protocol="quic", link=rtt_of(200))) as bench:
        assert bench.attempt(bench.ready(timeout_ns=390 * NS_PER_MS)).outcome == "ok"
        late = bench.attempt(bench.ready(timeout_ns=NS_PER_S // 10))
        assert late.outcome == "timeout" and late.finished_ns - late.started_ns == NS_PER_S // 10


@pytest.mark.exhaustive
@pytest.mark.parametrize("protocol", ["tls", "quic"])
def test_what_was_negotiated_is_checked(protocol):
    with bench_for(replace(CELL, protocol=protocol)) as bench:
        for place, wrong in enumerate([protocol != "quic", "X25519", 0x0804, "TLS_AES_128_GCM_SHA256"]):
            ready = bench.ready()
            (request,) = ready.requests
            expected = json.loads(request.settings.fields["expected"])
            expected[place] = wrong
            settings = Settings("chromium", {**request.settings.fields, "expected": json.dumps(expected)})
            bench.testbed.clients[0].define(settings)
            ready.requests = [request._replace(settings=settings)]
            assert bench.attempt(ready).outcome == "mismatch"
        assert bench.attempt(bench.ready(workload=Workload("fetch", 7))).failure == "http_error (status 404)"


@pytest.mark.exhaustive
def test_it_does_not_verify_the_chain_as_the_manual_says():
    def spoil_signature(credentials):
        leaf = x509.load_pem_x509_certificate(credentials.chain.read_bytes()).public_bytes(Encoding.DER)
        spoilt = x509.load_der_x509_certificate(leaf[:-1] + bytes([leaf[-1] ^ 1]))
        credentials.chain.write_bytes(spoilt.public_bytes(Encoding.PEM))

    with bench_for(CELL, spoil_signature) as bench:
        assert bench.attempt().outcome == "ok"
