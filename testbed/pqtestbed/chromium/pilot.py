"""The program that keeps a Chromium running in the client's namespace: pilot FOLDER LISTENER.

Each message on its standard input is a key to trust, and is answered once the browser runs with it.
At the end of that input it ends, with all that it started.

Each connection to the listener is one attempt. s_timer sends `address`, `port`, `page_bytes`, `expected`
and `page`, and gets fields of the sample, as in clients/line_protocol.py, until one has an `outcome`.
"""

import asyncio
import contextlib
import json
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

from playwright.async_api import Error, Playwright, async_playwright

from pqtestbed.chromium import fetcher, page_load
from pqtestbed.chromium.browser import Browser, Hosts, Launch, adopt_orphans
from pqtestbed.chromium.crowding import crowded_pct
from pqtestbed.chromium.judging import Expected, Fields, failure
from pqtestbed.chromium.page_plan import read_plan
from pqtestbed.system import process

_MESSAGE_BYTES = 8192
# As for a command: ahead of other work, but behind the link.
_NICENESS_BEHIND = 5


class _Plan(NamedTuple):
    program: str
    # The last is of a quick lane without loss.
    addresses: Sequence[str]
    is_udp: bool


class _Pilot:
    def __init__(self, playwright: Playwright, plan: _Plan, tasks: asyncio.TaskGroup) -> None:
        self._playwright, self._plan, self._tasks = playwright, plan, tasks
        self._loop = asyncio.get_running_loop()
        self._pins: list[str] = []
        self._fetcher: fetcher.Fetcher | None = None
        self._launching = asyncio.Lock()

    async def take_keys(self, channel: socket.socket) -> NoReturn:
        while pin := await self._loop.sock_recv(channel, _MESSAGE_BYTES):
            self._pins.append(pin.decode())
            if self._fetcher:
                self._fetcher.browser.end("was started anew")
            await self._running()
            channel.send(b"!")
        _leave()

    async def take_attempts(self, listener: socket.socket) -> NoReturn:
        while True:
            connection, _ = await self._loop.sock_accept(listener)
            self._tasks.create_task(self._attempt(connection))

    async def _launch(self, hosts: Hosts, pins: Sequence[str], flags: Sequence[str]) -> Browser:
        program, _, is_udp = self._plan
        try:
            return await Browser.launch(self._playwright, Launch(program, is_udp, hosts, pins, flags))
        except (Error, TimeoutError) as error:
            cause = str(error).partition("\n")[0] or "it did not answer"
            _leave(f"{program} did not start: {cause}")

    async def _running(self) -> fetcher.Fetcher:
        async with self._launching:
            if not self._fetcher or self._fetcher.browser.ended.done():
                browser = await self._launch(
                    fetcher.hosts_of(self._plan.addresses), self._pins, fetcher.FLAGS
                )
                self._fetcher = fetcher.Fetcher(browser, self._plan.addresses)
                # It has then ended, which the attempt tells.
                with contextlib.suppress(Error):
                    await self._fetcher.prepare()
            return self._fetcher

    async def _attempt(self, connection: socket.socket) -> None:
        def tell(fields: Fields) -> None:
            # s_timer may have given up on it.
            with contextlib.suppress(OSError):
                connection.send("\t".join(f"{name}={value}" for name, value in fields.items()).encode())

        async def receive() -> bytes:
            with contextlib.suppress(ConnectionError):
                return await self._loop.sock_recv(connection, _MESSAGE_BYTES)
            return b""

        async def unless_ended(work: Awaitable[None]) -> None:
            # The browser has then ended, which is told below.
            with contextlib.suppress(Error):
                await work

        with connection:
            if not (message := await receive()):
                return
            asked = dict(pair.split("=", 1) for pair in os.fsdecode(message).split("\t"))
            async with self._working(asked, tell) as (browser, work):
                working = self._tasks.create_task(unless_ended(work))
                closed = self._tasks.create_task(receive())
                either: list[asyncio.Future[bytes] | asyncio.Future[str]] = [closed, browser.ended]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if browser.ended.done():
                    tell(failure("command_error", f"Chromium {browser.ended.result()}"))
                working.cancel()
                await closed

    @contextlib.asynccontextmanager
    async def _working(
        self, asked: dict[str, str], tell: Callable[[Fields], None]
    ) -> AsyncIterator[tuple[Browser, Awaitable[None]]]:
        address, port, expected = (
            asked["address"],
            int(asked["port"]),
            Expected(*json.loads(asked["expected"])),
        )
        if not asked["page"]:
            page_bytes = None if int(asked["page_bytes"]) < 0 else int(asked["page_bytes"])
            lasting = await self._running()
            yield lasting.browser, lasting.fetch(address, port, page_bytes, expected, tell)
            return
        page = read_plan(Path(asked["page"]))
        async with self._launching:
            tell({"crowded_pct": round(crowded_pct())})
            hosts = page_load.hosts_of(page, address, port, self._plan.addresses[-1])
            browser = await self._launch(hosts, page.pins, page_load.FLAGS)
        browser.favour()
        yield browser, page_load.PageLoad(browser, page, address, expected, tell).run()
        await browser.close()


def _leave(complaint: str = "") -> NoReturn:
    """A browser that hangs would not heed a request to close."""
    for pid in process.tree(os.getpid())[1:]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    print(complaint, end="", file=sys.stderr, flush=True)
    os._exit(1 if complaint else 0)


def _confine_to(folder: Path) -> None:
    """Keep the browser from the user's settings, caches and desktop."""
    os.chdir(folder)
    (fonts := folder / "fonts.conf").write_text("<fontconfig/>")
    path = os.environ.get("PATH", os.defpath)
    os.environ.clear()
    os.environ.update(PATH=path, HOME=str(folder), TMPDIR=str(folder), FONTCONFIG_FILE=str(fonts))
    os.environ.update(DBUS_SESSION_BUS_ADDRESS="disabled:", DBUS_SYSTEM_BUS_ADDRESS="disabled:")


async def _main(folder: Path, listener: socket.socket) -> None:
    plan, channel = _Plan(**json.loads((folder / "plan.json").read_text())), socket.socket(fileno=0)
    _confine_to(folder)
    adopt_orphans()
    if os.nice(0) < 0:
        os.nice(_NICENESS_BEHIND)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, _leave)
    for each in (channel, listener):
        each.setblocking(False)
    async with async_playwright() as playwright, asyncio.TaskGroup() as tasks:
        pilot = _Pilot(playwright, plan, tasks)
        tasks.create_task(pilot.take_attempts(listener))
        await pilot.take_keys(channel)


if __name__ == "__main__":
    asyncio.run(_main(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2]))))
