"""A server that misbehaves gives counted failures of the right kind."""

import base64
import contextlib
import socket
import socketserver
import ssl
import struct
import threading
import time
from dataclasses import replace

import pytest
from support.loopback import LOOPBACK, free_ports

from pqtestbed import certificates
from pqtestbed.model import Suite
from pqtestbed.servers.base import ServerOptions, Site
from pqtestbed.servers.nginx import Nginx

SAMPLES = 4
PAGE_BYTES = 1000
HEAD = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n"
PLAIN = Suite(kex="X25519", chain=("ecdsa-p256",))


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def stay_silent(connection):
    while connection.recv(4096):
        pass


def send(reply, then=lambda connection: connection.close()):
    def behave(connection):
        connection.recv(4096)
        connection.sendall(reply)
        then(connection)

    return behave


def flood(connection):
    while True:
        connection.sendall(bytes(65536))


# Each with the outcome that it must get. The second group first makes a proper handshake.
WITHOUT_TLS = {
    "resets": (send(b"", reset), "tls_error"),
    "closes": (send(b""), "tls_error"),
    "stays silent": (stay_silent, "timeout"),
    "sends rubbish": (send(bytes(range(256))), "tls_error"),
    "floods": (flood, "tls_error"),
    "stops within a record": (send(b"\x16\x03\x03\x10\x00\x02", stay_silent), "timeout"),
}
WITH_TLS = {
    "behaves": (send(HEAD % PAGE_BYTES + bytes(PAGE_BYTES)), "ok"),
    "never answers": (stay_silent, "timeout"),
    "closes for an answer": (send(b""), "http_error"),
    "answers with rubbish": (send(b'\xff\x00"rub,\tbish\n' * 9), "http_error"),
    "answers 404": (send(b'HTTP/1.1 404 \xff"Not,\tFound\n\r\n\r\n'), "http_error"),
    "sends another page": (send(HEAD % 5 + bytes(5)), "http_error"),
    "cuts the body short": (send(HEAD % PAGE_BYTES + bytes(PAGE_BYTES - 1)), "truncated"),
    "stalls in the body": (send(HEAD % PAGE_BYTES + bytes(10), stay_silent), "timeout"),
}
OUTCOMES = {"refuses": "connect_error"} | {name: kind for name, (_, kind) in (WITHOUT_TLS | WITH_TLS).items()}


@contextlib.contextmanager
def listening(behave, context=None):
    def handle(connection, *_):
        with contextlib.suppress(OSError):
            behave(context.wrap_socket(connection, server_side=True) if context else connection)

    with socketserver.ThreadingTCPServer((LOOPBACK, 0), handle) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.05,)).start()
        try:
            yield listener.server_address[1]
        finally:
            listener.shutdown()


@pytest.fixture(scope="module")
def issue(toolchain, tmp_path_factory):
    """Certificates for the loopback address, from a new root each time."""

    def issue(suite):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(certificates.issuer, "FIRST_SERVER_ADDRESS", LOOPBACK)
            return certificates.issue_credentials(toolchain, suite, tmp_path_factory.mktemp("keys"))

    return issue


@pytest.fixture(scope="module")
def identity(issue):
    credentials = issue(PLAIN)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(credentials.chain, credentials.key)
    return credentials, context


@pytest.fixture(scope="module")
def misbehaving(measure, identity):
    credentials, context = identity
    with contextlib.ExitStack() as stack:
        deaf = stack.enter_context(socket.socket())
        deaf.bind((LOOPBACK, 0))
        ports = {"refuses": deaf.getsockname()[1]}
        for behaviours, tls in ((WITHOUT_TLS, None), (WITH_TLS, context)):
            ports |= {name: stack.enter_context(listening(how, tls)) for name, (how, _) in behaviours.items()}
        measured = measure(
            *("--target-rate", 40),
            target={"host": LOOPBACK, "port": list(ports.values()), "ca": str(credentials.ca)},
            tls={"kex": PLAIN.kex},
            workload="fetch",
            timeout="2s",
            samples=SAMPLES,
            report=True,
        )
    return measured, {name: f"{LOOPBACK}:{port}" for name, port in ports.items()}


@pytest.mark.parametrize("behaviour", OUTCOMES)
def test_every_attempt_is_counted_as_what_it_was(misbehaving, behaviour):
    measured, targets = misbehaving
    assert list(measured.samples(target=targets[behaviour])["outcome"]) == [OUTCOMES[behaviour]] * SAMPLES


