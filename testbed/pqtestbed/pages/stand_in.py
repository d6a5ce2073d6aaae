"""A page with a shape's resources, sizes and order, and nothing else in it. The browser does the rest."""

import json
from pathlib import Path

from pqtestbed.model.user_files import PageFile
from pqtestbed.pages.reading import shape_of
from pqtestbed.pages.shape import Kind, Shape

# About what nginx sends beside a body, compressed.
_HEADER_BYTES = 130
_SUFFIXES: dict[Kind, str] = {
    "document": "html",
    "stylesheet": "css",
    "script": "js",
    "image": "gif",
    "font": "woff2",
    "fetch": "txt",
}
# One clear pixel. Chromium would give up on an image that it can't decode.
_IMAGE = bytes.fromhex(
    "47494638396101000100800000000000ffffff21f90401000000002c00000000010001000002024401003b"
)
_ADD = "<script>a=(t,p)=>document.documentElement.append(Object.assign(document.createElement(t),p))</script>"
_CONTENT = "<body><p style=height:99px;background:red></p>"
_COMMENT = "<!--{}-->"


def origin_name(number: int) -> str:
    """As long as the usual server's name, so that its chain is too. Each is a site of its own."""
    return f"origin{number:03}.test"


def preconnect_url(number: int) -> str:
    return f"//{origin_name(number)}/"


