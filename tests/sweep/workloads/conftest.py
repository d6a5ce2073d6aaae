"""Runs experiments through the command line, and hands back what they stored."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import pqtestbed
from support.sweeps import WORKLOAD_TOLERANCE_MS

from pqtestbed import load


@dataclass
class Measured:
    done: subprocess.CompletedProcess
    directory: Path

    def __post_init__(self):
        self.run = load(self.directory)
        self.manifest = self.run.manifest

    def samples(self, **columns):
        """The valid samples with these values. There must be some."""
        rows = self.run.samples[self.run.samples["valid"]]
        for name, value in columns.items():
            rows = rows[rows[name] == value]
        assert len(rows), f"no samples with {columns}: {self.done.stderr}"
        return rows

    def fastest(self, column, **columns):
        """Noise only adds time, so on a loss-free link the fastest sample is the truest."""
        rows = self.samples(**columns)
        assert set(rows["outcome"]) == {"ok"}, set(rows["detail"])
        return rows[column].min()

    def only(self, column, **columns):
        """The one value that all these samples share."""
        (value,) = set(self.samples(**columns)[column])
        return value

    def entry(self, suite):
        """The manifest's entry for the first cell of the suite with this name."""
        return next(
            cell for cell in self.manifest["cells"].values() if cell["spec"]["suite"]["name"] == suite
        )

    def recording(self, **columns):
        return self.manifest["recordings"][self.manifest["cells"][self.only("cell", **columns)]["recording"]]


@pytest.fixture(scope="session")
def write_experiment(tmp_path_factory):
    def write(**experiment):
        path = tmp_path_factory.mktemp("workload") / "experiment.yaml"
        path.write_text(json.dumps({"tolerance": f"{WORKLOAD_TOLERANCE_MS}ms", **experiment}, indent=1))
        return path

    return write


@pytest.fixture(scope="session")
def measure(toolchain, write_experiment):
    def run(*options, status=0, report=False, command=pqtestbed, env=None, **experiment):
        path = write_experiment(**experiment)
        quiet = [] if report else ["--no-report"]
        done = command("run", path, "--out", path.with_name("run"), *quiet, *options, env=env)
        assert done.returncode == status, done.stderr
        return Measured(done, path.with_name("run"))

    return run
