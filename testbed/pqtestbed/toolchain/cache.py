"""The cache: directories named by what went into them, each either whole or absent."""

import contextlib
import contextvars
import fcntl
import hashlib
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from pqtestbed.errors import HostError

_COMPLETE = ".complete"
_may_fill = contextvars.ContextVar("may_fill", default=True)


class Missing(Exception):
    """An entry is absent, and we are `only_reading`."""


@contextlib.contextmanager
def only_reading() -> Iterator[None]:
    """For finding out what is built without building it."""
    token = _may_fill.set(False)
    try:
        yield
    finally:
        _may_fill.reset(token)


def root() -> Path:
    if chosen := os.environ.get("PQTESTBED_CACHE"):
        return Path(chosen).expanduser().resolve()
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return ((base if base.is_absolute() else Path.home() / ".cache") / "pqtestbed").resolve()


def digest(*parts: str | bytes) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        data = part.encode() if isinstance(part, str) else part
        hashed.update(len(data).to_bytes(8) + data)
    return hashed.hexdigest()[:16]


def entry(name: str, key: str, fill: Callable[[Path], None]) -> Path:
    """The entry for `key`, which `fill` makes if it is missing. A warm entry is only read.

    Programs hold their own paths, so an entry is filled in place, and a marker says when it is whole.
    """
    path = root() / f"{name}-{key}"
    if (path / _COMPLETE).exists():
        return path
    if not _may_fill.get():
        raise Missing(name)
    with _locked(path):
        if not (path / _COMPLETE).exists():
            try:
                _fill(path, fill)
            except OSError as error:
                raise HostError(f"could not make {path}: {error}") from error
    return path


def link(path: Path, target: Path) -> None:
    """Make `path` a symbolic link to `target`, writing nothing if it is one already."""
    if path.is_symlink() and path.readlink() == target:
        return
    _make_directory(path.parent)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    partial.symlink_to(target)
    _share(partial)
    partial.replace(path)


def _fill(path: Path, fill: Callable[[Path], None]) -> None:
    if path.exists():
        shutil.rmtree(path)  # left by a build that was killed
    _make_directory(path)
    try:
        fill(path)
        for directory, subdirectories, files in os.walk(path):
            for name in subdirectories + files:
                _share(Path(directory, name))
        (path / _COMPLETE).touch()
        _share(path / _COMPLETE)
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)
        raise


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    lock_path = path.parent / "locks" / path.name
    try:
        _make_directory(lock_path.parent)
        lock = lock_path.open("a")
    except OSError as error:
        raise HostError(
            f"{path.name} is not in the cache, and {path.parent} cannot be written: {error.strerror}; "
            "set PQTESTBED_CACHE to a directory of your own"
        ) from error
    with lock:
        _share(lock_path)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"waiting for another pqtestbed to finish {path.name}", file=sys.stderr)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _make_directory(path: Path) -> None:
    for directory in [*reversed(path.parents), path]:
        if not directory.is_dir():
            directory.mkdir(exist_ok=True)
            _share(directory)


def _share(path: Path) -> None:
    """Let everyone read it, whatever the umask. Under sudo, what we put in the caller's folders is theirs."""
    mode = path.lstat().st_mode
    readable = 0o555 if mode & stat.S_IXUSR else 0o444
    if not stat.S_ISLNK(mode) and mode & readable != readable:
        path.chmod(stat.S_IMODE(mode) | readable)
    parent = path.parent.stat()
    if os.geteuid() == 0 and os.environ.get("SUDO_UID") == str(parent.st_uid):
        with contextlib.suppress(PermissionError):  # some shared file systems have no owners to change
            os.lchown(path, parent.st_uid, parent.st_gid)
