"""The chain that a real site sends. One that can't do what is asked of it is refused."""

import base64
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.x509 import Certificate

from pqtestbed.certificates import inspection
from pqtestbed.certificates.files import FETCH_COMMAND, read_certificates, read_key, to_pem
from pqtestbed.certificates.inspection import has_issued, key_algorithm, name, signer_algorithm
from pqtestbed.errors import InputError
from pqtestbed.model import SERVER_NAME, limits
from pqtestbed.model.user_files import short_digest

__all__ = ["SentChain", "read_certificates", "read_imitated", "read_key", "read_served", "to_pem"]

# For a twin whose leaf names no host. It takes as many bytes as the key identifier that it replaces.
ADDED_NAME = f"www.{SERVER_NAME}"

_MOST_SENT = 2 * limits.CHAIN_LENGTH
_ML_DSA_SEED_BYTES = 32


@dataclass(frozen=True)
class SentChain:
    """`path` leads from the leaf to below the root, and is among `sent`. `root` is None if unknown."""

    file: Path
    sent: Sequence[Certificate]
    path: Sequence[Certificate]
    root: Certificate | None

    @property
    def extras(self) -> list[Certificate]:
        """What is sent beside the path: roots, repeats, and certificates for other paths."""
        extras = list(self.sent)
        for each in self.path:
            extras.remove(each)
        return extras

    @property
    def digest(self) -> str:
        return short_digest(b"".join(map(_encoded, self.sent)))

    @property
    def server_name(self) -> str:
        return inspection.host(self.path[0]) or ADDED_NAME

    @property
    def sct_count(self) -> int:
        return inspection.sct_count(self.path[0])

    @property
    def is_self_signed(self) -> bool:
        return self.root == self.path[0]

    @property
    def depth(self) -> int:
        """With its root."""
        return 1 if self.is_self_signed else len(self.path) + 1

    @property
    def root_algorithm(self) -> str | None:
        return key_algorithm(self.root) if self.root else signer_algorithm(self.path[-1])

    def algorithms(self) -> tuple[str, ...]:
        """Those of the path, root first."""
        keys = [("its root", self.root_algorithm), *((name(c), key_algorithm(c)) for c in self.path[::-1])]
        return self._known(keys)[-self.depth :]

    def check_extras(self) -> None:
        """That each can have a twin in its own algorithms."""
        for each in self.extras:
            signer = f"the issuer of {name(each)}"
            self._known([(name(each), key_algorithm(each)), (signer, signer_algorithm(each))])

    def describe(self) -> str:
        sizes = [len(_encoded(each)) for each in self.sent]
        terms = f" ({' + '.join(f'{size:,}' for size in sizes)})" if len(sizes) > 1 else ""
        scts = _counted(self.sct_count, "SCT")
        line = f"{_counted(len(sizes), 'certificate')}, {sum(sizes):,} bytes{terms}, {scts}"
        spare: dict[str, list[int]] = {}
        for at, each in enumerate(self.extras):
            if each in self.path or each in self.extras[:at]:
                kind = "repeat"
            else:
                kind = "root" if has_issued(each, each) else "unused certificate"
            spare.setdefault(kind, []).append(len(_encoded(each)))
        for kind, saved in spare.items():
            which = f"the {kind}" if len(saved) == 1 else f"the {len(saved)} {kind}s"
            line += f"; leaving out {which} would save {sum(saved):,} bytes"
        return line

    def _known(self, keys: Sequence[tuple[str, str | None]]) -> tuple[str, ...]:
        if unknown := [subject for subject, algorithm in keys if not algorithm]:
            raise InputError(
                f"{self.file}: the key of {unknown[0]} is in none of our algorithms; "
                "`like` with `sig` makes a twin in others"
            )
        return tuple(algorithm for _, algorithm in keys if algorithm)


def read_imitated(file: Path) -> SentChain:
    """All that the file holds is sent. Its order plays no part, since PKCS #7 keeps none."""
    found = sorted(_read_sent(file), key=_encoded)
    leaf = _leaf(file, found)
    # The longest is the one that every client can follow.
    path = max(_paths([leaf], found), key=len)
    root = next((each for each in found if has_issued(each, each) and has_issued(each, path[-1])), None)
    _check_length(file, path)
    is_public = inspection.sct_count(leaf) or inspection.has_issuers_url(leaf)
    if len(path) == 1 and not root and (is_public or set(found) != {leaf}):
        raise InputError(
            f"{file}: lacks the intermediate that signed {name(leaf)}, {_issuer(leaf)}, so a twin would be "
            f"too small. Give the server's whole chain, such as fullchain.pem, or get it with {FETCH_COMMAND}"
        )
    return SentChain(file, [*path, *SentChain(file, found, path, root).extras], path, root)


