"""Keys and certificates, each made once and kept in a folder named after what it holds."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from cryptography.x509 import ocsp

from pqtestbed import server_config
from pqtestbed.algorithms import openssl_names
from pqtestbed.certificates import der, leaf_extensions
from pqtestbed.certificates.leaf_extensions import SERIAL_BYTES
from pqtestbed.certificates.openssl import Openssl
from pqtestbed.model import FIRST_SERVER_ADDRESS, SERVER_NAME, content_id

Role = Literal["server", "client"]

# Fixed dates, so that no clock matters: not a VM's, nor that of a board without a battery.
_VALIDITY = ("-not_before", "19700101000000Z", "-not_after", "20491231235959Z")
_DIGESTS = {"ecdsa-p384": "-sha384", "ecdsa-p521": "-sha512"}
# An ECDSA signature, alone or in a hybrid, is up to a few bytes short of its longest three times in four.
_ECDSA_SLACK_BYTES = 4
_MAX_SIGNINGS = 100
# As a depth in a chain.
_LEAF = -1


class Scts(NamedTuple):
    number: int
    signature_bytes: int


NO_SCTS = Scts(0, 0)


class Blueprint(NamedTuple):
    """What a certificate copies from a real one. `request` is a signing request that holds its subject."""

    request: bytes
    serial: int
    extensions: tuple[leaf_extensions.RawExtension, ...]
    is_signed_with_pss: bool = False


@dataclass(frozen=True)
class Identity:
    """A key with its certificate. `chain` holds that certificate and its issuers, without the root."""

    algorithm: str
    folder: Path
    issuer: "Identity | None"

    @property
    def key(self) -> Path:
        return self.folder / "key.pem"

    @property
    def public_key(self) -> Path:
        return self.folder / "public.pem"

    @property
    def certificate(self) -> Path:
        return self.folder / "certificate.pem"

    @property
    def chain(self) -> Path:
        return self.folder / "chain.pem"

    @property
    def lineage(self) -> list["Identity"]:
        """From itself up to its root."""
        return [self, *self.issuer.lineage] if self.issuer else [self]

    @property
    def root(self) -> "Identity":
        return self.lineage[-1]

    def encoded(self) -> bytes:
        return der.read_certificates(self.certificate)[0]


def pem_of(identities: Sequence[Identity]) -> str:
    return "".join(each.certificate.read_text() for each in identities)


class Issuer:
    """Makes the chains of one side. Clients get roots of their own.

    `blueprints` has one for each certificate of a chain that imitates a real one, root first.
    """

    def __init__(
        self,
        openssl: Openssl,
        directory: Path,
        role: Role,
        find: openssl_names.Find,
        blueprints: Sequence[Blueprint] = (),
        address: str = "",
        server_name: str = SERVER_NAME,
    ) -> None:
        self._server_name = server_name
        self._address = address or FIRST_SERVER_ADDRESS
        self._openssl = openssl
        self._directory = directory
        self._role = role
        self._find = find
        self._blueprints = blueprints

    def authority(self, chain: Sequence[str]) -> Identity:
        """The last of a chain of authorities, root first."""
        identity = None
        for depth, algorithm in enumerate(chain):
            identity = self._issue(self._identity(algorithm, identity, "ca"), depth)
        assert identity is not None
        return identity

    def signer(self, algorithm: str, number: int = 0) -> Identity:
        """A key apart from any chain, as a log's or a cosigner's is."""
        return self._issue(self._identity(algorithm, None, "signer", number), 0)

    def copy(
        self, blueprint: Blueprint, algorithm: str, issuer: Identity | None, key_of: Identity | None = None
    ) -> Identity:
        """A certificate beside the chain. Without `issuer` it signs itself."""
        options = repr(blueprint), key_of.folder.name if key_of else ""
        identity = self._identity(algorithm, issuer, "copy", *options)
        return self._issue(identity, 0, blueprint=blueprint, key_of=key_of)

    def sign(self, signer: Identity, message: bytes) -> bytes:
        with tempfile.TemporaryDirectory(dir=self._directory, prefix="draft-") as scratch:
            source, signature = Path(scratch, "message"), Path(scratch, "signature")
            source.write_bytes(message)
            arguments = ("pkeyutl", "-sign", "-rawin", "-inkey", signer.key, "-in", source, "-out", signature)
            self._sign_at_full_length(signer, arguments, lambda: signature.stat().st_size)
            return signature.read_bytes()

    def ocsp_response(self, leaf: Identity) -> Path:
        """That the leaf is good, in DER. Its issuer signs it directly, so it needs no certificate."""
        signer, folder = leaf.issuer or leaf, leaf.folder.with_name(f"{leaf.folder.name}-ocsp")
        if not folder.exists():
            with _all_or_nothing(folder) as draft:
                index, response = draft / "index.txt", draft / "response.der"
                serial = abs(der.parse(leaf.encoded()).signed.serial)
                digits = serial.to_bytes(max(1, (serial.bit_length() + 7) // 8)).hex().upper()
                index.write_text(f"V\t491231235959Z\t\t{digits}\tunknown\t/CN=leaf\n")
                arguments: list[str | Path] = ["ocsp", "-index", index, "-CA", signer.certificate]
                arguments += [
                    "-rsigner",
                    signer.certificate,
                    "-rkey",
                    signer.key,
                    "-resp_key_id",
                    "-resp_no_certs",
                ]
                arguments += ["-issuer", signer.certificate, "-cert", leaf.certificate, "-no_nonce"]
                arguments += ["-ndays", "7", "-noverify", "-respout", response]
                if signer.algorithm in _DIGESTS:
                    arguments += ["-rmd", _DIGESTS[signer.algorithm].removeprefix("-")]
                self._sign_at_full_length(
                    signer,
                    arguments,
                    lambda: len(ocsp.load_der_ocsp_response(response.read_bytes()).signature),
                )
        return folder / "response.der"

    def leaf(
        self, algorithm: str, issuer: Identity | None, scts: Scts = NO_SCTS, padding_bytes: int = 0
    ) -> Identity:
        identity = self._identity(algorithm, issuer, "leaf", *scts, padding_bytes, self._server_name)
        if not identity.folder.exists():
            extensions = leaf_extensions.sct_extensions(*scts)
            more_serial_bytes = 0
            if padding_bytes:
                unpadded = self.leaf(algorithm, issuer, scts).encoded()
                more_serial_bytes, padding = leaf_extensions.plan_padding(unpadded, padding_bytes)
                extensions += padding
            self._issue(identity, _LEAF, more_serial_bytes, extensions)
        return identity

    def _identity(self, algorithm: str, issuer: Identity | None, kind: str, *options: int | str) -> Identity:
        # One name can stand for several modelled schemes.
        known = self._find(algorithm)
        digest = content_id(
            known or algorithm, issuer.folder.name if issuer else repr(self._blueprints), *options
        )
        return Identity(algorithm, self._directory / f"{self._role}-{kind}-{digest}", issuer)

    def _issue(
        self,
        identity: Identity,
        depth: int,
        more_serial_bytes: int = 0,
        extensions: Sequence[leaf_extensions.RawExtension] = (),
        blueprint: Blueprint | None = None,
        key_of: Identity | None = None,
    ) -> Identity:
        if identity.folder.exists():
            return identity
        is_server = depth == _LEAF and self._role == "server"
        names = [f"DNS:{self._server_name}", f"IP:{self._address}"] if is_server else []
        if self._blueprints and not blueprint:
            blueprint = self._blueprints[depth]
        with _all_or_nothing(identity.folder) as folder:
            draft = Identity(identity.algorithm, folder, identity.issuer)
            if key_of:
                shutil.copy(key_of.key, draft.key)
                shutil.copy(key_of.public_key, draft.public_key)
            else:
                self._make_key(draft)
            (folder / "extensions.cnf").write_text(
                server_config.render(
                    "certificate.cnf.j2",
                    is_authority=depth != _LEAF,
                    is_root=draft.issuer is None,
                    alternative_names=names,
                    copied=blueprint and [each.oid for each in blueprint.extensions],
                    extensions=[*(blueprint.extensions if blueprint else ()), *extensions],
                )
            )
            serial = blueprint.serial if blueprint else int.from_bytes(b"\x40" + os.urandom(SERIAL_BYTES - 1))
            source = _imitating(draft, blueprint) if blueprint else ["-new", "-subj", self._subject(depth)]
            self._sign(draft, [*source, "-set_serial", str(serial << 8 * more_serial_bytes)])
            sent = draft.lineage if depth == _LEAF and not draft.issuer else draft.lineage[:-1]
            draft.chain.write_text(pem_of(sent))
        return identity

    def _make_key(self, draft: Identity) -> None:
        self._openssl.run(
            *("genpkey", "-quiet", *openssl_names.keygen_arguments(draft.algorithm, self._find)),
            *("-out", draft.key, "-outpubkey", draft.public_key),
            doing=f"make a key for {draft.algorithm}",
        )

    def _subject(self, depth: int) -> str:
        leaf = self._server_name if self._role == "server" else "client"
        return f"/CN={leaf}" if depth == _LEAF else f"/CN={self._role} CA {depth:02}"

    def _sign(self, draft: Identity, contents: Sequence[str | Path]) -> None:
        signer = draft.issuer or draft
        arguments = ["x509", *contents, *_VALIDITY]
        arguments += ["-extfile", draft.folder / "extensions.cnf", "-out", draft.certificate]
        if draft.issuer:
            arguments += ["-CA", signer.certificate, "-CAkey", signer.key]
            arguments += ["-force_pubkey", draft.public_key]
        else:
            arguments += ["-key", signer.key]
        if signer.algorithm in _DIGESTS:
            arguments.append(_DIGESTS[signer.algorithm])
        self._sign_at_full_length(signer, arguments, lambda: der.signature_bytes(draft.encoded()))

    def _sign_at_full_length(
        self, signer: Identity, arguments: Sequence[str | Path], length: Callable[[], int]
    ) -> None:
        """So that a chain weighs the same in every run."""
        known = self._find(signer.algorithm)
        for _ in range(_MAX_SIGNINGS):
            self._openssl.run(*arguments, doing=f"sign with {signer.algorithm}")
            shortfall = known.output_bytes - length() if known else 0
            if not 0 < shortfall <= _ECDSA_SLACK_BYTES:
                return


def _imitating(draft: Identity, blueprint: Blueprint) -> list[str | Path]:
    (request := draft.folder / "request.pem").write_bytes(blueprint.request)
    with_pss = blueprint.is_signed_with_pss and re.fullmatch(r"rsa\d+", (draft.issuer or draft).algorithm)
    padding = ["-sigopt", "rsa_padding_mode:pss", "-sigopt", "rsa_pss_saltlen:digest"] if with_pss else []
    return ["-req", "-in", request, *padding]


@contextlib.contextmanager
def _all_or_nothing(folder: Path) -> Iterator[Path]:
    """A private folder that gets its name only when it is complete."""
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix="draft-") as parent:
        draft = Path(parent) / "draft"
        draft.mkdir(mode=0o700)
        yield draft
        try:
            draft.rename(folder)
        except OSError:
            # If another thread or process was first, its files serve as well as ours.
            if not folder.exists():
                raise
