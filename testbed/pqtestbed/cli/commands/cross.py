"""Build the timers and the provider for a 64-bit Arm device.

DIR gets them with their libraries. Copy it anywhere on the device, which needs no Python or compiler.
"""

import argparse
from pathlib import Path

from pqtestbed.algorithms.hints import canonical_name
from pqtestbed.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("names", nargs="*", metavar="ALGORITHM", help="also build what these need")


def execute(arguments: argparse.Namespace) -> int:
    from pqtestbed.system.outputs import File, Outputs
    from pqtestbed.toolchain.cross import build_for_arm

    directory: Path = arguments.directory
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} is not a directory")
    built = build_for_arm([canonical_name(name) for name in arguments.names])
    Outputs(directory, "cross").replace(
        {str(place): File(built[place].read_bytes(), 0o755) for place in built}
    )
    print(directory)
    return 0
