"""Whether a slower client means the same live as in replay."""

from support.benchmarks import finish, new_sweep, show, timed

from pqtestbed import load

# It computes for as long as it says, so the CPU's speed, which changes with what else runs, plays less part.
STEADY = {"kind": "sig", "public_key": 32, "signature": 64, "sign": "0.1ms", "verify": "2ms"}
SUITES = [
    {"name": "steady", "sig": "steady"},
    {"name": "ECDSA"},
    {"name": "ML-DSA", "sig": "mldsa65 > mldsa65 > mldsa65"},
    {"name": "P-384", "kex": "P-384", "sig": "ecdsa-p384"},
]


def added_time():
    sweep = new_sweep(
        "slowdown",
        mode=["live", "replay"],
        client={"slowdown": [1, 10]},
        link={"rtt": "20ms"},
        schemes={"steady": STEADY},
        tls=SUITES,
        samples=100,
        tolerance="5ms",
    )
    timed(sweep)
    for suite, cells in load(sweep.out).summary().groupby("suite"):
        medians_ms = cells.pivot_table("p50_ms", "mode", "client_slowdown")
        added_ms = medians_ms[10] - medians_ms[1]
        excess = added_ms["live"] / added_ms["replay"] - 1
        figure = f"{added_ms['live']:.2f} ms live and {added_ms['replay']:.2f} in replay, {excess:+.1%}"
        show(f"{suite}: what `slowdown: 10` adds", figure, "within 10%", abs(excess) <= 0.1)


if __name__ == "__main__":
    finish({"added": added_time})
