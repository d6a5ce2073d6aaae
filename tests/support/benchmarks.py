"""What the benchmarks share: their verdicts, and timed sweeps that stay in results/bench."""

import contextlib
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

from pqtestbed import toolchain
from support import ROOT
from support.sweeps import Sweep, descendants
from support.verdicts import exit_by_verdicts, verdict

FOLDER = ROOT / "results/bench"
PAPER_RTTS = ["5.6ms", "31.2ms", "78.7ms", "195.7ms"]
PAPER_LOSSES = [
    "0%",
    "0.1%",
    {"from": "0.5%", "to": "3%", "step": "0.5%"},
    {"from": "4%", "to": "20%", "step": "1%"},
]
PAPERS_KEX = ["P-256", "p256_sikep434", "p256_kyber512_90s", "p256_efrodo640aes"]
SHOP_CHAIN = {"like": str(ROOT / "experiments/typical-chain.pem")}
SHOP_LINKS = [
    {"profile": "lte", "loss": "0.5%", "weight": "45%"},
    {"rtt": "30ms", "jitter": "5ms", "rate": "30Mbit", "loss": "3%", "burst": "10ms", "weight": "20%"},
    {"profile": "leo", "weight": "5%"},
    {"rtt": "370ms", "rate": "6Mbit", "loss": "0.5%", "weight": "10%"},
    {"rtt": "20ms", "rate": "100Mbit", "loss": "0.1%", "weight": "20%"},
]


def show(what, figure, target, met):
    print(f"{what}: {figure} (target: {target}) {verdict(met)}", flush=True)


def finish(parts, names=()):
    """Run the parts that are named, or all, and exit with 1 if a target was missed."""
    toolchain.ensure()
    for name in names or parts:
        parts[name]()
    exit_by_verdicts()


def new_sweep(name, **experiment):
    shutil.rmtree(FOLDER / name, ignore_errors=True)
    FOLDER.mkdir(parents=True, exist_ok=True)
    return Sweep(FOLDER / name, **{"tolerance": "1ms"} | experiment)


def resident_mb(pid):
    try:
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6
    except OSError:
        return 0


def timed(sweep):
    """The run's wall time, and the peak of its processes' resident memory, added up once a second."""
    began_s, child, peak_mb = time.monotonic(), sweep.start(), 0
    while child.returncode is None:
        peak_mb = max(peak_mb, sum(map(resident_mb, [child.pid, *descendants(child.pid)])))
        with contextlib.suppress(subprocess.TimeoutExpired):
            errors = child.communicate(timeout=1)[1]
    if child.returncode != 0:
        sys.exit(errors)
    return time.monotonic() - began_s, peak_mb
