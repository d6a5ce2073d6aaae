"""Anonymous network namespaces, worked on from outside through their holder."""

import contextlib
import errno
import json
import os
import resource
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pqtestbed.errors import HostError
from pqtestbed.netns.namespaces import holder
from pqtestbed.system.scoped import Scoped

_BLOCKED = (
    "could not create network namespaces ({reason}). That takes root, or user namespaces, which this "
    "machine does not let you use. Run the same command with sudo; in a container, grant it --privileged."
)


class Namespaces(Scoped):
    """One holder and its namespaces. `enter_program` is pqtestbed-enter, which only `wrap` needs."""

    def __init__(self, names: Sequence[str], enter_program: Path | None = None) -> None:
        self.enter_program = enter_program
        self.rootless = False
        self._names = names
        self._members: dict[str, NetNamespace] = {}
        self._descriptors: list[int] = []
        self._lock = threading.Lock()
        self._requests = 0

    def _open(self, undo: contextlib.ExitStack) -> None:
        self._channel, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        undo.enter_context(self._channel)
        with theirs:
            arguments = (theirs.fileno(), os.getpid(), len(self._names))
            self._holder = subprocess.Popen(
                [sys.executable, "-I", "-S", holder.__file__, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )
        undo.callback(self._release)
        try:
            greeting, self._descriptors = self._receive(0)
        except OSError as error:
            raise HostError(_BLOCKED.format(reason=_reason(error))) from None
        self.rootless = greeting["rootless"]
        for index, name in enumerate(self._names):
            entry_path = f"/proc/{self._holder.pid}/fd/{greeting['entries'][index]}"
            self._members[name] = NetNamespace(self, name, index, self._descriptors[index], entry_path)

    def __getitem__(self, name: str) -> "NetNamespace":
        return self._members[name]

    def raise_if_broken(self) -> None:
        if (status := self._holder.poll()) is not None:
            raise HostError(f"the process that holds the network ended (status {status}); run again")

    def ask(self, *request: str | int) -> int:
        """Have the holder do one thing. Gives a new descriptor, or raises the holder's OSError."""
        with self._lock:
            self._requests += 1
            with contextlib.suppress(ConnectionError):
                self._channel.send(json.dumps([self._requests, *request]).encode())
            return self._receive(self._requests)[1][0]

    def _receive(self, number: int) -> tuple[dict[str, Any], list[int]]:
        while True:
            try:
                data, descriptors, flags, _ = socket.recv_fds(self._channel, 4096, len(self._names))
            except ConnectionError:
                data = b""
            if not data:
                raise HostError("the process that holds the network ended; run again")
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
            reply = json.loads(data)
            if reply["number"] == number and "errno" not in reply and not flags & socket.MSG_CTRUNC:
                return reply, descriptors
            for descriptor in descriptors:
                os.close(descriptor)
            if flags & socket.MSG_CTRUNC:
                limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
                raise HostError(f"out of file descriptors at {limit}; raise the limit with ulimit -n")
            if reply["number"] == number:
                raise OSError(reply["errno"], os.strerror(reply["errno"]), reply["what"])
            # Otherwise this answered a request that was interrupted.

    def _release(self) -> None:
        try:
            self._channel.shutdown(socket.SHUT_RDWR)
            if self._holder.wait() != 0:
                holder.end_processes_in(self._descriptors)
        finally:
            while self._descriptors:
                os.close(self._descriptors.pop())


class NetNamespace:
    def __init__(self, owner: Namespaces, name: str, index: int, descriptor: int, entry_path: str) -> None:
        self.name = name
        self.descriptor = descriptor
        self.inode = os.fstat(descriptor).st_ino
        self._owner = owner
        self._index = index
        self._entry_path = entry_path

    def wrap(self, argv: Sequence[str | Path]) -> list[str]:
        """A command that becomes `argv` in here. It and all that it starts end with the network."""
        assert self._owner.enter_program is not None
        return [str(self._owner.enter_program), self._entry_path, str(self.inode), *map(str, argv)]

    def open_socket(self, family: int, kind: int, protocol: int = 0) -> socket.socket:
        """A socket in here. Close it: it keeps the namespace alive."""
        descriptor = self._owner.ask(self._index, "socket", family, kind, protocol)
        return socket.socket(family, kind, protocol, descriptor)

    def read(self, path: str) -> str:
        """A file of /proc/net or /proc/sys/net, as it looks from in here."""
        with os.fdopen(self._owner.ask(self._index, "read", path)) as file:
            # The kernel serves a sysctl in one piece, and refuses a very large read of it.
            return file.readline() if path.startswith("/proc/sys/") else file.read()

    def write(self, path: str, text: str) -> None:
        os.close(self._owner.ask(self._index, "write", path, text))


def _reason(error: OSError) -> str:
    if error.errno == errno.ENOSPC:
        return "a limit in /proc/sys/user is reached"
    return f"{error.filename}: {error.strerror}"
