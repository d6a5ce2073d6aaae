"""Chains as public authorities issue them, made with the X.509 library and not with our issuer."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import AuthorityInformationAccessOID, ExtendedKeyUsageOID

from pqtestbed.certificates import leaf_extensions

PEM, DER = serialization.Encoding.PEM, serialization.Encoding.DER
CURVES = {"ecdsa-p256": ec.SECP256R1(), "ecdsa-p384": ec.SECP384R1()}


class Site(NamedTuple):
    """`sent` has the leaf first."""

    sent: list[x509.Certificate]
    root: x509.Certificate
    key: object

    def files(self, folder, password=None):
        """The value of `tls.certificate`."""
        encryption = (
            serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
        )
        contents = {
            "chain": encoded(self.sent),
            "key": self.key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, encryption),
            "ca": encoded([self.root]),
        }
        folder.mkdir(exist_ok=True)
        for name, content in contents.items():
            (folder / f"{name}.pem").write_bytes(content)
        return {name: str(folder / f"{name}.pem") for name in contents}


def encoded(certificates, encoding=PEM):
    return b"".join(each.public_bytes(encoding) for each in certificates)


def make_site(
    algorithms=("ecdsa-p384", "ecdsa-p256", "ecdsa-p256"), names=2, scts=2, days_left=60, **signing
):
    """`algorithms` has the root's first."""
    issued, signer, signers_name = [], None, None
    for depth, algorithm in enumerate(algorithms):
        is_leaf = depth == len(algorithms) - 1
        key = new_key(algorithm)
        hosts = ["*.example.com", *(f"host-{number}.example.com" for number in range(1, names))]
        subject = f"CN={hosts[0]}" if is_leaf else f"CN=Example Authority {depth},O=Example\\, Inc.,C=US"
        name, end = x509.Name.from_rfc4514_string(subject), datetime.now(UTC) + timedelta(days=days_left)
        signer, signers_name = signer or key, signers_name or name
        builder = x509.CertificateBuilder(
            signers_name, name, key.public_key(), x509.random_serial_number(), end - timedelta(days=90), end
        )
        usage = x509.KeyUsage(True, False, False, False, False, not is_leaf, not is_leaf, False, False)
        builder = builder.add_extension(usage, True).add_extension(
            x509.BasicConstraints(not is_leaf, None), True
        )
        others = [x509.SubjectKeyIdentifier.from_public_key(key.public_key())]
        others += _issued_by(signer, depth) if depth else []
        others += _of_leaf(hosts, scts) if is_leaf else []
        for extension in others:
            builder = builder.add_extension(extension, False)
        issued.append(builder.sign(signer, hashes.SHA256(), **signing))
        signer, signers_name = key, name
    return Site(issued[:0:-1], issued[0], key)


class Party(NamedTuple):
    """A name and a key, for chains that are no straight line."""

    name: x509.Name
    key: object

    @classmethod
    def new(cls, name, algorithm="ecdsa-p256"):
        return cls(x509.Name.from_rfc4514_string(f"CN={name}"), new_key(algorithm))

    def signs(self, subject, is_authority=True):
        """Without key identifiers, so that only the signature tells who did."""
        now, serial = datetime.now(UTC), x509.random_serial_number()
        dates = now - timedelta(days=1), now + timedelta(days=1)
        builder = x509.CertificateBuilder(self.name, subject.name, subject.key.public_key(), serial, *dates)
        builder = builder.add_extension(x509.BasicConstraints(is_authority, None), True)
        return builder.sign(self.key, hashes.SHA256())


def new_key(algorithm):
    if algorithm in CURVES:
        return ec.generate_private_key(CURVES[algorithm])
    return rsa.generate_private_key(65537, int(algorithm.removeprefix("rsa")))


def _issued_by(signer, depth):
    issuer, revoked = (x509.UniformResourceIdentifier(f"http://{kind}{depth}.example.org/") for kind in "ic")
    return [
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        x509.AuthorityInformationAccess(
            [x509.AccessDescription(AuthorityInformationAccessOID.CA_ISSUERS, issuer)]
        ),
        x509.CertificatePolicies([x509.PolicyInformation(x509.ObjectIdentifier("2.23.140.1.2.1"), None)]),
        x509.CRLDistributionPoints([x509.DistributionPoint([revoked], None, None, None)]),
    ]


def _of_leaf(hosts, scts):
    lists = leaf_extensions.sct_extensions(scts, 71)
    return [
        x509.SubjectAlternativeName(list(map(x509.DNSName, hosts))),
        *(x509.UnrecognizedExtension(x509.ObjectIdentifier(each.oid), each.value) for each in lists),
    ]
