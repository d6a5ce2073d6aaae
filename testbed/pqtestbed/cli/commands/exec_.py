"""Run a command on an experiment's first link, with its server up.

The command runs in the client namespace. PQTESTBED_HOST, PQTESTBED_PORT and PQTESTBED_CA say how to
reach the server, and PATH has the toolchain's openssl and s_timer. Put -- before the command.
"""

import argparse

from pqtestbed.cli.arguments import add_backend, add_experiment


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_experiment(parser)
    add_backend(parser)
    parser.add_argument("command", metavar="COMMAND", nargs="+", help="the program and its arguments")


def execute(arguments: argparse.Namespace) -> int:
    from pqtestbed.config import load_experiment

    experiment = load_experiment(arguments.experiment)

    from pqtestbed.tools.exec import run_command

    return run_command(experiment, arguments.command, arguments.backend)
