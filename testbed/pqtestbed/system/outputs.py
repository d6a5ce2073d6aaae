"""Files that a command writes anew each time. Only one that is still as we wrote it is replaced or deleted.

Each command keeps a hidden list of its files, with their digests, in their folder.
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from pqtestbed.errors import InputError
from pqtestbed.system.files import put_in_place, staged, write_atomically

_LIST = TypeAdapter(dict[str, list[str]])


class File(NamedTuple):
    content: bytes | Iterable[bytes]
    mode: int = 0o666


class Outputs:
    """What one `writer`, such as the report, keeps in a folder. Names are relative to that."""

    def __init__(self, folder: Path, writer: str) -> None:
        self._folder, self._list = folder, folder / f".{writer}.pqtestbed"
        self._digests: dict[str, list[str]] = {}
        # Without its list, no file is ours.
        with contextlib.suppress(OSError, ValidationError):
            listed = _LIST.validate_json(self._list.read_bytes())
            self._digests = {name: listed[name] for name in listed if _stays_within(name)}

    @property
    def is_listed(self) -> bool:
        return self._list.exists()

    def check(self, files: Mapping[str, bytes | File]) -> None:
        for name, file in files.items():
            path, content = self._folder / name, file.content if isinstance(file, File) else file
            if blocking := next((up for up in path.parents if up.exists() and not up.is_dir()), None):
                raise InputError(
                    f"{blocking}: is a file, where a folder must go; move it, or write elsewhere"
                )
            if os.path.lexists(path) and not self._is_ours(name) and not _holds(path, content):
                why = "has changed since we wrote it" if name in self._digests else "is not ours to replace"
                raise InputError(f"{path}: {why}; move or delete it, or write elsewhere")

    def replace(self, files: Mapping[str, bytes | File]) -> None:
        """Also deletes what was written before and is not now, since that would show old figures."""
        self.check(files)
        with contextlib.ExitStack() as stack:
            partials = {
                name: stack.enter_context(self._staged(name, file if isinstance(file, File) else File(file)))
                for name, file in files.items()
            }
            digests = {name: [_digest(partial)] for name, partial in partials.items()}
            stale = [name for name in self._digests if name not in files and self._is_ours(name)]
            # Both versions are ours meanwhile, in case we are killed.
            self._save(
                self._digests | {name: self._digests.get(name, []) + digests[name] for name in digests}
            )
            for name, partial in partials.items():
                put_in_place(partial, self._folder / name)
            for name in stale:
                (self._folder / name).unlink()
            self._save(digests)

    def _staged(self, name: str, file: File) -> contextlib.AbstractContextManager[Path]:
        path, chunks = (
            self._folder / name,
            [file.content] if isinstance(file.content, bytes) else file.content,
        )
        # A file that its owner has closed to others stays so.
        return staged(path, chunks, file.mode & (path.stat().st_mode | 0o711 if path.exists() else 0o777))

    def _is_ours(self, name: str) -> bool:
        path = self._folder / name
        return name in self._digests and _is_plain(path) and _digest(path) in self._digests[name]

    def _save(self, digests: dict[str, list[str]]) -> None:
        if digests or self.is_listed:
            write_atomically(self._list, json.dumps(digests, indent=1).encode())
        self._digests = digests


def _stays_within(name: str) -> bool:
    return not name.startswith("/") and ".." not in Path(name).parts


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _holds(path: Path, content: object) -> bool:
    """If it has that content already, or none at all, nothing would be lost."""
    if not _is_plain(path):
        return False
    size = path.stat().st_size
    return not size or (isinstance(content, bytes) and len(content) == size and path.read_bytes() == content)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