class StandIn:
    """Its files lie in a folder of that `name`, at every origin."""

    def __init__(self, shape: Shape, name: str) -> None:
        self.shape, self._name = shape, name
        self._children: list[list[int]] = [[] for _ in shape]
        for at, each in enumerate(shape[1:], 1):
            self._children[each.initiator or 0].append(at)
        # Of each stylesheet, the code that asks for what it and its imports use.
        self._uses = [""] * len(shape)
        for at in reversed(range(len(shape))):
            if shape[at].kind == "stylesheet":
                own = self._children[at]
                self._uses[at] = "".join(
                    self._uses[c] if shape[c].kind == "stylesheet" else self._ask(c) for c in own
                )

    def urls(self, at: int) -> list[str]:
        """Of each hop. nginx redirects from /to?X to X."""
        resource = self.shape[at]
        urls = [f"//{origin_name(resource.origin)}/{self._name}/{self._file_name(at)}"]
        for origin in reversed(resource.via):
            urls.insert(0, f"//{origin_name(origin)}/to?{urls[0]}")
        return urls

    def body_bytes(self, at: int) -> int:
        """More than the original's only where that is too small to name its children."""
        return max(len(self._start(at)), self.shape[at].transfer_bytes - _HEADER_BYTES)

    def write(self, root: Path) -> None:
        (root / self._name).mkdir(exist_ok=True)
        for at, resource in enumerate(self.shape):
            is_text = resource.kind in ("document", "stylesheet", "script") or self._children[at]
            with (root / self._name / self._file_name(at)).open("wb") as file:
                file.write(self._start(at).ljust(self.body_bytes(at) if is_text else 0))
                file.truncate(self.body_bytes(at))

    def _file_name(self, at: int) -> str:
        return f"{at}.{_SUFFIXES[self.shape[at].kind]}"

    def _start(self, at: int) -> bytes:
        kind, children = self.shape[at].kind, self._children[at]
        if kind == "image":
            return _IMAGE
        if kind == "document":
            return self._document(at).encode()
        if kind == "stylesheet":
            imported = (each for each in children if self.shape[each].kind == "stylesheet")
            return "".join(f"@import'{self.urls(each)[0]}';" for each in imported).encode()
        may_write = kind == "script" and self.shape[at].holds_parser
        return "".join(
            self._write(c) if may_write and self.shape[c].holds_parser else self._ask(c) for c in children
        ).encode()

    def _document(self, at: int) -> str:
        """Each tag stands as far into it as it stood in the original."""
        own, children = (
            self.shape[at],
            sorted(self._children[at], key=lambda each: self.shape[each].named_pct),
        )
        blocking = [each for each in children if self.shape[each].blocks == "paint"]
        content_pct = max([own.content_pct, *(self.shape[each].named_pct for each in blocking)])
        head, body = list[tuple[int, str]](), list[tuple[int, str]]()
        # A browser asks for what stylesheets use only once it can lay the page out.
        first_uses, later_uses = "", ""
        for child in children:
            resource = self.shape[child]
            is_early = (
                resource.named_pct < content_pct
                and resource.kind != "document"
                and resource.blocks != "parser"
            )
            if child in blocking:
                head.append((resource.named_pct, self._tag(child, with_uses=False)))
                first_uses += self._uses[child]
            elif resource.kind == "font" or (resource.kind == "image" and is_early):
                (head if is_early else body).append((resource.named_pct, self._preload(child)))
                later_uses += self._ask(child)
            else:
                (head if is_early else body).append((resource.named_pct, self._tag(child)))
        hints = _inline("".join(_preconnect(*each) for each in own.preconnects))
        parts = [
            (0, f"<!doctype html>{hints}{_ADD}"),
            *head,
            (content_pct, _CONTENT + _inline(first_uses)),
            *body,
        ]
        parts.append((100, _inline(later_uses)))
        spare_bytes = own.transfer_bytes - _HEADER_BYTES - sum(len(text) for _, text in parts)
        written, padded_bytes = [], 0
        for pct, text in parts:
            if (room := spare_bytes * pct // 100 - padded_bytes - len(_COMMENT.format(""))) >= 0:
                written.append(_COMMENT.format(" " * room))
                padded_bytes += len(written[-1])
            written.append(text)
        return "".join(written)

    def _preload(self, at: int) -> str:
        how = "font crossorigin" if self.shape[at].kind == "font" else "image"
        return f'<link rel=preload as={how} href="{self.urls(at)[0]}">'

    def _tag(self, at: int, with_uses: bool = True) -> str:
        resource, url = self.shape[at], self.urls(at)[0]
        if resource.kind == "script":
            how = {"ready": " defer", "nothing": " async"}.get(resource.blocks, "")
            return f'<script{how} src="{url}"></script>'
        if resource.kind == "stylesheet":
            how = "" if resource.holds_parser else " media=print"
            uses = f' onload="{self._uses[at]}"' if with_uses and self._uses[at] else ""
            return f'<link rel=stylesheet{how} href="{url}"{uses}>'
        if resource.kind == "image":
            return f'<img hidden src="{url}">'
        return (
            f'<iframe hidden src="{url}"></iframe>' if resource.kind == "document" else _inline(self._ask(at))
        )

    def _write(self, at: int) -> str:
        return f"document.write({json.dumps(self._tag(at))});"

    def _ask(self, at: int) -> str:
        """The code by which a script asks for it."""
        kind, url = self.shape[at].kind, self.urls(at)[0]
        if kind == "fetch":
            return f"fetch('{url}').then(r=>{'r.text()).then(eval' if self._children[at] else 'r.blob()'});"
        if kind == "font":
            return f"new FontFace('f','url({url})').load().catch(e=>0);"
        if kind == "stylesheet":
            return f"a('link',{{rel:'stylesheet',href:'{url}',onload(){{{self._uses[at]}}}}});"
        tag = {"script": "script", "image": "img", "document": "iframe"}[kind]
        return f"a('{tag}',{{hidden:1,src:'{url}'}});"


def stand_in_for(page: PageFile) -> StandIn:
    return StandIn(shape_of(page), page.digest)


def _preconnect(origin: int, is_anonymous: bool) -> str:
    """The headless browser ignores the hint, so a request for nothing stands in for it."""
    how = "credentials:'omit'" if is_anonymous else "mode:'no-cors',credentials:'include'"
    return f"fetch('{preconnect_url(origin)}',{{method:'HEAD',cache:'no-store',{how}}});"


def _inline(code: str) -> str:
    return code and f"<script>{code}</script>"
