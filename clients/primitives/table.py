"""Timings as plain text."""

from pqtestbed import algorithms
from pqtestbed.clients.primitives.timings import Timings
from pqtestbed.system.text_table import aligned

_HEADINGS = ["algorithm", "operation", "median µs", "mean µs", "deviation µs", "cycles", "runs", "bytes out"]
_TEXT_COLUMNS = 2
_COUNTERS = {
    "perf": "Cycles are the core's own, in user mode (median).",
    "tsc": "Cycles are ticks of the time-stamp counter (median), which runs at a fixed rate, not the core's.",
    None: "That machine has no cycle counter that the timer may read.",
}


def format_table(timings: Timings) -> str:
    rows = [_HEADINGS]
    for timed in timings.algorithms:
        output = timed.output_bytes
        sizes = {"keygen": timed.public_key_bytes, "encapsulate": output, "sign": output}
        for number, (name, operation) in enumerate(timed.operations.items()):
            times = (operation.median_us, operation.mean_us, operation.deviation_us)
            counts = (operation.median_cycles, operation.count, sizes.get(name))
            rows.append(
                [
                    "" if number else timed.name,
                    name,
                    *(f"{time:,.1f}" for time in times),
                    *("" if count is None else f"{count:,}" for count in counts),
                ]
            )
    notes = [
        f"{timings.cpu} ({timings.machine}), OpenSSL {timings.openssl}, liblwe on {timings.lwe_backend}.",
        _COUNTERS[timings.cycle_counter],
        "Bytes out: the public key, the ciphertext, or the longest signature that was made.",
    ]
    for timed in timings.algorithms:
        if (known := algorithms.find(timed.name)) and known.warning:
            notes.append(f"{timed.name}: {known.warning}.")
    return "\n".join([aligned(rows, range(_TEXT_COLUMNS, len(_HEADINGS))), "", *notes]) + "\n"
