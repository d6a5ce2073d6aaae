"""Whether `client: browser` meets what the real Chromium does. Its steps bear a busy machine."""

import math
import sys

import pandas as pd
from support.benchmarks import finish, new_sweep, show, timed

RTTS_MS = (40, 150)
LOSSES_PCT = (3, 12)
SAMPLES = {"browser": 5000, "chromium": 1000}
LOSS_FREE_SAMPLES = 30
# Chromium offers no ML-DSA over QUIC.
SUITES = {"tls": [{}, {"sig": "mldsa44 > mldsa44 > mldsa44", "scts": 2}], "quic": [{}]}
# Time beyond the loss-free median. Each lies just short of a timer: over TCP the least RTO, the SYN's and its
# double; over QUIC the client's first probe, its second with the server's first, and their next.
STEPS_MS = {"tls": (180, 900, 2700), "quic": (270, 850, 2000)}
# Those that follow the RTT: a resending at once, and the probes after two and after three round trips.
STEPS_RTTS = (0.5, 1.5, 2.5)
MOST_POINTS = 3


def measure(protocol, client, losses_pct, samples):
    sweep = new_sweep(
        f"browser-{protocol}-{client}-{max(losses_pct)}",
        client=client,
        protocol=protocol,
        tls=SUITES[protocol],
        link={"rtt": [f"{ms}ms" for ms in RTTS_MS], "loss": [f"{pct}%" for pct in losses_pct]},
        samples=samples,
        timeout="10s",
        # With this one, the sweep waits for every attempt.
        metric="tls",
        tolerance="20ms",
    )
    timed(sweep)
    rows = sweep.valid()
    return rows.assign(client=client, ms=rows.handshake_ms.where(rows.outcome == "ok", math.inf))


def difference(ours, theirs):
    """In points, with the half-width of its 95 % interval (Agresti and Caffo)."""
    sizes = [len(each) + 2 for each in (ours, theirs)]
    shares = [(each.sum() + 1) / size for each, size in zip((ours, theirs), sizes, strict=True)]
    variance = sum(share * (1 - share) / size for share, size in zip(shares, sizes, strict=True))
    return 100 * (ours.mean() - theirs.mean()), 196 * math.sqrt(variance)


def judge(protocol, rows):
    for (sig, rtt_ms), alike in rows.groupby(["sig", "rtt_ms"]):
        subject = f"{protocol}, {sig.split()[-1]}, {rtt_ms:g} ms"
        free_ms = alike.query("loss_pct == 0").groupby("client").ms.median()
        trips = free_ms // rtt_ms
        figure = ", ".join(f"{name} {trips[name]:g} ({free_ms[name]:.1f} ms)" for name in SAMPLES)
        show(f"{subject}, loss-free round trips", figure, "equal", trips.nunique() == 1)
        for loss_pct, cell in alike.query("loss_pct > 0").groupby("loss_pct"):
            extra_ms = cell.ms - cell.client.map(free_ms)
            for step_ms in sorted({*(trips * rtt_ms for trips in STEPS_RTTS), *STEPS_MS[protocol]}):
                ours, theirs = (extra_ms[cell.client == name] > step_ms for name in SAMPLES)
                points, error = difference(ours, theirs)
                show(
                    f"{subject}, {loss_pct:g} % loss, over {step_ms:g} ms late",
                    f"browser {ours.mean():.1%}, chromium {theirs.mean():.1%}: "
                    f"{points:+.1f} ± {error:.1f} points",
                    f"within the error and {MOST_POINTS}",
                    abs(points) <= error + MOST_POINTS,
                )


def compare(protocol):
    runs = [measure(protocol, client, [0], LOSS_FREE_SAMPLES) for client in SAMPLES]
    runs += [measure(protocol, client, LOSSES_PCT, samples) for client, samples in SAMPLES.items()]
    judge(protocol, pd.concat(runs, ignore_index=True))


if __name__ == "__main__":
    finish({"tcp": lambda: compare("tls"), "quic": lambda: compare("quic")}, sys.argv[1:])
