"""`users`: whether intervals cover, how fast a file is read, and what pairing gains on a shop's question.

`bench_users.py [coverage] [file] [shop]` runs some of the parts.
"""

import resource
import shutil
import subprocess
import sys
import time

import numpy as np
import pandas as pd
from support import PQTESTBED, users
from support.benchmarks import FOLDER, SHOP_CHAIN, SHOP_LINKS, finish, show

from pqtestbed.analysis.stats.comparison import compare
from pqtestbed.analysis.stats.labels import labelled
from pqtestbed.analysis.stats.stored_run import StoredRun
from pqtestbed.config import load_experiment, to_yaml

RUNS = 300
POST_QUANTUM = SHOP_CHAIN | {"sig": "mldsa44"}
SHOP = {
    "users": {
        "link": SHOP_LINKS,
        "protocol": {"tls": "70%", "quic": "30%"},
        "resume": "40%",
        "size": {"p5": "1kB", "p50": "8kB", "p95": "300kB"},
    },
    "tls": [
        SHOP_CHAIN | {"name": "today"},
        POST_QUANTUM | {"name": "ML-DSA"},
        POST_QUANTUM | {"name": "brotli", "compression": "brotli"},
        POST_QUANTUM | {"name": "no intermediates", "intermediates": "suppressed"},
        POST_QUANTUM | {"name": "ECDSA SCTs", "sct_sig": "ecdsa-p256"},
        POST_QUANTUM | {"name": "MTC", "mtc": "landmark"},
    ],
    "tolerance": "5ms",
    "timeout": "15s",
    "budget": "165s",
}


def coverage():
    for name, population in users.POPULATIONS.items():
        figure, share = min(users.coverage(population, RUNS, count=600).items(), key=lambda each: each[1])
        show(
            f"{name}: the least coverage in {RUNS} runs",
            f"{share:.1%}, of the {figure}",
            "93%",
            share >= 0.93,
        )


def file():
    rng, count = np.random.default_rng(1), 10**6
    rows = {
        "ip": "203.0.113.77",
        "rtt_ms": rng.lognormal(4, 1, count).round(3),
        "group": rng.integers(200, size=count),
    }
    rows |= {"protocol": rng.choice(["tls", "quic"], count), "size_bytes": rng.integers(10**6, size=count)}
    FOLDER.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows).to_csv(path := FOLDER / "million.csv", index=False)
    began_s = time.monotonic()
    pd.read_csv(path, engine="python")
    plain_s = time.monotonic() - began_s
    load_experiment({"users": {"file": str(path)}})
    ours_s = time.monotonic() - began_s - plain_s
    print(f"  a million rows: {ours_s:.1f} s, {ours_s / plain_s:.1f} times pandas's reader in Python")


def shop():
    FOLDER.mkdir(parents=True, exist_ok=True)
    (path := FOLDER / "users-shop.yaml").write_text(to_yaml(SHOP))
    shutil.rmtree(out := FOLDER / "users-shop", ignore_errors=True)
    began_s = time.monotonic()
    subprocess.run([*PQTESTBED, "run", path, "--out", out, "--no-report"], check=True)
    took_s, memory_mb = (
        time.monotonic() - began_s,
        resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000,
    )
    results = labelled(StoredRun(out).results)
    bounded = sum(np.isfinite(each.percentile(95).high) for each in results)
    seen = f"{bounded} of 6, from {results[0].attempts:,} users in {took_s:.0f} s"
    show("options whose p95 is bounded", seen, "6, in 180 s", bounded == 6 and took_s <= 180)
    show("memory", f"{memory_mb:.0f} MB", "400", memory_mb <= 400)
    for pair in compare(results).pairs:
        # Each side's own interval allows for the draw of its users, and unpaired errors add in squares.
        unpaired_ms = np.hypot(*(side.mean().high - side.mean().low for side in pair.sides))
        value, low, high = pair.mean_difference
        seen = f"{value:+.1f} ms ({low:+.1f} to {high:+.1f}), {(high - low) / unpaired_ms:.2f} of unpaired"
        show(f"the mean cost of {pair.result.cell.suite.label}", seen, "0.33", high - low <= unpaired_ms / 3)


if __name__ == "__main__":
    finish({"shop": shop, "coverage": coverage, "file": file}, sys.argv[1:])
