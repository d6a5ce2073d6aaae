"""liblwe's speed beside liboqs 0.13, the floor beneath it, and what keeping A saves.

A figure is key generation + encapsulation + decapsulation. All contestants take turns in many short rounds,
and each is given the same low quantile of its times, because other work on the machine can only add to them.
The table is Markdown. Arguments, if any, name the back ends to measure.
"""

import io
import os
import sys
import tempfile
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from native.lwe import builds, peers
from native.lwe.driver import FRODO2016, FRODOKEM
from support.verdicts import exit_by_verdicts, verdict

from pqtestbed import toolchain
from pqtestbed.system import process

ROUNDS, QUANTILE = 100, 0.05
# The -march for liboqs, and how many times as fast as it we should be. Skylake has AVX2 and AES-NI, no more.
TARGETS = {
    "avx512": ("native", {"AES": 2.5, "SHAKE": 1.7}),
    "vaes": ("native", {"AES": 2.5, "SHAKE": 1.7}),
    "avx2": ("skylake", {"AES": 1.3, "SHAKE": 1.7}),
}


def measure(program, backend, scheme, libraries=()):
    # liboqs 0.13 has only the ephemeral form. Our salted one does a little more, and meets the same peer.
    symbols = f"OQS_KEM_{scheme.removeprefix('e').lower().replace('-', '_')}"
    arguments = [program, str(ROUNDS), scheme, symbols, *libraries]
    output = process.run(arguments, doing=f"time {scheme}", env=os.environ | {"LWE_BACKEND": backend})
    return pd.read_csv(io.StringIO(output)).quantile(QUANTILE) / 1000


def ours(times_us):
    return {
        "liblwe": f"{times_us.ours:,.0f}",
        "Floor": f"{times_us.hashes + times_us.products:,.0f}",
        "Hashes": f"{times_us.hashes:,.0f}",
        "Making A": f"{times_us.expansions:,.0f}",
        "Kept A saves": f"{1 - times_us.kept / times_us.ours:.0%}",
    }


def against_liboqs(times_us, expansion, target):
    theirs_us, aes = min((times_us.peer0, "own"), (times_us.peer1, "OpenSSL"))
    ratio = theirs_us / times_us.ours
    return {
        "liboqs": f"{theirs_us:,.0f}",
        "Its AES": aes if expansion == "AES" else "",
        "Ratio": f"{ratio:.2f}",
        "Target": f"{target} {verdict(ratio >= target)}",
    }


def rows(program, backend):
    libraries = []
    if backend in TARGETS:
        march, targets = TARGETS[backend]
        if backend == "vaes" and builds.fastest_backend() == "avx512":
            march = "znver3"  # like for like: this CPU's own build would use AVX-512
        libraries = [peers.liboqs(march), peers.liboqs(march, toolchain.ensure().openssl_prefix)]
    for scheme in FRODOKEM:
        times_us = measure(program, backend, scheme, libraries)
        expansion = scheme.split("-")[-1]
        comparison = against_liboqs(times_us, expansion, targets[expansion]) if libraries else {}
        yield {"Back end": backend, "Scheme": scheme} | ours(times_us) | comparison
    for scheme in FRODO2016:
        yield {"Back end": backend, "Scheme": scheme} | ours(measure(program, backend, scheme))


def markdown(records):
    cells = pd.DataFrame(records).fillna("")
    widths = [max(len(name), *map(len, cells[name])) for name in cells]
    rule = ["-" * (width - 1) + ":" for width in widths]
    return "\n".join(
        f"| {' | '.join(map(str.rjust, line, widths))} |" for line in [cells.columns, rule, *cells.to_numpy()]
    )


def main():
    records = []
    with tempfile.TemporaryDirectory() as directory:
        program = builds.build(Path(directory)).program("speed", "-ldl")
        for backend in sys.argv[1:] or dict.fromkeys([builds.fastest_backend(), *TARGETS]):
            if missing := builds.missing_cpu_features(backend):
                print(f"{backend}: not measured; this CPU lacks {', '.join(missing)}")
            else:
                records += rows(program, backend)
    if records:
        cpu = f"{peers.cpu_field('model name')} (family {peers.cpu_field('cpu family') or 'unknown'})"
        print(f"Microseconds for keygen + encaps + decaps on {cpu}.")
        print("Floor: the serial hashes alone, plus making A and multiplying by it alone.")
        print(f"\n{markdown(records)}")


if __name__ == "__main__":
    main()
    exit_by_verdicts()
