"""Values that stand for a user's own files. They equal each other by content, wherever the files lie."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path

# Fields that say where something lies on this machine. No run stores them.
LOCAL_FIELDS = ("path", "folder")


@dataclass(frozen=True)
class UserFile:
    """`name` is its path as the experiment wrote it or, if that is absolute, only the last part."""

    name: str = field(compare=False)
    digest: str
    path: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self.name

    def __fspath__(self) -> str:
        return self.path


@dataclass(frozen=True)
class PageFile(UserFile):
    """Its digest is of the page's shape, which pages/reading.py gives."""

    requests: int = field(kw_only=True, compare=False)
    origins: int = field(kw_only=True, compare=False)
    transfer_bytes: int = field(kw_only=True, compare=False)


@dataclass(frozen=True)
class SiteChain:
    """A real site's certificates. With `key` and `ca` they are served, and without them imitated."""

    chain: UserFile = field(compare=False)
    digest: str
    server_name: str = field(compare=False)
    key: UserFile | None = field(default=None, compare=False)
    ca: UserFile | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return str(self.chain)


@dataclass(frozen=True)
class Command:
    """`files` has a digest of each name and each content of the files that it leads to."""

    text: str
    folder: str = field(default="", compare=False)
    digest: str = ""
    files: tuple[tuple[str, str], ...] = field(default=(), compare=False)

    @property
    def shell(self) -> str:
        """Only bash can tell how each part of a pipeline ended."""
        return "bash" if re.search(r"(?<!\|)\|(?!\|)", self.text) else "sh"

    def __str__(self) -> str:
        """Never its text, which may hold a token."""
        return short_digest(f"{self.text}\0{self.digest}".encode())


def short_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def file_digest(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]
