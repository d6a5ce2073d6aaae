"""Whether intervals cover and disturbances are caught, on real runs.

`bench_truth.py [like] [power] [pauses] [drift] [replay]` runs some of the parts. All take half an hour.
"""

import contextlib
import itertools
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from support.benchmarks import finish, show
from support.sweeps import Sweep, descendants, named

import pqtestbed
from pqtestbed import toolchain
from pqtestbed.analysis.stats.comparison import Pair
from pqtestbed.clients.base import Scaling
from pqtestbed.config import load_experiment
from pqtestbed.replay.record import Action, Recording
from pqtestbed.replay.script import scripts_of
from pqtestbed.sweep import trials
from pqtestbed.sweep.host import Host
from pqtestbed.sweep.testbed import open_setup
from pqtestbed.system.process import cpu_seconds

RUNS = 10
PADDINGS = range(100, 107)
PLAIN = {"kex": "X25519", "sig": "ed25519"}
SLOW_CHAIN = {"kex": "X25519", "sig": "mldsa65 > mldsa65 > mldsa65", "scts": 2}
PAUSED = {
    "fast": {"link": {"rtt": "100ms"}, "tls": PLAIN, "samples": 300},
    "slow": {"link": {"rtt": "20ms", "rate": "50kbit"}, "tls": SLOW_CHAIN, "samples": 40, "timeout": "20s"},
}
HEAVY = [
    {"kex": ["P-256", "sidh", "sikep610", "bike1l3fo"]},
    {"kex": "X25519", "sig": ["slhdsasha2128f", "sphincssha2192fsimple"]},
]
rng = random.Random(1)


@contextlib.contextmanager
def sweep_of(**experiment):
    with tempfile.TemporaryDirectory() as folder:
        yield Sweep(Path(folder), tolerance=None, **experiment)


def measured(**experiment):
    """A run that ends with cells that are not `ok` counts too."""
    with sweep_of(**experiment) as sweep:
        sweep.start().communicate()
        run = pqtestbed.load(sweep.out)
        run.summary()
        return run


