"""Reading a text file as an editor or a spreadsheet saved it."""

import re
from pathlib import Path

import ftfy

from pqtestbed.errors import InputError


def read_text(path: Path, limit_bytes: int | None) -> str:
    """From UTF-8, UTF-16 or Windows-1252, with every line ending as a line feed."""
    text = decoded(path, limit_bytes)
    if control := re.search("[\x00-\x08\x0e-\x1f\x7f]", text):
        line = text.count("\n", 0, control.start()) + 1
        raise InputError(
            f"{path}:{line}: this is not plain text: it holds the control character "
            f"U+{ord(control[0]):04X}; save it as text in UTF-8"
        )
    return text


def decoded(path: Path, limit_bytes: int | None) -> str:
    """The same, with any control characters."""
    try:
        text, _ = ftfy.guess_bytes(read_bytes(path, limit_bytes))
    except UnicodeDecodeError as error:
        raise InputError(f"{path}:1: damaged UTF-16: {error.reason}; save it as text in UTF-8") from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: Path, limit_bytes: int | None) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit_bytes and limit_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if limit_bytes and len(content) > limit_bytes:
        raise InputError(f"{path}:1: the file is too large; the limit is {limit_bytes:,} bytes")
    return content
