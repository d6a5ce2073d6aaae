"""Child processes that cannot outlive us."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from pqtestbed.errors import HostError

Argv = Sequence[str | Path]

_STOP_GRACE_S = 5
_MEASURING_NICENESS = -15


class Namespace(Protocol):
    def wrap(self, argv: Argv) -> list[str]: ...
    def open_socket(self, family: int, kind: int, protocol: int = 0) -> socket.socket: ...
    def read(self, path: str) -> str: ...


class Place(NamedTuple):
    """Where a program runs."""

    namespace: Namespace | None = None
    cpus: Collection[int] | None = None

    def wrap(self, argv: Sequence[str]) -> list[str]:
        return self.namespace.wrap(argv) if self.namespace else list(argv)


HERE = Place()


def run(argv: Argv, *, doing: str, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> str:
    """Run a program to its end and give its output. A failure is a HostError about `doing`."""
    try:
        done = subprocess.run(
            argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise HostError(f"could not {doing}: {argv[0]}: {error.strerror}") from error
    if done.returncode != 0:
        output = "\n".join((done.stdout + done.stderr).strip().splitlines()[-30:])
        raise HostError(f"could not {doing}: {Path(argv[0]).name} exited with {done.returncode}\n{output}")
    return done.stdout


def stop(child: "subprocess.Popen[bytes] | subprocess.Popen[str]") -> None:
    """End a child that we started, and reap it."""
    if child.poll() is None:
        child.send_signal(signal.SIGTERM)
        try:
            child.wait(_STOP_GRACE_S)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()
    for pipe in (child.stdin, child.stdout, child.stderr):
        if pipe is not None:
            with contextlib.suppress(BrokenPipeError):
                pipe.close()


def favour(pid: int) -> bool:
    """Put a measuring process ahead of other work. Only root may; the control lanes judge either way.

    Start it with `start_new_session`: many kernels share the CPU between sessions before they look at
    a process's own niceness, and we must not favour the session of the user's terminal.
    """
    try:
        os.setpriority(os.PRIO_PROCESS, pid, _MEASURING_NICENESS)
    except PermissionError:
        return False
    if os.getsid(pid) == pid:
        with contextlib.suppress(OSError):
            Path(f"/proc/{pid}/autogroup").write_text(str(_MEASURING_NICENESS))
    return True


def cpu_seconds(pid: int) -> float:
    """The CPU time that a process has used, from the scheduler's nanosecond count."""
    return _scheduler_seconds(pid)[0]


def waited_seconds(pid: int) -> float:
    """How long a process has been ready to run while its core ran something else."""
    return _scheduler_seconds(pid)[1]


def tree(pid: int) -> list[int]:
    """A process and all below it."""
    found = [pid]
    for each in found:
        with contextlib.suppress(OSError):
            for children in Path(f"/proc/{each}/task").glob("*/children"):
                found += map(int, children.read_text().split())
    return found


def cpu_seconds_with_children(pid: int) -> float:
    """Of all its threads and, to the clock tick, of the children that it has reaped. 0 if it has gone."""
    with contextlib.suppress(OSError):
        ticks = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()[13:15]
        # The id that clock_getcpuclockid gives.
        return time.clock_gettime(~pid << 3 | 2) + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return 0


def waited_seconds_of_threads(pid: int) -> float:
    with contextlib.suppress(OSError):
        return sum(waited_seconds(int(task.name)) for task in Path(f"/proc/{pid}/task").iterdir())
    return 0


def _scheduler_seconds(pid: int) -> tuple[float, float]:
    running_ns, waiting_ns, _ = map(int, Path(f"/proc/{pid}/schedstat").read_text().split())
    return running_ns / 1e9, waiting_ns / 1e9
