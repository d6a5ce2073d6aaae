"""liblwe's speed beside liboqs 0.13, the floor beneath it, and what keeping A saves.

A figure is key generation + encapsulation + decapsulation. Times are medians over the rounds; a ratio is the
median of the rounds' own ratios, so that a slow spell of the machine cancels.
"""

import io
import os
import sys
import tempfile
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from lwe import builds, peers
from lwe.driver import FRODO2016, FRODOKEM

from pqtestbed import process, toolchain

ROUNDS = 41
# The -march for liboqs, and how many times as fast as it we should be. Skylake has AVX2 and AES-NI, no more.
TARGETS = {
    "avx512": ("native", {"AES": 2.5, "SHAKE": 1.7}),
    "avx2": ("skylake", {"AES": 1.3, "SHAKE": 1.0}),
}


def measure(program, backend, scheme, libraries=()):
    symbols = f"OQS_KEM_{scheme[1:].lower().replace('-', '_')}"
    arguments = [program, str(ROUNDS), scheme, symbols, *libraries]
    output = process.run(arguments, doing=f"time {scheme}", env=os.environ | {"LWE_BACKEND": backend})
    return pd.read_csv(io.StringIO(output))


def microseconds(times_ns):
    return f"{times_ns.median() / 1000:,.0f}"


def ours(scheme, rounds):
    floor = rounds.hashes + rounds.products
    return {
        "scheme": scheme,
        "liblwe": microseconds(rounds.ours),
        "floor": microseconds(floor),
        "hashes": microseconds(rounds.hashes),
        "products": microseconds(rounds.products),
        "making A": microseconds(rounds.expansions),
        "kept A saves": f"{1 - (rounds.kept / rounds.ours).median():.0%}",
    }


def against_liboqs(rounds, target):
    aes, column = min([("own", "peer0"), ("OpenSSL", "peer1")], key=lambda pair: rounds[pair[1]].median())
    ratio = (rounds[column] / rounds.ours).median()
    return {
        "liboqs": microseconds(rounds[column]),
        "its AES": aes,
        "ratio": f"{ratio:.2f}",
        "target": f">= {target}",
        "result": "met" if ratio >= target else "MISSED",
    }


def table(program, backend):
    rows, libraries = [], []
    if backend in TARGETS:
        march, targets = TARGETS[backend]
        libraries = [peers.liboqs(march), peers.liboqs(march, toolchain.ensure().openssl_prefix)]
    # liboqs 0.13 has only the ephemeral form. The salted one adds only a few Keccak calls.
    for scheme in [name for name in FRODOKEM if name.startswith("e")]:
        rounds = measure(program, backend, scheme, libraries)
        rows.append(ours(scheme, rounds))
        if libraries:
            rows[-1] |= against_liboqs(rounds, targets[scheme.split("-")[-1]])
    rows += [ours(scheme, measure(program, backend, scheme)) for scheme in FRODO2016]
    return pd.DataFrame(rows).fillna("").to_string(index=False)


def main():
    print(
        f"liblwe on {peers.cpu_field('model name')}, in microseconds of CPU time for keygen + encaps + decaps"
    )
    print("floor = hashes (serial Keccak calls alone) + products (making A and multiplying by it, alone)")
    with tempfile.TemporaryDirectory() as directory:
        program = builds.build(Path(directory)).program("speed", "-ldl")
        for backend in sys.argv[1:] or dict.fromkeys([builds.fastest_backend(), *TARGETS]):
            if missing := builds.missing_cpu_features(backend):
                print(f"\n{backend}: not measured; this CPU lacks {', '.join(missing)}")
            else:
                print(f"\n{backend}\n{table(program, backend)}", flush=True)


if __name__ == "__main__":
    main()
