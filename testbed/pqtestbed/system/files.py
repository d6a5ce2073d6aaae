"""Writing result files: whole or not at all, and owned by the user who called sudo."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

# What every run's folder holds, and all that one may.
RUN_NAMES = ("manifest.json", "samples", "controls", "plots", "tables", "summary.csv", "report.html")
OUR_NAMES = (*RUN_NAMES, "experiment.yaml", "files", "pcap", "comparison")


def make_directory(path: Path) -> None:
    for directory in [*reversed(path.absolute().parents), path]:
        if not directory.is_dir():
            directory.mkdir(exist_ok=True)
            hand_to_caller(directory)


def write_atomically(path: Path, content: bytes) -> None:
    """For a file that is new, or a run's own record. All others go through outputs.py."""
    with staged(path, [content]) as partial:
        put_in_place(partial, path)


@contextlib.contextmanager
def staged(path: Path, chunks: Iterable[bytes], mode: int = 0o666) -> Iterator[Path]:
    """A hidden file beside `path` with that content, which is gone after the block."""
    make_directory(path.parent)
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        hand_to_caller(partial)
        yield partial
    except OSError as error:
        name = path if error.filename in (None, str(partial)) else error.filename
        raise OSError(error.errno, error.strerror, str(name)) from error
    finally:
        partial.unlink(missing_ok=True)


def put_in_place(partial: Path, path: Path) -> None:
    partial.replace(path)
    # Or after a power cut, the manifest could list a file whose name never reached the disk.
    # Some shared file systems can't.
    with contextlib.suppress(OSError):
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def hand_to_caller(path: Path) -> None:
    """Under sudo, give a file that we made to the user who called it."""
    if os.geteuid() == 0 and "SUDO_UID" in os.environ:
        # Some shared file systems have no owners to change.
        with contextlib.suppress(PermissionError):
            os.lchown(path, int(os.environ["SUDO_UID"]), int(os.environ.get("SUDO_GID", -1)))
