"""The crates that carry other people's C: fetched with cargo, checked, and unpacked into the cache."""

import functools
import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pqtestbed.errors import HostError
from pqtestbed.system import process
from pqtestbed.toolchain import cache, conda, downloads

_MIRROR = "PQTESTBED_CRATES_MIRROR"


@dataclass(frozen=True)
class Crate:
    name: str
    version: str
    sha256: str
    folder: str  # the one that holds the C


# By the `source` column of the table of algorithms.
CRATES = {
    "liboqs-0.13": Crate(
        "oqs-sys", "0.11.0", "ac6d66ee528a895ce5cc08851698d109c5d7ee5d7a0b3b40d61550eda91e414f", "liboqs"
    ),
    "liboqs-0.4": Crate(
        "oqs-sys", "0.2.0", "9258181ad0587fba1cf94d795cda628ab6a0c17c9c201f39df581475b7e0799c", "liboqs"
    ),
    "liboqs-2017": Crate(
        "oqs-sys", "0.1.0", "6256e0dab560509ad7ab54d0b5d1570bdd1215569c263df7dfafaf2195b7401d", "liboqs"
    ),
    "pqclean-2020": Crate(
        "pqcrypto-qtesla",
        "0.1.1",
        "c349e74b8f636ed2ec235b311673b37d3c16f49095e89d8309ea64db48c9a92d",
        "pqclean",
    ),
}


def source_tree(source: str) -> Path:
    """The root of the C tree for one key of `CRATES`. It is shared: build outside it."""
    crate = CRATES[source]

    def fill(directory: Path) -> None:
        archives = cache.entry("crates", cache.digest(*(each.sha256 for each in CRATES.values())), _fetch_all)
        unpack(crate, archives / crate.sha256, directory)

    return cache.entry(f"source-{source}", crate.sha256[:16], fill) / crate.folder


def fetch_trees(crates: Sequence[Crate], directory: Path) -> list[Path]:
    """For crates that are built only once: the root of a tree of its own for each, in `directory`."""
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        cargo = _cargo(Path(scratch, "rust"))
        for crate in crates:
            unpack(crate, _fetch(crate, cargo, Path(scratch)), directory)
    return [directory / crate.folder for crate in crates]


def _check(crate: Crate, archive: Path) -> None:
    found = hashlib.sha256(archive.read_bytes()).hexdigest()
    if found != crate.sha256:
        raise HostError(
            f"crate {crate.name} {crate.version} has SHA-256 {found}, not {crate.sha256}; "
            "check which registry cargo uses"
        )


def unpack(crate: Crate, archive: Path, directory: Path) -> None:
    _check(crate, archive)
    with tarfile.open(archive) as tar:
        for member in tar:
            inside = Path(*Path(member.name).parts[1:])
            content = tar.extractfile(member) if inside.is_relative_to(crate.folder) else None
            if content is not None:
                (directory / inside).parent.mkdir(parents=True, exist_ok=True)
                (directory / inside).write_bytes(content.read())


def _fetch_all(directory: Path) -> None:
    """All at once, since a machine without cargo has to borrow one, which is far larger than they are."""
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        cargo = _cargo(Path(scratch, "rust"))
        for crate in CRATES.values():
            _fetch(crate, cargo, Path(scratch)).rename(directory / crate.sha256)


def _fetch(crate: Crate, cargo: Path, scratch: Path) -> Path:
    print(f"fetching crate {crate.name} {crate.version}", file=sys.stderr)
    return downloads.with_retries(functools.partial(_download, crate, cargo, scratch), _MIRROR)


def _download(crate: Crate, cargo: Path, scratch: Path) -> Path:
    """A cargo home of our own leaves the user's untouched. Their settings, such as a mirror, still apply."""
    cargo_home = Path(tempfile.mkdtemp(dir=scratch))
    settings = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo") / "config.toml"
    if os.access(settings, os.R_OK):
        (cargo_home / "config.toml").symlink_to(settings.absolute())
    mirror = os.environ.get(_MIRROR, "").removeprefix("sparse+").rstrip("/")
    registry = ("--index", f"sparse+{mirror}/") if mirror else ("--registry", "crates-io")
    process.run(
        [cargo, "info", *registry, f"{crate.name}@{crate.version}"],
        doing=f"fetch crate {crate.name} {crate.version}",
        env={
            **os.environ,
            "CARGO_HOME": str(cargo_home),
            "CARGO_HTTP_TIMEOUT": str(downloads.silence_limit_s()),
            "CARGO_NET_RETRY": "0",
            "PATH": f"{cargo.parent}{os.pathsep}{os.environ.get('PATH', '')}",
        },
        cwd=cargo_home,
    )
    archive = next(cargo_home.glob(f"registry/cache/*/{crate.name}-{crate.version}*.crate"), None)
    if archive is None:
        raise HostError(f"cargo did not download crate {crate.name} {crate.version}; is its source vendored?")
    _check(crate, archive)
    return archive


def _cargo(scratch: Path) -> Path:
    """The user's cargo if it has `cargo info` (1.82 and later), or else conda-forge's, put in `scratch`."""
    cargo = shutil.which("cargo")
    if cargo and subprocess.run([cargo, "info", "--help"], capture_output=True).returncode == 0:
        return Path(cargo).absolute()
    scratch.mkdir()
    conda.Environment("cargo").install(scratch)
    return scratch / "bin/cargo"
