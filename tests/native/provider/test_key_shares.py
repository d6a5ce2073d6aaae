"""Hellos written by hand: the layout of a hybrid on the wire, and what a bad share gets."""

import hashlib
import hmac
import os
import socket

import pytest
from support.loopback import LOOPBACK

from pqtestbed import algorithms
from pqtestbed.system import process

ALERT, HANDSHAKE = 21, 22
FATAL, ILLEGAL_PARAMETER = 2, 47
AES_128_GCM_SHA256 = b"\x13\x01"
P256_GENERATOR = bytes.fromhex(
    "046b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c296"
    "4fe342e2fe1a7f9b8ee7eb4a7c0f9e162bce33576b315ececbb6406837bf51f5"
)
BAD_POINTS = {
    "off the curve": P256_GENERATOR[:-1] + b"\x00",
    "all zero": bytes(65),
    "hybrid form": b"\x07" + P256_GENERATOR[1:],
    "compressed": b"\x03" + P256_GENERATOR[1:],
}


def vector(content, length_bytes=2):
    return len(content).to_bytes(length_bytes) + content


def extension(number, content):
    return number.to_bytes(2) + vector(content)


def record(message):
    return bytes([HANDSHAKE, 3, 3]) + vector(message)


def client_hello(kex, share):
    group = algorithms.find(kex).code_point.to_bytes(2)
    extensions = (
        extension(43, vector(b"\x03\x04", 1))  # supported_versions
        + extension(10, vector(group))  # supported_groups
        + extension(13, vector(b"\x04\x03"))  # signature_algorithms
        + extension(51, vector(group + vector(share)))  # key_share
    )
    body = (
        b"\x03\x03" + os.urandom(32) + b"\x00" + vector(AES_128_GCM_SHA256) + b"\x01\x00" + vector(extensions)
    )
    return b"\x01" + vector(body, 3)


def server_hello(hello, kex, share):
    session_id = hello[38 : 39 + hello[38]]
    group = algorithms.find(kex).code_point.to_bytes(2)
    extensions = extension(43, b"\x03\x04") + extension(51, group + vector(share))
    return b"\x02" + vector(
        b"\x03\x03" + os.urandom(32) + session_id + AES_128_GCM_SHA256 + b"\x00" + vector(extensions), 3
    )


def read_record(stream):
    header = stream.read(5)
    return (header[0], stream.read(int.from_bytes(header[3:]))) if header else (None, b"")


def servers_answer(port, hello):
    with (
        socket.create_connection((LOOPBACK, port), timeout=60) as connection,
        connection.makefile("rb") as stream,
    ):
        connection.sendall(record(hello))
        return read_record(stream)


def clients_answer(openssl, kex, share):
    """The first record that s_client sends after a ServerHello with `share`, and then silence."""
    with socket.create_server((LOOPBACK, 0)) as listener:
        listener.settimeout(60)
        client = openssl.start(f"s_client -connect {LOOPBACK}:{listener.getsockname()[1]} -groups {kex}")
        try:
            with listener.accept()[0] as connection, connection.makefile("rb") as stream:
                connection.settimeout(60)
                connection.sendall(record(server_hello(read_record(stream)[1], kex, share)))
                connection.shutdown(socket.SHUT_WR)
                answer = read_record(stream)
            return answer, client.stdout.read()
        finally:
            process.stop(client)


def bad_shares(post_quantum_bytes):
    good = P256_GENERATOR + bytes(post_quantum_bytes)
    lengths = {
        "short": good[:-1],
        "long": good + b"\x00",
        "classical only": P256_GENERATOR,
        "one byte": b"\x04",
    }
    return good, lengths | {fault: point + good[65:] for fault, point in BAD_POINTS.items()}


