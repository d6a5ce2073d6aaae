"""The kinds of value that a key can take. Each reads one piece of text, and describes itself for editors."""

import ipaddress
import os
import re
import unicodedata
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

from pqtestbed import algorithms
from pqtestbed.algorithms.candidates import find_candidate
from pqtestbed.algorithms.hints import alias_note, unknown_hint
from pqtestbed.model import limits, profiles
from pqtestbed.model.quantities import FACTOR, MILLION, NUMBER, PERCENT, PERCENTILE, SIZE, BadValue, Dimension
from pqtestbed.model.spelling import fold, nearest, shown
from pqtestbed.model.user_files import UserFile, short_digest

Schema = dict[str, Any]


@dataclass(frozen=True)
class Context:
    """What a value's meaning depends on, beside its text."""

    directory: Path
    has_providers: bool = False
    serving: bool = False
    # Both ends are the user's, so a key exchange's name is theirs to understand.
    takes_any_kex: bool = False
    # Finds a name among the experiment's `schemes`.
    find_modelled: Callable[[str], algorithms.Algorithm | None] = lambda _: None
    # Tells the user how a value was read, where they may have meant something else.
    note: Callable[[str], None] = lambda _: None


class Kind(Protocol):
    def parse(self, text: str, context: Context) -> Any: ...
    def schema(self) -> Schema: ...


@dataclass(frozen=True)
class Number:
    dimension: Dimension
    least: str
    most: str
    below_most: bool = False

    def parse(self, text: str, context: Context) -> int | float:
        return self.value(self.base_units(text, context))

    def base_units(self, text: str, context: Context) -> int:
        units = self.dimension.parse(text)
        if not self.dimension.parse(self.least) <= units <= self.dimension.parse(self.most) - self.below_most:
            raise BadValue(f"{shown(text)} is out of range; it must be {self.bounds}")
        if remark := self.dimension.remark(text):
            context.note(remark)
        return units

    def value(self, base_units: int) -> int | float:
        return base_units / MILLION if self.dimension in (PERCENT, PERCENTILE, FACTOR) else base_units

    @property
    def bounds(self) -> str:
        return f"from {self.least} to {'below ' if self.below_most else ''}{self.most}"

    def schema(self) -> Schema:
        bare = "" in self.dimension.units
        text = {
            "type": "string",
            "pattern": rf"^(0|{NUMBER} *[^0-9., ][^0-9.,]*{f'|{NUMBER}' if bare else ''})$",
        }
        if not bare:
            return {"anyOf": [text, {"const": 0}]}
        least, most = (self.value(self.dimension.parse(bound)) for bound in (self.least, self.most))
        number = {"type": "integer" if self.dimension.whole else "number", "minimum": least, "maximum": most}
        return {"anyOf": [number, text]}


class TimeOrNever(Number):
    """`never` is 0."""

    def parse(self, text: str, context: Context) -> int | float:
        return 0 if text.lower() in ("never", "none", "off") else super().parse(text, context)

    def schema(self) -> Schema:
        return {"anyOf": [super().schema(), {"const": "never"}]}


@dataclass(frozen=True)
class Choice:
    names: Collection[str]

    def parse(self, text: str, context: Context) -> str:
        for name in self.names:
            if fold(name) == fold(text):
                return name
        if (profile := profiles.ALIASES.get(fold(text), "")) in self.names:
            keys = ", ".join(f"{key} {value}" for key, value in profiles.PROFILES[profile].items())
            context.note(f"{text} is read as {profile}: {keys}")
            return profile
        # Other digits make it another thing, as with 6g and 3g.
        digits = re.findall("[0-9]", text)
        guess = nearest(text, [name for name in self.names if digits in ([], re.findall("[0-9]", name))])
        hint = f"did you mean {guess}? The" if guess else "the"
        raise BadValue(f"{shown(text)} is unknown; {hint} choices are {', '.join(self.names)}")

    def schema(self) -> Schema:
        return {"enum": list(self.names)}


class Hello:
    _names, _size = Choice(("minimal", "browser")), Number(SIZE, "1", "16kB")

    def parse(self, text: str, context: Context) -> str:
        return str((self._size if text[0].isdigit() else self._names).parse(text, context))

    def schema(self) -> Schema:
        return {"anyOf": [self._names.schema(), self._size.schema()]}


class Flag:
    def parse(self, text: str, context: Context) -> bool:
        if text.lower() not in ("true", "yes", "on", "false", "no", "off"):
            raise BadValue(f"{shown(text)} is neither true nor false")
        return text.lower() in ("true", "yes", "on")

    def schema(self) -> Schema:
        return {"type": "boolean"}


class Name:
    def parse(self, text: str, context: Context) -> str:
        if len(text) > limits.NAME_LENGTH:
            raise BadValue(f"is too long; the limit is {limits.NAME_LENGTH} characters")
        # Editors store accents in either of two ways, and a name must find its run again.
        return unicodedata.normalize("NFC", _one_line(text))

    def schema(self) -> Schema:
        return {"type": ["string", "number"], "maxLength": limits.NAME_LENGTH}


