"""A browser's second connection, which races a first that is slow to connect."""

import contextlib
import select
import socket
import time
from dataclasses import replace

import pytest
from support import counts
from support.loopback import LOOPBACK
from support.sweeps import Sweep

from pqtestbed.analysis.stats.stored_run import StoredRun
from pqtestbed.clients.base import Attempt, Closed, Request, Settings
from pqtestbed.clients.line_protocol import LineClient
from pqtestbed.model import NS_PER_MS, NS_PER_S, Link

FETCH = Settings("replay", {"script": 0, "steps": "w4 r1 h w2 r1 f"})
BACKUP_AFTER_NS = 100 * NS_PER_MS


class Race:
    """One attempt, against a server that the test plays by hand."""

    def __init__(self, client, listener, undo):
        self.client, self.listener, self._undo, self._reports = client, listener, undo, []

    def start(self, timeout_ns=20 * NS_PER_S, **more):
        request = Request("replay", FETCH, self.listener.getsockname()[1])
        now_ns = time.monotonic_ns()
        self.client.start(Attempt(0, now_ns, LOOPBACK, request, timeout_ns, 1, True, BACKUP_AFTER_NS, **more))
        self.client.flush()

    def start_with_a_lost_syn(self, **more):
        """A full listen queue drops it. The kernel sends it again after a second."""
        with socket.create_connection(self.listener.getsockname()):
            self.start(**more)
            while not self._is_connecting():
                time.sleep(0.001)
            self.accept()

    def accept(self):
        connection = self._undo.enter_context(self.listener.accept()[0])
        connection.settimeout(10)
        return connection

    def next_report(self, within_s=10):
        if not self._reports and select.select([self.client], [], [], within_s)[0]:
            self._reports += self.client.read()
        return self._reports.pop(0) if self._reports else None

    def _is_connecting(self):
        with open("/proc/net/tcp") as sockets:  # noqa: PTH123
            return f":{self.listener.getsockname()[1]:04X} 02 " in sockets.read()


@pytest.fixture
def race(toolchain):
    with contextlib.ExitStack() as undo:
        argv = [str(toolchain.program("s_timer")), "--driven"]
        client = undo.enter_context(LineClient(argv, toolchain.environment()))
        client.define(FETCH)
        listener = undo.enter_context(socket.create_server((LOOPBACK, 0), backlog=0))
        listener.settimeout(10)
        yield Race(client, listener, undo)


def shake_hands(connection):
    assert len(connection.recv(4)) == 4
    connection.send(b"h")


def serve_page(connection):
    assert len(connection.recv(2)) == 2
    connection.send(b"p")
    assert connection.recv(1) == b""
    connection.close()


def test_a_connection_that_is_slow_only_to_shake_hands_is_not_raced(race):
    race.start()
    first = race.accept()
    assert not select.select([race.listener], [], [], 2 * BACKUP_AFTER_NS / NS_PER_S)[0]
    shake_hands(first)
    serve_page(first)
    sample = race.next_report()
    assert (sample.outcome, sample.backup_port) == ("ok", 0)


def test_after_a_lost_syn_the_second_wins_and_is_timed_from_the_first(race):
    race.start_with_a_lost_syn()
    second = race.accept()
    port = second.getpeername()[1]
    shake_hands(second)
    serve_page(second)
    sample = race.next_report()
    assert sample.outcome == "ok" and sample.client_port != sample.backup_port == port
    assert BACKUP_AFTER_NS <= sample.tcp_ns - sample.started_ns < NS_PER_S
    assert race.next_report() == Closed(0)


def test_the_handshake_decides_and_the_loser_ends_its_own_without_a_request(race):
    race.start_with_a_lost_syn()
    second, first = race.accept(), race.accept()
    shake_hands(first)
    serve_page(first)
    sample = race.next_report()
    assert sample.outcome == "ok" and sample.tcp_ns - sample.started_ns >= NS_PER_S
    # Its lane is not free before both have closed.
    assert race.next_report(within_s=0.1) is None
    shake_hands(second)
    assert second.recv(2) == b""
    second.close()
    assert race.next_report() == Closed(0)


@pytest.mark.exhaustive
def test_with_a_request_in_the_first_flight_only_the_first_to_connect_sends_it(race):
    race.start_with_a_lost_syn(sends_request_first=True)
    second, first = race.accept(), race.accept()
    assert first.recv(4) == b""
    shake_hands(second)
    serve_page(second)
    assert race.next_report().outcome == "ok"


