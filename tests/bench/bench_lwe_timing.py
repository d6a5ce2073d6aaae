"""Whether liblwe's running time depends on secrets, for the back ends that Valgrind can't run.

Each step is timed on fixed and on random secrets, and Welch's t compares the two. The same test then has to
find planted leaks: a silence means nothing on a machine too noisy for that.
Arguments, if any, name the back ends to test.
"""

import io
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from native.lwe import builds
from support.verdicts import exit_by_verdicts, verdict

from pqtestbed.system import process

THRESHOLD = 4.5  # the usual bound on |t|: chance passes it about once in 100,000 tries
AES, SHAKE = "FrodoKEM-640-AES", "FrodoKEM-640-SHAKE"
# The step, the scheme, and how many runs. A planted leak gets no more runs than the sound code did.
DECAPS, SAMPLER = ("decaps", AES, 60_000), ("sampler", AES, 200_000)
MULTIPLIER, PRODUCTS = ("multiplier", AES, 100_000), ("products", AES, 20_000)
TRIALS = [("keygen", AES, 20_000), ("encaps", AES, 20_000), DECAPS, ("decaps", SHAKE, 20_000)]
TRIALS += [SAMPLER, MULTIPLIER]
PLANTED = {
    "avx512": {
        "comparison stops early": DECAPS,
        "avx512 sampler skips zeros": SAMPLER,
        "avx512 multiplier skips zeros": MULTIPLIER,
    },
    "vaes": {
        "comparison stops early": DECAPS,
        "avx2 sampler skips zeros": SAMPLER,
        "avx2 multiplier skips zeros": MULTIPLIER,
        "vaes products skip zeros": PRODUCTS,
    },
}


def largest_t(program, backend, step, scheme, runs):
    arguments = [program, step, scheme, str(runs)]
    output = process.run(arguments, doing=f"time {step}", env=os.environ | {"LWE_BACKEND": backend})
    classes, ticks = np.loadtxt(io.StringIO(output), unpack=True)
    # The machine's speed drifts, and interrupts give long tails. Neither knows the class, so both may go.
    ticks -= pd.Series(ticks).rolling(15, center=True, min_periods=1).median().to_numpy()
    found = []
    for tail_pct in (1, 10, 25):
        clipped = np.clip(ticks, *np.percentile(ticks, [tail_pct, 100 - tail_pct]))
        found.append(stats.ttest_ind(clipped[classes == 0], clipped[classes == 1], equal_var=False).statistic)
    return np.nanmax(np.abs(found))


def row(program, backend, step, scheme, runs, leak=None):
    t = largest_t(program, backend, step, scheme, runs)
    return {
        "step": step,
        "scheme": scheme,
        "planted leak": leak or "none",
        "runs": runs,
        "|t|": f"{t:.1f}",
        "target": f"{'>' if leak else '<'} {THRESHOLD}",
        "result": verdict(t > THRESHOLD if leak else t < THRESHOLD),
    }


def report(directory, sound, backend):
    planted = PLANTED[backend]
    rows = [row(sound, backend, *trial) for trial in dict.fromkeys([*TRIALS, *planted.values()])]
    # A build for each leak, or a large one would be found in place of a small one.
    for leak, trial in planted.items():
        leaky = builds.build(directory / f"{backend}-{trial[0]}", faults=[leak]).program("timing")
        rows.append(row(leaky, backend, *trial, leak))
    extremes = largest_t(sound, backend, "extremes", *MULTIPLIER[1:])
    print(f"liblwe's timing test, on {backend}\n{pd.DataFrame(rows).to_string(index=False)}")
    print(f"The multiplier on all zeros against random words (no real key): |t| {extremes:.1f}, no target")


def main():
    with tempfile.TemporaryDirectory() as directory:
        sound = builds.build(Path(directory, "sound")).program("timing")
        for backend in sys.argv[1:] or PLANTED:
            if missing := builds.missing_cpu_features(backend):
                print(f"liblwe's timing test, on {backend}: not run; this CPU lacks {', '.join(missing)}")
            else:
                report(Path(directory), sound, backend)


if __name__ == "__main__":
    main()
    exit_by_verdicts()
