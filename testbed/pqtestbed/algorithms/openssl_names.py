"""What OpenSSL calls an algorithm. A name that the table lacks belongs to a user's provider."""

import re
from collections.abc import Callable, Iterable

from pqtestbed import algorithms
from pqtestbed.errors import UnsupportedError

# OpenSSL reads other characters as the syntax of a list: `X25519:P-256` would be two groups.
_SINGLE_NAME = re.compile(r"\w[\w.-]*", re.ASCII)

# A suite's own `find` also knows its modelled schemes.
Find = Callable[[str], algorithms.Algorithm | None]


def fits_tls(name: str, find: Find = algorithms.find) -> bool:
    algorithm = find(name)
    return algorithm is None or algorithm.tls


def why_not_tls(names: Iterable[str], find: Find = algorithms.find) -> str:
    unfit = (each for each in map(find, names) if each and not each.tls)
    return next((f"{each.name} does not fit TLS: {each.why_not_tls}" for each in unfit), "")


def tls_name(name: str, find: Find = algorithms.find) -> str:
    """The name in a list of groups or signature algorithms. Refuses one that TLS cannot carry."""
    if reason := why_not_tls([name], find):
        raise UnsupportedError(reason)
    algorithm = find(name)
    return algorithm.tls_name if algorithm else single_name(name)


def keygen_arguments(name: str, find: Find = algorithms.find) -> list[str]:
    """The arguments with which `openssl genpkey` makes a key."""
    algorithm = find(name)
    if algorithm is None:
        return ["-algorithm", single_name(name)]
    options = [word for option in algorithm.keygen_options for word in ("-pkeyopt", option)]
    return ["-algorithm", algorithm.key_type, *options]


def single_name(name: str) -> str:
    if not _SINGLE_NAME.fullmatch(name):
        raise UnsupportedError(
            f"OpenSSL cannot take {name!r} as one name: use letters, digits, `_`, `.` and `-`"
        )
    return name
