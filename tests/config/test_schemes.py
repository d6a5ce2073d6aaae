"""`schemes`, and the rules among the keys that shrink a chain."""

import pytest
from support import ROOT

from pqtestbed import algorithms
from pqtestbed.model import Cell

SIG = "{kind: sig, public_key: 1kB, signature: 5kB, sign: 10ms, verify: 2ms}"
KEM = "{kind: kex, public_key: 800, ciphertext: 768, keygen: 20us, encapsulate: 90kcycles, decapsulate: 0.1Mcycles, clock: 3GHz}"  # noqa: E501
BOTH = f"schemes:\n  mysig: {SIG}\n  mykem: {KEM}\n"
CHAIN = ROOT / "experiments/typical-chain.pem"


def test_a_scheme_stands_wherever_a_name_can(load):
    tls = "tls: {kex: [X25519, X25519-MyKem], sig: mldsa65 > mysig, client_sig: p256_mysig, scts: 1, sct_sig: mysig}"  # noqa: E501
    plain, hybrid = load(BOTH + tls).cells
    assert (plain.columns()["modelled"], hybrid.columns()["modelled"]) == ("mysig", "mykem, mysig")
    assert hybrid.suite.label == "x25519_mykem+mldsa65 > mysig (modelled)"
    assert hybrid.suite.find(hybrid.suite.kex).public_key_bytes == 832
    assert hybrid.suite.schemes[0].times_ns == [20_000, 30_000, 33_333]
    numbers = [each.code_point for each in (*hybrid.suite.modelled, *algorithms.all_algorithms())]
    assert all(numbers.count(each.code_point) == 1 for each in hybrid.suite.modelled)


def test_a_number_is_an_axis_only_of_the_suites_that_use_it(load):
    swept = BOTH.replace("5kB", "{from: 1kB, to: 3kB, step: 1kB}").replace("10ms", "[1ms, 2ms]")
    cells = load(swept + "tls: {sig: [ecdsa-p256, mysig]}").cells
    assert cells[0] == Cell() and len({cell.id for cell in cells}) == 7
    assert [(c.columns()["signature_bytes"], c.columns()["sign_ms"]) for c in cells[1:3]] == [
        (1000, 1),
        (1000, 2),
    ]


def test_a_cells_id_follows_its_schemes_numbers_and_not_its_place(load):
    def only(schemes):
        return load(schemes + "tls: {sig: mysig}").cells[0].id

    assert (
        only(BOTH) == only(f"schemes:\n  other: {KEM}\n  mysig: {SIG}\n") != only(BOTH.replace("2ms", "3ms"))
    )


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("mysig:", "ML-DSA-44:", "2: ML-DSA-44: its name clashes with the built-in mldsa44"),
        ("mykem:", "My_Sig:", "3: My_Sig: its name clashes with the modelled mysig"),
        ("mykem:", "p256_mysig:", "3: p256_mysig: its name clashes with the modelled p256_mysig"),
        ("mysig:", "none:", "2: schemes: none switches a key off"),
        ("mysig:", "a > b:", "2: schemes: a > b can't be a name"),
        (", verify: 2ms", "", "2: mysig: has no verify"),
        ("kind: sig, ", "", "2: kind: mysig needs one kind"),
        ("signature: 5kB", "ciphertext: 5kB", "2: ciphertext: a sig has no use for it"),
        (", clock: 3GHz", "", "3: encapsulate: is in cycles, so the scheme needs a clock"),
        ("2ms", "2ms, clock: 1GHz", "2: clock: has no effect"),
        ("0.1Mcycles", "900Gcycles", "3: decapsulate: takes over 60s"),
        ("5kB", "70kB", "2: signature: 70kB is out of range"),
        ("1kB", "200kB", "2: public_key: mysig does not fit TLS"),
        ("800", "70kB", "3: public_key: mykem does not fit TLS"),
        ("768", "65400", "3: ciphertext: p256_mykem does not fit TLS"),
        ("5kB", "{from: 100, to: 5000, step: 1}", "2: mysig: too many schemes"),
        (SIG, "fast", "2: mysig: needs keys"),
    ],
)
def test_a_bad_scheme_is_refused_by_line(refusal, old, new, said):
    assert refusal(BOTH.replace(old, new) + "tls: {kex: p256_mykem, sig: mysig}").startswith(said)


def test_a_key_that_is_too_large_for_a_leaf_can_be_a_roots(load):
    assert load(BOTH.replace("1kB", "400kB") + "tls: {sig: mysig > mldsa44}").cells


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("tls: {mtc: landmark, scts: 2}", "mtc: a Merkle Tree Certificate has no SCTs"),
        ("tls: {mtc: landmark, sig: ed25519 > ed448 > ed448, intermediates: suppressed}", "mtc: a Merkle"),
        ("tls: {mtc_hashes: 20}", "mtc_hashes: has no effect without `mtc`"),
        ("tls: {mtc: landmark, mtc_cosignatures: 2}", "mtc_cosignatures: has no effect"),
        ("tls: {sct_sig: mldsa44}", "sct_sig: has no effect without SCTs"),
        ("tls: {intermediates: suppressed}", "intermediates: has no effect"),
        ("tls: {compression: zlib, resume: true}", "compression: has no effect"),
        ("tls: {early_data: true}\nworkload: fetch", "early_data: has no effect without `resume: true`"),
        ("tls: {early_data: true, resume: true}", "early_data: 0-RTT needs a request"),
        ("tls: {early_data: true, resume: true, first_share: P-256}\nworkload: fetch", "early_data: a retry"),
        ("tls: {mtc: landmark}\nclient: {command: curl}", "mtc: this steers our client"),
        (
            f"tls: {{mtc: landmark}}\ntarget: {{host: a, port: 1, ca: {CHAIN}}}",
            "mtc: this needs our certificates",
        ),
    ],
)
def test_options_that_contradict_each_other_are_refused_by_line(refusal, keys, said):
    assert refusal(keys).startswith(f"1: {said}")


def test_a_key_is_left_out_of_the_points_that_it_does_not_apply_to(load):
    cells = load("tls: {mtc: [none, landmark, standalone], mtc_cosignatures: 3}").cells
    assert [(cell.suite.mtc_hashes, cell.suite.mtc_cosignatures) for cell in cells] == [
        (0, 0),
        (23, 0),
        (12, 3),
    ]
    assert cells[0] == Cell()
    assert len(load("tls: {scts: [0, 2], sct_sig: [ecdsa-p256, mldsa44]}").cells) == 3
    assert [c.suite.scts for c in load(f"tls: {{like: {CHAIN}, mtc: [none, landmark]}}").cells][1:] == [0]
