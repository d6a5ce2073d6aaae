"""Finds the browser, and the library that drives it."""

import importlib.util
import shutil
from collections.abc import Iterable
from pathlib import Path

from pqtestbed.errors import HostError
from pqtestbed.model import Cell
from pqtestbed.system import process

_PROGRAM = "chromium-headless-shell"


def find_chromium() -> Path:
    """Raises a HostError that names all that is missing."""
    found, missing = shutil.which(_PROGRAM), []
    if not found:
        missing.append(f"{_PROGRAM} on PATH (sudo apt-get install {_PROGRAM})")
    if not importlib.util.find_spec("playwright"):
        missing.append("Playwright (pip install 'pqtestbed[chromium]')")
    if missing or not found:
        raise HostError(f"`client: chromium` needs {' and '.join(missing)}")
    return Path(found).absolute()


def version_of(program: Path) -> str:
    return process.run([program, "--version"], doing="ask for Chromium's version").strip()


def versions_for(cells: Iterable[Cell]) -> dict[str, str]:
    """For the manifest."""
    if not any(cell.client.is_chromium for cell in cells):
        return {}
    return {"chromium": version_of(find_chromium()).removeprefix("Chromium ")}
