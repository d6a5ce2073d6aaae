"""The Python API."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from pqtestbed.analysis import Run, load, write_outputs
from pqtestbed.config import directory_name, load_experiment
from pqtestbed.errors import InputError
from pqtestbed.model import RequestedBackend

__all__ = ["Run", "load", "run"]


def run(
    experiment: str | os.PathLike[str] | Mapping[str, Any],
    *,
    out: str | os.PathLike[str] | None = None,
    backend: RequestedBackend = "auto",
    report: bool = True,
    anew: bool = False,
) -> Run:
    """Measure an experiment, given as a path, a bundled experiment's name or a dict of its YAML keys.

    It is stored in `out`, by default `results/<name>`, and resumed if it is there already. A cell that is
    invalid or unsupported raises nothing: `Run.summary()` shows it. Without `report`, no summary.csv,
    plots or report.html are written. With `anew`, commands and targets are measured from the start.
    """
    from pqtestbed.sweep.run import run_experiment

    if backend not in get_args(RequestedBackend):
        raise InputError(f"backend: {backend!r} is none of {', '.join(get_args(RequestedBackend))}")
    loaded = load_experiment(experiment if isinstance(experiment, Mapping) else os.fspath(experiment))
    run_dir = Path("results", directory_name(loaded.name)) if out is None else Path(out)
    run_experiment(loaded, run_dir, backend=backend, anew=anew)
    if report:
        write_outputs(run_dir)
    return load(run_dir)
