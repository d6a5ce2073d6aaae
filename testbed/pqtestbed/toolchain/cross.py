"""Builds the timers and the provider for a 64-bit Arm device, as a folder that runs wherever it is put."""

import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from pqtestbed import algorithms
from pqtestbed.errors import HostError
from pqtestbed.system import process
from pqtestbed.toolchain import adapters, cache, conda, native
from pqtestbed.toolchain.openssl import TlsStack

_COMPILER = "aarch64-linux-gnu-gcc"
_OPENSSL = conda.Environment("openssl-aarch64", "linux-aarch64")
_OPENSSL_LIBRARIES = ("libcrypto.so.3", "libssl.so.3")
# liboqs would otherwise tune for the CPU that builds it.
_ANY_ARM_CORE = {"OQS_OPT_TARGET": "generic", "OQS_USE_CPU_EXTENSIONS": "OFF"}
_OWN_FILES = ("bin/s_timer", "bin/primitives_timer", "lib/liblwe.so.?", "lib/ossl-modules/pqtestbed.so")


def build_for_arm(names: Iterable[str]) -> dict[str, Path]:
    """Build what these algorithms need. Gives each file by its place in the device's folder."""
    if not shutil.which(_COMPILER):
        raise HostError(
            f"the cross-compiler `{_COMPILER}` is missing; on Debian or Ubuntu, install it with: "
            "sudo apt-get install gcc-aarch64-linux-gnu libc6-dev-arm64-cross"
        )
    compiler_version = process.run([_COMPILER, "--version"], doing="run the cross-compiler")
    openssl = _OPENSSL.cached()
    options = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",
        "CMAKE_C_COMPILER": _COMPILER,
        "OPENSSL_ROOT_DIR": str(openssl),
        # Each file finds the libraries from where it is, in place of this machine's paths.
        "CMAKE_SKIP_RPATH": "ON",
        "CMAKE_EXE_LINKER_FLAGS": "-Wl,-rpath,'$ORIGIN/../lib'",
        "CMAKE_MODULE_LINKER_FLAGS": "-Wl,-rpath,'$ORIGIN/..'",
    }
    sources = native.read_sources()
    key = cache.digest(native.digest_of(sources), compiler_version, *options.values())
    prefix = cache.entry("prefix-aarch64", key, partial(native.build, sources, options))
    files = {str(file.relative_to(prefix)): file for pattern in _OWN_FILES for file in prefix.glob(pattern)}
    files |= {f"lib/{library}": openssl / "lib" / library for library in _OPENSSL_LIBRARIES}
    stack = TlsStack(openssl, Path(), cache.digest(*_OPENSSL.pins))
    for known in filter(None, map(algorithms.find, names)):
        if known.library:
            files[f"lib/adapters/{known.library}.so"] = adapters.build(
                known.library, stack, options | _ANY_ARM_CORE
            )
    return files
