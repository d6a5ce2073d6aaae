"""File names such as `prime256v1_31p169ms.csv`, which hold an algorithm and a round-trip time."""

import re
from decimal import Decimal
from pathlib import Path

from pqtestbed import algorithms
from pqtestbed.errors import InputError
from pqtestbed.model import NS_PER_MS, Suite

# A file names the half that its sweep varied. These are the halves that stayed fixed.
KEX_SWEEP_SIG = "ecdsa-p256"
SIG_SWEEP_KEX = "p256_kyber512_90s"

PATTERN = re.compile(r"([a-z0-9][\w.+-]*)_([0-9]{1,5})(?:[p.]([0-9]{1,6}))?ms\.csv", re.IGNORECASE | re.ASCII)

_SPELLINGS = {"P-256": "prime256v1", "P-384": "secp384r1", "P-521": "secp521r1", "ecdsa-p256": "ecdsap256"}
# In 2020 these names meant other versions than they do here: FrodoKEM without a salt, and round 2.
_FRODO = r"(?:[a-z0-9]+_)?(e?)frodo[0-9]+(?:aes|shake)"
_REVISED = r"(?:[a-z0-9]+_)?(?:kyber|dilithium|falcon|hqc)[a-z0-9]+"


def read_name(path: Path) -> tuple[Suite, int]:
    """The file's suite, and its round-trip time in nanoseconds."""
    match = PATTERN.fullmatch(path.name)
    if not match:
        raise InputError(
            f"{path}: the name must give the algorithm and the RTT, as in prime256v1_31p169ms.csv"
        )
    rtt_ns = int(Decimal(f"{match[2]}.{match[3] or 0}") * NS_PER_MS)
    first, *chain = (_our_name(name) for name in match[1].split("+"))
    if chain:
        return Suite(first, tuple(chain)), rtt_ns
    if _kind(first, path) == "kex":
        return Suite(first, (KEX_SWEEP_SIG,)), rtt_ns
    return Suite(SIG_SWEEP_KEX, (first,)), rtt_ns


def write_name(suite: Suite, rtt_ns: int, *, sig_sweep: bool) -> str:
    """A suite that fits neither of the two sweeps is written KEX+SIG, which `read_name` understands."""
    known = all(algorithms.find(name) for name in (suite.kex, *suite.chain))
    if known and suite.chain == (KEX_SWEEP_SIG,) and not sig_sweep:
        names = [suite.kex]
    elif known and suite.kex == SIG_SWEEP_KEX and len(suite.chain) == 1:
        names = [*suite.chain]
    else:
        names = [suite.kex, *suite.chain]
    fraction = f"{rtt_ns % NS_PER_MS:06}".rstrip("0").ljust(3, "0")
    label = "+".join(re.sub(r"[^\w.-]", "-", _their_name(name)) for name in names)
    return f"{label}_{rtt_ns // NS_PER_MS}p{fraction}ms.csv"


def _our_name(theirs: str) -> str:
    name = theirs.lower().replace("-", "_")
    if name.endswith(("_salted", "_r3")):
        name = name.rpartition("_")[0]
    elif (frodo := re.fullmatch(_FRODO, name)) and not frodo[1]:
        name = name.replace("frodo", "efrodo")
    elif re.fullmatch(_REVISED, name):
        name += "_r2"
    elif not algorithms.find(name):
        return theirs
    found = algorithms.find(name)
    return found.name if found else name


def _their_name(ours: str) -> str:
    if frodo := re.fullmatch(_FRODO, ours):
        return ours.replace("efrodo", "frodo") if frodo[1] else f"{ours}_salted"
    if re.fullmatch(_REVISED, ours):
        return f"{ours}_r3"
    if re.fullmatch(_REVISED + "_r2", ours):
        return ours.removesuffix("_r2")
    return _SPELLINGS.get(ours, ours)


def _kind(name: str, path: Path) -> str:
    if found := algorithms.find(name) or algorithms.find(name.removesuffix("_r2")):
        return found.kind
    # pq-tls-benchmark keeps its files in kex/data and data/kex.
    for folder in path.absolute().parts[-2:-4:-1]:
        if folder.lower() in ("kex", "sig"):
            return folder.lower()
    raise InputError(
        f"{path}: {name} is not a known algorithm; put it in a folder named kex or sig, to say which"
    )
