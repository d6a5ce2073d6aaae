"""Values that stand for a user's own files. A path is no part of what they equal: its content is."""

import hashlib
import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from pqtestbed.model.quantities import BadValue
from pqtestbed.model.values import Context, Location, Schema

_LARGEST_DIGESTED_BYTES = 256 * 1024 * 1024


@dataclass(frozen=True)
class SiteChain:
    """A real site's certificates. With `key` and `ca` they are served, and without them imitated."""

    chain: str = field(compare=False)
    digest: str
    server_name: str = field(compare=False)
    key: str | None = field(default=None, compare=False)
    ca: str | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return self.chain


@dataclass(frozen=True)
class Command:
    """`digest` is of the files in `folder` that it names, such as a script or a configuration."""

    text: str
    folder: str = field(compare=False)
    digest: str = ""

    def __str__(self) -> str:
        return self.text


class CommandLine:
    def parse(self, text: str, context: Context) -> Command:
        if re.search(r"[\x00-\x08\x0b-\x1f\x7f]", text):
            raise BadValue("holds a control character; `--dry-run` could not show what it runs")
        hashed = hashlib.sha256()
        for path in (named := named_files(text, context.directory)):
            with path.open("rb") as file:
                hashed.update(hashlib.file_digest(file, "sha256").digest())
        return Command(text.strip(), str(context.directory), hashed.hexdigest()[:12] if named else "")

    def schema(self) -> Schema:
        return {"type": "string"}


def named_files(text: str, folder: Path) -> list[Path]:
    lexer = shlex.shlex(text, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        # Such as an apostrophe in a here-document, which sh has no trouble with.
        words = text.split()
    read = (word for before, word in zip(["", *words], words, strict=False) if not before.endswith(">"))
    names = dict.fromkeys(word.strip("'\"").rpartition("=")[2] for word in read)
    paths = (folder / name for name in names if not name.startswith("/"))
    return [
        path
        for path in paths
        if os.access(path, os.R_OK) and path.is_file() and path.stat().st_size <= _LARGEST_DIGESTED_BYTES
    ]


class CertificateFiles:
    """Written as a mapping. Its value is the three paths, until they have been read."""

    names: ClassVar = ("chain", "key", "ca")

    def parse(self, text: str, context: Context) -> str:
        return Location("file").parse(text, context)

    def schema(self) -> Schema:
        return {
            "type": "object",
            "properties": {name: {"type": "string"} for name in self.names},
            "required": list(self.names),
            "additionalProperties": False,
        }
