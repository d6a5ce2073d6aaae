"""The process that holds a network's namespaces. It runs as a script, on the standard library alone.

    holder.py CHANNEL_FD PARENT_PID NAMESPACES

A process with threads cannot enter a user namespace, so the parent never enters any. It asks the holder
for sockets, which stay in the namespace where they were made. When the parent is gone, however that
came about, the holder kills every process in the namespaces, and with that they vanish. Unlike
PR_SET_PDEATHSIG, this reaches grandchildren and does not care which thread started what.
"""

import contextlib
import ctypes
import json
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

LONGEST_REQUEST = 65536

_CLONE_NEWUSER = 0x10000000
_CLONE_NEWNET = 0x40000000
_PR_SET_NAME = 15
_KILL_TIMEOUT_S = 10


def end_processes_in(namespaces: Sequence[int]) -> None:
    """Kill all other processes in the namespaces with these descriptors, and those they fork meanwhile."""
    deadline = time.monotonic() + _KILL_TIMEOUT_S
    while (pids := _processes_in(namespaces)) and time.monotonic() < deadline:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)


def _processes_in(namespaces: Sequence[int]) -> list[int]:
    ours = {(stat.st_dev, stat.st_ino) for stat in map(os.fstat, namespaces)}
    pids = []
    for entry in Path("/proc").iterdir():
        if entry.name.isdigit() and int(entry.name) != os.getpid():
            with contextlib.suppress(OSError):
                stat = (entry / "ns/net").stat()
                if (stat.st_dev, stat.st_ino) in ours:
                    pids.append(int(entry.name))
    return pids


def _libc(function: str, *arguments: int | bytes) -> None:
    # Python has os.unshare and os.setns only from 3.12.
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), function)


def _new_namespace() -> int:
    _libc("unshare", _CLONE_NEWNET)
    return os.open("/proc/self/ns/net", os.O_RDONLY)


def _enter_user_namespace() -> None:
    # Users keep their own ids, so that their programs don't take themselves for root.
    uid, gid = os.geteuid(), os.getegid()
    _libc("unshare", _CLONE_NEWUSER)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")


def _create(count: int) -> tuple[list[int], bool]:
    try:
        return [_new_namespace() for _ in range(count)], False
    except PermissionError:
        _enter_user_namespace()
        return [_new_namespace() for _ in range(count)], True


def _perform(action: str, arguments: list[Any]) -> int:
    """Do one thing in the current namespace, and give a descriptor for the parent."""
    if action == "socket":
        return socket.socket(*arguments).detach()
    if action == "write":
        Path(arguments[0]).write_text(arguments[1])
    return os.open(arguments[0], os.O_RDONLY)


def _reply(channel: socket.socket, message: dict[str, Any], descriptors: Sequence[int] = ()) -> None:
    socket.send_fds(channel, [json.dumps(message).encode()], descriptors)


def _serve(channel: socket.socket, parent: int, namespaces: list[int]) -> None:
    events = select.poll()
    events.register(channel, select.POLLIN)
    # A fork of the parent may keep the channel open after the parent has died.
    with contextlib.suppress(OSError, AttributeError):
        events.register(os.pidfd_open(parent), select.POLLIN)
    while os.getppid() == parent:
        if [descriptor for descriptor, _ in events.poll()] != [channel.fileno()]:
            return
        if not (request := channel.recv(LONGEST_REQUEST)):
            return
        number, namespace, action, *arguments = json.loads(request)
        try:
            _libc("setns", namespaces[namespace], _CLONE_NEWNET)
            descriptor = _perform(action, arguments)
        except OSError as error:
            _reply(channel, {"number": number, "errno": error.errno, "what": error.filename or action})
        else:
            _reply(channel, {"number": number}, [descriptor])
            os.close(descriptor)


def main() -> None:
    channel = socket.socket(fileno=int(sys.argv[1]))
    parent, count = int(sys.argv[2]), int(sys.argv[3])
    _libc("prctl", _PR_SET_NAME, b"pqtestbed-hold", 0, 0, 0)
    # Stay for the cleaning up when a whole session is told to end.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    try:
        namespaces, rootless = _create(count)
    except OSError as error:
        _reply(channel, {"number": 0, "errno": error.errno, "what": error.filename or "unshare"})
        return
    entries = [os.dup(namespace) for namespace in namespaces]
    try:
        _reply(channel, {"number": 0, "entries": entries, "rootless": rootless}, namespaces)
        _serve(channel, parent, namespaces)
    finally:
        # pqtestbed-enter comes in by these. Shut first, they let nobody in behind the search.
        for entry in entries:
            os.close(entry)
        end_processes_in(namespaces)


if __name__ == "__main__":
    with contextlib.suppress(ConnectionError):
        main()
