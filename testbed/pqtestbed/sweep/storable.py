"""Takes out of a message what a run must not hold. Every stop reason and every sample's detail passes here.

A run is handed to others, so it holds no folder of the caller's, no value of their environment and no
piece of a command's text. Nothing tells a secret from any other value, so all are treated alike.
"""

import dataclasses
import os
import re
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from pqtestbed.clients.output import QUOTE
from pqtestbed.model import Cell
from pqtestbed.model.user_files import Command
from pqtestbed.toolchain import cache

_HIDDEN = "[hidden]"
# Anything shorter turns up by chance. So does a shorter piece from within a longer word.
_SHORTEST_WORD, _SHORTEST_PIECE = 6, 8
_WORD = re.compile(r"[^\W_]+")
_TOKEN = re.compile(r"[\w+=-]+")
_UNQUOTED = re.compile(r"[^\s\0'\"=:;]+")
# The words in which programs name a cause. They give nothing away.
_ORDINARY = re.compile(
    r"[A-Za-z]+(Error|Exception)|(?i:certificates?|client|closed|command|connect(ion)?|directory|errors?"
    r"|exited|failed|failure|handshake|invalid|listen|localhost|nothing|openssl|protocol|python3?|refused"
    r"|request(ed)?|response|running|server|signal|signature|socket|status|timeout|unknown|verify)"
)
# The folders of an absolute path. Those of a URL follow its host.
_FOLDERS = re.compile(r"(?:(?<![\w./\]])|(?<=file://))/(?:[^\s/'\":,;]+/)+")


def storable(text: str, cell: Cell | None = None) -> str:
    """`cell` is the one that the message is about."""
    own = list(_fields_of(cell))
    values = [" ".join(value.split()) for value in os.environ.values()]
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= _SHORTEST_WORD and not value.startswith("/") and not _ORDINARY.fullmatch(value):
            text = text.replace(value, _HIDDEN)
    texts = [*(str(each) for each in own if isinstance(each, str | Path)), *values]
    text = _without_folders(text, [Path(each) for each in texts if each.startswith("/")])
    # Only a user's program has seen the environment and the command, so only it can repeat pieces of them.
    ours, marker, theirs = text.partition(QUOTE)
    commands = [" ".join(each.text.split()) for each in own if isinstance(each, Command)]
    return ours + marker + _without_pieces(theirs, [*values, *commands])


def _fields_of(value: object) -> Iterator[object]:
    yield value
    if dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            yield from _fields_of(getattr(value, field.name))


def _without_folders(text: str, paths: Collection[Path]) -> str:
    """Leave a file's name. The folders that we know of go first, since they may have spaces in them."""
    known = {Path.home(), cache.root(), Path(tempfile.gettempdir()), *paths}
    folders = {str(each) for path in known for each in (path, *path.parents) if each.name}
    folders -= {str(path) for path in paths if os.path.isfile(path)}  # noqa: PTH113
    for folder in sorted((each for each in folders if each in text), key=len, reverse=True):
        text = re.sub(rf"(?:(?<![\w./])|(?<=file://)){re.escape(folder)}(?![\w-])", "/.../...", text)
    return _FOLDERS.sub(".../", text).replace(".../...", "...")


def _without_pieces(text: str, sources: Collection[str]) -> str:
    """Hide each token that has a word of a source in it, or a piece of one: output may be cut anywhere."""
    whole = "\0".join(sources)
    starts = range(len(text) - _SHORTEST_PIECE + 1)
    # So that a path with "certificates" in it does not hide "certification".
    unusual = _WORD.sub(lambda word: "\0" if _ORDINARY.fullmatch(word[0]) else word[0], whole)
    pieces = {text[at : at + _SHORTEST_PIECE] for at in starts}
    pieces = {piece for piece in pieces if piece in (unusual if piece.isalpha() else whole)}
    words = {word for pattern in (_WORD, _TOKEN, _UNQUOTED) for word in pattern.findall(whole)}
    pieces |= {word for word in words if len(word) >= _SHORTEST_WORD and word in text}
    pieces |= {source[:_SHORTEST_WORD] for source in sources if len(source) >= _SHORTEST_WORD}
    shared = {
        at for piece in pieces for found in re.finditer(re.escape(piece), text) for at in range(*found.span())
    }

    def hide(token: re.Match[str]) -> str:
        stays = shared.isdisjoint(range(*token.span())) or _ORDINARY.fullmatch(token[0])
        return token[0] if stays or token[0] == _HIDDEN[1:-1] else _HIDDEN

    hidden = re.escape(_HIDDEN)
    return re.sub(rf"{hidden}([^\w\[]*{hidden})+", _HIDDEN, _TOKEN.sub(hide, text))
