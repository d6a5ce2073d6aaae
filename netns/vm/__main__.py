"""Run a command as root in a virtual machine with netem. It sees this host's files but can't change them."""

import argparse
import sys
from pathlib import Path

from pqtestbed import toolchain
from pqtestbed.errors import Error
from pqtestbed.netns.vm import run_in_vm


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m pqtestbed.netns.vm", description=__doc__)
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="copy this directory out of the guest at the end"
    )
    parser.add_argument("--timeout", type=float, default=3600, metavar="SECONDS", help="of the host's time")
    parser.add_argument("command", nargs="+", metavar="COMMAND")
    arguments = parser.parse_args()
    try:
        # The guest would build it anew each time, under emulation.
        toolchain.ensure()
        return run_in_vm(arguments.command, keep=arguments.keep, timeout_s=arguments.timeout)
    except Error as error:
        print(error, file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        return 130


sys.exit(main())
