"""A twin sends what the server sends: its path, found by signatures, and whatever comes beside that."""

import itertools
import re
from pathlib import Path

import pytest
from cryptography import x509
from support import ROOT, pqtestbed
from support.site_chains import DER, Party, encoded, make_site

from pqtestbed.certificates import der, site_chain
from pqtestbed.config import load_experiment
from pqtestbed.errors import InputError

FILES = Path(__file__).parent / "chains"
P256, P384 = "ecdsa-p256", "ecdsa-p384"
HOST, ISSUER, NEW_ROOT = Party.new("site.example"), Party.new("Issuer"), Party.new("New Root", P384)
OLD_ROOT, NAMESAKE = Party.new("Old Root", "rsa2048"), Party.new("Issuer")
LEAF, MIDDLE, TOP = ISSUER.signs(HOST, False), NEW_ROOT.signs(ISSUER), NEW_ROOT.signs(NEW_ROOT)
CROSS = OLD_ROOT.signs(NEW_ROOT)
# Each with the length of its path.
CHAINS = {
    "a root": ([LEAF, MIDDLE, TOP], 2),
    "repeats": ([LEAF, LEAF, MIDDLE, MIDDLE], 2),
    "a root and its cross-signed copy": ([LEAF, MIDDLE, TOP, CROSS], 3),
    "an issuer under two roots": ([LEAF, MIDDLE, OLD_ROOT.signs(ISSUER)], 2),
    "roots that signed each other": ([LEAF, MIDDLE, CROSS, NEW_ROOT.signs(OLD_ROOT)], 3),
    "a namesake that did not sign": ([LEAF, OLD_ROOT.signs(NAMESAKE), MIDDLE], 2),
    "a private authority's lone leaf": ([LEAF], 1),
    "a self-signed leaf": ([HOST.signs(HOST)], 1),
}


def suite_like(path, **tls):
    return load_experiment({"tls": {"like": str(path), **tls}}).cells[0].suite


def saved(folder, certificates):
    (folder / "site.pem").write_bytes(encoded(certificates))
    return folder / "site.pem"


def sizes(chain):
    return [len(each) for each in der.read_certificates(chain)]


def verified_sizes(issue, openssl, suite):
    files = issue(suite)
    trust = ("-trusted", files.ca, "-untrusted", files.chain, "-verify_hostname", suite.server_name)
    assert (done := openssl("verify", *trust, files.chain)).status == 0, done.text
    return sizes(files.chain)


@pytest.mark.parametrize("shape", CHAINS)
def test_the_twin_has_every_certificate_at_its_size(tmp_path, issue, openssl, shape):
    sent, length = CHAINS[shape]
    site = site_chain.read_imitated(saved(tmp_path, sent))
    assert len(site.path) == length and len(site.sent) == len(sent)
    # Our ECDSA signatures have their full length, which another may fall short of by a few bytes.
    theirs = [len(encoded([each], DER)) for each in site.sent]
    assert verified_sizes(issue, openssl, suite_like(site.file)) == pytest.approx(theirs, abs=4)
    moved = verified_sizes(issue, openssl, suite_like(site.file, sig="mldsa44", scts=0))
    assert len(moved) == len(sent) and min(moved) > 1312 + 2420


@pytest.mark.parametrize("shape", CHAINS)
def test_order_changes_nothing(tmp_path, shape):
    sites = [
        site_chain.read_imitated(saved(tmp_path, each)) for each in itertools.permutations(CHAINS[shape][0])
    ]
    assert sites == sites[:1] * len(sites)


def test_each_of_these_is_a_cell_of_its_own(tmp_path):
    chains = [[LEAF, MIDDLE], *(sent for sent, _ in CHAINS.values())]
    assert len({suite_like(saved(tmp_path, sent)) for sent in chains}) == len(chains)


def test_the_signature_tells_namesakes_apart(tmp_path):
    for namesake in (NAMESAKE, Party.new("Issuer", "rsa2048")):
        wrong = OLD_ROOT.signs(namesake)
        assert site_chain.read_imitated(saved(tmp_path, [LEAF, wrong, MIDDLE, CROSS])).path == [
            LEAF,
            MIDDLE,
            CROSS,
        ]
        with pytest.raises(InputError, match=r"lacks the intermediate that signed 'CN=site\.example'"):
            suite_like(saved(tmp_path, [LEAF, wrong]))


def test_an_authority_that_signed_its_own_new_key_is_no_root(tmp_path):
    sent = [LEAF, NAMESAKE.signs(ISSUER), NEW_ROOT.signs(NAMESAKE)]
    assert site_chain.read_imitated(saved(tmp_path, sent[::-1])).path == sent


