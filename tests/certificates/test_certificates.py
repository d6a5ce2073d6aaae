"""Chains have the structure and the weight that the suite asks for."""

import stat
from dataclasses import replace

import pytest

from pqtestbed import certificates
from pqtestbed.algorithms.openssl_names import tls_name
from pqtestbed.certificates import der, leaf_extensions
from pqtestbed.errors import HostError, UnsupportedError
from pqtestbed.model import FIRST_SERVER_ADDRESS, SERVER_NAME, Suite

SCT_FRAME_BYTES = 49


def sizes(credentials):
    return [len(certificate) for certificate in der.read_certificates(credentials.chain)]


def verifies(openssl, credentials, *options):
    trust = ("-trusted", credentials.ca, "-untrusted", credentials.chain)
    return openssl("verify", "-x509_strict", *trust, *options, credentials.chain).status == 0


def test_a_mixed_chain_has_each_algorithm_in_its_place(issue, openssl):
    credentials = issue(Suite(chain=("mldsa65", "ecdsa-p384", "ed25519", "rsa3072")))
    text = openssl("storeutl", "-noout", "-text", credentials.chain).text
    keys = [line.split(": ")[1] for line in text.splitlines() if "Public Key Algorithm" in line]
    signers = [line.split(": ")[1] for line in text.splitlines() if "Signature Algorithm" in line][::2]
    assert keys == ["rsaEncryption", "ED25519", "id-ecPublicKey"]
    assert signers == ["ED25519", "ecdsa-with-SHA384", "ML-DSA-65"]
    assert verifies(openssl, credentials)


def test_the_leaf_carries_the_name_and_the_first_address(issue, openssl):
    credentials = issue(Suite())
    assert verifies(openssl, credentials, "-verify_hostname", SERVER_NAME, "-verify_ip", FIRST_SERVER_ADDRESS)
    assert not verifies(openssl, credentials, "-verify_hostname", "other.test")


def test_a_long_chain_verifies(issue, openssl):
    credentials = issue(Suite(chain=("ed25519",) * 14))
    assert len(sizes(credentials)) == 13
    assert len(set(sizes(credentials)[1:])) == 1
    assert verifies(openssl, credentials)


@pytest.mark.parametrize("algorithm", ["ecdsa-p256", "ecdsa-p384"])
def test_a_chain_weighs_the_same_in_every_run(toolchain, tmp_path, algorithm):
    suite = Suite(chain=(algorithm,) * 3)
    runs = [sizes(certificates.issue_credentials(toolchain, suite, tmp_path / str(run))) for run in range(5)]
    assert runs == [runs[0]] * 5


def test_suites_share_what_they_can(issue):
    plain = issue(Suite())
    assert issue(Suite(kex="P-256", resume=True)) == plain
    padded = issue(Suite(padding_bytes=10))
    assert padded.ca == plain.ca
    assert padded.chain != plain.chain


def test_keys_are_private(issue):
    credentials = issue(Suite(client_chain=("ed25519",)))
    for key in (credentials.key, credentials.client_key):
        assert stat.S_IMODE(key.stat().st_mode) == 0o600
        assert stat.S_IMODE(key.parent.stat().st_mode) == 0o700


@pytest.mark.parametrize("padding", [1, 16, 17, 50, 141, 142, 143, 200, 270, 271, 272, 9000, 65600, 300000])
def test_padding_adds_exactly_that_many_bytes(issue, openssl, padding):
    padded = issue(Suite(padding_bytes=padding))
    assert sum(sizes(padded)) - sum(sizes(issue(Suite()))) == padding
    assert verifies(openssl, padded)


def test_padding_is_refused_only_where_a_length_field_grows(issue):
    (leaf,) = der.read_certificates(issue(Suite()).chain)
    refused = []
    for padding in [*range(1, 600), *range(64900, 65700)]:
        try:
            leaf_extensions.plan_padding(leaf, padding)
        except UnsupportedError:
            refused.append(padding)
    # The lengths of the certificate and of its signed part each grow at 256 and at 65,536.
    assert 2 <= len(refused) <= 4
    for padding in refused:
        for neighbour in (padding - 1, padding + 1):
            assert sizes(issue(Suite(padding_bytes=neighbour))) == [len(leaf) + neighbour]


def test_scts_parse_and_have_signatures_of_the_roots_size(issue, openssl):
    suite = Suite(chain=("mldsa65", "ecdsa-p256", "ecdsa-p256"), scts=2)
    assert (
        openssl("x509", "-text", "-in", issue(suite).chain).text.count("Signed Certificate Timestamp:") == 2
    )
    assert sizes(issue(replace(suite, scts=3)))[0] - sizes(issue(suite))[0] == 3309 + SCT_FRAME_BYTES
    assert sum(sizes(issue(replace(suite, padding_bytes=500)))) - sum(sizes(issue(suite))) == 500


def test_scts_go_on_past_64_kb(issue, openssl):
    credentials = issue(Suite(chain=("mldsa87",), scts=30))
    added = sizes(credentials)[0] - sizes(issue(Suite(chain=("mldsa87",))))[0]
    assert 0 < added - 30 * (4627 + SCT_FRAME_BYTES) < 100
    assert verifies(openssl, credentials)


def test_a_signature_too_large_for_an_sct_is_refused():
    with pytest.raises(UnsupportedError, match="SCT holds a signature of at most 65,486 bytes"):
        leaf_extensions.sct_extensions(1, 70000)


@pytest.mark.parametrize(
    ("suite", "reason"),
    [
        (Suite(padding_bytes=2**24), "a TLS message holds 16,777,215"),
        (Suite(scts=10**9), "a TLS message holds 16,777,215"),
        (Suite(client_chain=("mldsa87",) * 16), "nginx accepts 102,400"),
        (Suite(kex="frodo2016_challenge"), "does not fit TLS"),
        (Suite(chain=("nosuchsig",)), "could not make a key for nosuchsig"),
        (Suite(chain=('a"; include x;\n',)), "as one name"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(issue, suite, reason):
    with pytest.raises(UnsupportedError, match=reason):
        issue(suite)


def test_a_list_of_groups_is_not_one_name():
    with pytest.raises(UnsupportedError, match="as one name"):
        tls_name("X25519:P-256", Suite().find)


def test_a_provider_that_does_not_load_is_not_blamed_on_the_suite(toolchain, tmp_path):
    with pytest.raises(HostError, match=r"could not load the provider .*missing\.so"):
        certificates.issue_credentials(toolchain, Suite(), tmp_path, [str(tmp_path / "missing.so")])
