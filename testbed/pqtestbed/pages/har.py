"""The entries of a HAR file, in one form whichever browser saved it."""

import base64
import contextlib
import functools
import mimetypes
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from urllib.parse import urldefrag, urljoin, urlsplit

from pydantic import BaseModel, Field, FiniteFloat

from pqtestbed.pages.shape import Blocks, Kind

# Why an entry made no request that we can repeat.
Absence = Literal["cached", "failed", "WebSocket", "local"]

# By Chrome's `_resourceType`, or the request's Sec-Fetch-Dest.
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("document", "iframe", "frame"), "document"),
    **dict.fromkeys(("stylesheet", "style"), "stylesheet"),
    "script": "script",
    "image": "image",
    "font": "font",
}
# By a part of the MIME type.
_MIME_KINDS: dict[str, Kind] = {
    "html": "document",
    "css": "stylesheet",
    "script": "script",
    "image/": "image",
    "font": "font",
}
# Chrome's priorities tell where a script or a stylesheet stood.
_PRIORITIES: dict[str, Blocks] = {
    **dict.fromkeys(("VeryHigh", "High"), "paint"),
    "Medium": "parser",
    **dict.fromkeys(("Low", "VeryLow"), "nothing"),
}
_RENDER_BLOCKING: dict[str, Blocks] = {"blocking": "paint", "inbodyparserblocking": "parser"}
_PHASES = ("blocked", "dns", "connect", "ssl", "send", "wait", "receive")
_NOT_MODIFIED = 304

_Number = FiniteFloat | None


class _SavedHeader(BaseModel):
    name: Any = ""
    value: Any = ""


class _Message(BaseModel):
    headers: list[_SavedHeader] | None = None

    def header(self, name: str) -> str:
        return next((str(each.value) for each in self.headers or () if str(each.name).lower() == name), "")


class _SavedRequest(_Message):
    url: str


class _Content(BaseModel):
    size: _Number = None
    mimeType: str | None = None
    text: Any = None
    encoding: Any = None


class _SavedResponse(_Message):
    status: int
    content: _Content | None = None
    redirectURL: str | None = None
    headersSize: _Number = None
    bodySize: _Number = None
    transfer_size: Annotated[_Number, Field(alias="_transferSize")] = None
    error: Annotated[Any, Field(alias="_error")] = None
    by_service_worker: Annotated[Any, Field(alias="_fetchedViaServiceWorker")] = None


class SavedEntry(BaseModel):
    startedDateTime: datetime
    request: _SavedRequest
    # Null for one that was still waiting.
    response: _SavedResponse | None
    time: _Number = None
    timings: dict[str, Any] | None = None
    pageref: str | int | None = None
    initiator: Annotated[Any, Field(alias="_initiator")] = None
    resource_type: Annotated[str | None, Field(alias="_resourceType")] = None
    priority: Annotated[Any, Field(alias="_priority")] = None
    render_blocking: Annotated[Any, Field(alias="_renderBlocking")] = None
    from_cache: Annotated[Any, Field(alias="_fromCache")] = None
    # Safari's.
    fetch_type: Annotated[Any, Field(alias="_fetchType")] = None


class _PageTimings(BaseModel):
    onLoad: _Number = None


class SavedPage(BaseModel):
    id: str | int
    startedDateTime: datetime | Literal[""] | None = None
    pageTimings: _PageTimings | None = None

    @property
    def load_ms(self) -> float | None:
        after_ms = self.pageTimings and self.pageTimings.onLoad
        return _instant_ms(self.startedDateTime) + after_ms if self.startedDateTime and after_ms else None


class Log(BaseModel):
    entries: list[SavedEntry]
    pages: list[SavedPage] | None = None
    creator: dict[str, Any] | None = None


@dataclass(eq=False)
class Logged:
    page: str | int | None
    url: str
    kind: Kind
    start_ms: float
    end_ms: float
    transfer_bytes: int
    # If not, its uncompressed size stands for that.
    has_transfer_size: bool
    absence: Absence | None
    # These three are URLs, or empty.
    redirect: str
    initiator: str
    referer: str
    is_by_script: bool
    # As the file says outright, and as its priority suggests.
    stated_blocks: Blocks | None
    likely_blocks: Blocks | None
    text: str


