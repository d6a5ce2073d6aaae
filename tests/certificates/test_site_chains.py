"""A real site's chain: imitated by `like`, or served by `certificate`."""

import itertools
import os
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding
from support import pqtestbed
from support.site_chains import DER, encoded, make_site

from pqtestbed.certificates import der
from pqtestbed.config import load_experiment
from pqtestbed.errors import InputError
from pqtestbed.model import Suite

RSA, P256, P384 = "rsa2048", "ecdsa-p256", "ecdsa-p384"
SITE = make_site()
SHAPES = [((RSA, RSA, RSA), 1), ((P384, P384, P256, P256), 100), (("rsa3072", P384, RSA, P256, RSA), 7)]
MATRIX = itertools.product((RSA, P256), (RSA, P384), (1, 2, 3), (1, 10, 100))


def cell_of(**tls):
    return load_experiment({"tls": tls}).cells[0]


def like(folder, content, **tls):
    (folder / "site").write_bytes(content)
    return cell_of(like=str(folder / "site"), **tls)


def twin_of(issue, openssl, cell):
    credentials = issue(cell.suite)
    trust = ("-trusted", credentials.ca, "-untrusted", credentials.chain, "-purpose", "sslserver")
    verified = openssl("verify", *trust, "-verify_hostname", cell.suite.server_name, credentials.chain)
    assert verified.status == 0, verified.text
    return x509.load_pem_x509_certificates(credentials.chain.read_bytes())


@pytest.mark.parametrize(
    ("algorithms", "names"),
    [
        *SHAPES,
        *(
            pytest.param((*[authority] * (1 + count), leaf), names, marks=pytest.mark.exhaustive)
            for leaf, authority, count, names in MATRIX
        ),
    ],
)
def test_a_twin_in_the_same_algorithms_differs_only_in_keys_and_dates(
    tmp_path, issue, openssl, algorithms, names
):
    site = make_site(algorithms, names)
    cell = like(tmp_path, encoded(site.sent))
    assert (cell.suite.chain, cell.suite.scts) == (algorithms, 2)
    for ours, theirs in zip(twin_of(issue, openssl, cell), site.sent, strict=True):
        assert len(encoded([ours], DER)) == pytest.approx(len(encoded([theirs], DER)), rel=0.01)
        assert (ours.subject, ours.issuer) == (theirs.subject, theirs.issuer)
        assert [(e.oid, e.critical, e.value.public_bytes()) for e in ours.extensions] == [
            (e.oid, e.critical, e.value.public_bytes()) for e in theirs.extensions
        ]
        assert ours.public_key() != theirs.public_key()


def test_a_chain_signed_with_pss_keeps_its_size(tmp_path, issue, openssl):
    site = make_site((RSA,) * 3, rsa_padding=padding.PSS(padding.MGF1(hashes.SHA256()), 32))
    twin = twin_of(issue, openssl, like(tmp_path, encoded(site.sent)))
    assert len(encoded(twin, DER)) == pytest.approx(len(encoded(site.sent, DER)), rel=0.01)


def test_one_algorithm_moves_keys_signatures_and_scts(tmp_path, issue, openssl):
    cell = like(tmp_path, encoded(SITE.sent), sig="mldsa44", padding=100)
    assert cell.suite.sig == "mldsa44 > mldsa44 > mldsa44"
    grown = len(encoded(twin_of(issue, openssl, cell), DER)) - len(encoded(SITE.sent, DER))
    assert grown == pytest.approx(2 * (1312 - 65) + (2420 - 103) + 3 * (2420 - 71) + 100, abs=20)


@pytest.mark.parametrize(
    ("content", "tls", "message"),
    [
        (b"not one\n", {}, "site: holds no certificate"),
        (b"\x30\x82\x01\x00" + bytes(20), {}, "site: is no certificate, or a damaged one"),
        (encoded(SITE.sent)[:-200], {}, r"site:\d+: is no certificate, or a damaged one"),
        (encoded([SITE.root]), {}, "holds only a self-signed certificate"),
        (encoded([SITE.sent[0], make_site(names=1).sent[0]]), {}, "is not one chain"),
        (encoded(SITE.sent), {"sig": "mldsa65 > mldsa44"}, "has 3 certificates with its root, and sig has 2"),
        (
            encoded(make_site(("rsa1024", P256, P256)).sent),
            {},
            "the key of its root is in none of our algorithms",
        ),
    ],
    ids=range(7),
)
def test_what_cannot_be_imitated_is_refused(tmp_path, content, tls, message):
    with pytest.raises(InputError, match=message):
        like(tmp_path, content, **tls)


def test_a_served_chain_is_the_users_and_no_key_comes_along_with_it(tmp_path, issue):
    files = SITE.files(tmp_path)
    Path(files["chain"]).write_bytes(Path(files["key"]).read_bytes() + encoded(SITE.sent))
    suite = cell_of(certificate=files | {"key": files["chain"]}).suite
    assert (suite.chain, suite.server_name) == ((P384, P256, P256), "www.example.com")
    chain = issue(suite).chain
    assert b"".join(der.read_certificates(chain)) == encoded(SITE.sent, DER)
    assert "PRIVATE" not in chain.read_text()


def test_a_post_quantum_chain_is_served_too_and_its_key_is_checked(issue):
    own, other = (issue(Suite(chain=("mldsa65", "mldsa44"), scts=count)) for count in (0, 1))
    files = {"chain": own.chain, "key": own.key, "ca": own.ca}
    assert cell_of(certificate=files).suite.sig == "mldsa65 > mldsa44"
    with pytest.raises(InputError, match="is not the key of"):
        cell_of(certificate=files | {"key": other.key})


def spoiled(folder):
    own, other = SITE.files(folder / "own"), make_site().files(folder / "other")
    (folder / "reversed.pem").write_bytes(encoded(SITE.sent[::-1]))
    return {
        "other/key.pem: is not the key of 'CN=*.example.com'": own | {"key": other["key"]},
        "old/chain.pem: 'CN=*.example.com' expired on": make_site(days_left=-1).files(folder / "old"),
        "locked/key.pem: the key is encrypted": SITE.files(folder / "locked", b"secret"),
        "own/key.pem: holds no certificate, but a PRIVATE KEY": own | {"chain": own["key"]},
        "own/chain.pem: holds no private key": own | {"key": own["chain"]},
        "other/ca.pem: holds no root for": own | {"ca": other["ca"]},
        "reversed.pem: is served as it is": own | {"chain": str(folder / "reversed.pem")},
        "certificate: has no ca": {"chain": own["chain"], "key": own["key"]},
    }


def test_bad_files_are_refused_by_name(tmp_path):
    for message, files in spoiled(tmp_path).items():
        with pytest.raises(InputError) as refusal:
            cell_of(certificate=files)
        assert message in str(refusal.value)
    with pytest.raises(InputError, match="sig: can't change a certificate"):
        cell_of(certificate=SITE.files(tmp_path), sig="mldsa44")


def test_that_comes_before_anything_is_built(tmp_path):
    SITE.files(tmp_path, b"secret")
    (tmp_path / "a.yaml").write_text("tls:\n  certificate: {chain: chain.pem, key: key.pem, ca: ca.pem}\n")
    done = pqtestbed(
        "run", "a.yaml", cwd=tmp_path, env=os.environ | {"PQTESTBED_CACHE": str(tmp_path / "cache")}
    )
    assert done.returncode == 2 and "a.yaml:2: certificate:" in done.stderr
    assert not (tmp_path / "cache").exists() and not (tmp_path / "results").exists()
