"""The provider's rows of the table of algorithms, as C initialisers for `struct algorithm`."""

import json

from pqtestbed.algorithms import Algorithm, all_algorithms

_SECURITY_BITS = {None: 128, 1: 128, 2: 128, 3: 192, 4: 192, 5: 256}
_OPENERS = {"openssl": "NULL", "liblwe": "open_liblwe"}


def provider_table() -> str:
    return "".join(_row(algorithm) for algorithm in all_algorithms() if algorithm.needs_provider)


def _row(algorithm: Algorithm) -> str:
    fields = {
        "name": _string(algorithm.name),
        "kind": f"KIND_{algorithm.kind.upper()}",
        "open": _OPENERS.get(algorithm.source, "open_adapter"),
        "source_name": _string(algorithm.source_name),
        "library": _string(algorithm.library),
        "classical": _string(algorithm.classical),
        "oid": _string(algorithm.oid),
        "code_point": algorithm.code_point if algorithm.tls else 0,
        "level": algorithm.level or 0,
        "security_bits": _SECURITY_BITS[algorithm.level],
    }
    return "{" + ", ".join(f".{name} = {value}" for name, value in fields.items()) + "},\n"


def _string(text: str | None) -> str:
    return "NULL" if text is None else json.dumps(text)
