"""Single requests, from the blank page of a browser that lasts.

Each fetch has a host name of its own. Chromium files its sockets, sessions, tickets and round-trip times
by that name, so it finds none, at a thirtieth of the cost of a new context.
"""

import asyncio
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from playwright.async_api import Error

from pqtestbed.chromium import judging
from pqtestbed.chromium.browser import Browser, Hosts
from pqtestbed.chromium.judging import Expected, Fields

FLAGS = ("--disable-web-security",)
_PING_EVERY_S, _HUNG_AFTER_S = 1, 5
_SCRIPT = """
const running = new Map();
async function load(url) {
    running.set(url, new AbortController());
    try {
        const options = {cache: "no-store", redirect: "error", signal: running.get(url).signal};
        const reader = (await fetch(url, options)).body?.getReader();
        let bytes = 0;
        for (let part; reader && !(part = await reader.read()).done;) bytes += part.value.length;
        return bytes;
    } catch {
        return 0;
    } finally {
        running.delete(url);
    }
}
"""


def hosts_of(addresses: Sequence[str]) -> Hosts:
    return {f"*-{index:x}.*": (address, None) for index, address in enumerate(addresses)}


@dataclass
class _Fetch:
    on_response: Callable[[dict[str, Any]], None]
    # The last of its events: `loadingFinished` or `loadingFailed`.
    end: asyncio.Future[dict[str, Any]] = field(default_factory=asyncio.Future)


class Fetcher:
    def __init__(self, browser: Browser, addresses: Sequence[str]) -> None:
        self.browser = browser
        self._lanes = {address: index for index, address in enumerate(addresses)}
        self._numbers = itertools.count()
        self._by_url: dict[str, _Fetch] = {}
        self._by_id: dict[str, _Fetch] = {}
        browser.session.on("Network.requestWillBeSent", self._on_request)
        browser.session.on("Network.responseReceived", self._on_response)
        browser.session.on("Network.loadingFinished", self._on_end)
        browser.session.on("Network.loadingFailed", self._on_end)

    async def prepare(self) -> None:
        await self.browser.evaluate(_SCRIPT)
        watch = asyncio.create_task(self._end_if_hung())
        self.browser.ended.add_done_callback(lambda _: watch.cancel())

    async def fetch(
        self,
        address: str,
        port: int,
        page_bytes: int | None,
        expected: Expected,
        tell: Callable[[Fields], None],
    ) -> None:
        """Tell what is known as it becomes so, the outcome last. Cancelling it aborts the request."""
        found: Fields = {}

        def on_response(response: dict[str, Any]) -> None:
            found.update(judging.judge_response(response, expected, page_bytes is not None))
            tell(found)

        host = f"{next(self._numbers):06x}-{self._lanes[address]:x}.test"
        url = f"https://{host}:{port}/{'' if page_bytes is None else page_bytes}"
        fetch = self._by_url[url] = _Fetch(on_response)
        try:
            received_bytes = await self.browser.evaluate(f"load('{url}')")
            end = await fetch.end
        except asyncio.CancelledError:
            if not self.browser.ended.done():
                await self.browser.evaluate(f"running.get('{url}')?.abort()")
            raise
        finally:
            del self._by_url[url]
        if "errorText" in end:
            tell(judging.judge_error(end["errorText"], has_response=bool(found)))
        elif page_bytes is None:
            tell({"outcome": "ok"})
        else:
            tell(judging.judge_page(received_bytes, page_bytes, end["timestamp"]))

    def _on_request(self, event: dict[str, Any]) -> None:
        if fetch := self._by_url.get(event["request"]["url"]):
            self._by_id[event["requestId"]] = fetch

    def _on_response(self, event: dict[str, Any]) -> None:
        if fetch := self._by_id.get(event["requestId"]):
            fetch.on_response(event["response"])

    def _on_end(self, event: dict[str, Any]) -> None:
        if (fetch := self._by_id.pop(event["requestId"], None)) and not fetch.end.done():
            fetch.end.set_result(event)

    async def _end_if_hung(self) -> None:
        while True:
            await asyncio.sleep(_PING_EVERY_S)
            try:
                async with asyncio.timeout(_HUNG_AFTER_S):
                    # The page's process answers the first, and the network's the second.
                    await self.browser.evaluate("0")
                    await self.browser.session.send("Network.getCookies", {"urls": ["https://nobody.test/"]})
            except TimeoutError:
                return self.browser.end(f"did not answer for {_HUNG_AFTER_S} s")
            except Error:
                return self.browser.end("crashed")
