"""Runs experiments through the command line, and reads back what they stored."""

import contextlib
import json
import subprocess
from pathlib import Path

import pandas as pd

from support import PQTESTBED, heed_interrupts, pqtestbed
from support.loopback import eventually

# Wide enough for a busy machine. Only a disturbance that a test makes itself goes beyond it.
# `tolerance=None` leaves the product's default.
LOOSE = {"tolerance": "20ms"}
# For the tests of workloads, which are about what is measured: a busy machine must not make a cell invalid.
WORKLOAD_TOLERANCE_MS = 100
# The watchdog lets pauses of up to three tolerances pass, and one pause can meet all of a few samples.
# So round trips can be counted from times only if each is at least that long.
COUNTABLE_RTT_MS = 3 * WORKLOAD_TOLERANCE_MS


class Sweep:
    def __init__(self, folder, **experiment):
        self.file, self.out = folder / "experiment.yaml", folder / "run"
        self.experiment = {key: value for key, value in (LOOSE | experiment).items() if value is not None}
        folder.mkdir(exist_ok=True)

    def arguments(self, *more):
        self.file.write_text(json.dumps(self.experiment))
        return ["run", str(self.file), "--out", str(self.out), *more]

    def run(self, *more, status=0, report=False, **options):
        done = pqtestbed(*self.arguments(*more, *([] if report else ["--no-report"])), **options)
        assert done.returncode == status, done.stderr
        return done

    def start(self, *more, prefix=()):
        command = [*prefix, *PQTESTBED, *self.arguments("--no-report", *more)]
        return subprocess.Popen(
            command,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=heed_interrupts,
        )

    def wait_for_files(self, folder="samples"):
        assert eventually(lambda: any((self.out / folder).glob("*.parquet")), 180)

    @property
    def manifest(self):
        return json.loads((self.out / "manifest.json").read_text())

    def checks(self, kind):
        return [check for part in self.manifest["parts"] for check in part["checks"] if check["kind"] == kind]

    def rows(self, folder="samples"):
        return pd.concat(
            map(pd.read_parquet, sorted((self.out / folder).glob("*.parquet"))), ignore_index=True
        )

    def valid(self):
        return self.rows().query("valid")

    def stored_files(self):
        return {path: path.read_bytes() for path in self.out.glob("*/*.parquet")}


def descendants(pid):
    """The names of the processes below `pid`, by their ids."""
    found = {}
    try:
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, children.read_text().split()):
                found |= {child: Path(f"/proc/{child}/comm").read_text().strip(), **descendants(child)}
    except (FileNotFoundError, ProcessLookupError):
        pass
    return found


def named(pid, name):
    return [child for child, found in descendants(pid).items() if found.startswith(name)]


def namespaces_of(pids):
    found = set()
    for pid in pids:
        with contextlib.suppress(OSError):
            found.add(str(Path(f"/proc/{pid}/ns/net").readlink()))
    return found