class HostName:
    def parse(self, text: str, context: Context) -> str:
        if re.fullmatch(r"[0-9.]+|\[?[0-9a-fA-F.]*:[0-9a-fA-F.]*:[0-9a-fA-F:.]*\]?", text[:300]):
            try:
                return str(ipaddress.ip_address(text.strip("[]")))
            except ValueError:
                raise BadValue(f"{shown(text)} is not an IP address") from None
        if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}", text) or ".." in text:
            raise BadValue(f"{shown(text)} is not a host; give a name or an address, with no scheme or port")
        return text.lower()

    def schema(self) -> Schema:
        return {"type": "string"}


@dataclass(frozen=True)
class Location:
    """A path, relative to the experiment's file. Its digest is of that path, until the file has been read."""

    what: Literal["file", "directory"]
    # If we parse it, a run keeps what we made of it. config/parsed_files.py does that.
    holds: Literal["certificates", "timings", "text", "page"] | None = None
    # The server half makes these or never reads them, so it can share one file with the client half.
    client_only: bool = False

    def parse(self, text: str, context: Context) -> UserFile:
        # Unlike pathlib's, these functions don't raise for an unknown ~user or an overlong name.
        path = os.path.realpath(context.directory / os.path.expanduser(_one_line(text)))  # noqa: PTH111
        exists = os.path.isfile if self.what == "file" else os.path.isdir
        if not exists(path) and not (self.client_only and context.serving):
            raise BadValue(f"there is no {self.what} {path[:300]}")
        return UserFile(public_path(text), short_digest(os.fsencode(path)), path)

    def schema(self) -> Schema:
        return {"type": "string"}


def public_path(text: str) -> str:
    """An absolute path tells of its owner and their machine."""
    return Path(text).name if text.startswith("/") else text


class CertificateFiles:
    """Written as a mapping. Its value is the three files, until they have been read."""

    names: ClassVar = {
        "chain": Location("file", "certificates"),
        "key": Location("file"),
        "ca": Location("file", "certificates"),
    }

    def parse(self, text: str, context: Context) -> UserFile:
        return Location("file").parse(text, context)

    def schema(self) -> Schema:
        return {
            "type": "object",
            "properties": {name: {"type": "string"} for name in self.names},
            "required": list(self.names),
            "additionalProperties": False,
        }


@dataclass(frozen=True)
class AlgorithmName:
    kind: Literal["kex", "sig"]

    def parse(self, text: str, context: Context) -> str:
        nouns = {"kex": "a key exchange", "sig": "a signature algorithm"}
        found = (
            algorithms.find(text, self.kind) or context.find_modelled(text) or self._candidate(text, context)
        )
        if found and found.kind == self.kind:
            if note := found.warning if found.is_modelled else alias_note(text, found):
                context.note(note)
            return found.name
        if found is None and context.takes_any_kex and self.kind == "kex":
            return Name().parse(text, context)
        if found is None and context.has_providers:
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", text):
                raise BadValue(
                    f"{shown(text)} can't be a provider's algorithm; use letters, digits, _ . and -"
                )
            return text
        cause = f"is {nouns[found.kind]}, not {nouns[self.kind]}" if found else "is not a known algorithm"
        if hint := not found and unknown_hint(text, self.kind):
            raise BadValue(f"{shown(text)} {cause}; {hint}")
        cause += "; several go in [brackets]" if "," in text else ""
        raise BadValue(f"{shown(text)} {cause}. `pqtestbed algorithms` lists them")

    def _candidate(self, text: str, context: Context) -> algorithms.Algorithm | None:
        """A user's own code may implement it as `hqc1`, say. Then only our own spelling means our model."""
        found = find_candidate(text)
        may_be_theirs = context.has_providers or (context.takes_any_kex and self.kind == "kex")
        return None if found and may_be_theirs and text != found.name else found

    def schema(self) -> Schema:
        return {"type": "string"}


class Chain:
    def parse(self, text: str, context: Context) -> tuple[str, ...]:
        names = [name.strip() for name in text.split(">")]
        if not all(names):
            raise BadValue(f"{shown(text)} lacks an algorithm; write root > intermediate > leaf")
        if len(names) > limits.CHAIN_LENGTH:
            raise BadValue(f"the chain is too long; the limit is {limits.CHAIN_LENGTH} certificates")
        chain = tuple(AlgorithmName("sig").parse(name, context) for name in names)
        # One algorithm already means a root and a leaf, and one chain must have one spelling.
        return chain[:1] if chain == chain[:1] * 2 else chain

    def schema(self) -> Schema:
        return {"type": "string"}


def _one_line(text: str) -> str:
    if any(unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") for char in text):
        raise BadValue(f"{shown(text)} holds a line break or a control character")
    return text
