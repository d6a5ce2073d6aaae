"""The provider under the stock `openssl` command: keys, certificates and handshakes."""

import os
import ssl

import pytest

from pqtestbed import algorithms, toolchain


@pytest.mark.parametrize(
    ("kex", "sig"),
    [
        ("p256_efrodo640aes", "p256_falcon512"),
        ("frodo1344shake", "slhdsasha2128f"),
        ("x25519_mlkem512", "rsa3072_mldsa44"),
        pytest.param("p256_sikep434", "picnicl1fs", marks=pytest.mark.exhaustive),
        pytest.param("p256_kyber512_90s", "dilithium2_r2", marks=pytest.mark.exhaustive),
        ("kyber512", "rainbowiacyclic"),  # two versions of liboqs in one process
        ("p256_bcns15", "qteslapi"),
    ],
)
def test_a_verified_handshake_uses_what_was_asked_for(openssl, kex, sig):
    said = openssl.handshake(kex, sig)
    assert "Verification: OK" in said
    assert f"Negotiated TLS1.3 group: {kex}\n" in said
    assert f"Signature type: {sig}\n" in said


def test_a_request_becomes_a_certificate_that_only_its_root_verifies(openssl):
    toolchain.ensure(["falcon512"])
    for root in ("root", "other"):
        openssl.run(
            f"req -x509 -newkey falcon512 -noenc -keyout {root}.key -out {root}.pem -subj /CN=root "
            "-addext basicConstraints=CA:true"
        )
    openssl.run("req -new -newkey p256_mldsa44 -noenc -keyout leaf.key -out leaf.csr -subj /CN=leaf")
    openssl.run("x509 -req -in leaf.csr -CA root.pem -CAkey root.key -out leaf.pem")

    text = openssl.run("x509 -in leaf.pem -noout -text").stdout
    assert "Signature Algorithm: falcon512" in text
    assert "p256_mldsa44 public key (1381 bytes)" in text
    openssl.run("verify -CAfile root.pem leaf.pem")
    assert openssl.run("verify -CAfile other.pem leaf.pem", check=False).returncode != 0

    der = bytearray(ssl.PEM_cert_to_DER_cert((openssl.directory / "leaf.pem").read_text()))
    der[-100] ^= 1
    (openssl.directory / "changed.pem").write_text(ssl.DER_cert_to_PEM_cert(bytes(der)))
    assert "signature failure" in openssl.run("verify -CAfile root.pem changed.pem", check=False).stderr


@pytest.mark.parametrize("sig", ["falcon512", "p256_mldsa44", "rsa3072_falcon512"])
def test_keys_survive_every_format(openssl, sig):
    openssl.make_certificate(sig)
    openssl.run("pkey -in key.pem -outform DER -out key.der")
    assert openssl.run("pkey -in key.der").stdout == (openssl.directory / "key.pem").read_text()
    openssl.run("pkey -in key.pem -pubout -outform DER -out public.der")
    assert (
        openssl.run("pkey -pubin -in public.der").stdout
        == openssl.run("x509 -in cert.pem -pubkey -noout").stdout
    )


def test_each_half_of_a_hybrid_signature_verifies_without_our_provider(openssl):
    """Holds the framing and the classical digest against OpenSSL's own ECDSA and ML-DSA."""
    directory = openssl.directory
    (directory / "message").write_bytes(b"a message")
    openssl.run("genpkey -algorithm p256_mldsa44 -out key.pem")
    openssl.run("pkeyutl -sign -inkey key.pem -in message -out signature")
    openssl.run("pkey -in key.pem -pubout -outform DER -out public.der")
    key = (directory / "public.der").read_bytes()[-1381:]
    signature = (directory / "signature").read_bytes()
    assert key[:4] == (65).to_bytes(4)
    split = 4 + int.from_bytes(signature[:4])

    for keygen, public_key, half, digest in (
        ("EC -pkeyopt group:P-256", key[4:69], signature[4:split], "-digest sha384"),
        ("ML-DSA-44", key[69:], signature[split:], ""),
    ):
        openssl.run(f"genpkey -algorithm {keygen} -outform DER -out unused -outpubkey half.der")
        frame = (directory / "half.der").read_bytes()[: -len(public_key)]
        (directory / "half.der").write_bytes(frame + public_key)
        (directory / "half").write_bytes(half)
        verify = f"pkeyutl -verify -pubin -inkey half.der -rawin {digest} -in message -sigfile half"
        assert "Verified" in openssl.run(verify, OPENSSL_CONF=os.devnull).stdout


def test_a_key_that_should_be_encrypted_is_never_written_in_the_clear(openssl):
    done = openssl.run("genpkey -algorithm p256_mldsa44 -aes256 -pass pass:secret", check=False)
    assert done.returncode != 0
    assert "PRIVATE KEY" not in done.stdout
    assert "writes no encrypted keys" in done.stderr


def test_an_adapter_that_is_not_built_is_named_with_its_remedy(openssl, tmp_path):
    done = openssl.run("genpkey -algorithm falcon512", check=False, PQTESTBED_ADAPTERS=str(tmp_path))
    assert done.returncode != 0
    assert "run `pqtestbed setup falcon512`" in done.stderr


def test_libssl_offers_exactly_what_the_table_calls_fit_for_tls(openssl):
    groups = openssl.run("list -tls-groups -all-tls-groups").stdout.strip().split(":")
    signatures = openssl.run("list -tls-signature-algorithms").stdout.strip().split(":")
    for algorithm in algorithms.all_algorithms():
        offered = groups if algorithm.kind == "kex" else signatures
        assert (algorithm.tls_name in offered) == algorithm.tls, algorithm.name
