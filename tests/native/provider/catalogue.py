"""Which algorithms the default tests try. The exhaustive ones try the rest."""

import pytest

from pqtestbed import algorithms

# Each source and kind of hybrid, in schemes that are quick to compile.
SAMPLE = [
    *("P-256", "X25519MLKEM768", "x25519_mlkem512", "x448_mlkem768", "p521_mlkem1024"),
    *("p256_frodo640aes", "p384_efrodo976shake", "frodo2016_challenge", "x25519_frodo2016_recommended"),
    *("p256_hqc128", "x25519_kyber512", "p256_sikep434", "saber", "newhope512cca", "p256_bcns15"),
    *("ecdsa-p256", "rsa2048", "ed25519", "mldsa44", "slhdsasha2128f"),
    *("p256_mldsa44", "rsa3072_mldsa44", "p384_mldsa65", "p521_mldsa87"),
    *("p256_falcon512", "rainbowiacyclic", "p256_qteslapi"),
]


def cases(wanted=lambda _: True):
    return [
        pytest.param(each, id=each.name, marks=[] if each.name in SAMPLE else [pytest.mark.exhaustive])
        for each in filter(wanted, algorithms.all_algorithms())
    ]
