"""Arguments that several commands take."""

import argparse
from typing import get_args

from pqtestbed.model import Estimator, Metric
from pqtestbed.model.experiment import SETTINGS


def add_experiment(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "experiment",
        metavar="EXPERIMENT",
        help="a YAML file, or a bundled one's name (`pqtestbed new --list`)",
    )


def add_backend(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        choices=["auto", "netem", "userspace"],
        default="auto",
        help="what impairs the link (default: netem if the kernel has it and it can)",
    )


def add_statistics(parser: argparse.ArgumentParser) -> None:
    for name, kind in (("metric", Metric), ("estimator", Estimator)):
        help = f"in place of the experiment's. {SETTINGS[name].help}"
        parser.add_argument(f"--{name}", choices=get_args(kind), help=help)
    parser.add_argument(
        "--earlier", action="store_true", help="also the cells that the experiment no longer has, marked"
    )
