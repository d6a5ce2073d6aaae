"""A chain that has a real site's names and extensions, and keys of our own."""

import warnings
from collections.abc import Sequence

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from pqtestbed.certificates import inspection, leaf_extensions
from pqtestbed.certificates.issuer import Blueprint, Identity, Issuer
from pqtestbed.certificates.site_chain import SentChain

_SCT_LIST = x509.PrecertificateSignedCertificateTimestamps.oid


def blueprints(site: SentChain, keeps_scts: bool) -> list[Blueprint]:
    """For its path, root first."""
    leaf, *authorities = (_copy(each, keeps_scts) for each in site.path)
    if not inspection.host(site.path[0]):
        leaf = _with_name(leaf, site.server_name)
    return [leaf] if site.is_self_signed else [_root_of(site.path[-1]), *reversed(authorities), leaf]


def extras(site: SentChain, issuer: Issuer, leaf: Identity) -> list[Identity]:
    """Twins of what is sent beside the path. Two that share a key in the original share one here too.

    A key from outside the path keeps its algorithm for as long as the root does, and then follows the root.
    """
    twins = dict(zip(site.path, leaf.lineage, strict=False))
    keeps_algorithms = leaf.root.algorithm == site.root_algorithm

    def algorithm(own: str | None) -> str:
        return own if own and keeps_algorithms else leaf.root.algorithm

    for each in site.extras:
        if each in twins:
            continue
        holder = _key_holder(each, site.path, leaf)
        signer = next((twins[other] for other in site.path if inspection.has_issued(other, each)), None)
        if inspection.has_issued(each, each):
            signer = None
        elif signer is None:
            signer = issuer.copy(_root_of(each), algorithm(inspection.signer_algorithm(each)), None)
        own = holder.algorithm if holder else algorithm(inspection.key_algorithm(each))
        twins[each] = issuer.copy(_copy(each, keeps_scts=True), own, signer, holder)
    return [twins[each] for each in site.extras]


def _key_holder(extra: x509.Certificate, path: Sequence[x509.Certificate], leaf: Identity) -> Identity | None:
    """The twin on the path that stands for the same key."""
    issuers = zip(path, leaf.lineage[1:], strict=False)
    return next((issuer for below, issuer in issuers if inspection.has_issued(extra, below)), None)


def _with_name(leaf: Blueprint, host: str) -> Blueprint:
    """In place of its key's identifier, which no client reads in a leaf, so that its size stays."""
    replaced = [kind.oid.dotted_string for kind in (x509.SubjectKeyIdentifier, x509.SubjectAlternativeName)]
    kept = (each for each in leaf.extensions if each.oid not in replaced)
    return leaf._replace(extensions=(*kept, _extension(x509.SubjectAlternativeName([x509.DNSName(host)]))))


def _copy(certificate: x509.Certificate, keeps_scts: bool) -> Blueprint:
    # Some public roots have a serial number of 0, which the library frowns on.
    with warnings.catch_warnings(action="ignore"):
        serial = certificate.serial_number
    return Blueprint(
        _request(certificate.subject),
        serial,
        tuple(
            _extension(e.value, e.critical)
            for e in certificate.extensions
            if keeps_scts or e.oid != _SCT_LIST
        ),
        certificate.signature_algorithm_oid == x509.SignatureAlgorithmOID.RSASSA_PSS,
    )


def _root_of(certificate: x509.Certificate) -> Blueprint:
    """It is only trusted and not sent, so it need only be what the certificate below says that it is."""
    # Only keyCertSign and cRLSign.
    usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    extensions, serial = [_extension(x509.BasicConstraints(True, None), True), _extension(usage, True)], 1
    for named in (each.value for each in certificate.extensions):
        if isinstance(named, x509.AuthorityKeyIdentifier):
            serial = named.authority_cert_serial_number or serial
            extensions += (
                [_extension(x509.SubjectKeyIdentifier(named.key_identifier))] if named.key_identifier else []
            )
    return Blueprint(_request(certificate.issuer), serial, tuple(extensions))


def _extension(value: x509.ExtensionType, is_critical: bool = False) -> leaf_extensions.RawExtension:
    return leaf_extensions.RawExtension(value.oid.dotted_string, value.public_bytes(), is_critical)


def _request(subject: x509.Name) -> bytes:
    """It hands the name to OpenSSL as it is encoded. Its key is a fixed one, and is replaced."""
    key = Ed25519PrivateKey.from_private_bytes(bytes(32))
    request = x509.CertificateSigningRequestBuilder(subject).sign(key, None)
    return request.public_bytes(serialization.Encoding.PEM)
