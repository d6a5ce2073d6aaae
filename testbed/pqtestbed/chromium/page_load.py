"""One load of a page, in a browser of its own.

A new context would not do: the network's estimated quality, by which Chromium paces requests, outlasts it.
"""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pqtestbed.chromium import judging
from pqtestbed.chromium.browser import Browser, Hosts
from pqtestbed.chromium.judging import Expected, Fields, failure
from pqtestbed.chromium.page_plan import PagePlan
from pqtestbed.netns.lanes import origin_address
from pqtestbed.pages.stand_in import origin_name, preconnect_url
from pqtestbed.pages.waterfall import Bar, with_critical_paths

# With one renderer for all frames, one session hears of every request.
FLAGS = ("--disable-site-isolation-trials",)
_WARM_UP_HOST = "warm-up.test"
# A first request and a first frame load code that a user's browser has long had.
_WARM_UP = f"""
document.body.innerHTML = "<p style=height:9px;background:red>";
fetch("https://{_WARM_UP_HOST}/", {{mode: "no-cors"}})
    .then(response => response.blob()).then(() => new Promise(requestAnimationFrame)).then(() => 1)
"""
# After the load event, so long without any request means that no more will come.
_IDLE_S = 3
# A connection that was there already is reported with a handshake of next to no length.
_SHORTEST_WAIT_MS = 0.3


def hosts_of(plan: PagePlan, address: str, port: int, warm_up_address: str) -> Hosts:
    """By the address of a lane's server."""
    origins = {origin_name(n): (origin_address(address, n), port) for n in range(1, len(plan.pins))}
    return {_WARM_UP_HOST: (warm_up_address, port), **origins}


@dataclass
class _Request:
    resource: int
    origin: int
    is_redirect: bool = False
    is_redirected: bool = False
    response: dict[str, Any] = field(default_factory=dict)
    ended_s: float = 0

    def at_ms(self, mark: str | None = None) -> float:
        timing = self.response["timing"]
        return float(1000 * timing["requestTime"] + (timing[mark] if mark else 0))


