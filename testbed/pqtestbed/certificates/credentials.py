"""The keys and chains that one suite needs."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pqtestbed.algorithms import openssl_names
from pqtestbed.certificates import der, leaf_extensions, merkle, site_chain, twin
from pqtestbed.certificates.issuer import NO_SCTS, Identity, Issuer, Scts, pem_of
from pqtestbed.certificates.openssl import Openssl
from pqtestbed.errors import InputError, UnsupportedError
from pqtestbed.model import SERVER_NAME, Suite
from pqtestbed.model.user_files import SiteChain
from pqtestbed.toolchain import Toolchain

_MAX_MESSAGE_BYTES = 2**24 - 1
# A certificate's extensions, less this one's header and the response's own.
_MAX_STAPLED_BYTES = 2**16 - 1 - 4 - 4
# OpenSSL's default limit on a peer's Certificate message, which nginx has no directive to raise.
_MAX_CLIENT_MESSAGE_BYTES = 100 * 1024
# OpenSSL puts at most 65,280 bytes in a ticket, and the rest of a session takes about 150.
_MAX_TICKETED_LEAF_BYTES = 65_000


@dataclass(frozen=True)
class Credentials:
    """PEM files. A chain is as it is sent, leaf first. The client's are None without mutual TLS."""

    ca: Path
    chain: Path
    key: Path
    client_chain: Path | None = None
    client_key: Path | None = None
    client_ca: Path | None = None
    # The response for the server to staple, in DER.
    ocsp: Path | None = None


def issue_credentials(
    toolchain: Toolchain,
    suite: Suite,
    directory: Path,
    providers: Sequence[str] = (),
    address: str = "",
    server_name: str = SERVER_NAME,
) -> Credentials:
    """Make what `directory` lacks for this suite. Suites share every certificate that they can.

    An `address` takes the usual one's place in a new leaf, and needs a directory of its own.
    Each `server_name` gets a leaf and a key of its own.
    """
    if reason := openssl_names.why_not_tls(suite.in_handshake, suite.find):
        raise UnsupportedError(reason)
    directory = directory.absolute()
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory, prefix="draft-") as scratch:
        openssl = Openssl(toolchain, Path(scratch), providers)
        if suite.certificate:
            server = _own(suite.certificate, directory, suite)
        else:
            server = _issued(openssl, directory, suite, address, server_name)
        if not suite.client_chain:
            return server
        client = _client_leaf(Issuer(openssl, directory, "client", suite.find), suite)
    return replace(
        server, client_chain=client.chain, client_key=client.key, client_ca=client.root.certificate
    )


def _own(files: SiteChain, directory: Path, suite: Suite) -> Credentials:
    """Written anew, since the user's file of certificates may hold their key too."""
    assert files.key and files.ca
    site = site_chain.read_served(Path(files.chain), Path(files.key), Path(files.ca))
    _check_unchanged(files, site.digest)
    assert site.root
    key = Path(tempfile.mkdtemp(dir=directory, prefix="own-")) / "key.pem"
    key.touch(mode=0o600)
    key.write_bytes(site_chain.read_key(Path(files.key)))
    is_suppressed = suite.intermediates == "suppressed"
    trusted, sent = (
        ([site.root, *site.path[1:]], site.path[:1]) if is_suppressed else ([site.root], site.sent)
    )
    return _written(directory, site_chain.to_pem(trusted).decode(), site_chain.to_pem(sent).decode(), key)


