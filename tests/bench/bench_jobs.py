"""Jobs like an operator's, by this commit beside release 0.1.0 on the same machine.

`bench_jobs.py [shop] [rates] [default]` runs some of the parts. It needs the project's git history.
"""

import functools
import shutil
import subprocess
import sys
import time

from support import ROOT
from support.benchmarks import FOLDER, SHOP_CHAIN, SHOP_LINKS, finish, show

from pqtestbed import load
from pqtestbed.config import to_yaml

RELEASE = "594cb31"
TWIN = SHOP_CHAIN | {"hello": "browser"}
POST_QUANTUM = TWIN | {"sig": "mldsa44"}
SHOP = {
    "protocol": ["tls", "quic"],
    "link": SHOP_LINKS,
    "tcp": [{"initcwnd_server": [10, 30]}, {"congestion": "reno"}],
    "quic": {"initcwnd": [10, 30]},
    "tls": [
        TWIN | {"name": "today"},
        POST_QUANTUM | {"name": "ML-DSA"},
        POST_QUANTUM | {"name": "brotli", "compression": "brotli"},
        POST_QUANTUM | {"name": "no intermediates", "intermediates": "suppressed"},
        POST_QUANTUM | {"name": "MTC", "mtc": "landmark"},
        POST_QUANTUM | {"name": "resumed", "resume": True},
    ],
    "workload": {"kind": "fetch", "size": "50kB"},
    "tolerance": "5ms",
    "timeout": "15s",
    "budget": "90s",
}
RATES = {
    "protocol": ["tls", "quic"],
    "link": [
        {"profile": "lte", "loss": "1%"},
        {"profile": "cable", "loss": "0.1%"},
        {"profile": "slow-4g", "loss": "1%"},
    ],
    "tls": [{"kex": "X25519"}, {"kex": "X25519MLKEM768", "sig": "mldsa44"}],
    "workload": {"kind": "fetch", "size": "30kB"},
    "samples": 300,
}


@functools.cache
def programs():
    """The release's, and ours, each with its toolchain built."""
    folder = FOLDER / RELEASE
    if not (folder / "Makefile").exists():
        folder.mkdir(parents=True, exist_ok=True)
        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, stdout=subprocess.PIPE, check=True)
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    subprocess.run(["make", "--silent", ".venv/installed"], cwd=folder, check=True)
    found = [folder / ".venv/bin/pqtestbed", ROOT / ".venv/bin/pqtestbed"]
    warm_up = {"protocol": "quic", "tls": {"compression": "brotli"}, "samples": 1, "tolerance": "50ms"}
    for program in found:
        seconds(program, "run", saved("warm-up", warm_up), "--out", fresh("warm-up"), "--no-report")
    return found


def saved(name, experiment):
    (path := FOLDER / f"{name}.yaml").write_text(to_yaml(experiment))
    return path


def fresh(name):
    shutil.rmtree(FOLDER / name, ignore_errors=True)
    return FOLDER / name


def seconds(*command):
    began_s = time.monotonic()
    # With too short a budget, a run ends with 1.
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode > 1 or "Traceback" in done.stderr:
        sys.exit(done.stderr)
    return time.monotonic() - began_s


def measured(name, experiment):
    """For the release and for us: the program, the run's folder, its time, and its valid samples."""
    for program, whose in zip(programs(), ("before", "now"), strict=True):
        out = fresh(f"{name}-{whose}")
        took_s = seconds(program, "run", experiment(), "--out", out, "--no-report")
        yield program, out, took_s, load(out).samples.query("valid")


def show_ratio(what, before, now, unit, target):
    is_met = now / before <= target if target < 1 else now / before >= target
    show(what, f"{now:.1f} against {before:.1f} {unit}: {now / before:.2f} times", f"{target:.2f}", is_met)


def shop():
    runs = list(measured("shop", lambda: saved("shop", SHOP)))
    show_ratio("the shop's set-up", *(rows.started_s.min() for *_, rows in runs), "s", 1 / 3)
    print(
        "  valid samples within its budget: {:,} before, {:,} now".format(*(len(rows) for *_, rows in runs))
    )
    show_ratio(
        "the shop's report", *(seconds(program, "report", out) for program, out, *_ in runs), "s", 1 / 3
    )


def rates():
    runs = list(measured("rates", lambda: saved("rates", RATES)))
    starts = [rows.started_s for *_, rows in runs]
    show_ratio(
        "between the first start and the last", *(len(s) / (s.max() - s.min()) for s in starts), "a second", 2
    )
    show_ratio(
        "fetches on links with rates", *(len(rows) / took_s for *_, took_s, rows in runs), "a second", 2
    )


def default():
    show_ratio(
        "the default experiment", *(run[2] for run in measured("default", lambda: "default")), "s", 1 / 2
    )


if __name__ == "__main__":
    finish({"shop": shop, "rates": rates, "default": default}, sys.argv[1:])
