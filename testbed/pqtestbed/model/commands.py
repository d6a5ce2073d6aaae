"""Reads a command, and finds the files that it depends on, as far as their names show."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from pqtestbed.model import limits
from pqtestbed.model.quantities import BadValue
from pqtestbed.model.user_files import Command, file_digest, short_digest
from pqtestbed.model.values import Context, Schema

_LARGEST_DIGESTED_BYTES = 256 * 1024 * 1024
_MOST_FILES = 1000
# These change with nobody's edit.
_KERNEL_FILES = ("/dev/", "/proc/", "/sys/")


class CommandLine:
    def parse(self, text: str, context: Context) -> Command:
        if re.search(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]", text):
            raise BadValue("holds a control character; `--dry-run` could not show what it runs")
        files = tuple(
            (short_digest(os.fsencode(name)), file_digest(path))
            for name, path in files_of(text, context.directory).items()
        )
        digest = short_digest(" ".join(content for _, content in files).encode())
        return Command(text.strip(), str(context.directory), digest, files)

    def schema(self) -> Schema:
        return {"type": "string"}


def files_of(text: str, folder: Path) -> dict[str, Path]:
    """The files and programs that a command names, and those that its scripts name in turn."""
    found: dict[str, Path] = {}
    texts = [text]
    for each in texts:
        for name in (name for name in names_in(each) if name not in found and len(found) < _MOST_FILES):
            if _is_readable(path := folder / os.path.expanduser(name)):  # noqa: PTH111 (it never raises)
                found[name] = path
                if path.stat().st_size <= limits.FILE_BYTES and b"\0" not in (content := path.read_bytes()):
                    texts.append(os.fsdecode(content))
            elif "/" not in name and (program := shutil.which(name)) and _is_readable(Path(program)):
                found[name] = Path(program)
    return found


def names_in(text: str) -> Iterator[str]:
    """The words that could be the name of a file that it reads."""
    lexer = shlex.shlex(text, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        # Such as an apostrophe in a here-document, which sh has no trouble with.
        words = text.split()
    read = (word for before, word in zip(["", *words], words, strict=False) if not before.endswith(">"))
    yield from dict.fromkeys(word.strip("'\"").rpartition("=")[2].removeprefix("@") for word in read)


def _is_readable(path: Path) -> bool:
    return (
        os.access(path, os.R_OK)
        and path.is_file()
        and not str(path.resolve()).startswith(_KERNEL_FILES)
        and path.stat().st_size <= _LARGEST_DIGESTED_BYTES
    )