def test_a_server_answers_a_bad_share_with_an_alert_and_carries_on(openssl):
    good, bad = bad_shares(9616)
    with openssl.serve("p256_efrodo640aes") as port:
        for fault, share in bad.items():
            answer = servers_answer(port, client_hello("p256_efrodo640aes", share))
            assert answer == (ALERT, bytes([FATAL, ILLEGAL_PARAMETER])), fault
        assert servers_answer(port, client_hello("p256_efrodo640aes", good))[0] == HANDSHAKE


@pytest.mark.parametrize(
    ("kex", "good", "bad"),
    [
        ("frodo640aes", bytes(9616), bytes(9615)),
        ("x25519_kyber512", b"\x09" + bytes(831), bytes(832)),  # a point of low order
        (
            "p256_mlkem512",
            P256_GENERATOR + bytes(800),
            P256_GENERATOR + b"\xff" * 800,
        ),  # coefficients above q
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_kinds_of_bad_share_get_an_alert(openssl, kex, good, bad):
    with openssl.serve(kex) as port:
        assert servers_answer(port, client_hello(kex, bad))[0] == ALERT
        assert servers_answer(port, client_hello(kex, good))[0] == HANDSHAKE


def test_a_client_answers_a_bad_share_with_an_alert(openssl):
    good, bad = bad_shares(9720)
    assert "p256_efrodo640aes: " not in clients_answer(openssl, "p256_efrodo640aes", good)[1]
    for fault, share in bad.items():
        (kind, alert), said = clients_answer(openssl, "p256_efrodo640aes", share)
        assert (kind, alert[0]) == (ALERT, FATAL), fault
        reason = "decapsulation failed" if fault in BAD_POINTS else "the ciphertext has the wrong length"
        assert f"p256_efrodo640aes: {reason}" in said, fault


def expand_label(secret, label, transcript):
    info = (32).to_bytes(2) + vector(b"tls13 " + label, 1) + vector(hashlib.sha256(transcript).digest(), 1)
    return hmac.digest(secret, info + b"\x01", "sha256")


def server_handshake_secret(shared_secret, transcript):
    """RFC 8446, section 7.1."""
    early = hmac.digest(bytes(32), bytes(32), "sha256")
    handshake = hmac.digest(expand_label(early, b"derived", b""), shared_secret, "sha256")
    return expand_label(handshake, b"s hs traffic", transcript)


@pytest.mark.parametrize(
    ("kex", "keygen", "point_bytes", "order"),
    [("p256_mlkem512", "EC -pkeyopt group:P-256", 65, 1), ("x25519_mlkem512", "X25519", 32, -1)],
)
def test_a_hybrid_agrees_with_its_halves_used_without_our_provider(openssl, kex, keygen, point_bytes, order):
    def stock(line, result):
        openssl.run(line, OPENSSL_CONF=os.devnull)
        return (openssl.directory / result).read_bytes()

    curve = stock(f"genpkey -algorithm {keygen} -outform DER -out curve -outpubkey public", "public")
    lattice = stock("genpkey -algorithm ML-KEM-512 -outform DER -out lattice -outpubkey public", "public")
    hello = client_hello(kex, b"".join([curve[-point_bytes:], lattice[-800:]][::order]))
    with openssl.serve(kex) as port:
        _, answer = servers_answer(port, hello)

    share = answer[-(point_bytes + 768) :]  # OpenSSL sends the key_share extension last
    point, ciphertext = (
        (share[:point_bytes], share[point_bytes:]) if order == 1 else (share[768:], share[:768])
    )
    (openssl.directory / "peer").write_bytes(curve[:-point_bytes] + point)
    (openssl.directory / "ciphertext").write_bytes(ciphertext)
    halves = [
        stock("pkeyutl -derive -inkey curve -peerkey peer -peerform DER -out secret", "secret"),
        stock("pkeyutl -decap -inkey lattice -in ciphertext -secret secret", "secret"),
    ]
    expected = server_handshake_secret(b"".join(halves[::order]), hello + answer)
    assert expected.hex() in (openssl.directory / "keys").read_text()