def test_failures_give_no_times(misbehaving):
    measured, targets = misbehaving
    for cell in measured.run.summary().itertuples():
        works = cell.target == targets["behaves"]
        assert (cell.n, cell.failed, cell.p50_ms < 2000) == (SAMPLES, 0 if works else SAMPLES, works)


def test_large_pages_from_a_slow_server_come_one_at_a_time(measure, identity):
    def dawdle(connection):
        time.sleep(0.3)
        # Only with the handshake does it outlast the first window.
        send(HEAD % 14_500 + bytes(14_500))(connection)

    credentials, context = identity
    with listening(dawdle, context) as port:
        measured = measure(
            *("--target-rate", 40),
            target={"host": LOOPBACK, "port": port, "ca": str(credentials.ca)},
            tls={"kex": PLAIN.kex},
            workload={"kind": "fetch", "size": 14_500},
            samples=SAMPLES,
        )
    rows = measured.samples(outcome="ok").sort_values("started_s")
    ends_s = rows["started_s"] + rows["total_ms"] / 1000
    assert len(rows) == SAMPLES
    assert all(rows["started_s"].to_numpy()[1:] > ends_s.to_numpy()[:-1])


def with_a_flipped_bit(pem, position):
    """A copy of a file that holds one PEM object."""
    begin, *body, end = pem.read_text().splitlines()
    der = bytearray(base64.b64decode("".join(body)))
    der[position] ^= 1
    copy = pem.with_suffix(".tampered")
    copy.write_text(f"{begin}\n{base64.encodebytes(der).decode()}{end}\n")
    return copy


@pytest.fixture
def measure_nginx(toolchain, measure, tmp_path):
    def run(suite, served, tls, status=0):
        """Measure an nginx with each of these credentials, trusting the root of the first."""
        first = free_ports(len(served))
        sites = [Site(suite, credentials, port) for port, credentials in enumerate(served, first)]
        target = {"host": LOOPBACK, "port": [site.port for site in sites], "ca": str(served[0].ca)}
        with Nginx(toolchain, sites, tmp_path, ServerOptions(address=LOOPBACK)):
            return measure(
                "--target-rate", 40, target=target, tls=tls, timeout="3s", samples=SAMPLES, status=status
            )

    return run


def verdicts(measured):
    cells = measured.manifest["cells"]
    return [
        (measured.only("outcome", cell=cell), measured.samples(cell=cell)["detail"].iloc[0]) for cell in cells
    ]


@pytest.mark.parametrize("sig", [pytest.param("mldsa44", marks=pytest.mark.exhaustive), "p256_mldsa44"])
def test_a_tampered_certificate_or_another_root_is_a_tls_error(issue, measure_nginx, sig):
    suite = replace(PLAIN, chain=(sig,))
    good = issue(suite)
    tampered = replace(good, chain=with_a_flipped_bit(good.chain, -200))  # within the signature
    honest, *others = verdicts(
        measure_nginx(suite, [good, tampered, issue(suite)], {"kex": suite.kex, "sig": sig})
    )
    assert honest[0] == "ok"
    assert others == [
        ("tls_error", "certificate signature failure"),
        ("tls_error", "unable to get local issuer certificate"),
    ]


def test_a_false_handshake_signature_is_a_tls_error(issue, measure_nginx):
    good = issue(PLAIN)
    # The private scalar, which comes before the 70 bytes of the public point. nginx checks only the point.
    impostor = replace(good, key=with_a_flipped_bit(good.key, -75))
    honest, false = verdicts(measure_nginx(PLAIN, [good, impostor], {"kex": PLAIN.kex}))
    assert (honest[0], false[0]) == ("ok", "tls_error")
    assert "signature" in false[1]


def test_a_server_that_gives_something_else_is_noticed(issue, measure_nginx):
    suites = [
        {"name": "downgraded", "kex": "X25519MLKEM768", "first_share": "X25519"},
        {"name": "other signature", "kex": "X25519", "sig": "ecdsa-p256 > mldsa44"},
        {"name": "no common group", "kex": "X25519MLKEM768"},
        {"name": "too large", "kex": "mceliece348864"},
        {"name": "no ticket", "kex": "X25519", "resume": True},
    ]
    measured = measure_nginx(PLAIN, [issue(PLAIN)], suites, status=1)
    states = [measured.entry(suite["name"])["state"] for suite in suites]
    assert states == ["invalid", "invalid", "ok", "unsupported", "invalid"]
    samples = measured.run.samples.set_index("suite")
    assert set(samples.loc["downgraded", "group"]) == {"X25519"}
    assert set(samples.loc[["downgraded", "other signature", "no ticket"], "outcome"]) == {"mismatch"}
    assert set(samples.loc["no common group", "outcome"]) == {"tls_error"}
