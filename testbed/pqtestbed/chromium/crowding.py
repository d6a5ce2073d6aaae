"""How much of the cores other work would take from a browser.

A page's time is partly computing. The controls can't tell of that: a short burst gets a core at once.
"""

import hashlib
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

_SPIN_S = 0.02
# A browser has use for about so many.
_CORES_WANTED, _MOST_TRIED = 4, 16
# Long enough that hashing it lets go of Python's lock.
_BLOCK = bytes(1 << 18)


def crowded_pct() -> float:
    """Of the freest cores. A CPU that is merely slow gives 0."""
    cpus = sorted(os.sched_getaffinity(0))[:_MOST_TRIED]
    with ThreadPoolExecutor(len(cpus)) as threads:
        return 100 * statistics.fmean(sorted(threads.map(_share_waited, cpus))[:_CORES_WANTED])


def _share_waited(cpu: int) -> float:
    os.sched_setaffinity(0, [cpu])
    # Chromium sets its threads back to the usual niceness.
    os.nice(max(0, -os.nice(0)))
    began_s, own_s = time.monotonic(), time.thread_time()
    while time.thread_time() < own_s + _SPIN_S:
        hashlib.sha512(_BLOCK)
    return max(0, 1 - (time.thread_time() - own_s) / (time.monotonic() - began_s))
