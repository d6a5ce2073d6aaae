"""Single QUIC connections, with planted faults and bad servers. The client runs under ASan and UBSan."""

import itertools
import random
import select
import socket
import subprocess

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from support.quic import PAGES, Relay, cell_of, connect, udp_server

from pqtestbed.model import NS_PER_S
from pqtestbed.toolchain import quic
from pqtestbed.toolchain.openssl import find_stack

SCHEMES = {"mysig": {"kind": "sig", "public_key": 1000, "signature": 5000, "sign": 0, "verify": 0}}
# RFC 9001, section 5.8.
RETRY_KEY, RETRY_NONCE = map(bytes.fromhex, ("be0c690b9f66575a1d766b54e368c84e", "461599d35d632bf2239825bb"))
VERSION = bytes([0, 0, 0, 1])


@pytest.fixture(scope="module")
def attempt(tmp_path_factory):
    folder, stack = tmp_path_factory.mktemp("sanitized"), find_stack()
    flags = {"CMAKE_C_FLAGS": "-g -fsanitize=address,undefined -fno-sanitize-recover=all"}
    quic.build_drivers(stack, quic.ensure_libraries(stack), folder, flags)
    runtime = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip()
    # s_timer keeps its settings until it exits. The fuzzer looks for leaks.
    change = {"drivers": folder / "lib/quic.so"}, {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0"}
    return lambda cell, **options: connect(cell, change=change, **options)


@pytest.mark.parametrize(
    "tls",
    [
        {"kex": "p256_frodo640aes", "sig": "mldsa44 > mldsa44 > mldsa44", "scts": 2},
        {"sig": "mysig", "cipher": "TLS_AES_128_GCM_SHA256"},
        {"hello": "browser", "cipher": "TLS_CHACHA20_POLY1305_SHA256"},
        {"client_sig": "mldsa44"},
        {"resume": True},
        {"first_share": "X25519"},
        {"sig": "mldsa44", "mtc": "standalone"},
        {"sig": "mldsa44 > mldsa44 > mldsa44", "intermediates": "suppressed"},
    ],
    ids=lambda tls: "-".join(tls),
)
def test_a_page_is_fetched_with_what_was_asked_for(attempt, tls):
    cell = cell_of(schemes=SCHEMES, tls=tls)
    sample = attempt(cell, page=PAGES[-1])
    assert sample.outcome == "ok", sample.failure
    assert (sample.resumed, sample.hello_retry) == ("resume" in tls, "first_share" in tls)
    assert sample.group == cell.suite.find(cell.suite.kex).tls_name
    assert not sample.tcp_ns and sample.handshake_ns <= sample.first_byte_ns < sample.total_ns


@pytest.mark.parametrize("resume", [False, True])
def test_a_hello_is_padded_to_the_byte(attempt, resume):
    assert attempt(cell_of(tls={"hello": 3000, "resume": resume})).bytes_sent == 3000 + 52


@pytest.mark.parametrize(
    ("asked", "served", "outcome", "detail"),
    [
        ({}, {"quic": {"retry": True}}, "mismatch", "the server sent a Retry"),
        ({"quic": {"retry": True}}, {}, "mismatch", "the server sent no Retry"),
        ({}, {"tls": {"padding": 100}}, "mismatch", "another chain"),
        ({"tls": {"hello": "browser"}}, {"tls": {"kex": "X25519"}}, "mismatch", "another group"),
        ({"tls": {"hello": "browser"}}, {"tls": {"sig": "rsa2048"}}, "mismatch", "another algorithm"),
        ({"tls": {"client_sig": "ed25519"}}, {}, "mismatch", "did not authenticate"),
        ({}, {"tls": {"kex": "P-384"}}, "tls_error", "handshake failure"),
        ({}, {"tls": {"client_sig": "ed25519"}}, "http_error", "closed the connection with error 0x174"),
    ],
)
def test_anything_else_than_was_asked_for_is_caught(attempt, asked, served, outcome, detail):
    sample = attempt(cell_of(**asked), served=cell_of(**served), page=1)
    assert sample.outcome == outcome and detail in sample.detail, sample.failure


def test_a_page_that_is_missing_is_an_error(attempt):
    assert attempt(cell_of(), page=2).failure == "http_error (HTTP/3 404)"


def test_a_page_that_stops_coming_times_out(attempt):
    relay = Relay(drops=lambda each: not each.is_upwards and each.number > 30)
    sample = attempt(cell_of(), page=PAGES[-1], relay=relay, timeout_s=1)
    assert sample.outcome == "timeout" and sample.first_byte_ns


def test_with_a_client_certificate_the_first_byte_is_a_round_trip_later(attempt):
    sample = attempt(cell_of(tls={"client_sig": "ed25519"}), relay=Relay(rtt_s=0.1))
    assert sample.outcome == "ok" and sample.first_byte_ns - sample.handshake_ns > 0.09 * NS_PER_S


def long_header(kind, version, destination, source):
    return (
        bytes([0xC0 | kind << 4])
        + version
        + bytes([len(destination)])
        + destination
        + bytes([len(source)])
        + source
    )


def retry(hello, rng):
    first = hello[6 : 6 + hello[5]]
    packet = long_header(3, VERSION, b"", rng.randbytes(8)) + b"token"
    return [packet + AESGCM(RETRY_KEY).encrypt(RETRY_NONCE, b"", bytes([len(first)]) + first + packet)]


def rubbish(hello, rng):
    starts = [
        b"",
        *(long_header(kind, VERSION, b"", b"x") + b"\0" * (kind == 0) + b"\x20" for kind in range(4)),
    ]
    return [start + rng.randbytes(size) for start in starts for size in (0, 1, 17, 32, 1100)]


BAD_SERVERS = {
    "stays silent": (lambda hello, rng: [], "timeout"),
    "sends rubbish": (rubbish, "timeout"),
    "echoes": (lambda hello, rng: [hello], "timeout"),
    "sends Retry for ever": (retry, "timeout"),
    "floods": (lambda hello, rng: itertools.repeat(bytes(1200), 100_000), "timeout"),
    "knows another version": (
        lambda hello, rng: [long_header(0, bytes(4), b"", hello[6 : 6 + hello[5]]) + b"\x0a" * 4],
        "tls_error",
    ),
}


@pytest.mark.parametrize("behaviour", BAD_SERVERS)
def test_a_bad_server_gives_a_failure_in_time(attempt, behaviour):
    (answer, outcome), rng, hellos = BAD_SERVERS[behaviour], random.Random(1), []

    def step(own):
        if select.select([own], [], [], 0.01)[0]:
            hello, client = own.recvfrom(2000)
            hellos.append(hello)
            for datagram in (
                answer(hello, rng) if len(hellos) < 20 and (len(hellos) < 2 or behaviour != "floods") else ()
            ):
                own.sendto(datagram, client)

    with udp_server(step) as port:
        sample = attempt(cell_of(quic={"initial_rtt": "20ms"}), port=port, timeout_s=0.4)
    assert sample.outcome == outcome, sample.failure
    assert sample.finished_ns - sample.started_ns <= 0.4 * NS_PER_S and len(hellos) < 20
    assert any(b"token" in hello for hello in hellos) == (answer is retry)


def test_a_closed_port_is_an_error_of_connecting(attempt):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as placeholder:
        placeholder.bind(("127.0.0.1", 0))
        # Connected to itself, it keeps the port and takes nothing of others.
        placeholder.connect(address := placeholder.getsockname())
        assert attempt(cell_of(), port=address[1]).outcome == "connect_error"