@pytest.mark.parametrize("outcome", ["timeout", "unfinished", "tls_error"])
def test_a_race_that_nobody_wins_gives_one_sample_of_the_connection_that_got_further(race, outcome):
    race.start_with_a_lost_syn(timeout_ns=400 * NS_PER_MS if outcome == "timeout" else 20 * NS_PER_S)
    second = race.accept()
    second.recv(4)
    if outcome == "unfinished":
        race.client.abandon(time.monotonic_ns())
        race.client.flush()
    elif outcome == "tls_error":
        second.close()
    sample = race.next_report()
    assert sample.outcome == outcome and sample.tcp_ns and sample.backup_port
    second.close()
    assert race.next_report() == Closed(0)


@pytest.mark.namespaces
@pytest.mark.parametrize("mode", ["live", pytest.param("replay", marks=pytest.mark.exhaustive)])
def test_a_lost_syn_costs_a_browser_250_ms_and_both_connections_are_counted(tmp_path, toolchain, mode):
    link = {"rtt": "10ms", "loss_up": "25%"}
    sweep = Sweep(tmp_path, link=link, client="browser", mode=mode, samples=80, timeout="900ms")
    sweep.run()
    rows = sweep.valid()
    raced, unconnected = rows.query("tcp_ms > 250"), rows[rows.tcp_ms.isna()]
    assert len(raced) and raced.tcp_ms.median() < 290 and (raced.lost_up > 0).all()
    assert (unconnected[["packets_up", "lost_up"]] == 2).all(axis=None)
    finished = rows.query("outcome == 'ok'")
    assert (finished.packets_up == finished.segments_sent).all()
    (result,) = StoredRun(sweep.out).results
    # On a long path too, a lost SYN counts as a stall.
    far = replace(
        result,
        columns=result.columns | {"rtt_ms": 600},
        cell=replace(result.cell, link=Link(rtt_ns=600 * NS_PER_MS)),
    )
    assert far.stall_ms(1200) == 125
    counts.assert_rates(sweep.rows(), 0.25, 0)
    counts.assert_sums(sweep.rows(), sweep.checks("link"))


@pytest.mark.namespaces
@pytest.mark.exhaustive
def test_on_a_long_thin_link_the_loser_delays_a_page_as_the_model_says(tmp_path, toolchain):
    sweep = Sweep(
        tmp_path,
        link={"rtt": "300ms", "rate": "200kbit"},
        tls={"padding": "10kB"},
        workload={"kind": "fetch", "size": "10kB"},
        client="browser",
        tcp={"backup_after": ["never", "250ms"]},
        samples=10,
    )
    sweep.run()
    alone, raced = StoredRun(sweep.out).results
    assert raced.percentile(50).value > alone.percentile(50).value + 100
    for result in (alone, raced):
        assert sum(result.model.play().end) == pytest.approx(result.percentile(50).value, abs=20)


@pytest.mark.namespaces
@pytest.mark.exhaustive
@pytest.mark.parametrize("rtt", ["40ms", "300ms"])
def test_reweighted_attempts_of_one_loss_rate_tell_another(tmp_path, toolchain, rtt):
    link = {"rtt": rtt, "loss": ["6%", "12%"]}
    sweep = Sweep(tmp_path, link=link, client="browser", mode="replay", samples=4000, timeout="3s")
    sweep.run()
    low, high = (sweep.valid().query(f"loss_pct == {pct}") for pct in (6, 12))
    lost = high.lost_up + high.lost_down
    weights = (6 / 12) ** lost * (94 / 88) ** (high.packets_up + high.packets_down - lost)
    assert weights.mean() == pytest.approx(1, abs=4 * weights.sem())
    for delay_ms in (100, 400, 900):
        limit_ms = low.handshake_ms.min() + delay_ms
        direct, told = ~(low.handshake_ms < limit_ms), weights * ~(high.handshake_ms < limit_ms)
        assert told.mean() == pytest.approx(
            direct.mean(), abs=4 * (told.sem() ** 2 + direct.sem() ** 2) ** 0.5
        )


@pytest.mark.namespaces
@pytest.mark.exhaustive
def test_a_server_that_takes_one_connection_at_a_time_is_not_held_up_by_losers(tmp_path, toolchain):
    command = (
        'openssl s_server -quiet -www -port $PQTESTBED_PORT -cert "$PQTESTBED_CHAIN" -key "$PQTESTBED_KEY"'
    )
    sweep = Sweep(
        tmp_path,
        link={"rtt": "60ms"},
        client="browser",
        tcp={"backup_after": "30ms"},
        server={"package": "openssl", "command": command},
        samples=12,
    )
    sweep.run()
    rows = sweep.valid()
    assert "serial_servers" in sweep.manifest["parts"][0]["settings"]
    assert set(rows.outcome) == {"ok"} and rows.handshake_ms.quantile(0.75) < 2.5 * 60
