"""Text in columns, for a terminal."""

from collections.abc import Container, Sequence

from tabulate import tabulate


def aligned(rows: Sequence[Sequence[str]], to_the_right: Container[int]) -> str:
    """Never wrapped or cut, so that grep finds every name."""
    sides = ["right" if column in to_the_right else "left" for column in range(len(rows[0]))]
    return tabulate(rows, tablefmt="plain", colalign=sides, disable_numparse=True)
