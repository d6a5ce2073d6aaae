"""How often the flight model's packets and round trips are those of real handshakes."""

import itertools
import statistics

from support.benchmarks import finish, show
from support.wire import measured, modelled, observe, padded, without_writes

from pqtestbed.model import NS_PER_MS, Cell, Link, Tcp, group_by

SIZES = range(1000, 100_001, 500)
WINDOWS = (10, 40, 100)
MTUS = (1500, 9000)
# The server's flight without padding. Each further 16 kB adds a record's 22 bytes.
BARE_BYTES = 665
RTT_MS = 100
# No divisor of half the round trip, so that the bursts of different connections don't coincide.
GAP_MS = 13.3
TARGET_PCT = 99


def percent(truths):
    return 100 * statistics.fmean(truths)


def compare(name, seen):
    pairs = [(modelled(each.cell, each.recording), measured(each)) for each in seen]
    equal = percent(model == real for model, real in pairs)
    round_trips = percent(model[1] == real[1] for model, real in pairs)
    furthest = max(abs(sum(model[0]) - sum(real[0])) for model, real in pairs)
    twins = percent(measured(a) == measured(b) for a, b in group_by(seen, lambda each: each.cell).values())
    print(
        f"{name}: equal in {equal:.1f} %, round trips in {round_trips:.1f} %, packets off by {furthest} at "
        f"most; two real connections equal each other in {twins:.1f} %"
    )
    return equal


def main():
    cells = [
        Cell(link=Link(rtt_ns=RTT_MS * NS_PER_MS, mtu=mtu), tcp=Tcp(initcwnd=window), suite=padded(padding))
        for padding, window, mtu in itertools.product((size - BARE_BYTES for size in SIZES), WINDOWS, MTUS)
    ]
    seen = observe(cells, GAP_MS, repeats=2)
    for (mtu, window), some in sorted(
        group_by(seen, lambda s: (s.cell.link.mtu, s.cell.tcp.initcwnd)).items()
    ):
        compare(f"MTU {mtu}, initcwnd {window}", some)
    compare("flights up to 30 kB", [each for each in seen if each.recording["flights"][1]["bytes"] <= 30_100])
    compare(
        "all, without their writes",
        [each._replace(recording=without_writes(each.recording)) for each in seen],
    )
    equal = compare("all", seen)
    show(
        f"equal of {len(seen):,} handshakes", f"{equal:.1f} %", f"at least {TARGET_PCT}", equal >= TARGET_PCT
    )


if __name__ == "__main__":
    finish({"all": main})
