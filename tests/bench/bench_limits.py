"""How fast, and in how much memory, an experiment past a limit is refused.

Each case is the costliest file of its kind that we could think of, read by a fresh `pqtestbed run --dry-run`.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.verdicts import exit_by_verdicts, verdict

from pqtestbed.model import limits

TARGET_S = 2.0
TARGET_MB = 300
FULL_RANGE = f"{{from: 1ms, to: {limits.RANGE_LENGTH}ms, step: 1ms}}"
ROOM = limits.FILE_BYTES - 100

CASES = {
    "file size": "# padding\n" * limits.FILE_BYTES,
    "nesting": "link: " + "[" * ROOM,
    "alias expansion": "a0: &a0 [1, 1]\n"
    + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(99)),
    "keys and values": "link: {rtt: [" + "1ms, " * (ROOM // 5) + "]}",
    "text length": "name: " + "a " * (ROOM // 2),
    "range length": "link: {loss: {from: 0%, to: 99%, step: 0.000001%}}",
    "cells, as a product": f"timeout: {FULL_RANGE}\nlink: {{rtt: {FULL_RANGE}, jitter: {FULL_RANGE}}}",
    "cells, as ranges": "link: {rtt: [" + f"{FULL_RANGE}, " * 1400 + "]}",
    "cells, as entries": "link:\n" + f"- rtt: {FULL_RANGE}\n" * 1000,
    "cells, as repeats": "link:\n- &a {rtt: [&r " + FULL_RANGE + ", *r, *r, *r, *r]}\n" + "- *a\n" * 200,
}


def refuse(path):
    command = [sys.executable, "-m", "pqtestbed", "run", str(path), "--dry-run"]
    started = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        message = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) != 2 or "the limit is" not in message:
        sys.exit(f"not refused by a limit: {message}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main():
    print(f"{'refusal past the limit on':28}{'figure':>16}{'target':>16}")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "large.yaml")
        for name, text in CASES.items():
            path.write_text(text)
            seconds, megabytes = refuse(path)
            word = verdict(seconds <= TARGET_S and megabytes <= TARGET_MB)
            print(f"{name:28}{seconds:7.2f} s{megabytes:4.0f} MB{TARGET_S:7.0f} s{TARGET_MB:4} MB  {word}")


if __name__ == "__main__":
    main()
    exit_by_verdicts()