@functools.lru_cache(maxsize=4096)
def origin_of(url: str) -> tuple[str, int]:
    """A name's plain HTTP is the same origin as its HTTPS, since we serve both over TLS."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        return parts.hostname or "", 443 if parts.port in (None, 80) else parts.port or 0
    return "", 0


def resolved(base: str, reference: str) -> str:
    """Empty for what is no URL."""
    with contextlib.suppress(ValueError):
        url = urldefrag(urljoin(base, reference.strip())).url
        return url + "/" if url.count("/") == 2 and "?" not in url else url
    return ""


def entries_of(log: Log) -> list[Logged]:
    """In the order of their starts."""
    is_firefox = (log.creator or {}).get("name") == "Firefox"
    has_urgencies = any(each.request.header("priority") for each in log.entries)
    entries = (_entry(each, is_firefox, has_urgencies) for each in log.entries)
    return sorted(entries, key=lambda each: each.start_ms)


def _entry(saved: SavedEntry, is_firefox: bool, has_urgencies: bool) -> Logged:
    request, response = saved.request, saved.response or _SavedResponse(status=0)
    is_web = request.url[:8].lower().startswith(("http://", "https://"))
    url, content = resolved(request.url, "") if is_web else "", response.content or _Content()
    is_redirect = 300 <= response.status < 400 and response.status != _NOT_MODIFIED
    location = (response.redirectURL or response.header("location")) if is_redirect else ""
    kind, start_ms = _kind(saved, url, content), _instant_ms(saved.startedDateTime)
    stated = "".join(filter(str.isalpha, str(saved.render_blocking or "").lower()))
    return Logged(
        page=saved.pageref,
        url=url,
        kind=kind,
        start_ms=start_ms,
        end_ms=start_ms + _duration_ms(saved, is_firefox),
        transfer_bytes=_transfer_bytes(response, content, is_firefox),
        has_transfer_size=is_redirect
        or any(size is not None and size >= 0 for size in (response.transfer_size, response.bodySize)),
        absence=_absence(saved, url, response, is_firefox),
        redirect=resolved(url, location) if location else "",
        initiator=resolved(_initiator_url(saved.initiator), ""),
        referer=request.header("referer"),
        is_by_script=isinstance(saved.initiator, dict) and saved.initiator.get("type") == "script",
        stated_blocks=_RENDER_BLOCKING.get(stated, "nothing") if stated else None,
        likely_blocks=_PRIORITIES.get(str(saved.priority))
        or (_by_urgency(request, is_firefox) if has_urgencies else None),
        text="" if kind in ("image", "font") else _text(content),
    )


def _absence(saved: SavedEntry, url: str, response: _SavedResponse, is_firefox: bool) -> Absence | None:
    if saved.request.url[:6].lower().startswith(("ws://", "wss://")) or response.status == 101:
        return "WebSocket"
    if not url:
        return "local"
    if response.status <= 0 or (response.error and response.status < 400 and not response.transfer_size):
        return "failed"
    if response.status == _NOT_MODIFIED:
        return None
    if is_firefox and response.headersSize == 0:
        return "cached"
    has_no_body = (
        response.transfer_size is None
        and response.bodySize == 0
        and response.content
        and response.content.size
    )
    is_marked = saved.from_cache or response.by_service_worker or "Cache" in str(saved.fetch_type)
    return "cached" if is_marked or has_no_body or response.transfer_size == 0 else None


def _transfer_bytes(response: _SavedResponse, content: _Content, is_firefox: bool) -> int:
    if (response.transfer_size or 0) > 0:
        return round(response.transfer_size or 0)
    headers = max(0, response.headersSize or 0)
    if 300 <= response.status < 400:
        return round(headers)
    if response.bodySize is None or response.bodySize < 0:
        return round(headers + max(0, content.size or 0))
    # Firefox has counted them already.
    return round(response.bodySize + (0 if is_firefox else headers))


def _by_urgency(request: _SavedRequest, is_firefox: bool) -> Blocks:
    """RFC 9218's, where the usual one goes unsaid."""
    urgency = request.header("priority").partition("u=")[2][:1]
    if urgency == "2":
        return "paint" if is_firefox else "parser"
    return "paint" if urgency in ("0", "1") else "nothing"


def _kind(saved: SavedEntry, url: str, content: _Content) -> Kind:
    if url.partition("?")[0].rpartition("/")[2].startswith("favicon"):
        # The browser asks for it, and the load event does not wait.
        return "fetch"
    if name := saved.resource_type or saved.request.header("sec-fetch-dest"):
        return _KINDS.get(name.lower(), "fetch")
    mime = (content.mimeType or mimetypes.guess_type(url.partition("?")[0])[0] or "").lower()
    return next((kind for part, kind in _MIME_KINDS.items() if part in mime), "fetch")


def _duration_ms(saved: SavedEntry, is_firefox: bool) -> float:
    """Outside Firefox `ssl` is a part of `connect`, and yet Playwright adds it to the whole."""
    timings = {
        name: ms for name, ms in (saved.timings or {}).items() if isinstance(ms, int | float) and 0 < ms < 1e9
    }
    whole_ms = max(0, saved.time or 0)
    is_added = abs(sum(timings.get(name, 0) for name in _PHASES) - whole_ms) < 1
    return whole_ms - (timings.get("ssl", 0) if is_added and not is_firefox else 0)


def _initiator_url(initiator: Any) -> str:
    """A script's is in its stack, or in that of the task that led to it."""
    if not isinstance(initiator, dict):
        return initiator if isinstance(initiator, str) else ""
    urls, stack = [initiator.get("url")], initiator.get("stack")
    while isinstance(stack, dict):
        frames = stack.get("callFrames")
        urls += (
            [each.get("url") for each in frames if isinstance(each, dict)] if isinstance(frames, list) else []
        )
        stack = stack.get("parent")
    return next((url for url in urls if url and isinstance(url, str)), "")


def _text(content: _Content) -> str:
    text = content.text if isinstance(content.text, str) else ""
    if content.encoding != "base64":
        return text
    with contextlib.suppress(ValueError):
        return base64.b64decode(text).decode(errors="replace")
    return ""


def _instant_ms(instant: datetime) -> float:
    return 1000 * instant.replace(tzinfo=instant.tzinfo or UTC).timestamp()
