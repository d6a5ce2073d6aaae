"""The certificates and the key in a user's file, in whichever form OpenSSL reads. No text is decoded."""

import base64
import functools
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs7, pkcs12
from cryptography.x509 import Certificate

from pqtestbed.errors import InputError
from pqtestbed.system.textfile import read_bytes

FETCH_COMMAND = "`openssl s_client -showcerts -connect HOST:443 </dev/null >site.pem`"

_FILE_BYTES = 4 * 1024 * 1024
# A sequence of over 127 bytes, with the tag of its first member. No text starts so.
_DER_START = re.compile(rb"\x30(\x80|\x81.|\x82..|\x83...)(.)", re.DOTALL)
_PKCS7_TAG, _PKCS12_TAG = b"\x06", b"\x02"
_PEM_BLOCK = re.compile(rb"-----BEGIN ([A-Z0-9#. ]{1,40})-----((?:(?!-----).)*)-----END \1-----", re.DOTALL)
_LABELS = re.compile(rb"(TRUSTED |X\.?509 )?CERTIFICATE|PKCS7|PKCS #7 SIGNED DATA|CMS")
# What is left of a damaged certificate, in PEM or DER. A chain without it would look right.
_REMAINS = re.compile(rb"-----(BEGIN|END)|CERTIFICATE-----|\xa0\x03\x02\x01\x02")
_DAMAGE = (ValueError, UnsupportedAlgorithm, x509.DuplicateExtension, x509.InvalidVersion)

# What s_client prints: a numbered list of the chain, and certificates that are no part of that.
_LISTING = re.compile(rb"Certificate chain\s+0 s:.*?\n *---\s+", re.DOTALL)
_LEAF_AGAIN = re.compile(rb"Server certificate\s+-----BEGIN.*?-----END CERTIFICATE-----", re.DOTALL)


def read_certificates(path: Path) -> list[Certificate]:
    """In the file's order, with any repeats."""
    return list(_certificates(read_bytes(path, _FILE_BYTES), path))


def to_pem(certificates: Sequence[Certificate]) -> bytes:
    return b"".join(each.public_bytes(serialization.Encoding.PEM) for each in certificates)


def read_key(path: Path) -> bytes:
    """As PEM."""
    content = read_bytes(path, _FILE_BYTES)
    encrypted = InputError(
        f"{path}: the key is encrypted; `openssl pkey` writes a plain copy, and `like` needs none"
    )
    for block in _PEM_BLOCK.finditer(_armour(content)):
        if block[1].endswith(b"PRIVATE KEY"):
            if re.search(b"BEGIN ENCRYPTED|,ENCRYPTED", block[0]):
                raise encrypted
            return b"".join(line.strip() + b"\n" for line in block[0].splitlines() if line.strip())
    try:
        key = serialization.load_der_private_key(content, None)
    except (ValueError, UnsupportedAlgorithm):
        raise InputError(f"{path}: holds no private key") from None
    except TypeError:
        raise encrypted from None
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(*form, serialization.NoEncryption())


# Every point of a grid reads the same files.
@functools.lru_cache(maxsize=16)
def _certificates(content: bytes, path: Path) -> tuple[Certificate, ...]:
    found, rest = _leading_der(content, str(path))
    text = _without_echoes(_armour(rest))
    for block in _PEM_BLOCK.finditer(text):
        if _LABELS.fullmatch(block[1]):
            found += _from_pem(block[2], _place(path, text, block.start()))
    between = _PEM_BLOCK.sub(lambda block: b"\n" * block[0].count(b"\n"), text)
    if remains := _REMAINS.search(between):
        raise _damaged(_place(path, between, remains.start()), "its start or its end is missing")
    if not found:
        other = _PEM_BLOCK.search(text)
        raise InputError(f"{path}: holds no certificate{f', but a {other[1].decode()}' if other else ''}")
    listed = sum(len(re.findall(rb"\d+ s:", listing)) for listing in _LISTING.findall(text))
    if len(found) < listed:
        raise InputError(
            f"{path}: lists {listed} certificates and holds {len(found)}; get them all with {FETCH_COMMAND}"
        )
    return tuple(found)


def _armour(content: bytes) -> bytes:
    """PEM is ASCII, which UTF-16 only spaces out with NULs. A block that is commented out is not served."""
    lines = content.replace(b"\0", b"").splitlines()
    return b"".join(b"\n" if line.lstrip().startswith(b"#") else line + b"\n" for line in lines)


def _without_echoes(text: bytes) -> bytes:
    """Of s_client's output, only its list is the chain. Before that may come a trace or an OCSP response."""
    seen: set[bytes] = set()
    for listing in _LISTING.finditer(text):
        start, end = listing.span()
        again = _LEAF_AGAIN.match(text, end)
        stop = again.end() if again else end
        if not seen:
            text = _blanked(text, max(0, text.find(b"CONNECTED(", 0, start)), start)
        if listing[0] in seen:
            text = _blanked(text, start, stop)
        elif _PEM_BLOCK.search(listing[0]):
            text = _blanked(text, end, stop)
        seen.add(listing[0])
    return text


def _from_pem(body: bytes, place: str) -> list[Certificate]:
    try:
        content = base64.b64decode(b"".join(body.split()), validate=True)
    except ValueError:
        raise _damaged(place, "it is not in base64") from None
    # After a TRUSTED CERTIFICATE come the settings that it is trusted with.
    found, _ = _leading_der(content, place)
    if not found:
        raise _damaged(place, "it is not in DER")
    return found


def _leading_der(content: bytes, place: str) -> tuple[list[Certificate], bytes]:
    """With whatever follows them."""
    found: list[Certificate] = []
    while start := _DER_START.match(content):
        digits = start[1][1:]
        end = start.end(1) + int.from_bytes(digits) if digits else len(content)
        try:
            # Some public roots have serial numbers that the library frowns on.
            with warnings.catch_warnings(action="ignore"):
                found += _parsed(_load(content[:end], start[2], place))
        except _DAMAGE as error:
            cause = "it is cut short" if end > len(content) else str(error)[:200]
            raise _damaged(place, cause) from None
        content = content[end:].lstrip()
    return found, content


def _load(element: bytes, first_tag: bytes, place: str) -> list[Certificate]:
    if first_tag == _PKCS7_TAG:
        return pkcs7.load_der_pkcs7_certificates(element)
    if first_tag != _PKCS12_TAG:
        return [x509.load_der_x509_certificate(element)]
    try:
        _, leaf, others = pkcs12.load_key_and_certificates(element, None)
    except ValueError:
        raise InputError(
            f"{place}: is a key, or PKCS #12 with a password, whose certificates "
            "`openssl pkcs12 -nokeys -in FILE` prints"
        ) from None
    return [leaf, *others] if leaf else others


def _parsed(certificates: Sequence[Certificate]) -> Iterator[Certificate]:
    """The library would leave these parts, and their faults, until they are used."""
    for each in certificates:
        _ = each.subject, each.issuer, each.subject == each.issuer or each.extensions
        yield each


def _blanked(text: bytes, start: int, end: int) -> bytes:
    """All else keeps its place and its line."""
    return text[:start] + re.sub(rb"[^\n]", b" ", text[start:end]) + text[end:]


def _place(path: Path, text: bytes, offset: int) -> str:
    line = text.count(b"\n", 0, offset) + 1
    return f"{path}:{line}"


def _damaged(place: str, cause: str) -> InputError:
    return InputError(f"{place}: is no certificate, or a damaged one: {cause}")
