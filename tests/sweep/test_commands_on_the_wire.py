"""A command's word that all went well is checked, and a server that takes turns is given them."""

import itertools
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
from support.simulation import SimulatedRun
from support.sweeps import Sweep

from pqtestbed.model.user_files import Command
from pqtestbed.own_programs import job as command_job
from pqtestbed.own_programs.serial_server import IdleWatch
from pqtestbed.servers.base import Caller

URL = '"https://$PQTESTBED_HOST:$PQTESTBED_PORT'
CURL = 'curl -sS --curves X25519 --cacert "$PQTESTBED_CA"'
PAGE = f'{CURL} -f {URL}/$PQTESTBED_SIZE"'
S_SERVER = {
    "package": "openssl",
    "command": 'openssl s_server -quiet -www -port $PQTESTBED_PORT -cert "$PQTESTBED_CHAIN"'
    ' -key "$PQTESTBED_KEY"',
}
TCP_REPAIR = 19
PYTHON = f"{sys.executable} -S"


def sweep_of(folder, **keys):
    return Sweep(folder, **{"link": {"rtt": "20ms"}, "tls": {"kex": "X25519"}, "samples": 2} | keys)


def reasons(sweep):
    return [entry.get("reason", entry["state"]) for entry in sweep.manifest["cells"].values()]


def assert_reasons(folder, expected, **keys):
    sweep = sweep_of(folder, client={"command": list(expected)}, **keys)
    sweep.run(status=1)
    for reason, part in zip(reasons(sweep), expected.values(), strict=True):
        assert reason == "ok" if part == "ok" else part in reason


@pytest.mark.parametrize(
    ("text", "status", "output"),
    [
        ("(exit 3) | cat", 3, ""),
        ("(exit 3) | cat && echo on", 3, ""),
        ("(exit 3) | yes | head -0", 3, ""),
        ("( (exit 3) | cat)", 3, ""),
        ("size=$( (exit 3) | wc -c)", 3, ""),
        ("f() { (exit 3) | cat; }; f", 3, ""),
        ("trap 'echo bye' EXIT; (exit 3) | cat", 3, "bye\n"),
        ("true | cat; exit 4", 4, ""),
        ("true | false || echo $?", 0, "1\n"),
        ("{ false || true; } | cat", 0, ""),
        ("yes | head -1 && echo on", 0, "y\non\n"),
        ("set -e; first=$(yes | head -1); echo $first", 0, "y\n"),
        ("true | cat; kill -PIPE $$", -13, ""),
        ("echo -n 'a\\tb' {c,d} | cat", 0, "a\tb {c,d}"),
    ],
)
def test_a_pipeline_fails_if_a_part_does_and_is_otherwise_as_in_sh(text, status, output):
    script = command_job._script(Command(text))
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, output)


@pytest.mark.namespaces
def test_only_a_client_that_got_its_page_has_succeeded(tmp_path):
    (tmp_path / "script.sh").write_text(f'curl -fsS --curves X25519 {URL}/" | wc -c\n')
    expected = {
        f"yes | head -1 && {PAGE} | wc -c": "ok",
        f'{CURL} {URL}/index.html"': "bytes, for a page of 1000",
        f'curl -fsS --curves X25519 {URL}/" | wc -c': "exited with 60; it wrote: curl: (60) SSL certificate",
        "sh script.sh": "ended by an alert: unknown CA; it wrote: curl: (60)",
        f'{CURL} {URL}9/" || true': "never got a connection",
    }
    # The chain alone is larger than the page.
    tls = {"kex": "X25519", "padding": 4000}
    assert_reasons(tmp_path, expected, tls=tls, workload={"kind": "fetch", "size": 1000})


@pytest.mark.namespaces
@pytest.mark.exhaustive
def test_a_signature_that_the_client_lacks_is_no_quick_handshake(tmp_path):
    curl = f'{CURL} {URL}/"'
    sweep = sweep_of(
        tmp_path,
        tls={"kex": "X25519", "sig": "mldsa65"},
        server=S_SERVER,
        client={"command": [f"{curl} | wc -c", f"{curl} || true"]},
    )
    sweep.run(status=1)
    piped, swallowed = reasons(sweep)
    assert "exited with 35" in piped and "ended by an alert: handshake failure" in swallowed


@pytest.mark.namespaces
@pytest.mark.exhaustive
def test_a_handshake_that_is_left_or_refused_in_secret_has_not_finished(tmp_path):
    (tmp_path / "leave.py").write_text(
        "import os, socket, ssl\n"
        "sent, env = ssl.MemoryBIO(), os.environ\n"
        "context = ssl.create_default_context(); context.set_ecdh_curve('X25519')\n"
        "tls = context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname='a')\n"
        "try: tls.do_handshake()\n"
        "except ssl.SSLWantReadError: pass\n"
        "s = socket.create_connection((env['PQTESTBED_HOST'], env['PQTESTBED_PORT']))\n"
        "s.send(sent.read()); s.recv(9999)\n"
        "s.send(bytes.fromhex(env.get('LAST', '')))\n"
    )
    unfinished = "did not finish its TLS handshake"
    expected = {
        f"{PYTHON} leave.py": unfinished,
        # The second record is as long as an encrypted alert.
        f"LAST=1403030001011703030013{'00' * 19} {PYTHON} leave.py": unfinished,
        f'{CURL} --tls-max 1.2 --curves X25519:P-256 {URL}/"': "ok",
    }
    assert_reasons(tmp_path, expected, server=S_SERVER)


