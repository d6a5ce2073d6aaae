"""Runs `primitives_timer`."""

from collections.abc import Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE

from pqtestbed.clients.primitives.timings import Timings
from pqtestbed.errors import InputError, UnsupportedError
from pqtestbed.system import process
from pqtestbed.toolchain import Toolchain
from pqtestbed.toolchain.providers import refuse_clashes

_EXIT_BAD_INPUT = 2


def time_algorithm(
    toolchain: Toolchain, name: str, duration_ms: int, providers: Sequence[str] = ()
) -> Timings:
    """Time one algorithm in a process of its own, so that a crash costs no other its figures."""
    return Timings.model_validate_json(_run(toolchain, f"--duration-ms={duration_ms}", [name], providers))


def check_names(toolchain: Toolchain, names: Sequence[str], providers: Sequence[str]) -> None:
    """An InputError, unless the providers load, and each of these algorithms has one source."""
    refuse_clashes(toolchain, providers, names)
    _run(toolchain, "--check", names, providers)


def _run(toolchain: Toolchain, option: str, names: Sequence[str], providers: Sequence[str]) -> str:
    modules = [f"--provider={Path(provider).absolute()}" for provider in providers]
    argv = [str(toolchain.program("primitives_timer")), option, *modules, "--", *names]
    with process.Helper(argv, env=toolchain.environment(), stdin=DEVNULL, stdout=PIPE) as timer:
        output, complaint = timer.communicate()[0], timer.last_words()
    if timer.returncode == _EXIT_BAD_INPUT:
        raise InputError(complaint)
    if timer.returncode < 0:
        raise UnsupportedError(f"{' '.join(names)}: the timer {process.how_it_ended(timer.returncode)}")
    if timer.returncode != 0:
        raise UnsupportedError(complaint)
    return str(output, errors="replace")
