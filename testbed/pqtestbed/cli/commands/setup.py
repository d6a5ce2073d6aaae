"""Build the toolchain, and print its prefix.

Other commands do this by themselves. Use it to prepare a machine before it goes offline.
"""

import argparse

from pqtestbed.algorithms.hints import unknown_message
from pqtestbed.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="ALGORITHM", help="also build what these need")
    parser.add_argument("--all", action="store_true", help="also build what every algorithm needs")
    parser.add_argument("--quic", action="store_true", help="also build what QUIC needs")


def execute(arguments: argparse.Namespace) -> int:
    from pqtestbed import algorithms, toolchain

    known = [algorithm.name for algorithm in algorithms.all_algorithms()]
    for name in arguments.names:
        if algorithms.find(name) is None:
            raise InputError(unknown_message(name))
    print(toolchain.ensure(known if arguments.all else arguments.names, quic=arguments.quic).prefix)
    return 0
