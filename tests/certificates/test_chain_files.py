"""However a chain was saved, the same certificates are read, and damage is never passed over."""

import base64
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs7, pkcs12
from support import ROOT
from support.site_chains import DER, PEM, encoded, make_site

from pqtestbed.certificates import site_chain
from pqtestbed.errors import InputError

FILES = Path(__file__).parent / "chains"
SITE, STRANGER = make_site(), make_site()
LEAF, ISSUER = (encoded([each]) for each in SITE.sent)
PLAIN, PLAIN_DER = encoded(SITE.sent), encoded(SITE.sent, DER)
# As `openssl x509 -addtrust serverAuth` appends it.
TRUST = bytes.fromhex("300c300a06082b06010505070301")
STAPLE = b"OCSP response: \n%s\nOCSP Response Data:\n%s%s\n" % (
    b"=" * 38,
    encoded([STRANGER.root]),
    b"=" * 38,
)


def block(label, content):
    return b"-----BEGIN %s-----\n%s-----END %s-----\n" % (label, base64.encodebytes(content), label)


def s_client(shown=(LEAF, ISSUER), under_server_certificate=b""):
    listing = b"".join(b" %d s:CN = example\n   i:C = US\n%s" % each for each in enumerate(shown))
    return b"---\nCertificate chain\n%s---\nServer certificate\n%s---\n" % (listing, under_server_certificate)


def read(folder, content):
    (folder / "site").write_bytes(content)
    return site_chain.read_imitated(folder / "site")


FORMS = {
    "reversed": ISSUER + LEAF,
    "DER": PLAIN_DER,
    "DER with a line's end": PLAIN_DER + b"\r\n",
    "DER, then PEM": encoded(SITE.sent[:1], DER) + ISSUER,
    "PKCS 7": pkcs7.serialize_certificates(SITE.sent, PEM),
    "PKCS 7 in DER": pkcs7.serialize_certificates(SITE.sent, DER),
    "PKCS 7 as Windows labels it": block(b"CERTIFICATE", pkcs7.serialize_certificates(SITE.sent, DER)),
    "a leaf, then CMS": LEAF + block(b"CMS", pkcs7.serialize_certificates(SITE.sent[1:], DER)),
    "PKCS 12": pkcs12.serialize_key_and_certificates(
        None, SITE.key, SITE.sent[0], SITE.sent[1:], serialization.NoEncryption()
    ),
    "trusted": LEAF + block(b"TRUSTED CERTIFICATE", encoded(SITE.sent[1:], DER) + TRUST),
    "the old label": LEAF + ISSUER.replace(b"CERTIFICATE", b"X509 CERTIFICATE"),
    "s_client": s_client(),
    "s_client with the leaf again": s_client(under_server_certificate=LEAF),
    "s_client -status": STAPLE + s_client(),
    "s_client -trace": b"CONNECTED(00000003)\nReceived TLS Record\n" + PLAIN + s_client(),
    "s_client -prexit": s_client() * 2,
    "s_client, completed by hand": s_client((b"", b""), LEAF) + ISSUER,
    "s_client in PowerShell": s_client(under_server_certificate=LEAF).decode().encode("utf-16"),
    "UTF-16, big end first": PLAIN.decode().encode("utf-16-be"),
    "CRLF and a mark": b"\xef\xbb\xbf" + PLAIN.replace(b"\n", b"\r\n"),
    "CR": PLAIN.replace(b"\n", b"\r"),
    "indented": PLAIN.replace(b"\n", b" \n\t"),
    "no line between": LEAF.strip() + ISSUER,
    "among control characters": b"\x1b[0m\xe9\n" + PLAIN + b"\0\x1a",
    "one commented out": PLAIN + b"".join(b"# " + line for line in encoded([SITE.root]).splitlines(True)),
}


@pytest.mark.parametrize("form", FORMS)
def test_however_it_was_saved_it_is_the_same_chain(tmp_path, form):
    site = read(tmp_path, FORMS[form])
    assert list(site.sent) == SITE.sent
    assert read(tmp_path, site_chain.to_pem(site_chain.read_certificates(site.file))) == site


@pytest.mark.parametrize("name", ["der.p7b", "pem.p7b", "trailing-nul.pem"])
def test_files_that_openssl_wrote(name):
    assert (
        site_chain.read_imitated(FILES / name).describe() == "2 certificates, 757 bytes (377 + 380), 0 SCTs"
    )


def test_a_plain_chain_keeps_the_digest_that_stored_runs_have():
    assert site_chain.read_imitated(ROOT / "experiments/typical-chain.pem").digest == "3f63e506cf69"


SECOND_LINE = LEAF.count(b"\n") + 1
DAMAGED = {
    "no end": (PLAIN[:-30], f"site:{SECOND_LINE}: .* its start or its end is missing"),
    "no start": (LEAF + ISSUER[28:], "its start or its end is missing"),
    "no end in the middle": (LEAF[:-26] + ISSUER, "site:1: .* its start or its end is missing"),
    "a line lost": (LEAF + ISSUER[:93] + ISSUER[158:], f"site:{SECOND_LINE}: .* cut short"),
    "quoted": (LEAF + ISSUER.replace(b"\n", b"\n> "), f"site:{SECOND_LINE}: .* not in base64"),
    "DER cut short": (PLAIN_DER[:-1], "cut short"),
    "PEM, then DER": (LEAF + encoded(SITE.sent[1:], DER), "is no certificate, or a damaged one"),
    "no -showcerts": (s_client((b"", b""), LEAF), "lists 2 certificates and holds 1; .* -showcerts"),
    "PKCS 12 with a password": (
        pkcs12.serialize_key_and_certificates(
            None, SITE.key, SITE.sent[0], None, serialization.BestAvailableEncryption(b"secret")
        ),
        "openssl pkcs12 -nokeys",
    ),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_certificate_that_cannot_be_read_is_not_left_out(tmp_path, damage):
    content, message = DAMAGED[damage]
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
