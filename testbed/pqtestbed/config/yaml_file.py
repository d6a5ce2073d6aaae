"""Reading YAML into nodes, and writing it."""

import io
import itertools
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from pqtestbed.config.nodes import TOO_DEEP, TOO_MANY, Node, from_python, to_python
from pqtestbed.errors import InputError
from pqtestbed.model import limits
from pqtestbed.model.spelling import shown
from pqtestbed.system.textfile import read_text

# Text copied from a web page or a PDF has these in place of spaces.
_WIDE_SPACES = str.maketrans("\u00a0\u2009\u202f", "   ")
_HINTS = {
    "mapping values are not allowed": "check the indentation, and quote text that holds ': '",
    "could not find expected ':'": "write `key: value`, with a space after the colon",
    "expected <block end>": "check the indentation",
    "expected ',' or": "a bracket or a comma is missing",
}


def read_yaml(path: Path) -> Node:
    text = read_text(path, limits.FILE_BYTES).translate(_WIDE_SPACES)
    text = "\n".join(line.rstrip(" \t") for line in text.split("\n"))
    try:
        with warnings.catch_warnings(action="ignore"):
            return _Builder(path, text).document()
    except MarkedYAMLError as error:
        raise _syntax_error(path, text, error) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{path}:{line}: the character U+{error.character:04X} is not allowed") from None
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        # The parser reports an unknown %YAML version and an impossible escape in these ways.
        raise InputError(f"{path}:1: this is not YAML: {shown(str(error))}") from None


def to_yaml(source: Mapping[str, Any]) -> str:
    """A file that `load_experiment` reads as it would read `source`."""
    yaml = YAML()
    yaml.default_flow_style = None
    yaml.width = 110
    yaml.indent(sequence=4, offset=2)
    document = CommentedMap(to_python(from_python(source)))
    document.fa.set_block_style()
    text = io.StringIO()
    yaml.dump(document, text)
    return text.getvalue()


def _syntax_error(path: Path, text: str, error: MarkedYAMLError) -> InputError:
    problem, mark = error.problem or "", error.problem_mark or error.context_mark
    line = mark.line + 1
    if "\t" in text.split("\n")[min(mark.line, text.count("\n"))].partition("#")[0]:
        return InputError(f"{path}:{line}: YAML does not allow a tab here; use spaces")
    # An unclosed bracket or quote is noticed long after the line that is wrong.
    if error.context_mark and re.search("flow|quoted|simple key", error.context or ""):
        line = error.context_mark.line + 1
    hint = next((f"; {hint}" for start, hint in _HINTS.items() if problem.startswith(start)), "")
    return InputError(f"{path}:{line}: this is not YAML: {problem} {error.context or ''}".rstrip() + hint)


class _Builder:
    """Builds from the parser's events, so that a limit stops a file before the rest of it is parsed."""

    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        self._text = text
        self._events: Iterator[Any] = YAML(typ="safe", pure=True).parse(text)
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._count = 0

    def document(self) -> Node:
        documents: list[Node] = []
        for event in self._events:
            if isinstance(event, events.NodeEvent) and (node := self._node(event, 0)).text != "":
                if documents:
                    raise node.error("a second document starts here; a file holds one experiment")
                documents.append(node)
        if not documents:
            raise InputError(f"{self._path}:1: the file is empty; `pqtestbed new` writes one to start from")
        return documents[0]

    def _place(self, event: Any) -> str:
        return f"{self._path}:{event.start_mark.line + 1}"

    def _node(self, event: Any, depth: int) -> Node:
        place, before = self._place(event), self._count
        if depth > limits.NESTING:
            raise InputError(f"{place}: {TOO_DEEP}")
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise InputError(
                    f"{place}: the alias *{shown(event.anchor)} has no anchor that ends before it"
                )
            node, size = self._anchors[event.anchor]
            self._grow(size, place)
            if depth + node.height > limits.NESTING:
                raise InputError(f"{place}: {TOO_DEEP}")
            return node
        self._grow(1, place)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise InputError(f"{place}: the YAML tag {shown(str(event.tag))} has no meaning here; remove it")
        if isinstance(event, events.ScalarEvent):
            if len(event.value) > limits.TEXT_LENGTH:
                raise InputError(
                    f"{place}: this text is too long; the limit is {limits.TEXT_LENGTH:,} characters"
                )
            node = Node(place, event.value.strip())
        else:
            children = [(child, self._node(child, depth + 1)) for child in self._until_end()]
            if isinstance(event, events.MappingStartEvent):
                node = _mapping(place, [child for _, child in children])
            else:
                self._refuse_decimal_comma([child for child, _ in children])
                node = Node(place, None, tuple(child for _, child in children))
        if event.anchor:
            self._anchors[event.anchor] = node, self._count - before
        return node

    def _until_end(self) -> Iterator[Any]:
        return itertools.takewhile(
            lambda event: not isinstance(event, events.CollectionEndEvent), self._events
        )

    def _grow(self, size: int, place: str) -> None:
        self._count += size
        if self._count > limits.NODES:
            raise InputError(f"{place}: {TOO_MANY}")

    def _refuse_decimal_comma(self, items: list[Any]) -> None:
        """To YAML, [0,5%, 1%] is three values. A list of several with no spaces at all is taken as such."""
        pairs = list(itertools.pairwise(items))
        tight = [(left, right) for left, right in pairs if right.start_mark.index - left.end_mark.index == 1]
        if len(tight) == len(pairs) > 1:
            return
        for left, right in tight:
            written = self._text[left.start_mark.index : right.end_mark.index]
            if re.fullmatch(r"[0-9]+,[0-9]+ ?[^0-9.]+", written):
                raise InputError(
                    f"{self._place(left)}: {shown(written)} could be one number or two; write a decimal "
                    "point, or put a space after the comma"
                )


def _mapping(place: str, children: list[Node]) -> Node:
    written: dict[str, tuple[Node, Node]] = {}
    merged: dict[str | None, tuple[Node, Node]] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if key.text is None:
            raise key.error("a key must be a plain word")
        if key.text in written:
            raise key.error(f"{shown(key.text)}: duplicate key; the first is at {written[key.text][0].place}")
        # The parser places an empty value at whatever follows it.
        written[key.text] = key, Node(key.place, "") if value.text == "" else value
    if "<<" in written:
        _, bases = written.pop("<<")
        for base in reversed(bases.items if bases.is_list else [bases]):
            if base.keys is None:
                raise base.error("<<: only a mapping can be merged")
            merged.update({key.text: (key, value) for key, value in base.pairs()})
    pairs = [*(pair for name, pair in merged.items() if name not in written), *written.values()]
    return Node(place, None, tuple(value for _, value in pairs), tuple(key for key, _ in pairs))
