"""A serving process that cannot outlive this one."""

import fcntl
import os
import resource
import signal
import subprocess
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from pqtestbed.system import process

# Holds the program back until it is tied to us and has its limits. If we die first, it never starts.
_GATE = ["/bin/sh", "-c", 'read -r _ && exec "$@"', "gate"]


def descriptor_limit() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[1]


class Worker:
    """The program inherits one end of a pipe, and the kernel kills it when our end closes.

    Unlike a parent-death signal, that needs no help from the program and is not tied to a thread.
    """

    def __init__(
        self,
        argv: Sequence[str],
        *,
        place: process.Place,
        directory: Path,
        environment: Mapping[str, str],
        log: Path,
    ) -> None:
        their_end, our_end = os.pipe()
        self._lifeline = os.fdopen(our_end, "wb")
        try:
            with log.open("ab") as output:
                self._child = subprocess.Popen(
                    place.wrap([*_GATE, *argv]),
                    cwd=directory,
                    env=environment,
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    pass_fds=[their_end],
                    start_new_session=True,
                )
            self.pid = self._child.pid
            fcntl.fcntl(their_end, fcntl.F_SETOWN, self.pid)
            fcntl.fcntl(their_end, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(their_end, fcntl.F_SETFL, os.O_ASYNC)
        except BaseException:
            self._lifeline.close()
            raise
        finally:
            os.close(their_end)
        try:
            self._release(place.cpus)
        except BaseException:
            self.stop()
            raise

    def exit_status(self) -> int | None:
        return self._child.poll()

    def stop(self) -> None:
        self._lifeline.close()
        process.stop(self._child)

    def _release(self, cpus: Collection[int] | None) -> None:
        resource.prlimit(self.pid, resource.RLIMIT_NOFILE, (descriptor_limit(), descriptor_limit()))
        process.favour(self.pid)
        if cpus:
            os.sched_setaffinity(self.pid, cpus)
        assert self._child.stdin is not None
        try:
            os.write(self._child.stdin.fileno(), b"\n")
        except BrokenPipeError:
            # The wrapper has failed already. Its exit status and the log say why.
            return
