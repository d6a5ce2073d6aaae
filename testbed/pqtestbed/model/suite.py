"""What client and server say to each other."""

from dataclasses import dataclass, field, replace
from typing import Annotated, NamedTuple

from pqtestbed import algorithms
from pqtestbed.algorithms import Algorithm
from pqtestbed.model.ids import content_id
from pqtestbed.model.keys import BYTES, Key
from pqtestbed.model.quantities import COUNT, SIZE
from pqtestbed.model.scheme import Scheme, find_modelled
from pqtestbed.model.stack import Stack
from pqtestbed.model.user_files import PageFile, SiteChain
from pqtestbed.model.values import (
    AlgorithmName,
    CertificateFiles,
    Chain,
    Choice,
    Flag,
    Hello,
    Location,
    Name,
    Number,
)

# The name that our own leaf certificates carry.
SERVER_NAME = "pqtestbed.test"

_CIPHERS = ("TLS_AES_256_GCM_SHA384", "TLS_AES_128_GCM_SHA256", "TLS_CHACHA20_POLY1305_SHA256")
# As RFC 8879 numbers them.
COMPRESSIONS = ("none", "zlib", "brotli", "zstd")
# The hashes and the cosignatures of each kind of Merkle Tree Certificate, unless they are given.
MTC_PROOFS = {"none": (0, 0), "landmark": (23, 0), "standalone": (12, 2)}


def spelt_out(chain: tuple[str, ...]) -> tuple[str, ...]:
    """With a name for each certificate. Each makes one signature: on the next, or on the handshake."""
    return chain * 2 if len(chain) == 1 else chain


