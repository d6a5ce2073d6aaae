"""Our own certificates as DER, taken apart so that they can be measured and put together otherwise."""

import base64
import re
from pathlib import Path
from typing import Annotated

from cryptography import x509
from cryptography.hazmat import asn1


@asn1.sequence
class Extension:
    oid: x509.ObjectIdentifier
    is_critical: Annotated[bool, asn1.Default(False)]
    value: bytes


@asn1.sequence
class SignedPart:
    version: asn1.TLV
    serial: int
    algorithm: asn1.TLV
    issuer: asn1.TLV
    validity: asn1.TLV
    subject: asn1.TLV
    key: asn1.TLV
    extensions: Annotated[list[Extension] | None, asn1.Explicit(3)]


@asn1.sequence
class Certificate:
    signed: SignedPart
    algorithm: asn1.TLV
    signature: asn1.BitString


def parse(certificate: bytes) -> Certificate:
    return asn1.decode_der(Certificate, certificate)


def signature_bytes(certificate: bytes) -> int:
    return len(parse(certificate).signature.as_bytes())


def read_certificates(path: Path) -> list[bytes]:
    """The certificates of a PEM file."""
    blocks = path.read_text().split("-----BEGIN CERTIFICATE-----")[1:]
    return [base64.b64decode(block.partition("-----END")[0]) for block in blocks]


def to_pem(label: str, content: bytes) -> str:
    lines = "\n".join(re.findall(".{1,64}", base64.b64encode(content).decode()))
    return f"-----BEGIN {label}-----\n{lines}\n-----END {label}-----\n"
