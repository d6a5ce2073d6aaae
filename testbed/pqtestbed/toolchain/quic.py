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
_STOCK = "stock nginx with HTTP/3"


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
    return QuicPrograms(_nginx_of(libraries, compressing), drivers)


def ensure_stock_nginx(stack: TlsStack, compressing: Path | None = None) -> Path:
    """It can't share the patched one's objects: we change a header that each of its sources includes."""

    def fill(entry: Path) -> None:
        work = entry / "work"
        in_place = {"CMAKE_BUILD_WITH_INSTALL_RPATH": "ON", "CMAKE_RUNTIME_OUTPUT_DIRECTORY": f"{entry}/bin"}
        _configure(stack, work, _fetch(work), in_place, _STOCK)
        cmake.build(work / "build", what=_STOCK, target="nginx")
        shutil.rmtree(work)

    key = cache.digest(_recipe_digest(), _CRATES["nginx"].sha256, *_places(stack))
    return _nginx_of(cache.entry("quic-stock", key, fill), compressing)


def _nginx_of(entry: Path, compressing: Path | None) -> Path:
    if compressing:
        fill = partial(copy_onto, compressing, entry / "bin/nginx")
        entry = cache.entry("quic-compressing", cache.digest(str(entry), str(compressing)), fill)
    return entry / "bin/nginx"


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

    return cache.entry("quic", cache.digest(_libraries_digest(), *_places(stack)), fill)


def configure_libraries(stack: TlsStack, prefix: Path) -> dict[str, Path]:
    """In `prefix`/work/build. Gives each project's patched sources."""
    work = prefix / "work"
    trees = {project: patches.patched(project, tree) for project, tree in _fetch(work).items()}
    _configure(stack, work, trees, {"CMAKE_INSTALL_PREFIX": prefix}, _WHAT)
    return trees


def _fetch(work: Path) -> dict[str, Path]:
    native.write_sources(native.read_folder("native/quic"), work)
    return dict(zip(_CRATES, crates.fetch_trees(list(_CRATES.values()), work), strict=True))


def _configure(
    stack: TlsStack, work: Path, trees: Mapping[str, Path], more: Mapping[str, str | Path], what: str
) -> None:
    options: dict[str, str | Path] = {project.upper(): tree for project, tree in trees.items()}
    options |= {f"{project.upper()}_VERSION": VERSIONS[project] for project in ("ngtcp2", "nghttp3")}
    options |= {"OPENSSL_ROOT_DIR": stack.openssl_prefix, **more}
    cmake.configure(work / "native/quic", work / "build", options, what=what)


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
    pins = (crate.sha256 for crate in _CRATES.values())
    return cache.digest(_recipe_digest(), patches.digest(*PROJECTS), *pins)


def _recipe_digest() -> str:
    return native.digest_of(native.read_folder("native/quic"))


def _places(stack: TlsStack) -> tuple[str, ...]:
    return stack.identity, str(stack.openssl_prefix), os.environ.get("CC", "")