def test_certificates_that_share_a_key_still_do_so_that_they_compress_alike(tmp_path, issue):
    chain = issue(suite_like(saved(tmp_path, [LEAF, MIDDLE, TOP, CROSS]))).chain
    *_, cross, top = x509.load_pem_x509_certificates(chain.read_bytes())
    assert cross.public_key() == top.public_key() != TOP.public_key()


def test_mitigations_and_padding_act_on_the_whole_chain(tmp_path, issue):
    path = saved(tmp_path, [LEAF, LEAF, MIDDLE, TOP])
    whole = sizes(issue(suite_like(path)).chain)
    assert sum(sizes(issue(suite_like(path, padding=100)).chain)) == sum(whole) + 100
    assert sizes(issue(suite_like(path, intermediates="suppressed")).chain) == whole[:1]
    assert len(sizes(issue(suite_like(path, mtc="landmark")).chain)) == 1


def test_a_root_that_is_sent_is_in_the_twin(issue, openssl):
    path = FILES / "root-sent.pem"
    assert verified_sizes(issue, openssl, suite_like(path)) == sizes(path)


def test_a_leaf_that_names_no_host_gets_our_name_and_keeps_its_size(issue, openssl):
    assert verified_sizes(issue, openssl, suite_like(FILES / "no-host.pem")) == [5482]


@pytest.mark.parametrize(
    "tls", [{}, {"sig": "mldsa44"}, {"mtc": "landmark"}, {"intermediates": "suppressed"}]
)
def test_a_public_leaf_needs_its_intermediate(tls):
    with pytest.raises(InputError, match=r"leaf-only.pem: lacks the intermediate .* -showcerts"):
        suite_like(FILES / "leaf-only.pem", **tls)


def test_an_issuers_url_shows_that_too_unless_the_root_itself_signed(tmp_path):
    site = make_site((P256, P256), scts=0)
    with pytest.raises(InputError, match="lacks the intermediate"):
        suite_like(saved(tmp_path, site.sent))
    assert suite_like(saved(tmp_path, [*site.sent, site.root])).chain == (P256,)


def test_an_intermediate_is_not_taken_for_the_leaf(tmp_path):
    with pytest.raises(InputError, match="holds only certificates of an authority"):
        suite_like(saved(tmp_path, [MIDDLE, CROSS]))


def test_a_served_chain_has_the_algorithms_of_its_path(tmp_path, issue):
    site = make_site()
    files = site.files(tmp_path)
    Path(files["chain"]).write_bytes(sent := encoded([site.sent[0], CROSS, *site.sent, site.root]))
    suite = load_experiment({"tls": {"certificate": files}}).cells[0].suite
    assert (suite.chain, issue(suite).chain.read_bytes()) == ((P384, P256, P256), sent)


def test_a_key_for_rsa_pss_alone_is_refused_with_its_cause(tmp_path, openssl):
    chain, key = tmp_path / "chain.pem", tmp_path / "key.pem"
    openssl(
        "req", "-x509", "-newkey", "rsa-pss", "-noenc", "-subj", "/CN=a.test", "-keyout", key, "-out", chain
    )
    with pytest.raises(InputError, match="is for RSA-PSS alone"):
        load_experiment({"tls": {"certificate": {"chain": chain, "key": key, "ca": chain}}})


def test_the_line_counts_what_could_be_left_out(tmp_path):
    stray = OLD_ROOT.signs(NAMESAKE)
    line = site_chain.read_imitated(saved(tmp_path, [LEAF, MIDDLE, MIDDLE, MIDDLE, stray])).describe()
    assert f"leaving out the 2 repeats would save {2 * len(encoded([MIDDLE], DER))} bytes" in line
    assert f"leaving out the unused certificate would save {len(encoded([stray], DER))} bytes" in line


def test_a_dry_run_says_once_what_it_read_of_each_file(tmp_path):
    paths = FILES / "root-sent.pem", ROOT / "experiments/typical-chain.pem"
    (tmp_path / "a.yaml").write_text(f"tls:\n  like: [{paths[0]}, {paths[1]}]\n  sig: [mldsa44, mldsa65]\n")
    done = pqtestbed("run", "a.yaml", "--dry-run", cwd=tmp_path)
    assert re.findall(r"\.pem: read (.*)", done.stderr) == [
        "2 certificates, 11,006 bytes (5,507 + 5,499), 0 SCTs; leaving out the root would save 5,499 bytes",
        "3 certificates, 4,025 bytes (1,457 + 1,284 + 1,284), 2 SCTs",
    ]
