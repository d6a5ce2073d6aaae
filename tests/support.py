"""Helpers that tests of several areas use."""

import math
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PQTESTBED = [sys.executable, "-m", "pqtestbed"]


def pqtestbed(*arguments, timeout=600, **options):
    """Run the command as a user would. No outcome may show a traceback."""
    done = subprocess.run(
        [*PQTESTBED, *map(str, arguments)], capture_output=True, text=True, timeout=timeout, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def within_binomial_bounds(count, trials, probability):
    """Whether `count` is within four standard deviations of what `probability` predicts."""
    return abs(count - trials * probability) <= 4 * math.sqrt(trials * probability * (1 - probability))