@dataclass(frozen=True)
class Suite:
    """A key exchange, a certificate chain (root first, leaf last) and TLS options.

    A chain of one algorithm means a root and a leaf, both in that algorithm.
    """

    name: Annotated[
        str | None,
        Key(
            "name",
            Name(),
            "The suite's label in tables and plots",
            is_label=True,
            column="suite",
            title="suite",
            speaks_for_itself=True,
        ),
    ] = field(default=None, kw_only=True)
    kex: Annotated[
        str, Key("kex", AlgorithmName("kex"), "Key exchange", title="key exchange", speaks_for_itself=True)
    ] = "X25519MLKEM768"
    chain: Annotated[
        tuple[str, ...],
        Key(
            "sig",
            Chain(),
            "One algorithm for root and leaf, or root > intermediate > leaf",
            title="certificate chain",
            speaks_for_itself=True,
        ),
    ] = ("ecdsa-p256",)
    scts: Annotated[
        int,
        Key(
            "scts", Number(COUNT, "0", "16"), "Certificate-transparency signatures on the leaf", title="SCTs"
        ),
    ] = 0
    padding_bytes: Annotated[
        int, Key("padding", Number(SIZE, "0", "16MB"), "Extra bytes in the chain", unit=BYTES)
    ] = 0
    client_chain: Annotated[
        tuple[str, ...],
        Key(
            "client_sig",
            Chain(),
            "The client's chain, for mutual TLS",
            off="none",
            title="client certificate",
        ),
    ] = ()
    first_share: Annotated[
        str | None,
        Key("first_share", AlgorithmName("kex"), "Another group here forces a retry request", off="none"),
    ] = None
    resume: Annotated[bool, Key("resume", Flag(), "Time resumed handshakes")] = False
    cipher: Annotated[
        str, Key("cipher", Choice(_CIPHERS), "TLS 1.3 cipher suite", speaks_for_itself=True)
    ] = _CIPHERS[0]
    copy: Annotated[
        int, Key("copy", Number(COUNT, "0", "1000"), "Another number measures the same suite separately")
    ] = 0
    # None leaves it to the client's profile.
    hello: Annotated[
        str | None, Key("hello", Hello(), "The ClientHello: minimal, browser, or a size to pad it to")
    ] = None
    certificate: Annotated[
        SiteChain | None, Key("certificate", CertificateFiles(), "Your own chain, key and ca, as files")
    ] = None
    like: Annotated[
        SiteChain | None,
        Key("like", Location("file", "certificates"), "A site's chain, for ours to imitate", off="none"),
    ] = None
    sct_sig: Annotated[
        str | None,
        Key(
            "sct_sig",
            AlgorithmName("sig"),
            "The algorithm of the SCTs, if not the root's",
            off="none",
            title="SCTs in",
        ),
    ] = None
    intermediates: Annotated[
        str,
        Key("intermediates", Choice(("sent", "suppressed")), "If suppressed, the client has them already"),
    ] = "sent"
    compression: Annotated[
        str, Key("compression", Choice(COMPRESSIONS), "Compresses the server's certificates")
    ] = "none"
    mtc: Annotated[
        str,
        Key("mtc", Choice(tuple(MTC_PROOFS)), "A Merkle Tree Certificate in place of the chain", title="MTC"),
    ] = "none"
    mtc_hashes: Annotated[
        int, Key("mtc_hashes", Number(COUNT, "0", "40"), "Hashes in its proof", title="MTC hashes")
    ] = 0
    mtc_cosignatures: Annotated[
        int,
        Key(
            "mtc_cosignatures",
            Number(COUNT, "1", "16"),
            "Signatures in a standalone one",
            title="cosignatures",
        ),
    ] = 0
    early_data: Annotated[
        bool, Key("early_data", Flag(), "With resume, a fetch's request goes as 0-RTT data", title="0-RTT")
    ] = False
    ocsp: Annotated[
        bool, Key("ocsp", Flag(), "The server staples a response, signed by the leaf's issuer", title="OCSP")
    ] = False
    # The modelled ones among its algorithms, by name.
    schemes: tuple[Scheme, ...] = ()

    def find(self, name: str) -> Algorithm | None:
        """One of its algorithms. None if that is from a user's provider."""
        return find_modelled(self.schemes, name) or algorithms.find(name)

    @property
    def modelled(self) -> list[Algorithm]:
        return list(filter(None, (find_modelled(self.schemes, name) for name in sorted(self.algorithms))))

    def scheme_with(self, field: str) -> Scheme | None:
        """The scheme that a result's column speaks of: the first that sweeps that number, or else has it."""
        having = (scheme for scheme in self.schemes if getattr(scheme, field) is not None)
        return min(having, key=lambda scheme: field not in scheme.swept, default=None)

    @property
    def server_name(self) -> str:
        site = self.certificate or self.like
        return site.server_name if site else SERVER_NAME

    @property
    def sig(self) -> str:
        return " > ".join(self.chain)

    @property
    def signers(self) -> tuple[str, ...]:
        """The algorithm of each signature that the client verifies. Nobody verifies the SCTs."""
        if self.mtc != "none":
            return *self.chain[:1] * self.mtc_cosignatures, self.chain[-1]
        return spelt_out(self.chain)

    @property
    def hello_retry(self) -> bool:
        return self.first_share not in (None, self.kex)

    @property
    def label(self) -> str:
        name = self.name or f"{self.kex}+{self.sig}"
        return f"{name} (modelled)" if self.schemes else name

    @property
    def unnamed(self) -> "Suite":
        return replace(self, name=None)

    @property
    def in_handshake(self) -> tuple[str, ...]:
        """The algorithms that TLS itself must carry. An authority's appears only within certificates."""
        return self.kex, self.first_share or self.kex, self.chain[-1], *self.client_chain[-1:]

    @property
    def algorithms(self) -> set[str]:
        return set(filter(None, [self.kex, self.first_share, self.sct_sig, *self.chain, *self.client_chain]))


class Exchange(NamedTuple):
    """What a connection does, on whatever link: a suite's handshake, and perhaps a fetch or a whole page."""

    stack: Stack
    suite: Suite
    page_bytes: int | None = None
    har: PageFile | None = None

    @property
    def handshake(self) -> "Exchange":
        """Or the whole of it, if its client can't stop there."""
        return self._replace(page_bytes=None, har=None) if self.stack.client.program.times_handshake else self

    @property
    def tls_suite(self) -> Suite:
        """What our own TLS is asked for. It need not know the key exchange of the user's own protocol."""
        return self.suite if self.stack.speaks_tls else replace(self.suite, kex=Suite.kex)

    @property
    def id(self) -> str:
        return content_id(
            self.suite, self.har or self.page_bytes, *(() if self.stack == Stack() else self.stack)
        )
