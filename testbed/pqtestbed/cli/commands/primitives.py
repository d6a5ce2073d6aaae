"""Time key generation, encapsulation, signing and the rest.

Prints a table and saves a chart. With --json it prints a file for `client.device` or `server.device`.
"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from pqtestbed.algorithms.hints import canonical_name
from pqtestbed.errors import InputError, UnsupportedError

if TYPE_CHECKING:
    from pqtestbed.clients.primitives import Timings

_DEFAULT_OUT = Path("results/primitives")
_LONGEST_MS = 3_600_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="as `pqtestbed algorithms` lists them")
    parser.add_argument("--json", action="store_true", help="print JSON, and save nothing without --out")
    parser.add_argument("--duration", default="3s", metavar="TIME", help="for each operation (default: 3s)")
    parser.add_argument(
        "--provider", action="append", default=[], metavar="MODULE", help="also load this OpenSSL provider"
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help=f"for the chart and the JSON (default: {_DEFAULT_OUT})"
    )
    parser.add_argument(
        "--from", dest="source", type=Path, metavar="FILE", help="show a JSON file made earlier or elsewhere"
    )


def execute(arguments: argparse.Namespace) -> int:
    from pqtestbed.clients.primitives import read_timings
    from pqtestbed.clients.primitives.table import format_table

    if bool(arguments.names) == bool(arguments.source):
        raise InputError("give either names, as in `pqtestbed primitives P-256 mlkem768`, or --from FILE")
    if arguments.source:
        timings, complete = read_timings(arguments.source), True
    else:
        names = list(dict.fromkeys(canonical_name(name, arguments.provider) for name in arguments.names))
        timings = _measure(names, _duration_ms(arguments.duration), arguments.provider)
        complete = len(timings.algorithms) == len(names)
    print(timings.to_json() if arguments.json else format_table(timings), end="", flush=True)
    if timings.algorithms and (arguments.out or not arguments.json):
        _save(timings, arguments.out or _DEFAULT_OUT, with_json=not arguments.source)
    return 0 if complete else 1


def _duration_ms(text: str) -> int:
    from pqtestbed.model import NS_PER_MS
    from pqtestbed.model.quantities import TIME, BadValue

    try:
        duration_ms = TIME.parse(text) // NS_PER_MS
    except BadValue as error:
        raise InputError(f"--duration: {error}") from error
    if not 1 <= duration_ms <= _LONGEST_MS:
        raise InputError(f"--duration: {text} is not between 1ms and 1h")
    return duration_ms


def _measure(names: list[str], duration_ms: int, providers: list[str]) -> "Timings":
    """An algorithm that fails is reported, and the others are still timed."""
    from pqtestbed import toolchain
    from pqtestbed.clients.primitives import time_algorithm
    from pqtestbed.clients.primitives.timer import check_names

    tools = toolchain.ensure(names)
    check_names(tools, names, providers)
    parts = []
    for number, name in enumerate(names, 1):
        print(f"timing {name} ({number} of {len(names)})", file=sys.stderr)
        try:
            parts.append(time_algorithm(tools, name, duration_ms, providers))
        except UnsupportedError as error:
            print(error, file=sys.stderr)
    if not parts:
        raise UnsupportedError("nothing could be timed")
    return parts[0].model_copy(update={"algorithms": [timed for part in parts for timed in part.algorithms]})


def _save(timings: "Timings", directory: Path, *, with_json: bool) -> None:
    from pqtestbed.clients.primitives.chart import draw_chart
    from pqtestbed.system.outputs import Outputs

    charts = {f"primitives.{suffix}": draw_chart(timings, suffix) for suffix in ("png", "svg")}
    Outputs(directory, "chart").check(charts)
    if with_json:
        Outputs(directory, "timings").replace({"primitives.json": timings.to_json().encode()})
    Outputs(directory, "chart").replace(charts)
    print(f"chart: {directory / 'primitives.png'}", file=sys.stderr)
