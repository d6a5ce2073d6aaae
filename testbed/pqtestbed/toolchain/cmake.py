"""Running CMake and Ninja, with a progress display and no surprises from the environment."""

import collections
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

from pqtestbed.errors import HostError
from pqtestbed.system import process

_PASSED_THROUGH = ("PATH", "HOME", "TMPDIR", "CC", "CMAKE_C_COMPILER_LAUNCHER", "CMAKE_BUILD_PARALLEL_LEVEL")
_INSTALL_COMPILER = {
    "apt-get": "sudo apt-get install gcc libc6-dev",
    "dnf": "sudo dnf install gcc",
    "pacman": "sudo pacman -S gcc",
    "zypper": "sudo zypper install gcc",
}
_NINJA_STEP = re.compile(r"\[(\d+)/(\d+)\] ")
_ERROR_LINES = 60


def compiler_version() -> str:
    compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    if not shutil.which(compiler[0]):
        commands = [command for manager, command in _INSTALL_COMPILER.items() if shutil.which(manager)]
        command = commands[0] if commands else _INSTALL_COMPILER["apt-get"]
        raise HostError(f"the C compiler `{compiler[0]}` is missing; install one with: {command}")
    return process.run([*compiler, "--version"], doing="run the C compiler").partition("\n")[0]


def configure(source: Path, build_directory: Path, options: Mapping[str, str | Path], *, what: str) -> None:
    defines = {"CMAKE_MAKE_PROGRAM": _tool("ninja"), "CMAKE_BUILD_TYPE": "Release", **options}
    arguments = [f"-D{name}={value}" for name, value in defines.items()]
    process.run(
        [_tool("cmake"), "-S", source, "-B", build_directory, "-G", "Ninja", *arguments],
        doing=f"configure {what}",
        env=_environment(),
    )


def build(build_directory: Path, *, what: str, target: str = "install") -> None:
    from rich.console import Console  # a warm cache never needs these
    from rich.progress import Progress

    console = Console(stderr=True)
    if not console.is_terminal:
        print(f"building {what}", file=sys.stderr)
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
    messages: collections.deque[str] = collections.deque(maxlen=_ERROR_LINES)
    with (
        Progress(console=console, disable=not console.is_terminal, redirect_stdout=False) as progress,
        subprocess.Popen(
            [_tool("ninja"), "-C", build_directory, "-j", jobs, target],
            env=_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as ninja,
    ):
        task = progress.add_task(f"building {what}", total=None)
        try:
            for line in ninja.stdout or ():
                if step := _NINJA_STEP.match(line):
                    progress.update(task, completed=int(step[1]), total=int(step[2]))
                else:
                    messages.append(line)
        except BaseException:
            ninja.send_signal(signal.SIGINT)  # on which it ends its compilers too
            raise
    if ninja.returncode != 0:
        raise HostError(f"could not build {what}:\n{''.join(messages).rstrip()}")


def _tool(name: str) -> str:
    """cmake and ninja are installed with us, in a directory that need not be on PATH."""
    places = [str(Path(sys.executable).parent), sysconfig.get_path("scripts"), os.environ.get("PATH", "")]
    if found := shutil.which(name, path=os.pathsep.join(places)):
        return found
    raise HostError(f"{name} is missing; install it with: {sys.executable} -m pip install {name}")


def _environment() -> dict[str, str]:
    """CFLAGS and the like stay out: they would change the programs but not their key."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in _PASSED_THROUGH or name.startswith("CCACHE_")
    }
