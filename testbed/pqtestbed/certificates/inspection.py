"""What one real certificate tells: its algorithms, its host, and which other one issued it."""

import functools
import ipaddress
import re
from typing import Any, TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509 import Certificate
from cryptography.x509.oid import AuthorityInformationAccessOID

from pqtestbed import algorithms

_EDDSA = {"1.3.101.112": "ed25519", "1.3.101.113": "ed448"}
_RSA_OIDS, _ECDSA_OIDS = "1.2.840.113549.1.1.", "1.2.840.10045.4."

_Value = TypeVar("_Value", bound=x509.ExtensionType)


def name(certificate: Certificate) -> str:
    return repr(certificate.subject.rfc4514_string()[:100])


def extension(certificate: Certificate, kind: type[_Value]) -> _Value | None:
    return next((each.value for each in certificate.extensions if isinstance(each.value, kind)), None)


def host(certificate: Certificate) -> str | None:
    """A name that a client would accept it for."""
    listed = extension(certificate, x509.SubjectAlternativeName) or ()
    domains = [each.value for each in listed if isinstance(each, x509.DNSName)]
    names = domains + [str(each.value) for each in listed if isinstance(each, x509.IPAddress)]
    if not domains:
        common = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
        names += [str(each.value) for each in common if not _is_address(str(each.value))]
    spelt_out = (re.sub(r"^\*", "www", each) for each in names)
    return next((each for each in spelt_out if re.fullmatch(r"[\w.:-]{1,253}", each, re.ASCII)), None)


def is_authority(certificate: Certificate) -> bool:
    """By the extension that says so. One of version 1 has none, and is an authority if it is a root."""
    if certificate.version == x509.Version.v1:
        return has_issued(certificate, certificate)
    constraints = extension(certificate, x509.BasicConstraints)
    return constraints is not None and constraints.ca


def sct_count(certificate: Certificate) -> int:
    return len(extension(certificate, x509.PrecertificateSignedCertificateTimestamps) or ())


def has_issuers_url(certificate: Certificate) -> bool:
    access = extension(certificate, x509.AuthorityInformationAccess) or ()
    return any(each.access_method == AuthorityInformationAccessOID.CA_ISSUERS for each in access)


@functools.lru_cache(maxsize=4096)
def has_issued(issuer: Certificate, certificate: Certificate) -> bool:
    """By its signature. Where the library lacks the algorithm, the key's identifier stands in for that."""
    if _folded(certificate.issuer) != _folded(issuer.subject):
        return False
    if key := public_key(issuer):
        try:
            key.verify(certificate.signature, certificate.tbs_certificate_bytes, *_options(key, certificate))
        except (InvalidSignature, TypeError, ValueError):
            return False
        except UnsupportedAlgorithm:
            return _is_named_by(issuer, certificate)
        return True
    return _is_named_by(issuer, certificate)


def public_key(certificate: Certificate) -> Any:
    """None if the library lacks its algorithm."""
    try:
        return certificate.public_key()
    except (ValueError, UnsupportedAlgorithm):
        return None


def key_algorithm(certificate: Certificate) -> str | None:
    key = public_key(certificate)
    if isinstance(key, rsa.RSAPublicKey):
        return _known(f"rsa{key.key_size}")
    if isinstance(key, ec.EllipticCurvePublicKey):
        return _known(f"ecdsa-{key.curve.name}")
    return _with_oid(certificate.public_key_algorithm_oid.dotted_string)


def signer_algorithm(certificate: Certificate) -> str | None:
    """The size of a signature tells that of its key."""
    oid, size = certificate.signature_algorithm_oid.dotted_string, len(certificate.signature)
    if oid.startswith(_RSA_OIDS):
        return _known(f"rsa{8 * size}")
    if oid.startswith(_ECDSA_OIDS):
        curves = (each for each in algorithms.all_algorithms() if each.name.startswith("ecdsa-"))
        return next((each.name for each in curves if size <= each.output_bytes), None)
    return _with_oid(oid)


def _options(key: object, certificate: Certificate) -> list[object]:
    if isinstance(key, rsa.RSAPublicKey):
        return [certificate.signature_algorithm_parameters, certificate.signature_hash_algorithm]
    if isinstance(key, ec.EllipticCurvePublicKey):
        digest = certificate.signature_hash_algorithm
        return [digest and ec.ECDSA(digest)]
    # The newer algorithms, whose keys are plain bytes, do their own hashing.
    return [] if hasattr(key, "public_bytes_raw") else [certificate.signature_hash_algorithm]


def _is_named_by(issuer: Certificate, certificate: Certificate) -> bool:
    own = extension(issuer, x509.SubjectKeyIdentifier)
    named = extension(certificate, x509.AuthorityKeyIdentifier)
    if own and named and named.key_identifier:
        return named.key_identifier == own.digest
    return key_algorithm(issuer) in (None, signer_algorithm(certificate))


def _folded(distinguished: x509.Name) -> list[str]:
    """Clients overlook case and spacing in a name."""
    return distinguished.rfc4514_string().lower().split()


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def _with_oid(oid: str) -> str | None:
    return next((each.name for each in algorithms.all_algorithms() if each.oid == oid), _EDDSA.get(oid))


def _known(algorithm: str) -> str | None:
    return found.name if (found := algorithms.find(algorithm)) else None
