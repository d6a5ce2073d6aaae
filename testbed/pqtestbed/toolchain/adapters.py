"""Builds adapters: small shared objects that each put a few schemes of a crate behind one interface."""

import contextlib
import os
import platform
from collections.abc import Iterable, Mapping
from pathlib import Path

from pqtestbed import algorithms
from pqtestbed.errors import HostError
from pqtestbed.toolchain import cache, cmake, crates, native
from pqtestbed.toolchain.openssl import TlsStack

_WITH_COMMON_CODE = ("liboqs-0.13", "liboqs-0.4")
_CPU_FIELDS = ("vendor_id", "cpu family", "model", "flags", "CPU implementer", "CPU part", "Features")


def read_sources() -> native.Sources:
    interface = "native/provider/scheme.h"
    return {**native.read_folder("native/adapters"), interface: (native.PACKAGE / interface).read_bytes()}


def recipes_digest() -> str:
    """Of everything that says how adapters are made, whichever of them have been."""
    return cache.digest(native.digest_of(read_sources()), *(crate.sha256 for crate in crates.CRATES.values()))


def directory(prefix: Path) -> Path:
    """Where the provider looks. Adapters are compiled for one CPU, and unlike hosts may share a cache."""
    return prefix / "lib/adapters" / cache.digest(_cpu(), recipes_digest())


def ensure(names: Iterable[str], prefix: Path, stack: TlsStack) -> None:
    """Build what `names` need. One that isn't in the table is a user's own, and needs nothing."""
    known = filter(None, map(algorithms.find, names))
    libraries = dict.fromkeys(algorithm.library for algorithm in known if algorithm.library)
    if not libraries:
        return
    links = directory(prefix)
    for library in libraries:
        adapter = build(library, stack)
        try:
            cache.link(links / f"{library}.so", adapter)
        except OSError as error:
            raise HostError(f"could not add {library} to {links}: {error.strerror}") from error
    with contextlib.suppress(OSError):  # only for people who load the provider by hand
        cache.link(links.with_name("latest"), Path(links.name))


def build(library: str, stack: TlsStack, cross: Mapping[str, str] | None = None) -> Path:
    """One adapter, by the table's name for it. `cross` has CMake's options for another machine."""
    members = [algorithm for algorithm in algorithms.all_algorithms() if algorithm.library == library]
    source = members[0].source
    options = {"SOURCE": source, "OPENSSL_ROOT_DIR": str(stack.openssl_prefix), **(cross or {})}
    if source in _WITH_COMMON_CODE:
        options["COMMON"] = str(_build_entry(f"{source}-common", options, stack) / "libcommon.a")
    for option, kind in (("KEMS", "kex"), ("SIGNATURES", "sig")):
        options[option] = ";".join(sorted({member.source_name for member in members if member.kind == kind}))
    return _build_entry(library, options, stack) / "adapter.so"


def _build_entry(name: str, options: Mapping[str, str], stack: TlsStack) -> Path:
    sources = read_sources()

    def fill(entry: Path) -> None:
        cmake.compiler_version()  # names a missing compiler better than CMake does
        tree = crates.source_tree(options["SOURCE"])
        native.install(sources, "native/adapters", entry, {**options, "TREE": tree}, name)

    inputs = (native.digest_of(sources), crates.CRATES[options["SOURCE"]].sha256, stack.identity, _cpu())
    return cache.entry(name, cache.digest(*inputs, repr(options), os.environ.get("CC", "")), fill)


def _cpu() -> str:
    """What the compiler's -march=native goes by."""
    lines = []
    with Path("/proc/cpuinfo").open() as cpuinfo:
        for line in cpuinfo:
            if not line.strip():
                break  # the first processor is enough
            if line.partition(":")[0].strip() in _CPU_FIELDS:
                lines.append(line)
    return platform.machine() + "".join(lines)
