"""Child processes that cannot outlive us."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pqtestbed.errors import HostError

Argv = Sequence[str | Path]
Finished = subprocess.CompletedProcess[str]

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

    def wrap(self, argv: Argv) -> list[str]:
        return self.namespace.wrap(argv) if self.namespace else list(map(str, argv))


HERE = Place()


class Helper(subprocess.Popen[Any]):
    """A program that takes part in measuring, and so goes ahead of other work. A `with` block stops it.

    If it `has_channel`, its standard input is the other end of our `channel`, which carries whole messages.
    """

    def __init__(self, argv: Argv, place: Place = HERE, *, has_channel: bool = False, **options: Any) -> None:
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            if has_channel:
                self.channel, other = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
                ours.enter_context(self.channel).setblocking(True)
                theirs.enter_context(other).setblocking(True)
                options["stdin"] = other
            if "stderr" not in options:
                self._errors = options["stderr"] = ours.enter_context(tempfile.TemporaryFile())
            super().__init__(place.wrap(argv), start_new_session=True, **options)
            ours.callback(stop, self)
            favour(self.pid)
            if place.cpus:
                os.sched_setaffinity(self.pid, place.cpus)
            self._ours = ours.pop_all()

    def __exit__(self, *_: object) -> None:
        self._ours.close()

    def last_words(self) -> str:
        """Wait for its end, and give its standard error, unless that was sent elsewhere."""
        self.wait()
        self._errors.seek(0)
        return self._errors.read().decode(errors="replace").strip()

    def failure(self, name: str) -> HostError:
        return HostError(f"{name} ended ({self.last_words() or f'status {self.returncode}'}); run again")

    def live_pid(self, name: str) -> int:
        if self.poll() is not None:
            raise self.failure(name)
        return self.pid


def how_it_ended(status: int) -> str:
    return f"was ended by signal {-status}" if status < 0 else f"exited with {status}"


def attempt(argv: Argv, env: Mapping[str, str] | None, cwd: Path | None = None) -> Finished:
    """Run a program to its end, whatever its status."""
    return subprocess.run(
        argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )


def run(argv: Argv, *, doing: str, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> str:
    """Run a program to its end and give its output. A failure is a HostError about `doing`."""
    try:
        done = attempt(argv, env, cwd)
    except OSError as error:
        raise HostError(f"could not {doing}: {argv[0]}: {error.strerror}") from error
    if done.returncode != 0:
        output = "\n".join((done.stdout + done.stderr).strip().splitlines()[-30:])
        raise HostError(f"could not {doing}: {Path(argv[0]).name} exited with {done.returncode}\n{output}")
    return done.stdout


def stop(child: subprocess.Popen[Any]) -> None:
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


def favour(pid: int) -> None:
    """Put a measuring process ahead of other work. Only root may; the control lanes judge either way.

    It has a session of its own: many kernels share the CPU between sessions before they look at
    a process's own niceness, and we must not favour the session of the user's terminal.
    """
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, _MEASURING_NICENESS)
        Path(f"/proc/{pid}/autogroup").write_text(str(_MEASURING_NICENESS))


def set_real_time(pid: int, is_on: bool) -> bool:
    """Gives whether it is now on. Only root may, and not in every container.

    A real-time process wakes on whichever core is idle. An ordinary one, in a virtual machine, often queues
    behind its waker instead, so that only half of the machine can be used without delaying anything.
    """
    try:
        for thread in (int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()):
            # Its other threads only watch for pauses, and must not take a busy spell for one.
            priority = 0 if not is_on else 1 if thread == pid else 2
            policy = os.SCHED_FIFO if is_on else os.SCHED_OTHER
            if os.sched_getscheduler(thread) != policy:
                os.sched_setscheduler(thread, policy, os.sched_param(priority))
    except OSError:
        return False
    return is_on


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
