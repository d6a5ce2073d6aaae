"""Say what this machine can do, and how to fix what it can't.

Builds nothing. The exit status is 1 if something stands in the way of a sweep.
"""

import argparse
import os
import resource
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pqtestbed.errors import HostError

# A finding that stands in the way of a sweep is raised as a HostError.
Finding = tuple[Literal["ok", "note"], str]

_ENOUGH_DESCRIPTORS = 16384
_WIDTH = 100

# Each liblwe back end with the flags of /proc/cpuinfo that it needs, fastest first (lwe/backend.c).
_AVX2 = ("avx2", "aes", "bmi1", "bmi2")
_LWE_BACKENDS = {
    "avx512": (*_AVX2, "avx512f", "avx512bw", "avx512vl", "avx512_vnni", "vaes"),
    "vaes": (*_AVX2, "vaes"),
    "avx2": _AVX2,
    "neon": ("asimd", "aes"),
    "neon-noaes": ("asimd",),
    "portable": (),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def execute(arguments: argparse.Namespace) -> int:
    examinations: dict[str, Callable[[], Finding]] = {
        "compiler": _compiler,
        "toolchain": _toolchain,
        "namespaces": _namespaces,
        "netem": _netem,
        "congestion": _congestion,
        "cpu": _cpu,
        "descriptors": _descriptors,
        "chromium": _chromium,
        "vm": _vm,
    }
    status = 0
    for subject, examine in examinations.items():
        verdict: str
        try:
            verdict, text = examine()
        except HostError as error:
            verdict, text, status = "FAIL", str(error), 1
        label = f"{verdict:<5} {subject:<12} "
        lines = textwrap.wrap(text, _WIDTH - len(label), break_long_words=False, break_on_hyphens=False)
        print(label + f"\n{' ' * len(label)}".join(lines), flush=True)
    return status


def _compiler() -> Finding:
    from pqtestbed.toolchain import cmake

    return "ok", cmake.compiler_version()


def _toolchain() -> Finding:
    from pqtestbed import toolchain
    from pqtestbed.toolchain import cache

    try:
        with cache.only_reading():
            found = toolchain.ensure()
    except cache.Missing:
        nearest = next(path for path in (cache.root(), *cache.root().parents) if os.access(path, os.F_OK))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise HostError(
                f"not built, and {cache.root()} cannot be written; "
                "set PQTESTBED_CACHE to a directory of your own"
            ) from None
        return "note", f"not built yet; `pqtestbed setup` or the first run builds it in {cache.root()}"
    return "ok", f"OpenSSL {found.versions['openssl']} and nginx {found.versions['nginx']}, in {found.prefix}"


def _namespaces() -> Finding:
    from pqtestbed.netns.network import try_building

    if try_building():
        return "ok", "as an ordinary user, through user namespaces; with sudo, measurements get priority too"
    return "ok", "as root"


def _netem() -> Finding:
    from pqtestbed.netns.shapers.netem import has_netem

    try:
        if has_netem():
            return "ok", "this kernel has it, so it is the default back end"
    except HostError:
        return "note", "unknown until namespaces work"
    return "note", (
        f"Linux {os.uname().release} has none, so the userspace back end is used, which can do as much. "
        "If netem is a module that is not loaded: sudo modprobe sch_netem"
    )


def _congestion() -> Finding:
    from pqtestbed.model import Tcp
    from pqtestbed.netns.namespaces.wiring import congestion_controls

    names, default = congestion_controls(), Tcp().congestion
    if default in names:
        return "ok", f"{', '.join(names)}; load others with: sudo modprobe tcp_NAME"
    return "note", f"{', '.join(names)}, but not the default; load it with: sudo modprobe tcp_{default}"


def _cpu() -> Finding:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    flags = set(next((line for line in lines if line.startswith(("flags", "Features"))), "").split())
    usable = [name for name, needed in _LWE_BACKENDS.items() if flags.issuperset(needed)]
    chosen = os.environ.get("LWE_BACKEND") or usable[0]
    if chosen not in usable:
        raise HostError(f"LWE_BACKEND is {chosen!r}; unset it, or pick one of {', '.join(usable)}")
    cores = len(os.sched_getaffinity(0))
    features = f" ({' '.join(_LWE_BACKENDS[chosen])})" if _LWE_BACKENDS[chosen] else ""
    text = f"{cores} {'core' if cores == 1 else 'cores'}; liblwe uses its {chosen} back end{features}"
    if cores == 1:
        return "note", f"{text}. Client, server and link share one core, so sweeps will be slow"
    return "ok", text


def _descriptors() -> Finding:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if limit >= _ENOUGH_DESCRIPTORS:
        return "ok", f"up to {limit} for each process"
    return "note", (
        f"at most {limit} for each process, and each connection in flight takes one; "
        f"for large sweeps: sudo prlimit --pid $$ --nofile={_ENOUGH_DESCRIPTORS}"
    )


def _chromium() -> Finding:
    from pqtestbed.chromium.installation import find_chromium, version_of

    try:
        return "ok", f"{version_of(find_chromium())}, for `client: chromium`"
    except HostError as error:
        return "note", f"{error}; the other clients work without"


def _vm() -> Finding:
    from pqtestbed.netns.vm import obstacle

    if reason := obstacle():
        return "note", f"only `make smoke-vm` needs it, and {reason}"
    return "ok", "QEMU and busybox are here, for `make smoke-vm`"
