"""Pinned programs from conda-forge, installed with py-rattler, so that the user needs no conda."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

from pqtestbed.errors import HostError
from pqtestbed.toolchain import cache

_CHANNEL = "conda-forge"
_FOREIGN_GLIBC = "2.28"

Platform = Literal["linux-64", "linux-aarch64"]


def environment(
    name: str, specs: Sequence[str], *, only: Collection[str] = (), platform: Platform | None = None
) -> Path:
    """A prefix that holds `specs` and what they depend on; of those, just `only` if it is given.

    `platform` is for another machine than this one.
    """

    def fill(prefix: Path) -> None:
        print(f"installing {', '.join(specs)} from {_CHANNEL}", file=sys.stderr)
        try:
            # On a thread of its own, since the caller may be inside an event loop, as in Jupyter.
            with ThreadPoolExecutor(1) as pool:
                pool.submit(asyncio.run, _install(specs, only, platform, prefix)).result()
        except Exception as error:  # py-rattler's exceptions have no common base
            raise HostError(
                f"could not install {', '.join(specs)} from {_CHANNEL}: {str(error).strip()}\n"
                "Check the network, or see docs/toolchain.md for using programs of your own."
            ) from error

    return cache.entry(name, cache.digest(platform or os.uname().machine, *specs, *sorted(only)), fill)


async def _install(
    specs: Sequence[str], only: Collection[str], platform: Platform | None, prefix: Path
) -> None:
    import rattler  # slow to import, and a warm cache never needs it

    foreign_system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in (("__glibc", _FOREIGN_GLIBC), ("__unix", "0"))
    ]
    subdir = rattler.Subdir(platform) if platform else rattler.Subdir.current()
    with tempfile.TemporaryDirectory(dir=prefix) as downloads:
        records = await rattler.solve(
            [_CHANNEL],
            specs,
            gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
            platforms=[subdir, "noarch"],
            virtual_packages=foreign_system if platform else rattler.VirtualPackage.detect(),
        )
        wanted = [record for record in records if not only or record.name.normalized in only]
        await rattler.install(
            wanted, prefix, cache_dir=Path(downloads, "packages"), platform=subdir, show_progress=False
        )
