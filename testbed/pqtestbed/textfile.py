"""Reading a text file as an editor or a spreadsheet saved it."""

import codecs
import re
from pathlib import Path

from pqtestbed.errors import InputError

# UTF-32's marks come first, because one of them starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read_text(path: Path, limit_bytes: int) -> str:
    """Give the file's text, with every line ending as a line feed."""
    try:
        with path.open("rb") as file:
            content = file.read(limit_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if len(content) > limit_bytes:
        raise InputError(f"{path}:1: the file is too large; the limit is {limit_bytes:,} bytes")
    text = _decode(content).replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    if control := re.search("[\x00-\x08\x0e-\x1f\x7f]", text):
        line = text.count("\n", 0, control.start()) + 1
        raise InputError(
            f"{path}:{line}: this is not plain text: it holds the control character "
            f"U+{ord(control[0]):04X}; save it as text in UTF-8"
        )
    # What is copied from a Markdown page brings its fence along. Its lines stay, to keep the numbering.
    if text.lstrip().startswith("```"):
        return re.sub(r"(?m)^```[a-z]* *$", "", text)
    return text


def _decode(content: bytes) -> str:
    try:
        return content.decode(_encoding(content)).lstrip("\ufeff")
    except UnicodeDecodeError:
        # What Windows editors and spreadsheets write unless told otherwise.
        return content.decode("cp1252", errors="replace")


def _encoding(content: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of the first character.
    if content[1:2] == b"\0":
        return "utf-16-le"
    return "utf-16-be" if content[:1] == b"\0" else "utf-8"
