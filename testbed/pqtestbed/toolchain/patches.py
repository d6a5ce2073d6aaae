"""Our changes to other people's sources. Each is a file of native/patches, named after the project first."""

import tomllib
from pathlib import Path
from typing import NamedTuple

from pqtestbed.errors import HostError
from pqtestbed.toolchain import cache
from pqtestbed.toolchain.native import PACKAGE


class Edit(NamedTuple):
    """The text to find must stand in the file just once."""

    file: str
    find: str
    replace: str

    def apply(self, tree: Path) -> None:
        text = (tree / self.file).read_bytes()
        if (count := text.count(self.find.encode())) != 1:
            raise HostError(f"could not patch {self.file}: it has {self.find!r} {count} times")
        (tree / self.file).write_bytes(text.replace(self.find.encode(), self.replace.encode()))


class Patch(NamedTuple):
    name: str
    reason: str
    edits: list[Edit]


def patches_of(project: str) -> list[Patch]:
    found = []
    for path in sorted((PACKAGE / "native/patches").glob(f"{project}-*.toml")):
        stated = tomllib.loads(path.read_text(encoding="utf-8"))
        found.append(Patch(path.stem, stated["reason"], [Edit(**edit) for edit in stated["edits"]]))
    return found


def patched(project: str, tree: Path) -> Path:
    for patch in patches_of(project):
        for edit in patch.edits:
            edit.apply(tree)
    return tree


def digest(*projects: str) -> str:
    patches = (patch for project in projects for patch in patches_of(project))
    return cache.digest(*(text for patch in patches for edit in patch.edits for text in edit))


def reasons(*projects: str) -> dict[str, str]:
    return {patch.name: patch.reason for project in projects for patch in patches_of(project)}