class PageLoad:
    def __init__(
        self,
        browser: Browser,
        plan: PagePlan,
        address: str,
        expected: Expected,
        tell: Callable[[Fields], None],
    ) -> None:
        self._browser, self._plan, self._address = browser, plan, address
        self._expected, self._tell = expected, tell
        self._unasked = {
            f"https:{url}": _Request(at, origin, url != urls[-1], url != urls[0])
            for at, (resource, urls) in enumerate(zip(plan.shape, plan.urls, strict=True))
            for origin, url in zip((*resource.via, resource.origin), urls, strict=True)
        }
        self._requests = list(self._unasked.values())
        # Those that stand for a preconnect. Only their handshakes matter.
        self._hinted = {f"https:{preconnect_url(n)}": n for each in plan.shape for n, _ in each.preconnects}
        self._hints: dict[str, _Request] = {}
        self._open: dict[str, _Request] = {}
        # By name, when the page's own frame had each of its events.
        self._events_s: dict[str, float] = {}
        self._loader = ""
        self._failure: Fields = {}
        self._changed = asyncio.Event()

    async def run(self) -> None:
        """Tell what is known as it becomes so, the outcome last."""
        session = self._browser.session
        await session.send("Page.enable")
        await session.send("Page.setLifecycleEventsEnabled", {"enabled": True})
        if await self._browser.evaluate(_WARM_UP) != 1:
            self._tell(failure("command_error", "Chromium's request before the page failed"))
            return
        session.on("Network.requestWillBeSent", self._on_request)
        session.on("Network.responseReceived", self._on_response)
        session.on("Network.loadingFinished", self._on_end)
        session.on("Network.loadingFailed", self._on_failure)
        session.on("Page.lifecycleEvent", self._on_event)
        await session.send("Page.navigate", {"url": f"https:{self._plan.urls[0][0]}"})
        while not self._failure and (self._open or self._unasked or len(self._events_s) < 2):
            self._changed.clear()
            try:
                async with asyncio.timeout(_IDLE_S if "load" in self._events_s and not self._open else None):
                    await self._changed.wait()
            except TimeoutError:
                missing = (
                    f"never asked for {len(self._unasked)} of its requests"
                    if self._unasked
                    else "never painted"
                )
                self._fail(failure("truncated", f"the page {missing}"))
        if self._failure:
            self._tell(self._failure)
        else:
            total_ns = judging.instant_ns(self._events_s["load"])
            self._tell({"outcome": "ok", "total_ns": total_ns, **self._page(self._bars())})

    def _on_request(self, event: dict[str, Any]) -> None:
        name, url = event["requestId"], event["request"]["url"]
        if "redirectResponse" in event and (before := self._open.pop(name, None)):
            self._judge(before, event["redirectResponse"])
            before.ended_s = before.at_ms("receiveHeadersEnd") / 1000 if not self._failure else 0
        if request := self._unasked.pop(url, None):
            self._open[name] = request
            if request.resource == 0:
                self._loader = event["loaderId"]
        elif origin := self._hinted.get(url):
            self._hints[name] = _Request(0, origin)
        else:
            self._fail(failure("command_error", "Chromium made a request that the page does not have"))
        self._changed.set()

    def _on_response(self, event: dict[str, Any]) -> None:
        if request := self._open.get(event["requestId"]) or self._hints.get(event["requestId"]):
            self._judge(request, event["response"])

    def _on_end(self, event: dict[str, Any]) -> None:
        if request := self._open.pop(event["requestId"], None):
            request.ended_s, wanted = event["timestamp"], self._plan.body_bytes[request.resource]
            # Chromium fails a body that is not as long as its header says.
            told = request.response.get("headers", {}).get("content-length")
            if told != str(wanted) or event["encodedDataLength"] < wanted:
                self._fail(
                    failure("truncated", f"resource {request.resource} did not have its {wanted} bytes")
                )
            self._changed.set()

    def _on_failure(self, event: dict[str, Any]) -> None:
        if request := self._open.pop(event["requestId"], None):
            self._fail(judging.judge_error(event["errorText"], has_response=bool(request.response)))

    def _on_event(self, event: dict[str, Any]) -> None:
        if event["loaderId"] == self._loader and event["name"] in ("firstPaint", "load"):
            self._events_s[event["name"]] = event["timestamp"]
            if event["name"] == "firstPaint":
                self._tell(self._page([]))
            self._changed.set()

    def _judge(self, request: _Request, response: dict[str, Any]) -> None:
        request.response, status = response, 302 if request.is_redirect else 200
        if request is self._requests[0]:
            found = judging.judge_response(response, self._expected, has_page=True, status=status)
            self._tell({name: value for name, value in found.items() if name != "outcome"})
        elif request.is_redirected and response.get("timing") and "securityDetails" not in response:
            # Chromium leaves them out after a redirect. Other requests show what nginx negotiates.
            found = judging.judge_status(response, status)
        else:
            found = judging.judge_connection(response, self._expected, status)
        if "outcome" in found:
            self._fail(found)
        elif response["protocol"] != ("h3" if self._expected.is_udp else "h2"):
            self._fail(failure("mismatch", f"Chromium spoke {response['protocol']}"))
        elif response["remoteIPAddress"].strip("[]") != origin_address(self._address, request.origin):
            self._fail(failure("mismatch", f"origin {request.origin} answered from another address"))

    def _fail(self, fields: Fields) -> None:
        self._failure = self._failure or fields
        self._changed.set()

    def _bars(self) -> list[Bar]:
        """Of requests that wait for the same handshake, Chromium tells only one of it."""
        answered = (each for each in (*self._requests, *self._hints.values()) if each.response)
        handshakes = [
            (each.origin, each.at_ms("connectEnd"))
            for each in answered
            if each.response["timing"]["connectEnd"] >= 0
        ]
        bars = []
        for each in self._requests:
            asked_ms, sent_ms = each.at_ms(), each.at_ms("sendEnd")
            waits = [
                ms
                for origin, ms in handshakes
                if origin == each.origin and asked_ms + _SHORTEST_WAIT_MS < ms <= sent_ms + _SHORTEST_WAIT_MS
            ]
            kind = "redirect" if each.is_redirect else self._plan.shape[each.resource].kind
            times_ms = (
                asked_ms,
                max(waits, default=None),
                each.at_ms("receiveHeadersStart"),
                1000 * each.ended_s,
            )
            bars.append(Bar(each.resource, each.origin, kind, *times_ms))
        paint_ms, load_ms = (1000 * self._events_s[name] for name in ("firstPaint", "load"))
        return with_critical_paths(bars, self._plan.shape, paint_ms, load_ms)

    def _page(self, bars: list[Bar]) -> Fields:
        """The first paint, and the bars as from then."""
        paint_s = self._events_s["firstPaint"]
        page = [judging.instant_ns(paint_s), [bar.later_by(-1000 * paint_s) for bar in bars]]
        return {"page": json.dumps(page, separators=(",", ":"))}
