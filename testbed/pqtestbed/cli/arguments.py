"""Arguments that several commands take."""

import argparse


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
