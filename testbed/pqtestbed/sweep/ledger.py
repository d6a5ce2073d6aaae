"""A run's directory while it is measured: what is stored, what is still wanted, and each cell's state."""

import fcntl
import os
import secrets
import time
from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path
from typing import Any, Self, cast

from pqtestbed.errors import HostError, InputError
from pqtestbed.model import NS_PER_S, Cell, Experiment
from pqtestbed.store import samples
from pqtestbed.store.files import make_directory
from pqtestbed.store.manifest import (
    MANIFEST,
    CellEntry,
    Part,
    Recording,
    new_entry,
    new_manifest,
    read_manifest,
    write_manifest,
)
from pqtestbed.store.samples import Folder
from pqtestbed.sweep.progress import Progress

_OUR_FILES = ("samples", "controls", "plots", "tables", "summary.csv", "report.html")
_ELSEWHERE = "measure into a new folder with --out"
# What is left of a budget after a run that kept to it is too short to set up again.
_SPENT_SHARE = 0.7


class Ledger:
    """Receives what the hosts report (job.Sink). Holds the directory's lock inside a `with` block."""

    def __init__(self, run_dir: Path, experiment: Experiment, progress: Progress) -> None:
        self.run_dir, self._experiment = run_dir, experiment
        self.say, self.show_progress = progress.say, progress.show
        self._valid: Counter[str] = Counter()
        self._spoiled: dict[str, str] = {}
        self._damaged: set[str] = set()
        self._own_parts: set[str] = set()

    def __enter__(self) -> Self:
        if self.run_dir.exists() and not self.run_dir.is_dir():
            raise InputError(f"{self.run_dir}: is a file; give --out a folder")
        make_directory(self.run_dir)
        self._lock = os.open(self.run_dir, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._open_manifest()
            self.recount()
        except BaseException as error:
            os.close(self._lock)
            if isinstance(error, BlockingIOError):
                raise HostError(
                    f"{self.run_dir}: another run is measuring into it; wait, or {_ELSEWHERE}"
                ) from None
            raise
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._lock)

    @property
    def epoch_s(self) -> float:
        parts = self.manifest["parts"]
        return datetime.fromisoformat(parts[0]["started"]).timestamp() if parts else time.time()

    def entry(self, cell: Cell) -> CellEntry:
        return self.manifest["cells"][cell.id]

    def budget_left_ns(self) -> int | None:
        """Parts that ran side by side count once."""
        if self._experiment.budget_ns is None:
            return None
        spent_s = reached_s = 0.0
        for part in sorted(self.manifest["parts"], key=lambda part: part["started"]):
            start_s = datetime.fromisoformat(part["started"]).timestamp()
            end_s = start_s + part["duration_s"]
            if self._has_samples(part):
                spent_s += max(0, end_s - max(start_s, reached_s))
                reached_s = max(reached_s, end_s)
        return max(0, self._experiment.budget_ns - round(spent_s * NS_PER_S))

    def missing_samples(self, cell: Cell) -> int:
        return max(0, (self._experiment.samples or 0) - self._valid[cell.id])

    def unfinished(self) -> list[Cell]:
        """The cells that more measuring could help."""
        budget_ns, left_ns = self._experiment.budget_ns, self.budget_left_ns()
        has_time = budget_ns is not None and left_ns is not None and left_ns > (1 - _SPENT_SHARE) * budget_ns
        return [
            cell
            for cell in self._experiment.cells
            if cell.id not in self._spoiled
            and (not self._is_complete(cell) or (has_time and cell.workload.kind != "throughput"))
        ]

    def reopen(self, cells: list[Cell]) -> None:
        for cell in cells:
            self.entry(cell)["state"] = "incomplete"
            self.entry(cell).pop("reason", None)

    def put_part(self, part: Part) -> None:
        parts = self.manifest["parts"]
        index = next((index for index, known in enumerate(parts) if known["id"] == part["id"]), len(parts))
        if index == len(parts):
            self._refuse_if_unlike(part)
        parts[index : index + 1] = [part]
        write_manifest(self.run_dir, self.manifest)

    def put_file(self, folder: Folder, part: str, content: bytes) -> None:
        samples.add_file(self.run_dir, folder, part, content)

    def put_recording(self, key: str, recording: Recording) -> None:
        self.manifest["recordings"].setdefault(key, recording)

    def update_cell(self, cell: str, fields: dict[str, Any]) -> None:
        # Checks also name the cells that replay is held against, which are no part of the run.
        if cell in self.manifest["cells"]:
            self.manifest["cells"][cell].update(cast(CellEntry, fields))

    def recount(self) -> None:
        """Count the valid samples on disk, and find the cells that hold some which can't be trusted."""
        counts: Counter[tuple[str, str, bool, str]] = Counter()
        damaged: list[str] = []
        for table in samples.read_tables(self.run_dir, damaged, ["cell", "part", "valid", "outcome"]):
            counts.update(zip(*(column.to_pylist() for column in table.columns), strict=True))
        for message in set(damaged) - self._damaged:
            self.say(message)
        self._damaged, self._valid, self._spoiled = set(damaged), Counter(), {}
        cells_by_part = defaultdict(set)
        for (cell, part_id, valid, outcome), count in counts.items():
            if valid:
                self._valid[cell] += count
                cells_by_part[part_id].add(cell)
            if outcome == "mismatch":
                self._spoiled[cell] = (
                    "some handshakes negotiated something other than what was asked for; "
                    "see the `group` and `detail` columns of its samples, and the server's settings"
                )
        for part in self.manifest["parts"]:
            for check in (check for check in part["checks"] if not check["passed"]):
                reason = (
                    f"a {check['kind']} check failed: {check['detail']}; on a quiet machine, {_ELSEWHERE}"
                )
                self._spoiled |= dict.fromkeys(cells_by_part[part["id"]].intersection(check["cells"]), reason)

    def settle(self) -> None:
        """Give every cell its state from what is on disk, and store the manifest."""
        self.recount()
        for cell in self._experiment.cells:
            entry = self.entry(cell)
            if cell.id in self._spoiled:
                entry["state"], entry["reason"] = "invalid", self._spoiled[cell.id]
            elif self._is_complete(cell):
                entry["state"] = "ok"
                entry.pop("reason", None)
            elif entry["state"] in ("ok", "incomplete"):
                remedy = "run the same command again" if self._experiment.samples else "raise `budget`"
                entry["state"] = "incomplete"
                entry["reason"] = f"it has only {self._valid[cell.id]:,} valid samples; {remedy}"
        write_manifest(self.run_dir, self.manifest)

    def _is_complete(self, cell: Cell) -> bool:
        if cell.workload.kind == "throughput":
            found = self.entry(cell).get("throughput")
            return found is not None and len(found["repeats_per_s"]) >= cell.workload.repeats
        return self._valid[cell.id] >= (self._experiment.samples or 1)

    def _open_manifest(self) -> None:
        experiment = self._experiment
        if (self.run_dir / MANIFEST).exists():
            self.manifest = read_manifest(self.run_dir)
        elif taken := [name for name in _OUR_FILES if (self.run_dir / name).exists()]:
            raise InputError(f"{self.run_dir}: holds {taken[0]} but is not a run; {_ELSEWHERE}")
        else:
            self.manifest = new_manifest(experiment.name, experiment.source, secrets.randbits(31))
        self.manifest["name"], self.manifest["experiment"] = experiment.name, experiment.source
        if experiment.seed is not None:
            self.manifest["seed"] = experiment.seed
        # Cells that the experiment no longer asks for stay, behind the ones that it does.
        known = self.manifest["cells"]
        asked: dict[str, CellEntry] = {
            cell.id: {**known.get(cell.id, new_entry(cell)), "spec": new_entry(cell)["spec"]}
            for cell in experiment.cells
        }
        self.manifest["cells"] = asked | {cell: entry for cell, entry in known.items() if cell not in asked}

    def _has_samples(self, part: Part) -> bool:
        return any((self.run_dir / "samples").glob(f"{part['id']}-*.parquet"))

    def _refuse_if_unlike(self, new: Part) -> None:
        for old in self.manifest["parts"]:
            if not (self._has_samples(old) or old["backend"] == "imported" or old["id"] in self._own_parts):
                continue
            if old["backend"] != new["backend"]:
                raise InputError(
                    f"{self.run_dir}: was measured with the {old['backend']} back end, and {new['host']} "
                    f"would use {new['backend']}; choose the same with --backend, or {_ELSEWHERE}"
                )
            if old["toolchain"] != new["toolchain"]:
                raise InputError(
                    f"{self.run_dir}: was measured with toolchain {old['toolchain']}, and {new['host']} has "
                    f"{new['toolchain']} (other sources, pins, providers or LWE_BACKEND); {_ELSEWHERE}"
                )
        if cpus := {old["cpu"] for old in self.manifest["parts"] if self._has_samples(old)} - {new["cpu"]}:
            self.say(f"note: {new['host']} has another CPU than earlier samples ({', '.join(sorted(cpus))})")
        self._own_parts.add(new["id"])
