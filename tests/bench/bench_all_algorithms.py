"""What loading every algorithm costs a P-256 handshake between s_timer and nginx.

In one pair, both sides have an empty provider in place of ours. The other has ours with its whole table,
and has used a scheme of each source, so that their code is loaded too. They take turns on one CPU, over
loopback, where there is no network time to hide a difference.
"""

import contextlib
import dataclasses
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from provider.stand import stand
from support import ROOT

from pqtestbed import algorithms, toolchain
from pqtestbed.model import Suite

TARGET_PCT = 5.0
WARM_UP, ROUNDS = 200, 4000
P256 = Suite("P-256")
ONE_OF_EACH_SOURCE = [
    Suite("p256_frodo640aes", ("p256_mldsa44",)),
    Suite("kyber512", ("dilithium2_r2",)),
    Suite("newhope2016", ("qteslapi",)),
]


def with_empty_provider(tools, prefix):
    """s_timer has the provider built in, so it is compiled again, with the product's optimisation."""
    bare = dataclasses.replace(tools, prefix=prefix, provider=prefix / "empty.so")
    bare.program("s_timer").parent.mkdir()
    openssl = tools.openssl_prefix
    compile_with_it = ["cc", "-O3", f"-I{openssl}/include", Path(__file__).with_name("empty_provider.c")]
    subprocess.run([*compile_with_it, "-shared", "-fPIC", "-o", bare.provider], check=True)
    timer = [
        *("-D_GNU_SOURCE", "-Dpqtestbed_provider_init=OSSL_provider_init", f"-I{ROOT}/native/provider"),
        *sorted(ROOT.glob("clients/s_timer/*.c")),
        *(f"-L{openssl}/lib", f"-Wl,-rpath,{openssl}/lib", "-lssl", "-lcrypto", "-lm"),
    ]
    subprocess.run([*compile_with_it, *timer, "-o", bare.program("s_timer")], check=True)
    return bare


def handshake_us(attempt, suite):
    row = attempt(suite)
    if row.outcome != "ok":
        sys.exit(f"{suite.label}: {row.failure}")
    return (row.handshake_ns - row.started_ns) / 1000


def main():
    tools = toolchain.ensure({name for suite in ONE_OF_EACH_SOURCE for name in suite.algorithms})
    cpus = {max(os.sched_getaffinity(0))}
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bare = with_empty_provider(tools, directory)
        plain = stack.enter_context(stand(bare, [P256], directory / "plain", cpus=cpus))
        loaded = stack.enter_context(stand(tools, [P256, *ONE_OF_EACH_SOURCE], directory / "all", cpus=cpus))
        for suite in ONE_OF_EACH_SOURCE:
            handshake_us(loaded, suite)
        pairs = [(handshake_us(plain, P256), handshake_us(loaded, P256)) for _ in range(WARM_UP + ROUNDS)]

    plain_us, loaded_us = map(statistics.median, zip(*pairs[WARM_UP:], strict=True))
    slower_pct = 100 * (loaded_us / plain_us - 1)
    added = sum(algorithm.needs_provider for algorithm in algorithms.all_algorithms())
    print(f"P-256 handshake, median of {ROUNDS}")
    print(f"{'OpenSSL alone':32}{plain_us:7.0f} us")
    print(f"{f'with our {added} algorithms':32}{loaded_us:7.0f} us")
    verdict = "met" if slower_pct <= TARGET_PCT else "MISSED"
    print(f"{'slower by':32}{slower_pct:7.1f} %   target {TARGET_PCT:.0f} %  {verdict}")


if __name__ == "__main__":
    main()
