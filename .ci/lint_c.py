"""Runs clang-format, clang-tidy and cc -Wall -Wextra -Werror on the C files named, or else on all of ours."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pqtestbed.toolchain import cmake, crates, native, quic
from pqtestbed.toolchain.openssl import find_stack

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(sys.executable).parent
FOLDERS = ("native", "netns", "clients", "tests")
QUIC = Path("clients/s_timer/quic")
ARM = "--target=aarch64-linux-gnu"
# An adapter's file is compiled once for each scheme. These schemes reach its main branches.
ADAPTERS = {
    Path("native/adapters/liboqs.c"): [("liboqs-0.13", "kyber_512", "falcon_512")],
    Path("native/adapters/liboqs_2017.c"): [("liboqs-2017", "ntru", "")],
    Path("native/adapters/pqclean.c"): [
        ("pqclean-2020", "newhope512cca", ""),
        ("pqclean-2020", "", "mqdss-48"),
    ],
}


def our_files(*suffixes: str) -> list[Path]:
    found = (path for folder in FOLDERS for path in (ROOT / folder).rglob("*"))
    return sorted(path.relative_to(ROOT) for path in found if path.suffix in suffixes)


def configured_flags(source: Path, build: Path, options: dict[str, str | Path]) -> dict[Path, list[str]]:
    """Each file's flags in a CMake project. Configuring it also writes its generated headers."""
    openssl = find_stack().openssl_prefix
    cmake.configure(source, build, {"OPENSSL_ROOT_DIR": openssl, **options}, what=source.name)
    return {
        Path(entry["file"]).resolve(): [
            word
            for word in shlex.split(re.sub(r"-isystem +", "-isystem", entry["command"]))
            if word.startswith(("-I", "-isystem", "-D", "-m", "-std"))
        ]
        for entry in json.loads((build / "compile_commands.json").read_text())
    }


def product_flags(scratch: Path) -> dict[Path, list[str]]:
    """The product is configured in a copy, which has its generated table. Gives flags for the clone."""
    native.write_sources(native.read_sources(), scratch)
    return {
        file.relative_to(scratch): [
            *(flag.replace(str(scratch), str(ROOT)) for flag in flags),
            *(flag for flag in flags if flag.startswith("-I")),
            f"-I{file.parent}",
        ]
        for file, flags in configured_flags(scratch / "native", scratch / "build", {}).items()
    }


def quic_flags(scratch: Path) -> dict[Path, list[str]]:
    found = configured_flags(
        ROOT / QUIC, scratch / "quic", {"LIBRARIES": quic.ensure_libraries(find_stack())}
    )
    return {file.relative_to(ROOT): flags for file, flags in found.items()}


def adapter_flags(file: Path, scratch: Path) -> Iterator[list[str]]:
    for source, kems, signatures in ADAPTERS[file]:
        options = {
            "SOURCE": source,
            "TREE": crates.source_tree(source),
            "KEMS": kems,
            "SIGNATURES": signatures,
        }
        yield configured_flags(ROOT / file.parent, scratch / (kems + signatures), options)[ROOT / file]


def other_flags(file: Path, scratch: Path) -> list[str]:
    """For files that the product's build on this machine leaves out."""
    includes = ("native/lwe", "native/provider", "netns/link")
    flags = ["-std=gnu11", "-D_GNU_SOURCE", *(f"-I{ROOT / folder}" for folder in includes)]
    if file.name.startswith("neon"):
        return [*flags, ARM, "-march=armv8-a+crypto"]
    if file.name == "authors2016.c":
        source = crates.source_tree("liboqs-2017") / "src"
        (scratch / "oqs").mkdir()
        for header in source.rglob("*.h"):
            shutil.copy(header, scratch / "oqs")  # as liboqs installs them
        return [*flags, f"-isystem{source}", f"-isystem{scratch}"]
    return flags


def tidy(file: Path, flags: list[str]) -> bool:
    openssl = f"-isystem{find_stack().openssl_prefix / 'include'}"
    flags = ["-Wall", "-Wextra", openssl, *flags]
    compiler = "aarch64-linux-gnu-gcc" if ARM in flags else "cc"
    commands = [
        [TOOLS / "clang-tidy", "--quiet", file, "--", *flags],
        [compiler, "-O3", "-Werror", "-S", "-o", os.devnull, file, *(flag for flag in flags if flag != ARM)],
    ]
    runs = [subprocess.run(command, cwd=ROOT, capture_output=True, text=True) for command in commands]
    for failed in (done for done in runs if done.returncode != 0):
        print(failed.stdout + failed.stderr, file=sys.stderr)
    return all(done.returncode == 0 for done in runs)


def main(arguments: list[str]) -> int:
    files = [Path(name).resolve().relative_to(ROOT) for name in arguments] or our_files(".c", ".h")
    command = [TOOLS / "clang-format", "--dry-run", "--Werror", *files]
    formatted = subprocess.run(command, cwd=ROOT).returncode == 0
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(os.cpu_count()) as pool:
        scratch = Path(directory).resolve()
        known = product_flags(scratch) | quic_flags(scratch)
        known[Path("tests/quic/fuzz.c")] = known[QUIC / "session.c"]
        jobs = []
        for file in files:
            if file in ADAPTERS:
                jobs += [(file, flags) for flags in adapter_flags(file, scratch)]
            elif file.suffix == ".c":
                jobs.append((file, known.get(file) or other_flags(file, scratch)))
        tidied = list(pool.map(lambda job: tidy(*job), jobs))
    print(f"clang-tidy and cc: {sum(tidied)} of {len(jobs)} compilations are clean")
    return 0 if formatted and all(tidied) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
