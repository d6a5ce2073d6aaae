"""An experiment as a run's folder keeps it: with its seed, and with copies of the files that it names."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_der_private_key

from pqtestbed.config.yaml_file import to_yaml
from pqtestbed.model import Experiment
from pqtestbed.model.experiment import LISTS, SECTIONS
from pqtestbed.model.keys import Key
from pqtestbed.model.spelling import fold
from pqtestbed.model.user_files import CertificateFiles, CommandLine, named_files
from pqtestbed.model.values import Location
from pqtestbed.store.files import write_atomically
from pqtestbed.store.run_directory import OUR_FILES

_NAME, _FOLDER = "experiment.yaml", "files"
_HEADER = "# Written by pqtestbed. To repeat this run: pqtestbed run experiment.yaml --out NEW\n"
_PEM_KEY = re.compile(
    rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----.*?(-----END [A-Z0-9 ]*-----|\Z)", re.DOTALL
)
_KEY_STORES = (".key", ".p8", ".pk8", ".p12", ".pfx", ".jks", ".keystore", ".ppk", ".jwk")


class _Copy(NamedTuple):
    content: bytes
    is_program: bool


def save_experiment(experiment: Experiment, seed: int, run_dir: Path, say: Callable[[str], None]) -> None:
    path = run_dir / _NAME
    is_ours = path.is_file() and path.read_bytes().startswith(_HEADER.encode())
    if run_dir.resolve() == experiment.directory.resolve() and path.exists():
        return
    packer = _Packer(experiment.directory)
    source = {"name": experiment.name, "seed": seed} | {
        name: packer.section(name, value)
        for name, value in experiment.source.items()
        if fold(name) not in ("name", "seed")
    }
    files = {
        **packer.copies,
        Path(_NAME): _Copy((_HEADER + "".join(packer.notes) + to_yaml(source)).encode(), False),
    }
    changed = {name: copy for name, copy in files.items() if not _holds(run_dir / name, copy.content)}
    if not is_ours and (taken := [name for name in changed if os.path.lexists(run_dir / name)]):
        say(f"note: {run_dir / taken[0]} is not ours to replace, so the experiment is only in the manifest")
        return
    for name, copy in changed.items():
        write_atomically(run_dir / name, copy.content)
        if copy.is_program:
            (run_dir / name).chmod(0o755)


class _Packer:
    """Rewrites an experiment's paths, and gathers the `copies` that these then lead to."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.copies: dict[Path, _Copy] = {}
        self.notes: dict[str, None] = {}

    def section(self, name: str, value: Any) -> Any:
        if fold(name) == "providers":
            return self._value(LISTS["providers"], value)
        if isinstance(value, list):
            return [self.section(name, each) for each in value]
        if fold(name) not in SECTIONS or not isinstance(value, dict):
            return value
        keys = {fold(key.name): key for key in SECTIONS[fold(name)].keys.values()}
        return {written: self._value(keys[fold(written)], each) for written, each in value.items()}

    def _value(self, key: Key, value: Any) -> Any:
        if isinstance(value, list):
            return [self._value(key, each) for each in value]
        if value is None or (key.off and str(value).lower() in (key.off, "none", "~")):
            return value
        if isinstance(key.kind, CertificateFiles):
            return {name: self._file(str(each), is_key=fold(name) == "key") for name, each in value.items()}
        if isinstance(key.kind, Location):
            return self._file(
                str(value), is_key=key.kind.what == "directory", holds_chain=key.name in ("like", "ca")
            )
        if isinstance(key.kind, CommandLine):
            self._files_of_command(str(value))
        return value

    def _file(self, text: str, is_key: bool, holds_chain: bool = True) -> str:
        """A bundle counts as a key, since it may hold a client's."""
        path = Path(os.path.realpath(self._directory / Path(text).expanduser()))
        content = b"" if is_key else path.read_bytes()
        content = _PEM_KEY.sub(b"", content) if holds_chain else content
        if is_key or (not content.startswith(b"\x7fELF") and _has_private_key(path, content)):
            self._left_out(path)
            return str(path)
        # Labels show the file's own name, so namesakes get a folder each.
        names = (Path(_FOLDER, str(number or ""), path.name) for number in range(len(self.copies) + 1))
        name = next(each for each in names if self.copies.get(each, _Copy(content, False)).content == content)
        self.copies[name] = _Copy(content, False)
        return str(name)

    def _files_of_command(self, command: str) -> None:
        """It runs in the experiment's folder, so these keep their places."""
        for path in named_files(command, self._directory):
            name = Path(os.path.relpath(path, self._directory))
            if name.parts[0] in ("..", _NAME, *OUR_FILES) or _has_private_key(
                path, content := path.read_bytes()
            ):
                self._left_out(path)
            else:
                self.copies[name] = _Copy(content, os.access(path, os.X_OK))

    def _left_out(self, path: Path) -> None:
        self.notes[f"# It also needs {str(path)!a}, which was not copied.\n"] = None


def _has_private_key(path: Path, content: bytes) -> bool:
    # Without the zeros, UTF-16 reads as ASCII.
    if b"PRIVATE KEY" in content.replace(b"\0", b"") or path.suffix.lower() in _KEY_STORES:
        return True
    try:
        load_der_private_key(content, None)
    except ValueError:
        return False
    except (TypeError, UnsupportedAlgorithm):
        pass
    return True


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content
