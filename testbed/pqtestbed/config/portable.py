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


class PortableExperiment:
    """It reads the files at once, since they may be edited while the run goes on."""

    def __init__(self, experiment: Experiment) -> None:
        self._name, self._file_read = experiment.name, experiment.file
        self._directory = experiment.file.parent if experiment.file else Path.cwd()
        self._copies: dict[Path, _Copy] = {}
        self._notes: dict[str, None] = {}
        kept = {
            name: value for name, value in experiment.source.items() if fold(name) not in ("name", "seed")
        }
        self._source = {name: self._section(name, value) for name, value in kept.items()}

    def save(self, seed: int, run_dir: Path, say: Callable[[str], None]) -> None:
        path = run_dir / _NAME
        if self._file_read and path.resolve() == self._file_read.resolve():
            return
        text = _HEADER + "".join(self._notes) + to_yaml({"name": self._name, "seed": seed, **self._source})
        files = {**self._copies, Path(_NAME): _Copy(text.encode(), False)}
        changed = {name: copy for name, copy in files.items() if not _holds(run_dir / name, copy.content)}
        is_ours = path.is_file() and path.read_bytes().startswith(_HEADER.encode())
        if not is_ours and (taken := [name for name in changed if os.path.lexists(run_dir / name)]):
            say(f"note: {run_dir / taken[0]} is not ours to replace; the experiment is only in the manifest")
            return
        for name, copy in changed.items():
            write_atomically(run_dir / name, copy.content)
            if copy.is_program:
                (run_dir / name).chmod(0o755)

    def _section(self, name: str, value: Any) -> Any:
        if fold(name) == "providers":
            return self._value(LISTS["providers"], value)
        if isinstance(value, list):
            return [self._section(name, each) for each in value]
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
        if is_key or _has_private_key(path, content):
            self._left_out(path)
            return str(path)
        # Labels show the file's own name, so namesakes get a folder each.
        names = (Path(_FOLDER, str(number or ""), path.name) for number in range(len(self._copies) + 1))
        name = next(
            each for each in names if self._copies.get(each, _Copy(content, False)).content == content
        )
        self._copies[name] = _Copy(content, False)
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
                self._copies[name] = _Copy(content, os.access(path, os.X_OK))

    def _left_out(self, path: Path) -> None:
        self._notes[f"# It also needs {str(path)!a}, which was not copied.\n"] = None


def _has_private_key(path: Path, content: bytes) -> bool:
    if content.startswith(b"\x7fELF"):
        # Any program that reads keys has their labels.
        return bool(re.search(rb"PRIVATE KEY-----\s+[A-Za-z0-9+/]{40}", content))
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
