"""One running Chromium, with one blank page."""

import asyncio
import contextlib
import ctypes
import os
import signal
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Self

from playwright.async_api import CDPSession, Error, Playwright

from pqtestbed.system import process

# By a pattern of names, an address and perhaps a port.
Hosts = Mapping[str, tuple[str, int | None]]

_LAUNCH_MS = 30_000
_PR_SET_CHILD_SUBREAPER = 36
# Playwright adds those that switch off background networking, updates and field trials.
_FLAGS = ("--disable-gpu", "--no-zygote", "--no-proxy-server")


def _leads_group(pid: int) -> bool:
    with contextlib.suppress(ProcessLookupError):
        return os.getpgid(pid) == pid
    return False


def adopt_orphans() -> None:
    """A container's first process may not reap those of a browser, and each page would leave some."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


class Launch(NamedTuple):
    """It reaches only the `hosts`, and takes any chain whose leaf has one of the `pins`, for any name."""

    program: str
    is_udp: bool
    hosts: Hosts
    pins: Collection[str]
    flags: Collection[str]


class Browser:
    def __init__(self, session: CDPSession, group: int) -> None:
        self.session, self._group = session, group
        # Gives how it ended.
        self.ended = asyncio.Future[str]()
        self._gone = asyncio.Event()

    @classmethod
    async def launch(cls, playwright: Playwright, launch: Launch) -> Self:
        """No other may be launched meanwhile."""
        rules = [
            f"MAP {names} {f'[{address}]' if ':' in address else address}{f':{port}' if port else ''}"
            for names, (address, port) in launch.hosts.items()
        ]
        flags = [
            *_FLAGS,
            *launch.flags,
            "--origin-to-force-quic-on=*" if launch.is_udp else "--disable-quic",
            f"--host-resolver-rules={','.join([*rules, 'MAP * ~NOTFOUND'])}",
            f"--ignore-certificate-errors-spki-list={','.join(launch.pins)}",
        ]
        before = process.tree(os.getpid())
        chromium = await playwright.chromium.launch(
            executable_path=launch.program, args=flags, timeout=_LAUNCH_MS
        )
        # Playwright gives it a process group of its own.
        group = next(pid for pid in process.tree(os.getpid()) if pid not in before and _leads_group(pid))
        async with asyncio.timeout(_LAUNCH_MS / 1000):
            page = await chromium.new_page()
            session = await page.context.new_cdp_session(page)
            await session.send("Network.enable", {"maxTotalBufferSize": 0, "maxResourceBufferSize": 0})
        browser = cls(session, group)
        chromium.on("disconnected", lambda _: browser.end("crashed"))
        chromium.on("disconnected", lambda _: browser._gone.set())
        page.on("crash", lambda _: browser.end("crashed"))
        return browser

    def favour(self) -> None:
        """It has a session of its own, and so not the priority of ours."""
        process.favour(self._group)

    def end(self, how: str) -> None:
        if not self.ended.done():
            self.ended.set_result(how)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._group, signal.SIGKILL)

    async def close(self) -> None:
        """Until all of its processes have gone."""
        self.end("was closed")
        await self._gone.wait()
        with contextlib.suppress(ChildProcessError):
            while True:
                await asyncio.to_thread(os.waitpid, -self._group, 0)

    async def evaluate(self, expression: str) -> Any:
        try:
            answer = await self.session.send(
                "Runtime.evaluate", {"expression": expression, "awaitPromise": True}
            )
        except Error:
            self.end("crashed")
            raise
        return answer["result"].get("value")
