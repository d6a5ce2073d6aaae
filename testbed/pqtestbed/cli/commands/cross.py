"""Build the timers and the provider for a 64-bit Arm device.

DIR gets them with their libraries. Copy it anywhere on the device, which needs no Python or compiler.
"""

import argparse
from pathlib import Path

from pqtestbed.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("names", nargs="*", metavar="ALGORITHM", help="also build what these need")


def execute(arguments: argparse.Namespace) -> int:
    from pqtestbed.cli.commands.primitives import canonical_name
    from pqtestbed.store.files import write_atomically
    from pqtestbed.toolchain.cross import build_for_arm

    directory: Path = arguments.directory
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} is not a directory")
    for place, file in build_for_arm([canonical_name(name) for name in arguments.names]).items():
        write_atomically(directory / place, file.read_bytes())
        (directory / place).chmod(0o755)
    print(directory)
    return 0
