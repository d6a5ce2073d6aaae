"""Time and memory of loading, summarising and reporting the paper's grid of 400 cells."""

import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from support import synthetic
from support.verdicts import exit_by_verdicts, verdict

from pqtestbed.store import samples

CELLS = synthetic.grid([*synthetic.SUITES, "X25519"], (5.6, 31.2, 78.7, 195.7), np.arange(25) * 0.75)
# A sweep interleaves its cells, so every file holds some rows of each.
ROWS_OF_A_CELL_IN_A_FILE = 45
MEASURE = """
import json, re, resource, sys, time
from pathlib import Path
start = time.perf_counter()
from pqtestbed import analysis
path = Path(sys.argv[1])
{work}
peak_kb = re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]
# Those that draw the figures share most of theirs with this process.
worker_kb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(json.dumps([time.perf_counter() - start, max(int(peak_kb), worker_kb) / 1000]))
"""


def make_run(path, count):
    synthetic.store(path, {cell: [] for cell in CELLS})
    rows = [row for cell in CELLS for row in synthetic.attempts(cell, [1.0] * ROWS_OF_A_CELL_IN_A_FILE)]
    template = synthetic.table_of(rows)
    for seed in range(count // len(rows)):
        generator, table = np.random.default_rng(seed), template
        times = np.concatenate(list(synthetic.sweep(CELLS, ROWS_OF_A_CELL_IN_A_FILE, seed).values()))
        noise = {name: generator.random(len(rows)) for name in ("started_s", "tcp_ms", "lag_ms")}
        for name, values in {"handshake_ms": times, **noise}.items():
            table = table.set_column(table.column_names.index(name), name, pa.array(values))
        sink = io.BytesIO()
        shuffled = table.take(generator.permutation(len(rows)))
        pyarrow.parquet.write_table(shuffled, sink, compression="zstd", write_page_checksum=True)
        samples.add_file(path, "samples", "a", sink.getvalue())
    return path


def measure(work, path):
    """Seconds and peak megabytes of a fresh process, imports included."""
    command = [sys.executable, "-c", MEASURE.format(work=work), str(path)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main():
    summarise = "assert analysis.load(path).summary()['n'].sum() == {}"
    with tempfile.TemporaryDirectory() as scratch:
        tenth, whole, tenfold = (
            make_run(Path(scratch) / str(n), n) for n in (180_000, 1_800_000, 18_000_000)
        )
        whole_s, _ = measure(summarise.format(1_800_000), whole)
        tenfold_s, _ = measure(summarise.format(18_000_000), tenfold)
        frame_s, _ = measure("run = analysis.load(path); run.samples; run.summary()", whole)
        _, tenth_mb = measure("analysis.write_outputs(path)", tenth)
        outputs_s, outputs_mb = measure("analysis.write_outputs(path)", whole)
    figures = [
        ("load and summarise 1.8 million samples (s)", whole_s, 10),
        ("the same, and every sample in a DataFrame (s)", frame_s, 10),
        ("18 million samples (times as long)", tenfold_s / whole_s, 12),
        ("all outputs of 1.8 million samples (MB)", outputs_mb, 400),
        ("the same (s)", outputs_s, 20),
        ("its memory, over that of 180,000 samples", outputs_mb / tenth_mb, 1.2),
    ]
    print(f"{'figure':48}{'measured':>9}{'target':>9}")
    for name, value, limit in figures:
        print(f"{name:48}{value:9.2f}{f'<= {limit}':>9}  {verdict(value <= limit)}")


if __name__ == "__main__":
    main()
    exit_by_verdicts()
