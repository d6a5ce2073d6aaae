"""Our throughput against wrk's, from the same nginx, with a new full handshake for every request."""

import os
import re
import tempfile
from pathlib import Path

from support import pqtestbed
from support.sweeps import Sweep
from support.verdicts import exit_by_verdicts, verdict

SECONDS = 5
WRK = f'wrk -t1 -c32 -d{SECONDS}s -H "Connection: close" "https://$PQTESTBED_HOST:$PQTESTBED_PORT/1"'


def compare(folder, sig):
    """With ECDSA the client costs more than the server; with RSA-4096 both tools can saturate the server."""
    workload = {"kind": "throughput", "size": "1B", "duration": f"{SECONDS}s", "repeats": 3}
    sweep = Sweep(folder / sig, tls={"kex": "P-256", "sig": sig}, workload=workload)
    sweep.run()
    (cell,) = sweep.manifest["cells"].values()
    ours = cell["throughput"]
    # The server issues no tickets and keeps no sessions, so wrk can't resume.
    pinned = ("taskset", "--cpu-list", min(os.sched_getaffinity(0)))
    output = pqtestbed("exec", sweep.file, "--", *pinned, "sh", "-c", WRK, check=True).stdout
    assert "Non-2xx" not in output, output
    theirs = float(re.search(r"Requests/sec:\s*([\d.]+)", output)[1])
    ratio, reached = ours["connections_per_s"] / theirs, max(step["achieved_per_s"] for step in ours["curve"])
    print(
        f"P-256+{sig}: {ours['connections_per_s']:,.0f}/s (basis: {ours['basis']}; limit: {ours['limit']}; "
        f"{reached:,.0f}/s reached), wrk {theirs:,.0f}/s: {ratio:.2f} times "
        f"(target: 0.85 or more) {verdict(ratio >= 0.85)}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for sig in ("ecdsa-p256", "rsa4096"):
            compare(Path(scratch), sig)
    exit_by_verdicts()
