"""`--dry-run`'s estimate against the time that some bundled experiments take."""

import sys
import tempfile
import time

from support import pqtestbed
from support.benchmarks import finish, show

from pqtestbed.config import load_experiment
from pqtestbed.sweep.plan.estimate import Forecast

NAMES = ("quick", "starter", "default", "example", "chains", "slow-phone", "loss-unit")


def compare(name):
    estimated_s = Forecast(load_experiment(name)).time().total_seconds()
    with tempfile.TemporaryDirectory() as folder:
        began_s = time.monotonic()
        pqtestbed("run", name, "--out", folder, check=True, timeout=3600)
        took_s = time.monotonic() - began_s
    figure = f"estimated {estimated_s:.0f} s, took {took_s:.0f} s"
    show(name, figure, "within 40 %", abs(estimated_s / took_s - 1) <= 0.4)


if __name__ == "__main__":
    finish({name: lambda name=name: compare(name) for name in NAMES}, sys.argv[1:])
