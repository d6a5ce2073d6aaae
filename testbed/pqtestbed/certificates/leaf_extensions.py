"""Extensions that give a leaf its deployed weight: SCTs and padding."""

import os
import time
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat import asn1

from pqtestbed.certificates import der
from pqtestbed.errors import UnsupportedError


class RawExtension(NamedTuple):
    oid: str
    value: bytes
    is_critical: bool = False

    def to_der(self) -> der.Extension:
        return der.Extension(
            oid=x509.ObjectIdentifier(self.oid), is_critical=self.is_critical, value=self.value
        )


_SCT_LIST_OID = "1.3.6.1.4.1.11129.2.4.2"
# RFC 5612 sets the enterprise number 32473 aside for examples, so no client gives these a meaning.
_PADDING_OID = "1.3.6.1.4.1.32473.1"
_FURTHER_SCT_LISTS_OID = "1.3.6.1.4.1.32473.2"

_MAX_SCT_LIST_BYTES = 0xFFFF
# The entry's length, then version, log id, timestamp, no extensions, scheme and the signature's length.
_SCT_FRAME_BYTES = 2 + 1 + 32 + 8 + 2 + 2 + 2
# RFC 6962 knows only ECDSA and RSA, and OpenSSL cannot read a list that names another scheme.
_ECDSA_SHA256 = 0x0403

# A serial number may have 20 bytes. The spare ones take up what is too little for an extension.
SERIAL_BYTES = 4
_SPARE_SERIAL_BYTES = 20 - SERIAL_BYTES


def sct_bytes(signature_bytes: int) -> int:
    return _SCT_FRAME_BYTES + signature_bytes


def sct_extensions(count: int, signature_bytes: int) -> list[RawExtension]:
    """RFC 6962 timestamps with random signatures. Those that overflow one list go in further ones."""
    if count == 0:
        return []
    per_list = _MAX_SCT_LIST_BYTES // sct_bytes(signature_bytes)
    if per_list == 0:
        raise UnsupportedError(
            f"an SCT holds a signature of at most {_MAX_SCT_LIST_BYTES - _SCT_FRAME_BYTES:,} bytes, "
            f"and this algorithm's has {signature_bytes:,}; use `padding` in place of `scts`"
        )
    extensions = []
    for number, first in enumerate(range(0, count, per_list)):
        entries = b"".join(_vector(_sct(signature_bytes)) for _ in range(min(per_list, count - first)))
        oid = f"{_FURTHER_SCT_LISTS_OID}.{number}" if number else _SCT_LIST_OID
        extensions.append(RawExtension(oid, asn1.encode_der(_vector(entries))))
    return extensions


def plan_padding(
    unpadded: bytes, padding_bytes: int, spare_serial_bytes: int = _SPARE_SERIAL_BYTES
) -> tuple[int, list[RawExtension]]:
    """The further bytes of serial, and the extension, that make a certificate exactly so much longer."""
    certificate = der.parse(unpadded)
    signed, serial, own = certificate.signed, certificate.signed.serial, certificate.signed.extensions or []

    def shortfall(spare: int, more: list[RawExtension]) -> int:
        signed.serial, signed.extensions = serial << 8 * spare, [*own, *(e.to_der() for e in more)] or None
        return len(unpadded) + padding_bytes - len(asn1.encode_der(certificate))

    filling = os.urandom(padding_bytes)
    # A filler of 0 is no extension at all. Any other comes with fewer than 64 bytes of headers.
    for filler in (0, *range(padding_bytes, max(0, padding_bytes - 64), -1)):
        more = [RawExtension(_PADDING_OID, filling[:filler])] if filler else []
        for spare in range(min(spare_serial_bytes, shortfall(0, more)) + 1):
            if shortfall(spare, more) == 0:
                return spare, more
    raise UnsupportedError(
        f"DER cannot make this certificate exactly {padding_bytes:,} bytes longer, "
        "because of the headers and length fields that it needs; pad by a few bytes more"
    )


def _sct(signature_bytes: int) -> bytes:
    version, log_id, timestamp_ms = b"\0", os.urandom(32), (time.time_ns() // 1_000_000).to_bytes(8)
    signature = _ECDSA_SHA256.to_bytes(2) + _vector(os.urandom(signature_bytes))
    return version + log_id + timestamp_ms + _vector(b"") + signature


def _vector(content: bytes) -> bytes:
    return len(content).to_bytes(2) + content
