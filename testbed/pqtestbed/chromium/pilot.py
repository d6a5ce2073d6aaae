"""The program that keeps a Chromium running in the client's namespace: pilot FOLDER LISTENER.

Each message on its standard input is a key to trust, and is answered once the browser runs with it.
At the end of that input it ends, with all that it started.

Each connection to the listener is one attempt. s_timer sends `address`, `port`, `page_bytes` and `expected`,
and gets fields of the sample, as in clients/line_protocol.py, until one message has an `outcome`.
"""

import asyncio
import contextlib
import json
import os
import signal
import socket
import sys
from pathlib import Path
from typing import NoReturn

from playwright.async_api import Error, Playwright, async_playwright

from pqtestbed.chromium.browser import Browser, LaunchPlan
from pqtestbed.chromium.judging import Expected, Fields, failure
from pqtestbed.system import process

_MESSAGE_BYTES = 4096
# As for a command: ahead of other work, but behind the link.
_NICENESS_BEHIND = 5


class _Pilot:
    def __init__(self, playwright: Playwright, plan: LaunchPlan, tasks: asyncio.TaskGroup) -> None:
        self._playwright, self._plan, self._tasks = playwright, plan, tasks
        self._loop = asyncio.get_running_loop()
        self._pins: list[str] = []
        self._browser: Browser | None = None
        self._launching = asyncio.Lock()

    async def take_keys(self, channel: socket.socket) -> NoReturn:
        while pin := await self._loop.sock_recv(channel, _MESSAGE_BYTES):
            self._pins.append(pin.decode())
            if self._browser:
                self._browser.end("was started anew")
            await self._running()
            channel.send(b"!")
        _leave()

    async def take_attempts(self, listener: socket.socket) -> NoReturn:
        while True:
            connection, _ = await self._loop.sock_accept(listener)
            self._tasks.create_task(self._attempt(connection))

    async def _running(self) -> Browser:
        async with self._launching:
            if not self._browser or self._browser.ended.done():
                try:
                    self._browser = await Browser.launch(self._playwright, self._plan, self._pins)
                except (Error, TimeoutError) as error:
                    cause = str(error).partition("\n")[0] or "it did not answer"
                    _leave(f"{self._plan.program} did not start: {cause}")
            return self._browser

    async def _attempt(self, connection: socket.socket) -> None:
        def tell(fields: Fields) -> None:
            # s_timer may have given up on it.
            with contextlib.suppress(OSError):
                connection.send("\t".join(f"{name}={value}" for name, value in fields.items()).encode())

        async def receive() -> bytes:
            with contextlib.suppress(ConnectionError):
                return await self._loop.sock_recv(connection, _MESSAGE_BYTES)
            return b""

        async def fetch(browser: Browser, asked: dict[str, str]) -> None:
            page_bytes = None if int(asked["page_bytes"]) < 0 else int(asked["page_bytes"])
            expected = Expected(*json.loads(asked["expected"]))
            # The browser has then ended, which is told below.
            with contextlib.suppress(Error):
                await browser.fetch(asked["address"], int(asked["port"]), page_bytes, expected, tell)

        with connection:
            message, browser = await receive(), await self._running()
            if not message:
                return
            asked = dict(pair.split("=", 1) for pair in message.decode().split("\t"))
            fetching = self._tasks.create_task(fetch(browser, asked))
            closed = self._tasks.create_task(receive())
            either: list[asyncio.Future[bytes] | asyncio.Future[str]] = [closed, browser.ended]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if browser.ended.done():
                tell(failure("command_error", f"Chromium {browser.ended.result()}"))
            fetching.cancel()
            await closed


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
    plan, channel = LaunchPlan(**json.loads((folder / "plan.json").read_text())), socket.socket(fileno=0)
    _confine_to(folder)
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
