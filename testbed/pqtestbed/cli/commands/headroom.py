"""Measure how many bytes the server's flight can grow before a handshake takes one more round trip.

A SUITE is KEX+SIG, such as X25519MLKEM768+mldsa44. The other flags are those of `compare`.
"""

import argparse
import json

from pqtestbed.cli import headroom_output, key_flags

_FORMAT = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suite", metavar="SUITE")
    parser.add_argument("--json", action="store_true", help="print JSON in place of text")
    key_flags.add_to(parser, {})


def execute(arguments: argparse.Namespace) -> int:
    experiment = key_flags.load("headroom", key_flags.source_of("headroom", arguments, [arguments.suite]))

    from pqtestbed.tools.headroom import measure_headroom

    found = measure_headroom(experiment, experiment.cells, arguments.backend)
    sizes = [each.bytes for each in found.values() if each.bytes is not None]
    is_whole = len(sizes) == len(found)
    if arguments.json:
        least = min(sizes) if is_whole else None
        print(
            json.dumps({"format": _FORMAT, "bytes": least, "headroom": headroom_output.rows(found)}, indent=2)
        )
    else:
        print(headroom_output.text(found))
    return 0 if is_whole else 1
