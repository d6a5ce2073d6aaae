"""Every algorithm that the testbed knows by name. `table.csv` has one row for each scheme."""

import functools

from pqtestbed.algorithms.algorithm import Algorithm, Kind
from pqtestbed.algorithms.table import read_table

__all__ = ["Algorithm", "Kind", "all_algorithms", "find", "matching"]


@functools.cache
def all_algorithms() -> tuple[Algorithm, ...]:
    """Each scheme of the table, followed by its hybrids."""
    return tuple(read_table())


def find(name: str) -> Algorithm | None:
    """The algorithm with this name or alias, ignoring case, `-`, `_` and `+`."""
    return _by_spelling().get(_spelling(name))


def matching(word: str) -> list[Algorithm]:
    """The algorithms with `word` somewhere in their name, an alias or their family."""
    return [
        algorithm
        for algorithm in all_algorithms()
        if any(
            _spelling(word) in _spelling(name)
            for name in (algorithm.name, algorithm.family, *algorithm.aliases)
        )
    ]


@functools.cache
def _by_spelling() -> dict[str, Algorithm]:
    return {
        _spelling(name): algorithm
        for algorithm in all_algorithms()
        for name in (algorithm.name, *algorithm.aliases)
    }


def _spelling(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "").replace("+", "")