def like():
    """Every pair of seven suites that differ by up to six bytes, at the median."""
    kinds = {"live": {}, "replay": {"mode": "replay"}}
    kinds["slowdown 10"] = {"mode": "replay", "client": {"slowdown": 10}, "server": {"slowdown": 10}}
    for name, keys in kinds.items():
        found = []
        for _ in range(RUNS):
            run = measured(link={"rtt": "10ms"}, tls=PLAIN | {"padding": list(PADDINGS)}, samples=100, **keys)
            for padding in PADDINGS[:-1]:
                rows = run.compare({"padding_bytes": padding}, percentiles=50)
                found += rows[rows.padding_bytes > padding].dropna(subset="ms").itertuples()
        verdicts = sum(row.verdict in ("slower", "faster") for row in found)
        half_ms = sorted((row.high_ms - row.low_ms) / 2 for row in found)[len(found) // 2]
        figure = f"{verdicts} of {len(found)} get a verdict; a typical interval is ±{half_ms:.2f} ms"
        show(f"like suites, {name}", figure, "8 % of 200 or more", verdicts <= 0.08 * len(found) >= 16)


def power():
    """Half a millisecond more in each of two round trips, with a separately recorded suite on each side."""
    for mode in ("live", "replay"):
        verdicts = []
        for _ in range(RUNS // 2):
            run = measured(
                link={"rtt": ["10ms", "10.5ms"]}, tls=PLAIN | {"copy": [0, 1]}, mode=mode, samples=500
            )
            by_cell = {(r.cell.suite.copy, r.cell.link.rtt_ns > 10**7): r for r in run._results(())}
            verdicts += [
                Pair(by_cell[copy, True], by_cell[1 - copy, False]).difference(50).verdict for copy in (0, 1)
            ]
        shown = verdicts.count("slower")
        show(f"1 ms, {mode}", f"shown in {shown} of {len(verdicts)}", "90 %", shown >= 0.9 * len(verdicts))


def signal_all(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def paused_run(experiment, length_s, within_s):
    with sweep_of(**experiment) as sweep:
        child = sweep.start()
        sweep.wait_for_files("controls")
        time.sleep(rng.uniform(0, within_s))
        pids = [child.pid, *descendants(child.pid)]
        signal_all(pids, signal.SIGSTOP)
        time.sleep(length_s)
        signal_all(pids, signal.SIGCONT)
        child.communicate()
        return pqtestbed.load(sweep.out).summary().iloc[0]


def pauses():
    """A run that ends with its cell not `ok` has claimed nothing."""
    for (name, experiment), within_s in zip(PAUSED.items(), (2, 4), strict=True):
        calm = measured(**experiment).summary().iloc[0]
        rows = [paused_run(experiment, 0.05 * 100 ** (step / 14), within_s) for step in range(15)]
        shares = [abs(row[q] / calm[q] - 1) for row in rows if row.valid for q in ("p50_ms", "p99_ms")]
        figure = (
            f"{len(shares) // 2} of 15 are ok, {sum(row.disturbed > 0 for row in rows)} with samples voided; "
            f"a median or p99 moved by {100 * max(shares):.1f} % at most"
        )
        show(f"pauses of 50 ms to 5 s, {name} link", figure, "2 %", max(shares) <= 0.02)


def drift():
    """Once calibration is over, nginx and s_timer are held up for a fifth of the time that they compute."""
    toolchain.ensure(
        {name for entry in HEAVY for names in entry.values() if names != "X25519" for name in names}
    )
    with sweep_of(link={"rtt": "2ms"}, tls=HEAVY, samples=5) as sweep:
        began_s, child = time.monotonic(), sweep.start()
        while child.poll() is None and not calibrated(sweep):
            time.sleep(0.2)
        slow_down(child, [*named(child.pid, "nginx"), *named(child.pid, "s_timer")])
        took_s, states = time.monotonic() - began_s, [e["state"] for e in sweep.manifest["cells"].values()]
        drift_pct = max(
            each["most_cpu_drift_pct"] for each in sweep.manifest["parts"][0]["settings"]["watchdogs"]
        )
    figure = (
        f"{states.count('ok')} of {len(states)} ok in {took_s:.0f} s; drift of up to {drift_pct} % was seen"
    )
    show("heavy suites on a slowed CPU", figure, "all, in 120 s", set(states) == {"ok"} and took_s <= 120)


def calibrated(sweep):
    return (
        any(sweep.out.glob("controls/*.parquet"))
        and sweep.rows("controls").query("valid").cell.nunique() == 6
    )


def slow_down(child, pids):
    # Ahead of them, or this process would not get to stop them in time.
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    used_s = dict(zip(pids, map(cpu_seconds, pids), strict=True))
    while child.poll() is None:
        time.sleep(0.005)
        with contextlib.suppress(OSError):
            for pid, before_s in used_s.items():
                if (now_s := cpu_seconds(pid)) - before_s > 0.003:
                    os.kill(pid, signal.SIGSTOP)
                    time.sleep((now_s - before_s) / 5)
                    os.kill(pid, signal.SIGCONT)
                    used_s[pid] = now_s
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def one_packet_longer(connection, number):
    def longer(actions, letter):
        at = next(at for at, action in enumerate(actions) if action.letter == letter)
        return [*actions[:at], Action(letter, actions[at].amount + 1448), *actions[at + 1 :]]

    sides = longer(connection.client, "r"), longer(connection.server, "w")
    return scripts_of(Recording(connection.sample, *sides), number)


def replay():
    """With the fewest recordings that a run makes."""
    suites = [PLAIN, {"kex": "P-256"}, {}, {"kex": "p256_frodo640aes"}, SLOW_CHAIN]
    cells = load_experiment({"tls": suites}).cells
    wanted = {cell.exchange: 15 for cell in cells}
    faults = {
        "a true replay": (scripts_of, 40, lambda share: share <= 0.01, "at most 1 %"),
        "a flight one packet longer": (one_packet_longer, 8, lambda share: share >= 0.95, "95 %"),
        "compute time doubled": (
            lambda *a: scripts_of(*a, Scaling(2), Scaling(2)),
            8,
            lambda s: s >= 0.95,
            "95 %",
        ),
    }
    backend, _ = (host := Host()).choose_backend("auto", [])
    with (
        open_setup(host, cells, (), backend, 1) as setup,
        trials.TrialTestbed(setup, cells[0], 10**6) as testbed,
    ):
        for name, (fault, runs, is_met, target) in faults.items():
            with mock.patch.object(trials, "scripts_of", fault):
                found = itertools.chain.from_iterable(
                    testbed.run(wanted, wanted).values() for _ in range(runs)
                )
                failed = [not trial.check["passed"] for trial in found]
            show(
                name,
                f"fails its check in {sum(failed)} of {len(failed)}",
                target,
                is_met(sum(failed) / len(failed)),
            )


if __name__ == "__main__":
    parts = {"like": like, "power": power, "pauses": pauses, "drift": drift, "replay": replay}
    finish(parts, sys.argv[1:])
