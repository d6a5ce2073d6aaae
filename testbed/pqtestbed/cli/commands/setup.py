"""Build the toolchain, and print its prefix.

Other commands do this by themselves. Use it to prepare a machine before it goes offline.
"""

import argparse

from pqtestbed.algorithms.hints import canonical_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="ALGORITHM", help="also build what these need")
    parser.add_argument("--all", action="store_true", help="also build what every algorithm needs")
    parser.add_argument("--quic", action="store_true", help="also build what QUIC needs")
    parser.add_argument("--stock", action="store_true", help="also build what `server.build: stock` needs")


def execute(arguments: argparse.Namespace) -> int:
    from pqtestbed import algorithms, toolchain

    known = [algorithm.name for algorithm in algorithms.all_algorithms()]
    names = [canonical_name(name) for name in arguments.names]
    quic = arguments.quic or arguments.stock
    print(toolchain.ensure(known if arguments.all else names, quic=quic, stock_nginx=arguments.stock).prefix)
    return 0
