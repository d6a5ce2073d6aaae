"""Write a commented experiment to start from.

Without FILE it goes to stdout. An existing file is never replaced.
"""

import argparse
import re
import shlex
import sys
from pathlib import Path

from pqtestbed.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="where to write it")
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--from", dest="source", default="starter", metavar="NAME", help="the bundled experiment to copy"
    )
    source.add_argument("--list", action="store_true", help="list the bundled experiments instead")
    source.add_argument("--schema", action="store_true", help="write the JSON Schema for editors instead")


def execute(arguments: argparse.Namespace) -> int:
    from pqtestbed import config
    from pqtestbed.system.files import write_atomically

    bundled = config.bundled_experiments()
    if arguments.list:
        questions = {
            name: path.read_text("utf-8").partition("\n")[0].lstrip("# ") for name, path in bundled.items()
        }
        text = "".join(f"{name:20}{question}\n" for name, question in questions.items())
    elif arguments.schema:
        text = config.json_schema()
    elif arguments.source in bundled:
        # The copy is named by its file, so that it doesn't share the original's results.
        text = re.sub(r"(?m)^name:.*\n", "", bundled[arguments.source].read_text("utf-8"))
    else:
        raise InputError(f"{arguments.source}: not a bundled experiment; they are {', '.join(bundled)}")

    path: Path | None = arguments.file
    is_experiment = not (arguments.list or arguments.schema)
    folder = bundled["starter"].parent
    chains = [chain for chain in folder.glob("*.pem") if is_experiment and chain.name in text]
    if path is None or str(path) == "-":
        sys.stdout.write(text)
        for chain in chains:
            print(f"note: it needs {chain} beside it", file=sys.stderr)
        return 0
    if path.exists() or path.is_symlink():
        raise InputError(f"{path}: already exists, and nothing is overwritten; name a new file")
    write_atomically(path, text.encode())
    for chain in (each for each in chains if not path.with_name(each.name).exists()):
        write_atomically(path.with_name(chain.name), chain.read_bytes())
    then = f"; edit it, then: pqtestbed run {shlex.quote(str(path))}" if is_experiment else ""
    print(f"wrote {path}{then}", file=sys.stderr)
    return 0
