"""Whether a slower client means the same live as in replay."""

from support.benchmarks import finish, new_sweep, show, timed

from pqtestbed import load

SUITES = [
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
        tls=SUITES,
        samples=200,
    )
    timed(sweep)
    for suite, cells in load(sweep.out).summary().groupby("suite"):
        medians_ms = cells.pivot_table("p50_ms", "mode", "client_slowdown")
        added_ms = medians_ms[10] - medians_ms[1]
        excess = added_ms["live"] / added_ms["replay"] - 1
        figure = f"{added_ms['live']:.2f} ms live and {added_ms['replay']:.2f} in replay, {excess:+.1%}"
        show(f"{suite}: what `slowdown: 10` adds", figure, "within 10%", abs(excess) <= 0.1)


if __name__ == "__main__":
    finish({"added": added_time}, [])