def _issued(openssl: Openssl, directory: Path, suite: Suite, address: str, server_name: str) -> Credentials:
    site = _imitated(suite.like) if suite.like else None
    # The site's own SCTs stay for as long as its root's algorithm does.
    keeps_scts = site is not None and (
        (suite.chain[0], suite.scts, suite.sct_sig) == (site.root_algorithm, site.sct_count, None)
    )
    blueprints = twin.blueprints(site, keeps_scts) if site else ()
    issuer = Issuer(openssl, directory, "server", suite.find, blueprints, address, server_name)
    if suite.mtc != "none":
        return _merkle(issuer, directory, suite)
    authority = None if site and site.is_self_signed else issuer.authority(suite.chain[:-1] or suite.chain)
    scts = NO_SCTS
    if suite.scts and not keeps_scts:
        log = (
            authority.root
            if authority and not suite.sct_sig
            else issuer.signer(suite.sct_sig or suite.chain[0])
        )
        scts = Scts(suite.scts, der.signature_bytes(log.encoded()))
    _check_message_size(suite.padding_bytes + scts.number * leaf_extensions.sct_bytes(scts.signature_bytes))
    leaf = issuer.leaf(suite.chain[-1], authority, scts, suite.padding_bytes)
    found = Credentials(leaf.root.certificate, leaf.chain, leaf.key)
    if suite.intermediates == "suppressed":
        # OpenSSL trusts only a root among these, so it still verifies the intermediates.
        found = _written(directory, pem_of([leaf.root, *leaf.lineage[1:-1]]), pem_of([leaf]), leaf.key)
    elif site and site.extras:
        # A repeat of the leaf must not double the padding.
        unpadded = issuer.leaf(suite.chain[-1], authority, scts)
        sent = leaf.chain.read_text() + pem_of(twin.extras(site, issuer, unpadded))
        found = _written(directory, pem_of([leaf.root]), sent, leaf.key)
    _check_message_size(_message_bytes(found.chain))
    return replace(found, ocsp=_stapled(issuer, leaf)) if suite.ocsp else found


def _stapled(issuer: Issuer, leaf: Identity) -> Path:
    response = issuer.ocsp_response(leaf)
    if (size := response.stat().st_size) > _MAX_STAPLED_BYTES:
        raise UnsupportedError(
            f"the OCSP response takes {size:,} bytes, and TLS can staple {_MAX_STAPLED_BYTES:,}"
        )
    return response


def _merkle(issuer: Issuer, directory: Path, suite: Suite) -> Credentials:
    _check_message_size(suite.padding_bytes)
    # Only its names and its key are kept, so the quickest of signers will do.
    leaf = issuer.leaf(suite.chain[-1], issuer.authority(["ed25519"]))
    cosigners = [issuer.signer(suite.chain[0], number) for number in range(suite.mtc_cosignatures)]
    issued = merkle.issue(issuer, leaf, suite.mtc_hashes, cosigners, suite.padding_bytes)
    return _written(directory, issued.trust, issued.certificate, leaf.key)


def _written(directory: Path, ca: str, chain: str, key: Path) -> Credentials:
    folder = Path(tempfile.mkdtemp(dir=directory, prefix="server-"))
    found = Credentials(folder / "ca.pem", folder / "chain.pem", key)
    found.ca.write_text(ca)
    found.chain.write_text(chain)
    return found


def _imitated(like: SiteChain) -> site_chain.SentChain:
    site = site_chain.read_imitated(Path(like.chain))
    _check_unchanged(like, site.digest)
    return site


def _check_unchanged(files: SiteChain, digest: str) -> None:
    if digest != files.digest:
        raise InputError(
            f"{files.chain}: is not the chain that it was when the experiment was read; run again"
        )


def _client_leaf(issuer: Issuer, suite: Suite) -> Identity:
    chain = suite.client_chain
    leaf = issuer.leaf(chain[-1], issuer.authority(chain[:-1] or chain))
    if (size := _message_bytes(leaf.chain)) > _MAX_CLIENT_MESSAGE_BYTES:
        raise UnsupportedError(
            f"the client's chain takes {size:,} bytes, and nginx accepts {_MAX_CLIENT_MESSAGE_BYTES:,}"
        )
    if suite.resume and (size := len(leaf.encoded())) > _MAX_TICKETED_LEAF_BYTES:
        raise UnsupportedError(
            f"a session ticket carries the client's certificate, and has no room for its {size:,} bytes"
        )
    return leaf


def _check_message_size(size: int) -> None:
    if size > _MAX_MESSAGE_BYTES:
        raise UnsupportedError(
            f"the chain takes {size:,} bytes or more, and a TLS message holds {_MAX_MESSAGE_BYTES:,}"
        )


def _message_bytes(chain: Path) -> int:
    """The body of the Certificate message: 4 bytes of framing, and 5 for each certificate."""
    return 4 + sum(5 + len(certificate) for certificate in der.read_certificates(chain))
