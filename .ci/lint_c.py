"""Runs clang-format and clang-tidy on all of our C, and builds it with -Wall -Wextra -Werror."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pqtestbed.toolchain import native
from pqtestbed.toolchain.openssl import find_stack

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(sys.executable).parent
FOLDERS = ("native", "netns", "clients", "tests")


def our_files(*suffixes: str) -> list[Path]:
    found = (path for folder in FOLDERS for path in (ROOT / folder).rglob("*"))
    return sorted(path.relative_to(ROOT) for path in found if path.suffix in suffixes)


def product_flags(scratch: Path) -> dict[Path, list[str]]:
    """Build the product, and give each file's flags as they apply in the clone."""
    options = {"OPENSSL_ROOT_DIR": find_stack().openssl_prefix}
    native.build(native.read_sources(), scratch, options, target="all")
    work = scratch / "work"
    flags = {}
    for entry in json.loads((work / "build/compile_commands.json").read_text()):
        own = [word for word in entry["command"].split() if word.startswith(("-I", "-D", "-m", "-std"))]
        flags[Path(entry["file"]).relative_to(work)] = [
            *(flag.replace(str(work), str(ROOT)) for flag in own),
            *(flag for flag in own if flag.startswith("-I")),  # for generated files
        ]
    return flags


def other_flags(file: Path) -> list[str]:
    """For files that the product's build on this machine leaves out."""
    includes = ("native/lwe", "native/provider", "netns/link")
    flags = ["-std=gnu11", "-D_GNU_SOURCE", *(f"-I{ROOT / folder}" for folder in includes)]
    if file.name.startswith("neon"):
        return [*flags, "--target=aarch64-linux-gnu", "-march=armv8-a+crypto"]
    return flags


def tidy(file: Path, flags: list[str]) -> bool:
    openssl = f"-isystem{find_stack().openssl_prefix / 'include'}"
    command = [TOOLS / "clang-tidy", "--quiet", file, "--", "-Wall", "-Wextra", openssl, *flags]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout + done.stderr, file=sys.stderr)
    return done.returncode == 0


def main() -> int:
    command = [TOOLS / "clang-format", "--dry-run", "--Werror", *our_files(".c", ".h")]
    formatted = subprocess.run(command, cwd=ROOT).returncode == 0
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        known = product_flags(Path(scratch))
        files = our_files(".c")
        tidied = list(pool.map(lambda file: tidy(file, known.get(file) or other_flags(file)), files))
    print(f"clang-tidy: {sum(tidied)} of {len(files)} files are clean")
    return 0 if formatted and all(tidied) else 1


if __name__ == "__main__":
    sys.exit(main())
