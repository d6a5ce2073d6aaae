"""A libssl that compresses certificates, which conda-forge's does not, and programs that run on it.

It is linked to the pinned libcrypto, so the cryptography stays the same.
"""

import os
import shutil
from pathlib import Path

from pqtestbed.toolchain import cache, conda, crates, native, patches
from pqtestbed.toolchain.openssl import TlsStack

_COMPRESSORS = conda.Environment("compressors")
_CRATE = crates.Crate(
    "openssl-src", "300.5.5", "3f1787d533e03597a7934fd0a765f0d28e94ecc5fb7789f8053b1e699a56f709", "openssl"
)
_OPENSSL_VERSION = "3.5.5"


def description() -> str:
    return f"OpenSSL {_OPENSSL_VERSION} with {', '.join(_COMPRESSORS.wanted).replace('==', '')}"


def digest() -> str:
    recipe = native.digest_of(native.read_folder("native/libssl"))
    return cache.digest(recipe, patches.digest("libssl"), _CRATE.sha256, *_COMPRESSORS.pins)


def ensure_prefix(plain: Path, stack: TlsStack) -> Path:
    """Like the prefix `plain`. Each program that speaks TLS looks in ../lib first, so those are copied."""
    libssl = _ensure_libssl(stack)

    def fill(prefix: Path) -> None:
        for folder in ("bin", "lib"):
            (prefix / folder).mkdir()
        programs = ["s_timer", "openssl"]
        if stack.nginx.is_relative_to(stack.openssl_prefix):  # a user's own nginx keeps its own libssl
            programs.append("nginx")
        for name in programs:
            shutil.copy(plain / "bin" / name, prefix / "bin")
        libraries = [libssl, *(plain / "lib").iterdir(), *stack.openssl_prefix.glob("lib/*.so.*")]
        for folder, targets in (("bin", (plain / "bin").iterdir()), ("lib", libraries)):
            for target in targets:
                if not os.path.lexists(link := prefix / folder / target.name):
                    link.symlink_to(target)

    return cache.entry("prefix-compressing", cache.digest(str(plain), str(libssl)), fill)


def _ensure_libssl(stack: TlsStack) -> Path:
    compressors, what = _COMPRESSORS.cached(), "a libssl that compresses certificates"

    def fill(entry: Path) -> None:
        (work := entry / "work").mkdir()
        tree = patches.patched("libssl", *crates.fetch_trees([_CRATE], work))
        options = {"TREE": tree, "STACK": stack.openssl_prefix, "COMPRESSORS": compressors}
        native.install(native.read_folder("native/libssl"), "native/libssl", entry, options, what)

    key = cache.digest(digest(), str(stack.openssl_prefix), os.environ.get("CC", ""))
    return cache.entry("libssl", key, fill) / "lib/libssl.so.3"
