"""Run the server half of an experiment, for a client on a real network.

Each suite gets a port, counting up from PORT, in UDP for QUIC.
Copy DIR to the client, and name it as `target.bundle`.
"""

import argparse
import ipaddress
import re
import signal
import sys
import time
from pathlib import Path

from pqtestbed.errors import InputError

_HIGHEST_PORT = 65535
_CHECK_EVERY_S = 0.5


class _Terminated(BaseException):
    """A signal to stop, raised so that it unwinds as Ctrl-C does and the keys are removed."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("experiment", metavar="EXPERIMENT", help="the file that the client will run")
    parser.add_argument(
        "--listen",
        required=True,
        metavar="ADDRESS:PORT",
        help="an IP address of this host; [IPv6] in brackets",
    )
    parser.add_argument(
        "--bundle",
        required=True,
        type=Path,
        metavar="DIR",
        help="gets what the client needs, and no server key",
    )
    parser.add_argument("--workers", type=int, default=1, metavar="N", help="nginx processes (default: 1)")


def execute(arguments: argparse.Namespace) -> int:
    from pqtestbed.config import load_experiment
    from pqtestbed.tools.serve import serve, services_of

    address, port = _parse_listen(arguments.listen)
    if not 1 <= arguments.workers <= 1024:
        raise InputError(f"--workers: {arguments.workers} is not between 1 and 1,024")
    if arguments.bundle.exists() and not arguments.bundle.is_dir():
        raise InputError(f"--bundle: {arguments.bundle} is not a directory")
    experiment = load_experiment(arguments.experiment, serving=True)
    offsets = services_of(experiment)
    if port + (last := max(offsets.values())) > _HIGHEST_PORT:
        raise InputError(f"--listen: {last + 1} suites need as many ports from {port} on; start lower")
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) != signal.SIG_IGN:  # as nohup leaves SIGHUP
            signal.signal(stop, _terminate)
    is_whole = True
    try:
        with serve(experiment, address, port, arguments.bundle, arguments.workers) as (servers, refusals):
            is_whole = not refusals
            for service, offset in offsets.items():
                refusal = f": unsupported: {refusals[service]}" if service in refusals else ""
                print(f"port {port + offset}: {service.label}{refusal}", file=sys.stderr)
            print(f"ready: listening on {arguments.listen}, bundle in {arguments.bundle}", file=sys.stderr)
            while True:
                time.sleep(_CHECK_EVERY_S)
                for server in servers:
                    server.raise_if_broken()
    except _Terminated:
        return 0 if is_whole else 1


def _terminate(*_: object) -> None:
    raise _Terminated


def _parse_listen(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([0-9.]+)):([0-9]{1,5})", text)
    try:
        if match and 1 <= int(match[3]) <= _HIGHEST_PORT:
            return str(ipaddress.ip_address(match[1] or match[2])), int(match[3])
    except ValueError as error:
        raise InputError(f"--listen: {error}") from error
    raise InputError(
        f"--listen: {text!r} is not an IP address with a port from 1 to {_HIGHEST_PORT}; "
        "write it like 192.0.2.1:4433 or [2001:db8::1]:4433"
    )
