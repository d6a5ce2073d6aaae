"""The command line. Each module of `commands` is one command, and imports its work only when run."""

import argparse
import importlib
import io
import os
import pkgutil
import sys
from collections.abc import Sequence

from pqtestbed import __version__
from pqtestbed.cli import commands
from pqtestbed.errors import Error, InputError

INTERRUPTED = 130


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pqtestbed", description="Measure what post-quantum TLS costs on an emulated network."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        description = module.__doc__ or ""
        command = subparsers.add_parser(
            found.name.rstrip("_"), help=description.splitlines()[0], description=description
        )
        module.add_arguments(command)
        command.set_defaults(execute=module.execute)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = build_parser().parse_args(argv)
    try:
        status: int = arguments.execute(arguments)
        sys.stdout.flush()
    except Error as error:
        print(error, file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # The reader of our output has had enough. Keep the interpreter's last flush quiet.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except UnicodeEncodeError as error:
        # A file's name, which can't be spelt another way as output can.
        print(
            f"{error.object[:300]}: this locale's encoding, {error.encoding}, can't hold that name; "
            "set LC_ALL=C.UTF-8",
            file=sys.stderr,
        )
        return InputError.exit_status
    except OSError as error:
        print(f"{error.filename or 'pqtestbed'}: {error.strerror or error}", file=sys.stderr)
        return 1
    return status
