"""A serving process that cannot outlive this one."""

import contextlib
import fcntl
import os
import resource
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pqtestbed.system import process

# Holds the program back until it is tied to us and has its limits. If we die first, it never starts.
_GATE = ["/bin/sh", "-c", 'read -r _ && exec "$@"', "gate"]


def descriptor_limit() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[1]


class Worker(process.Helper):
    """The program inherits one end of a pipe, and the kernel kills it when our end closes.

    Unlike a parent-death signal, that needs no help from the program and is not tied to a thread.
    """

    def __init__(self, argv: Sequence[str], place: process.Place, log: Path, **options: Any) -> None:
        theirs, ours = map(os.fdopen, os.pipe(), ("rb", "wb"))
        with theirs, log.open("ab") as output, contextlib.ExitStack() as undo:
            self._lifeline = undo.enter_context(ours)
            options |= {"stdin": subprocess.PIPE, "stdout": output, "stderr": output}
            super().__init__([*_GATE, *argv], place, pass_fds=[theirs.fileno()], **options)
            undo.push(self)
            fcntl.fcntl(theirs, fcntl.F_SETOWN, self.pid)
            fcntl.fcntl(theirs, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(theirs, fcntl.F_SETFL, os.O_ASYNC)
            resource.prlimit(self.pid, resource.RLIMIT_NOFILE, (descriptor_limit(), descriptor_limit()))
            assert self.stdin is not None
            # If the wrapper has failed already, its exit status and the log say why.
            with contextlib.suppress(BrokenPipeError):
                os.write(self.stdin.fileno(), b"\n")
            undo.pop_all()

    def __exit__(self, *_: object) -> None:
        self._lifeline.close()
        super().__exit__()
