"""Builds our own C: liblwe, the provider, the link program and the timers."""

import json
import os
import platform
import shutil
from collections.abc import Mapping
from pathlib import Path

from pqtestbed.toolchain import cache, cmake
from pqtestbed.toolchain.openssl import TlsStack
from pqtestbed.toolchain.provider_table import provider_table

PACKAGE = Path(__file__).parent.parent
_FOLDERS = ("native", "netns", "clients")
_BUILT_ELSEWHERE = ("native/adapters/", "native/libssl/", "native/quic/", "clients/s_timer/quic/")
_C_PROJECT_SUFFIXES = {".c", ".h", ".S", ".inc", ".def", ".in", ".map", ".cmake", ".txt"}

Sources = Mapping[str, bytes]


def read_folder(folder: str) -> dict[str, bytes]:
    """The C and CMake files of one of the package's folders, by their path in the package."""
    return {
        path.relative_to(PACKAGE).as_posix(): path.read_bytes()
        for path in sorted((PACKAGE / folder).rglob("*"))
        if path.suffix in _C_PROJECT_SUFFIXES and not path.name.startswith(".")
    }


def read_sources() -> Sources:
    sources = {name: text for folder in _FOLDERS for name, text in read_folder(folder).items()}
    sources["native/provider/table.inc"] = provider_table().encode()
    return {name: text for name, text in sources.items() if not name.startswith(_BUILT_ELSEWHERE)}


def digest_of(sources: Sources) -> str:
    return cache.digest(*(part for item in sorted(sources.items()) for part in item))


def write_sources(sources: Sources, directory: Path) -> None:
    """We build from a copy, so that what is built is what was hashed."""
    for name, text in sources.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text)


def install(
    sources: Sources, project: str, prefix: Path, options: Mapping[str, str | Path], what: str
) -> None:
    """Build the CMake project in that folder of `sources` under `prefix`/work, which is then removed."""
    work = prefix / "work"
    write_sources(sources, work)
    cmake.configure(work / project, work / "build", {"CMAKE_INSTALL_PREFIX": prefix, **options}, what=what)
    cmake.build(work / "build", what=what)
    shutil.rmtree(work)


def build(sources: Sources, options: Mapping[str, str | Path], prefix: Path) -> None:
    install(sources, "native", prefix, options, "liblwe, the provider and the timers")


def ensure_prefix(sources: Sources, stack: TlsStack) -> Path:
    def fill(prefix: Path) -> None:
        versions = {**stack.versions(), "compiler": cmake.compiler_version()}
        build(sources, {"OPENSSL_ROOT_DIR": stack.openssl_prefix}, prefix)
        cache.link(prefix / "bin/openssl", stack.openssl)
        cache.link(prefix / "bin/nginx", stack.nginx)
        (prefix / "versions.json").write_text(json.dumps(versions))

    places = (str(stack.openssl_prefix), str(stack.nginx), platform.machine(), os.environ.get("CC", ""))
    return cache.entry("prefix", cache.digest(digest_of(sources), stack.identity, *places), fill)
