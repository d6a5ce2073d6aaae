"""What exists only inside a `with` block."""

from contextlib import ExitStack
from typing import Any, Self


class Scoped:
    def _open(self, undo: ExitStack) -> None:
        """Come up. What goes on `undo` is taken down at the block's end, or at once if this fails."""

    def __enter__(self) -> Self:
        with ExitStack() as undo:
            self._open(undo)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._undo.__exit__(*error)