def read_served(chain: Path, key: Path, ca: Path) -> SentChain:
    sent, roots = _read_sent(chain), [each for each in read_certificates(ca) if each.subject == each.issuer]
    _check_key(key, chain, sent)
    _check_leaf_can_be_served(chain, sent[0])
    paths = sorted(_paths(sent[:1], sent), key=len, reverse=True)
    trusted = (
        (path, at, root)
        for path in paths
        for at, each in enumerate(path)
        for root in roots
        if has_issued(root, each)
    )
    path, at, root = next(trusted, (paths[0], 0, None))
    if root is None:
        raise InputError(
            f"{ca}: holds no root for {chain}, which ends at a certificate issued by {_issuer(path[-1])}"
        )
    _check_length(chain, path)
    for file, certificate in [*((chain, each) for each in path[: at + 1]), (ca, root)]:
        first, last = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        if not first <= (now := datetime.now(UTC)) <= last:
            when = f"expired on {last:%Y-%m-%d}" if now > last else f"is not valid until {first:%Y-%m-%d}"
            raise InputError(f"{file}: {name(certificate)} {when}; `like` would imitate it all the same")
    return SentChain(chain, sent, path, root)


def _read_sent(file: Path) -> list[Certificate]:
    found = read_certificates(file)
    if len(found) > _MOST_SENT:
        raise InputError(f"{file}: holds {len(found)} certificates; the limit for a chain is {_MOST_SENT}")
    try:
        # A store of roots may have some that the library can't read, but a chain needs them all.
        for each in found:
            _ = each.extensions
    except (ValueError, x509.DuplicateExtension) as error:
        raise InputError(f"{file}: {name(each)} has a damaged extension: {str(error)[:200]}") from None
    return found


def _leaf(file: Path, found: Sequence[Certificate]) -> Certificate:
    distinct = list(dict.fromkeys(found))
    ends = [c for c in distinct if not any(has_issued(c, other) for other in distinct if other != c)]
    # `openssl req -x509` marks even a server's certificate as an authority.
    leaves = [each for each in ends if not inspection.is_authority(each)] or list(filter(_names_a_site, ends))
    if len(leaves) > 1:
        raise InputError(f"{file}: is not one chain: it ends in {' and '.join(map(name, leaves[:3]))}")
    if not leaves:
        only = "a self-signed certificate" if all(has_issued(c, c) for c in distinct) else "certificates"
        raise InputError(
            f"{file}: holds only {only} of an authority; give the leaf and its issuers, as in fullchain.pem"
        )
    return leaves[0]


def _names_a_site(certificate: Certificate) -> bool:
    host = inspection.host(certificate)
    is_listed = inspection.extension(certificate, x509.SubjectAlternativeName) is not None
    return host is not None and (is_listed or "." in host or host == "localhost")


def _paths(start: list[Certificate], found: Sequence[Certificate]) -> Iterator[list[Certificate]]:
    """Each way upwards, short of a root and of any circle of authorities that signed one another."""
    issuers = [
        each
        for each in dict.fromkeys(found)
        if has_issued(each, start[-1]) and not any(has_issued(below, each) for below in [*start, each])
    ]
    if not issuers or has_issued(start[-1], start[-1]):
        yield start
        return
    for issuer in issuers:
        yield from _paths([*start, issuer], found)


def _check_length(file: Path, path: Sequence[Certificate]) -> None:
    if len(path) >= limits.CHAIN_LENGTH:
        raise InputError(f"{file}: the chain is too long; the limit is {limits.CHAIN_LENGTH} with its root")


def _check_leaf_can_be_served(chain: Path, leaf: Certificate) -> None:
    if not inspection.host(leaf):
        raise InputError(f"{chain}: its leaf, {name(leaf)}, names no host; `like` would add one to a twin")
    if leaf.public_key_algorithm_oid == x509.PublicKeyAlgorithmOID.RSASSA_PSS:
        raise InputError(
            f"{chain}: the key of {name(leaf)} is for RSA-PSS alone, which neither browsers nor our client "
            "offer; `like` makes a twin with an ordinary RSA key"
        )


def _check_key(key: Path, chain: Path, sent: Sequence[Certificate]) -> None:
    pem = read_key(key)
    matches = [_is_key_of(each, pem) for each in sent]
    if not matches[0]:
        if any(match and inspection.public_key(each) for match, each in zip(matches, sent, strict=True)):
            raise InputError(f"{chain}: is served as it is, so the certificate of {key} must come first")
        raise InputError(f"{key}: is not the key of {name(sent[0])}, the first certificate in {chain}")


def _is_key_of(certificate: Certificate, pem: bytes) -> bool:
    public = inspection.public_key(certificate)
    try:
        private = serialization.load_pem_private_key(pem, None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, UnsupportedAlgorithm):
        # In an algorithm that the library lacks, the server checks it.
        if not hasattr(public, "public_bytes_raw"):
            return public is None
        # It reads no expanded ML-DSA key, as OpenSSL writes them. Such a key starts as its public one does.
        with contextlib.suppress(ValueError):
            encoded = base64.b64decode(b"".join(pem.splitlines()[1:-1]))
            return public.public_bytes_raw()[:_ML_DSA_SEED_BYTES] in encoded
        return False
    return bool(private.public_key() == public)


def _encoded(certificate: Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.DER)


def _issuer(certificate: Certificate) -> str:
    return repr(certificate.issuer.rfc4514_string()[:100])


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
