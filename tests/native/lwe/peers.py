"""Other people's Frodo, built as black boxes to hold ours against."""

import platform
import tempfile
from pathlib import Path

from pqtestbed.system import process
from pqtestbed.toolchain import cache, cmake, crates

_FRODO = [f"KEM_frodokem_{n}_{expansion}" for n in (640, 976, 1344) for expansion in ("aes", "shake")]


def liboqs(target="generic", openssl_prefix=None):
    """liboqs 0.13 with Frodo alone, for `-march=target`, using OpenSSL's AES if a prefix is given."""
    options = {
        "BUILD_SHARED_LIBS": "ON",
        "CMAKE_INSTALL_LIBDIR": "lib",
        "OQS_BUILD_ONLY_LIB": "ON",
        "OQS_MINIMAL_BUILD": ";".join(_FRODO),
        "OQS_DIST_BUILD": "OFF",
        "OQS_OPT_TARGET": target,
        "OQS_USE_OPENSSL": "OFF",
    }
    if openssl_prefix:
        options |= {
            "OQS_USE_OPENSSL": "ON",
            "OQS_USE_SHA3_OPENSSL": "OFF",
            "OQS_USE_AES_OPENSSL": "ON",
            "CMAKE_C_FLAGS": "-mno-aes",  # or liboqs ignores the option above; OpenSSL still uses AES-NI
            "OPENSSL_ROOT_DIR": str(openssl_prefix),
            "CMAKE_INSTALL_RPATH": f"{openssl_prefix}/lib",
        }

    def fill(prefix):
        with tempfile.TemporaryDirectory() as scratch:
            source = crates.source_tree("liboqs-0.13")
            cmake.configure(source, Path(scratch), {**options, "CMAKE_INSTALL_PREFIX": prefix}, what="liboqs")
            cmake.build(Path(scratch), what=f"liboqs 0.13 for {target}")
        # A peer that quietly fell back to slower code would flatter us.
        settings = (prefix / "include/oqs/oqsconfig.h").read_text()
        aes = "OQS_USE_AES_OPENSSL" if openssl_prefix else "OQS_USE_AES_INSTRUCTIONS"
        for name in [] if target == "generic" else [aes, "OQS_ENABLE_SHA3_xkcp_low_avx2"]:
            assert f"#define {name} 1" in settings, f"liboqs was built without {name}"

    cpu = cpu_field("model name") if target == "native" else platform.machine()
    key = cache.digest(repr(options), cmake.compiler_version(), cpu)
    return cache.entry("peer-liboqs", key, fill) / "lib/liboqs.so"


def cpu_field(name):
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    return ""


def authors_2016(directory):
    """The 2016 authors' code, from the liboqs of 2017, behind the three functions of authors2016.c."""
    source = crates.source_tree("liboqs-2017") / "src"
    (directory / "oqs").mkdir()
    for header in ("kex/kex.h", "crypto/rand/rand.h", "crypto/aes/aes.h", "common/common.h"):
        (directory / "oqs" / Path(header).name).symlink_to(source / header)
    files = ["kex_lwe_frodo/kex_lwe_frodo.c", "kex_lwe_frodo/lwe.c", "kex_lwe_frodo/lwe_noise.c"]
    files += ["crypto/aes/aes.c", "crypto/aes/aes_c.c", "common/common.c"]
    library = directory / "authors2016.so"
    flags = ["-O2", "-w", "-shared", "-fPIC", "-Wl,--no-undefined", f"-I{directory}", f"-I{source}"]
    sources = [Path(__file__).with_name("authors2016.c"), *(source / file for file in files)]
    process.run(["gcc", *flags, *sources, "-o", library], doing="build the 2016 authors' code")
    return library
