"""Our changes to other people's sources: unified diffs in native/patches, each with its reason above it."""

from pathlib import Path

from pqtestbed.system import process
from pqtestbed.toolchain import cache, conda
from pqtestbed.toolchain.native import PACKAGE


def patches_of(*projects: str) -> list[Path]:
    folder = PACKAGE / "native/patches"
    return [patch for project in projects for patch in sorted(folder.glob(f"{project}-*.patch"))]


def apply(patch: Path, tree: Path, *options: str) -> None:
    """A hunk may have been moved by another patch, but each of its lines must match."""
    program = conda.Environment("patch").cached() / "bin/patch"
    exactly = ("--fuzz=0", "--force", "--strip=1", f"--input={patch}")
    process.run([program, *exactly, *options], doing=f"apply {patch.name}", env={}, cwd=tree)


def patched(project: str, tree: Path) -> Path:
    for source in tree.rglob("*.[ch]"):  # some crates have CRLF, and our diffs don't
        source.write_bytes(source.read_bytes().replace(b"\r\n", b"\n"))
    for patch in patches_of(project):
        apply(patch, tree)
    return tree


def digest(*projects: str) -> str:
    return cache.digest(*(_read(patch)[1] for patch in patches_of(*projects)))


def reasons(*projects: str) -> dict[str, str]:
    return {patch.stem: _read(patch)[0] for patch in patches_of(*projects)}


def _read(patch: Path) -> tuple[str, str]:
    reason, _, diff = patch.read_text(encoding="utf-8").partition("\n--- ")
    return " ".join(reason.split()), diff
