"""What loading every algorithm costs a P-256 handshake between s_timer and nginx.

In one pair, both sides have an empty provider in place of ours. The other has ours with its whole table,
and has used a scheme of each source, so that their code is loaded too. They take turns on one CPU, over
loopback, where there is no network time to hide a difference. Two starts of the same programs can differ
by 5 %, so both pairs are started many times.
"""

import dataclasses
import math
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from support import ROOT
from support.loopback_tls import loopback_tls
from support.verdicts import exit_by_verdicts, verdict

from pqtestbed import algorithms, toolchain
from pqtestbed.model import Suite

TARGET_PCT = 5.0
STARTS, WARM_UP, ROUNDS = 20, 30, 200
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
    recipe = (ROOT / "clients/CMakeLists.txt").read_text()
    timer = [
        *("-D_GNU_SOURCE", "-Dpqtestbed_provider_init=OSSL_provider_init", f"-I{ROOT}/native/provider"),
        *(f"-I{ROOT}/{folder}" for folder in ("clients/s_timer", "clients", "netns")),
        *(ROOT / "clients" / name for name in re.findall(r"s_timer/\S+\.c", recipe)),
        *(f"-L{openssl}/lib", f"-Wl,-rpath,{openssl}/lib", "-lssl", "-lcrypto", "-lm"),
    ]
    subprocess.run([*compile_with_it, *timer, "-o", bare.program("s_timer")], check=True)
    return bare


def handshake_us(attempt, suite):
    row = attempt(suite)
    if row.outcome != "ok":
        sys.exit(f"{suite.label}: {row.failure}")
    return (row.handshake_ns - row.started_ns) / 1000


def medians_us(bare, tools, directory):
    """Of one start of each pair."""
    cpus = {max(os.sched_getaffinity(0))}
    with (
        loopback_tls(bare, [P256], cpus=cpus) as plain,
        loopback_tls(tools, [P256, *ONE_OF_EACH_SOURCE], cpus=cpus) as loaded,
    ):
        for suite in ONE_OF_EACH_SOURCE:
            handshake_us(loaded, suite)
        times = {plain: [], loaded: []}
        for _ in range(WARM_UP + ROUNDS):
            for pair in random.sample([plain, loaded], 2):
                times[pair].append(handshake_us(pair, P256))
    return [statistics.median(each[WARM_UP:]) for each in times.values()]


def main():
    tools = toolchain.ensure({name for suite in ONE_OF_EACH_SOURCE for name in suite.algorithms})
    with tempfile.TemporaryDirectory() as directory:
        bare = with_empty_provider(tools, Path(directory))
        starts = [medians_us(bare, tools, Path(directory)) for _ in range(STARTS)]

    plain_us, loaded_us = map(statistics.mean, zip(*starts, strict=True))
    slower = [100 * (loaded / plain - 1) for plain, loaded in starts]
    slower_pct, error_pct = statistics.mean(slower), statistics.stdev(slower) / math.sqrt(STARTS)
    added = sum(algorithm.needs_provider for algorithm in algorithms.all_algorithms())
    print(f"P-256 handshake: the median of {ROUNDS}, averaged over {STARTS} starts")
    print(f"{'OpenSSL alone':28}{plain_us:7.0f} us")
    print(f"{f'with our {added} algorithms':28}{loaded_us:7.0f} us")
    print(
        f"{'slower by':28}{slower_pct:7.1f} %   standard error {error_pct:.1f}   "
        f"target {TARGET_PCT:.0f} %  {verdict(slower_pct <= TARGET_PCT)}"
    )


if __name__ == "__main__":
    main()
    exit_by_verdicts()
