"""Refuses a user's provider whose code could run under another's name, or the other way round.

OpenSSL takes an algorithm from any loaded provider that has its name, and libssl goes by code point.
Only the algorithms in use count, so a large provider can still serve the ones that we lack.
"""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from pqtestbed import algorithms
from pqtestbed.algorithms import Algorithm
from pqtestbed.errors import InputError
from pqtestbed.system import process
from pqtestbed.toolchain import Toolchain


class _Offer(NamedTuple):
    provider: str
    name: str
    number: str  # as in "group 0xfe23"; empty for a key type


def refuse_clashes(toolchain: Toolchain, providers: Sequence[str], names: Collection[str]) -> None:
    """`names` are the algorithms that will run."""
    if not providers:
        return
    offers = _read_offers(toolchain, providers)
    for modelled in toolchain.modelled:
        _check_built_in(modelled, offers)
    for name in names:
        if built_in := algorithms.find(name):
            _check_built_in(built_in, offers)
        else:
            _check_own(name, offers)


def _check_built_in(algorithm: Algorithm, offers: list[_Offer]) -> None:
    key_types = {part.key_type.lower() for part in (algorithm, *_fetched_parts(algorithm))}
    for offer in offers:
        if offer.name.lower() in key_types or algorithms.find(offer.name) is algorithm:
            what = offer.name
        elif offer.number in _numbers(algorithm):
            what = f"{offer.name} as {offer.number}"
        else:
            continue
        raise InputError(
            f"{offer.provider}: this provider offers {what}, which clashes with the built-in "
            f"{algorithm.name}: OpenSSL could run either one. Measure {algorithm.name} without this "
            "provider, or give the provider's algorithm a name and numbers of its own"
        )


def _check_own(name: str, offers: list[_Offer]) -> None:
    owners = {number: known.name for known in algorithms.all_algorithms() for number in _numbers(known)}
    for own in (offer for offer in offers if offer.name.lower() == name.lower()):
        if own.number in owners:
            raise InputError(
                f"{own.provider}: this provider offers {own.name} as {own.number}, which clashes with the "
                f"built-in {owners[own.number]}: OpenSSL could run either one. Give it another number; "
                "code points 0xfef0 to 0xfeff are free"
            )
        for other in (offer for offer in offers if offer.provider != own.provider):
            if other.name.lower() == name.lower() or (own.number and other.number == own.number):
                raise InputError(
                    f"{own.provider}: its {own.name} clashes with {other.name} of {other.provider}, by name "
                    "or number: OpenSSL could run either one. Load one of these providers at a time"
                )


def _fetched_parts(algorithm: Algorithm) -> list[Algorithm]:
    """The halves of a hybrid that are OpenSSL's, and so are fetched by name too."""
    halves = re.split("_" if algorithm.classical else "(?=MLKEM)", algorithm.name, maxsplit=1)
    return [half for half in map(algorithms.find, halves) if half and half.source == "openssl"]


def _numbers(algorithm: Algorithm) -> list[str]:
    kind = "group" if algorithm.kind == "kex" else "signature scheme"
    return [f"{kind} {algorithm.code_point:#06x}", f"OID {algorithm.oid}"]


def _read_offers(toolchain: Toolchain, providers: Sequence[str]) -> list[_Offer]:
    modules = list(dict.fromkeys(str(Path(provider).resolve()) for provider in providers))
    listing = process.run(
        [toolchain.program("provider_offers"), *modules],
        env=toolchain.environment(),
        doing=f"list the algorithms of {', '.join(modules)}",
    )
    # A provider may print lines of its own.
    lines = re.findall(r"(?m)^([0-9]+)\t(.+)\t(.*)$", listing)
    return [_Offer(modules[int(place) - 1], name, number) for place, name, number in lines]
