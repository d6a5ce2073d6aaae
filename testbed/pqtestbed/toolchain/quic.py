"""What QUIC needs and conda-forge lacks: nginx with HTTP/3, and ngtcp2 and nghttp3 for s_timer."""

import os
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pqtestbed.toolchain import cache, cmake, crates, native, patches
from pqtestbed.toolchain.openssl import TlsStack

_CRATES = {
    "nginx": crates.Crate(
        "nginx-src", "1.28.5", "60c9192630560c017a18e1da5b4c5de9d78450923f17325752c6f0f7f3911c86", "nginx"
    ),
    "ngtcp2": crates.Crate(
        "ngtcp2-sys",
        "0.2.0",
        "bf62d961ed1802863baa278374a3293e748f27eb2b88a245ceb8f950a2ace287",
        "deps/ngtcp2",
    ),
    "nghttp3": crates.Crate(
        "nghttp3-sys",
        "0.2.0",
        "6e9412a5b9f3ad9e170e085ee9e511986a8e83425bebd48987a518a3204a3eef",
        "deps/nghttp3",
    ),
}
VERSIONS = {"nginx_quic": "1.28.3", "ngtcp2": "1.25.0", "nghttp3": "1.18.0"}
PROJECTS = tuple(_CRATES)
_WHAT = "nginx with HTTP/3, ngtcp2 and nghttp3"


class QuicPrograms(NamedTuple):
    nginx: Path
    drivers: Path


def digest() -> str:
    return cache.digest(_libraries_digest(), native.digest_of(_driver_sources()))


def ensure(stack: TlsStack, compressing: Path | None = None) -> QuicPrograms:
    """`compressing` is the prefix of the libssl that can, if nginx is to run on that."""
    libraries = ensure_libraries(stack)

    key = cache.digest(digest(), str(libraries))
    drivers = cache.entry("quic-drivers", key, partial(build_drivers, stack, libraries)) / "lib/quic.so"
    if not compressing:
        return QuicPrograms(libraries / "bin/nginx", drivers)
    fill = partial(copy_onto, compressing, libraries / "bin/nginx")
    copied = cache.entry("quic-compressing", cache.digest(str(libraries), str(compressing)), fill)
    return QuicPrograms(copied / "bin/nginx", drivers)


def copy_onto(prefix: Path, nginx: Path, folder: Path) -> None:
    """A copy in `folder`/bin runs on the libraries of `prefix`, since nginx looks in ../lib first."""
    (folder / "bin").mkdir(parents=True)
    shutil.copy(nginx, folder / "bin")
    (folder / "lib").symlink_to(prefix / "lib")


def ensure_libraries(stack: TlsStack) -> Path:
    """With nginx."""

    def fill(entry: Path) -> None:
        configure_libraries(stack, entry)
        cmake.build(entry / "work/build", what=_WHAT)
        shutil.rmtree(entry / "work")

    places = (stack.identity, str(stack.openssl_prefix), os.environ.get("CC", ""))
    return cache.entry("quic", cache.digest(_libraries_digest(), *places), fill)


def configure_libraries(stack: TlsStack, prefix: Path) -> dict[str, Path]:
    """In `prefix`/work/build. Gives each project's patched sources."""
    work = prefix / "work"
    native.write_sources(native.read_folder("native/quic"), work)
    fetched = zip(_CRATES, crates.fetch_trees(list(_CRATES.values()), work), strict=True)
    trees = {project: patches.patched(project, tree) for project, tree in fetched}
    options: dict[str, str | Path] = {project.upper(): tree for project, tree in trees.items()}
    options |= {f"{project.upper()}_VERSION": VERSIONS[project] for project in ("ngtcp2", "nghttp3")}
    options |= {"OPENSSL_ROOT_DIR": stack.openssl_prefix, "CMAKE_INSTALL_PREFIX": prefix}
    cmake.configure(work / "native/quic", work / "build", options, what=_WHAT)
    return trees


def build_drivers(
    stack: TlsStack, libraries: Path, prefix: Path, more: Mapping[str, str] | None = None
) -> None:
    options: dict[str, str | Path] = {
        "LIBRARIES": libraries,
        "OPENSSL_ROOT_DIR": stack.openssl_prefix,
        **(more or {}),
    }
    native.install(_driver_sources(), "clients/s_timer/quic", prefix, options, "the QUIC client")


def _driver_sources() -> native.Sources:
    return native.read_folder("clients/s_timer")


def _libraries_digest() -> str:
    recipe = native.digest_of(native.read_folder("native/quic"))
    return cache.digest(recipe, patches.digest(*PROJECTS), *(crate.sha256 for crate in _CRATES.values()))
