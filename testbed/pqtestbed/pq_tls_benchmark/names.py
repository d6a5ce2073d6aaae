"""File names such as `prime256v1_31p169ms.csv`, which hold an algorithm and a round-trip time."""

import re
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from pqtestbed import algorithms
from pqtestbed.algorithms import Kind
from pqtestbed.algorithms.table import spelling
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
# These had no other version then.
_UNCHANGED = r"(?:[a-z0-9]+_)?(?:dilithium5|falconpadded|kyber90s|kyber[0-9]+(?:90s|draft00))[0-9]*"


class FileName(NamedTuple):
    suite: Suite
    rtt_ns: int
    of_sig_sweep: bool = False


def read_name(path: Path, notes: list[str]) -> FileName:
    match = PATTERN.fullmatch(path.name)
    if not match:
        raise InputError(
            f"{path}: the name must give the algorithm and the RTT, as in prime256v1_31p169ms.csv"
        )
    rtt_ns = int(Decimal(f"{match[2]}.{match[3] or 0}") * NS_PER_MS)
    first, *chain = match[1].split("+")
    if chain:
        sigs = tuple(_read(name, "sig", path, notes) for name in chain)
        return FileName(Suite(_read(first, "kex", path, notes), sigs), rtt_ns)
    kind = _kind(first, path)
    ours = _read(first, kind, path, notes)
    if kind == "kex":
        return FileName(Suite(ours, (KEX_SWEEP_SIG,)), rtt_ns)
    return FileName(Suite(SIG_SWEEP_KEX, (ours,)), rtt_ns, of_sig_sweep=True)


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


def _read(theirs: str, kind: Kind, path: Path, notes: list[str]) -> str:
    """Our name for it, with a note if that is more than another spelling."""
    ours = _our_name(theirs, kind)
    today = algorithms.find(theirs, kind)
    if today and today.name != ours:
        renamed = path.name.replace(theirs, _their_name(today.name), 1)
        notes.append(
            f"{path}: {theirs} is read as {ours}, which it meant in 2020; if it is the version that "
            f"pqtestbed calls {today.name}, rename the file to {renamed}"
        )
    elif spelling(ours) != spelling(theirs):
        notes.append(f"{path}: {theirs} is read as {ours}")
    return ours


def _our_name(theirs: str, kind: Kind | None = None) -> str:
    name = theirs.lower().replace("-", "_")
    if name.endswith(("_salted", "_r3")):
        name = name.rpartition("_")[0]
    elif (frodo := re.fullmatch(_FRODO, name)) and not frodo[1]:
        name = name.replace("frodo", "efrodo")
    elif re.fullmatch(_REVISED, name) and not re.fullmatch(_UNCHANGED, name):
        name += "_r2"
    elif not algorithms.find(name):
        return theirs
    found = algorithms.find(name, kind)
    return found.name if found else name


def _their_name(ours: str) -> str:
    if frodo := re.fullmatch(_FRODO, ours):
        return ours.replace("efrodo", "frodo") if frodo[1] else f"{ours}_salted"
    if re.fullmatch(_REVISED, ours):
        return f"{ours}_r3"
    if re.fullmatch(_REVISED + "_r2", ours):
        return ours.removesuffix("_r2")
    return _SPELLINGS.get(ours, ours)


def _kind(name: str, path: Path) -> Kind:
    # pq-tls-benchmark keeps its files in kex/data and data/kex.
    kinds: dict[str, Kind] = {"kex": "kex", "sig": "sig"}
    by_folder = next(
        filter(None, (kinds.get(part.lower()) for part in path.absolute().parts[-2:-4:-1])), None
    )
    ours = _our_name(name)
    if found := algorithms.find(ours, by_folder) or algorithms.find(ours.removesuffix("_r2")):
        return found.kind
    if by_folder:
        return by_folder
    raise InputError(
        f"{path}: {name} is not a known algorithm; put it in a folder named kex or sig, to say which"
    )
