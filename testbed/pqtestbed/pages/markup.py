"""What a document's own HTML tells: which resources it names, where, and what waits for each."""

import itertools
from html.parser import HTMLParser
from typing import NamedTuple

from pqtestbed.pages.har import resolved
from pqtestbed.pages.shape import Blocks

_PAINTED = ("img", "svg", "video", "canvas", "input", "button", "hr")
_UNPAINTED_TEXT = ("script", "style", "title", "noscript", "template")
_REFERENCES = ("src", "href", "poster", "data")


class Named(NamedTuple):
    at_pct: int
    blocks: Blocks


class Markup(HTMLParser):
    def __init__(self, url: str, text: str) -> None:
        super().__init__()
        # By URL.
        self.named: dict[str, Named] = {}
        # Each URL, and whether without credentials.
        self.preconnects: list[tuple[str, bool]] = []
        self.content_pct: int | None = None
        self._base, self._within = url, ""
        self._line_starts = [0, *itertools.accumulate(len(line) + 1 for line in text.split("\n"))]
        # The parser raises at a marked section that it does not know, where a browser sees a comment.
        self.feed(text.replace("<![", "<! "))
        if self.content_pct is None:
            # An empty shell shows nothing until its scripts have run.
            shell = {url: each for url, each in self.named.items() if each.blocks == "ready"}
            self.named |= {url: each._replace(blocks="paint") for url, each in shell.items()}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in attrs}
        if self._within or tag in ("a", "area"):
            return
        if tag in _UNPAINTED_TEXT:
            self._within = tag
        if tag in _PAINTED:
            self._note_content()
        if tag == "base":
            self._base = resolved(self._base, values.get("href", ""))
        elif "preconnect" in values.get("rel", "").lower().split():
            is_anonymous = values.get("crossorigin", "use-credentials") != "use-credentials"
            self.preconnects.append((resolved(self._base, values.get("href", "")), is_anonymous))
        else:
            choices = f"{values.get('srcset', '')} {values.get('imagesrcset', '')}".replace(", ", " ").split()
            for reference in filter(None, [*map(values.get, _REFERENCES), *choices]):
                self._name(resolved(self._base, reference), self._blocks(tag, values))

    def handle_endtag(self, tag: str) -> None:
        if tag == self._within:
            self._within = ""

    def handle_data(self, data: str) -> None:
        if not self._within and (text := data.lstrip("\ufeff \t\r\n")):
            self._note_content(len(data) - len(text))

    def _name(self, url: str, blocks: Blocks) -> None:
        """One that is preloaded is found there, and blocks as where it is used."""
        first = self.named.setdefault(url, Named(self._at_pct(), blocks))
        if first.blocks == "nothing":
            self.named[url] = first._replace(blocks=blocks)

    def _blocks(self, tag: str, values: dict[str, str]) -> Blocks:
        in_place: Blocks = "paint" if self.content_pct is None else "parser"
        if "render" in values.get("blocking", ""):
            return in_place
        if tag == "script" and "async" not in values:
            return "ready" if "defer" in values or values.get("type") == "module" else in_place
        is_sheet = tag == "link" and values.get("rel", "").lower().split() == ["stylesheet"]
        return (
            in_place if is_sheet and values.get("media", "").lower() not in ("print", "none") else "nothing"
        )

    def _note_content(self, ahead: int = 0) -> None:
        if self.content_pct is None:
            self.content_pct = self._at_pct(ahead)

    def _at_pct(self, ahead: int = 0) -> int:
        line, column = self.getpos()
        return 100 * (self._line_starts[line - 1] + column + ahead) // self._line_starts[-1]
