"""nginx negotiates what each suite asks for, and nothing else."""

import socket
import ssl
from dataclasses import replace

import pytest
from support.loopback import LOOPBACK

from pqtestbed.certificates import der
from pqtestbed.model import SERVER_NAME, Suite

PLAIN = Suite(kex="X25519")
MUTUAL = replace(PLAIN, client_chain=("ecdsa-p256", "ed25519", "mldsa44"))
FULL_FLIGHT = ["ServerHello", "EncryptedExtensions", "Certificate", "CertificateVerify", "Finished"]


def as_client(credentials):
    chain = credentials.client_chain
    return "-cert", chain, "-cert_chain", chain, "-key", credentials.client_key


def test_a_plain_handshake_has_no_ticket_and_no_root(serve, connect):
    _, site = serve(replace(PLAIN, chain=("ecdsa-p256",) * 3))
    talk = connect(site, "-groups", "X25519")
    assert talk.got_page
    assert talk.received == FULL_FLIGHT
    leaf, intermediate = der.read_certificates(site.credentials.chain)
    assert dict(talk.messages("<<<"))["Certificate"] == 8 + (5 + len(leaf)) + (5 + len(intermediate))


def test_each_port_has_its_own_group_and_cipher(serve, connect):
    _, frodo, chacha = serve(
        Suite(kex="p256_frodo640aes"), replace(PLAIN, cipher="TLS_CHACHA20_POLY1305_SHA256")
    )
    talk = connect(frodo, "-groups", "p256_frodo640aes")
    assert talk.got_page
    assert "group: p256_frodo640aes" in talk.text
    assert "Cipher is TLS_AES_256_GCM_SHA384" in talk.text
    assert "Cipher is TLS_CHACHA20_POLY1305_SHA256" in connect(chacha).text
    assert "handshake failure" in connect(frodo, "-groups", "X25519").text
    assert "handshake failure" in connect(chacha, "-ciphersuites", "TLS_AES_256_GCM_SHA384").text
    assert "alert protocol version" in connect(chacha, "-tls1_2").text


def test_another_first_share_gets_a_hello_retry(serve, connect):
    _, site = serve(Suite(kex="X25519MLKEM768", first_share="X25519"))
    talk = connect(site, "-groups", "X25519:X25519MLKEM768")
    assert talk.got_page
    assert talk.received == ["ServerHello", *FULL_FLIGHT]


def test_every_worker_resumes_a_ticket_without_a_certificate(serve, connect, tmp_path):
    _, site = serve(replace(PLAIN, resume=True), workers=3)
    assert connect(site, "-sess_out", tmp_path / "session").received == [*FULL_FLIGHT, "NewSessionTicket"]
    # The kernel picks a worker for each connection: all 16 miss the other two once in 43 million runs.
    for _ in range(16):
        talk = connect(site, "-sess_in", tmp_path / "session")
        assert talk.got_page
        assert "Reused, TLSv1.3" in talk.text
        assert "Certificate" not in talk.received


def test_mutual_tls_answers_the_clients_certificate_with_a_small_record(serve, connect, tmp_path):
    _, site = serve(MUTUAL)
    talk = connect(site, *as_client(site.credentials), "-sess_out", tmp_path / "session")
    assert talk.got_page
    received = dict(talk.messages("<<<"))
    assert received["CertificateRequest"] < 100
    assert received["NewSessionTicket"] < 100
    assert "Reused" not in connect(site, *as_client(site.credentials), "-sess_in", tmp_path / "session").text


def test_mutual_tls_resumes_too(serve, connect, tmp_path):
    _, site = serve(replace(MUTUAL, resume=True))
    connect(site, *as_client(site.credentials), "-sess_out", tmp_path / "session")
    talk = connect(site, "-sess_in", tmp_path / "session")
    assert talk.got_page
    assert talk.received == ["ServerHello", "EncryptedExtensions", "Finished", "NewSessionTicket"]


def test_mutual_tls_refuses_a_missing_or_foreign_certificate(serve, connect, issue):
    nginx, site = serve(MUTUAL, log_handshakes=True)
    anonymous = connect(site)
    assert "alert certificate required" in anonymous.text
    assert "NewSessionTicket" not in anonymous.received
    foreign = connect(site, *as_client(issue(replace(MUTUAL, client_chain=("mldsa44",)))))
    assert "400 The SSL certificate error" in foreign.text
    assert "peer did not return a certificate" in nginx.errors()[0]


@pytest.mark.parametrize("size", [1, 1000, 25_000_000])
def test_a_page_has_its_size_and_ends_the_connection(serve, size):
    _, site = serve(PLAIN, page_sizes=[size])
    context = ssl.create_default_context(cafile=site.credentials.ca)
    with (
        socket.create_connection((LOOPBACK, site.port), timeout=30) as tcp,
        context.wrap_socket(tcp, server_hostname=SERVER_NAME) as tls,
    ):
        tls.sendall(f"GET /{size} HTTP/1.1\r\nHost: {SERVER_NAME}\r\n\r\n".encode())
        head, _, body = tls.makefile("rb").read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200 OK")
    assert f"Content-Length: {size}\r\n".encode() in head
    assert len(body) == size


def test_only_pages_are_served(serve, connect):
    _, site = serve(PLAIN, page_sizes=[10])
    assert "404 Not Found" in connect(site, page="11").text
    assert "404 Not Found" in connect(site, page=f"site{site.port}/key.pem").text