@pytest.mark.namespaces
@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
def test_a_page_of_ones_own_protocol_is_counted_to_the_byte(tmp_path, kind):
    start = f"import os, socket, sys\ns = socket.socket(type=socket.{kind})\n"
    start += "port = int(os.environ['PQTESTBED_PORT'])\n"
    serve = {
        "SOCK_STREAM": "s.listen()\nwhile 1: c, _ = s.accept(); c.send(bytes(int(c.recv(9)))); c.close()",
        "SOCK_DGRAM": "while 1: size, peer = s.recvfrom(9); s.sendto(bytes(int(size)), peer)",
    }
    (tmp_path / "server.py").write_text(f"{start}s.bind(('', port))\n{serve[kind]}")
    (tmp_path / "client.py").write_text(
        f"{start}s.connect((os.environ['PQTESTBED_HOST'], port)); s.send(sys.argv[1].encode()); s.recv(999)"
    )
    expected = {f"{PYTHON} client.py 900": "ok", f"{PYTHON} client.py 899": "received 899 bytes"}
    server = {"command": f"{PYTHON} server.py"}
    assert_reasons(tmp_path, expected, server=server, workload={"kind": "fetch", "size": 900})


@pytest.mark.namespaces
@pytest.mark.exhaustive
def test_a_large_page_is_whole_under_loss(tmp_path):
    link, workload = {"rtt": "10ms", "loss": "3%"}, {"kind": "fetch", "size": "1MB"}
    sweep = sweep_of(tmp_path, link=link, workload=workload, client={"command": PAGE}, samples=30)
    sweep.run()
    assert set(sweep.rows().outcome) == {"ok"} and sweep.rows().lost_down.sum() > 100


@pytest.mark.namespaces
@pytest.mark.exhaustive
@pytest.mark.parametrize("client", [{"command": f'{CURL} -f {URL}/"'}, {"name": "ours"}])
def test_a_server_of_one_connection_at_a_time_gets_one_attempt_at_a_time(tmp_path, client):
    link = {"rtt": "20ms", "loss": ["0%", "15%"]}
    sweep = sweep_of(tmp_path, link=link, server=S_SERVER, client=client, samples=20, timeout="2s")
    assert "server.command gets one attempt at a time" in sweep.run().stderr
    assert sweep.manifest["parts"][0]["settings"]["serial_servers"] == [
        {"cells": list(sweep.manifest["cells"])}
    ]
    rows = [sweep.rows(folder) for folder in ("samples", "controls")]
    spans = sorted(
        (row.started_s, row.started_s + (row.total_ms / 1000 if row.outcome == "ok" else 0))
        for each in rows
        for row in each.itertuples()
    )
    assert all(end <= start for (_, end), (start, _) in itertools.pairwise(spans))
    valid = sweep.valid()
    assert (valid.query("loss_pct == 0").total_ms < 200).all() and not (valid.total_ms < 200).all()


@pytest.mark.namespaces
@pytest.mark.exhaustive
def test_a_client_that_keeps_its_certificate_to_itself_is_a_mismatch(tmp_path):
    expected = {
        f'{PAGE} --cert "$PQTESTBED_CLIENT_CHAIN" --key "$PQTESTBED_CLIENT_KEY"': "ok",
        f"{PAGE} || true": "sent no certificate",
    }
    assert_reasons(tmp_path, expected, tls={"kex": "X25519", "client_sig": "ecdsa-p256"})


@pytest.mark.parametrize("is_serial", [True, False])
def test_cells_controls_and_tickets_share_the_turns_of_a_serial_server(tmp_path, is_serial):
    link, tls = {"rtt": "20ms", "loss": ["0%", "10%"]}, {"kex": "X25519", "resume": True}
    run = SimulatedRun(tmp_path, link=link, tls=tls, samples=150).measure(is_serial=is_serial, is_known=False)
    assert run.all_ok and run.rows().valid.all() and run.valid().total_ms.max() > 1000
    assert ("serial_servers" in run.manifest["parts"][0]["settings"]) == is_serial
    swept = [each for each in run.host.attempts if each[2].started_ns > run.host.stalled_until_ns]
    gaps_ns = [after[2].started_ns - before[3] for before, after in itertools.pairwise(swept)]
    assert (min(gaps_ns) >= 100_000_000) == is_serial
    # Long enough for a ticket to be renewed.
    assert not is_serial or run.host.seconds > 125


def test_a_server_whose_client_has_vanished_is_reset():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        # Bound, or other tests' closed connections could share its port, and keep it taken.
        with socket.create_connection(("127.0.0.1", port), source_address=("127.0.0.1", 0)) as client:
            served, peer = listener.accept()
            try:
                # It then closes without a word, as if its reset were lost.
                client.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR, 1)
            except PermissionError:
                served.close()
                pytest.skip("missing privilege: needs root")
        server = SimpleNamespace(callers=lambda _: [Caller(*peer, "127.0.0.1")])
        clock = iter([0, 2 * 10**9])
        is_idle = IdleWatch(server, port, SimpleNamespace(open_socket=socket.socket), lambda: next(clock))
        with served:
            served.settimeout(0.1)
            assert not is_idle()
            with pytest.raises(TimeoutError):
                served.recv(1)
            is_idle()
            with pytest.raises(ConnectionResetError):
                served.recv(1)
