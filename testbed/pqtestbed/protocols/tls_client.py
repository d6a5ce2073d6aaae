"""What a client is told of a suite, over whichever transport."""

from collections.abc import Sequence
from pathlib import Path

from pqtestbed.algorithms.openssl_names import fits_tls, single_name, tls_name
from pqtestbed.model import Suite
from pqtestbed.model.suite import COMPRESSIONS
from pqtestbed.servers.base import Endpoint

_BROWSER_GROUPS = ("X25519", "P-256", "P-384")
_BROWSER_SIGALGS = (
    *("ecdsa_secp256r1_sha256", "rsa_pss_rsae_sha256", "rsa_pkcs1_sha256"),
    *("ecdsa_secp384r1_sha384", "rsa_pss_rsae_sha384", "rsa_pkcs1_sha384"),
    *("rsa_pss_rsae_sha512", "rsa_pkcs1_sha512"),
)


def fields(suite: Suite, endpoint: Endpoint, keylog: Path | None) -> dict[str, object]:
    """Those of `suite_options` in s_timer/tls/suite.h."""
    kex, leaf = suite.find(suite.kex), suite.find(suite.chain[-1])
    return {
        "groups": _groups(suite),
        "sigalgs": _sigalgs(suite, suite.chain, _BROWSER_SIGALGS if suite.hello == "browser" else ()),
        "browser_hello": suite.hello == "browser",
        "hello_bytes": int(suite.hello) if suite.hello and suite.hello.isdigit() else None,
        "cipher": suite.cipher,
        "server_name": endpoint.server_name,
        "ca_file": endpoint.ca,
        "client_chain_file": endpoint.client_chain,
        "client_key_file": endpoint.client_key,
        "client_sigalgs": _sigalgs(suite, suite.client_chain),
        "keylog_file": keylog,
        "expected_chain_file": endpoint.chain,
        "expected_keys": None if endpoint.chain else _key_names(suite),
        "ocsp": suite.ocsp,
        # A user's own algorithm has no code point in our table, so it is checked by name.
        "expected_group_name": None if kex else suite.kex,
        "expected_group": kex and kex.code_point,
        "expected_sigalg": leaf and leaf.code_point,
        "expect_hello_retry": suite.hello_retry,
        "resume": suite.resume,
        "early_data": suite.early_data,
        "compression": COMPRESSIONS.index(suite.compression),
        "merkle": suite.mtc != "none",
    }


def variables(suite: Suite, endpoint: Endpoint) -> dict[str, object]:
    return {
        "PQTESTBED_GROUP": tls_name(suite.kex, suite.find),
        "PQTESTBED_SIG": suite.chain[-1],
        "PQTESTBED_SIGALGS": _sigalgs(suite, suite.chain),
        "PQTESTBED_CIPHER": suite.cipher,
        "PQTESTBED_CLIENT_CHAIN": endpoint.client_chain,
        "PQTESTBED_CLIENT_KEY": endpoint.client_key,
        "PQTESTBED_CLIENT_SIGALGS": _sigalgs(suite, suite.client_chain),
    }


def _key_names(suite: Suite) -> str:
    """As s_timer/tls/chain_keys.h says."""

    def key_name(name: str) -> str:
        known = suite.find(name)
        if known is None:
            return single_name(name)
        # Their type alone does not tell their size or their curve.
        return known.name if known.keygen_options else known.key_type

    return ":".join(map(key_name, reversed(suite.chain)))


def _groups(suite: Suite) -> str:
    """The first gets a key share, or else each with a star."""
    first = suite.first_share or suite.kex
    if suite.hello != "browser":
        return ":".join(tls_name(name, suite.find) for name in dict.fromkeys([first, suite.kex]))
    # Beside a post-quantum share, a browser sends one for older servers. Here it must not avert a retry.
    is_classical = (known := suite.find(first)) and known.family == "ECDH"
    shared = {first} if is_classical or suite.kex == "X25519" else {first, "X25519"}
    names = dict.fromkeys([first, suite.kex, *_BROWSER_GROUPS])
    return ":".join(("*" if name in shared else "") + tls_name(name, suite.find) for name in names)


def _sigalgs(suite: Suite, chain: Sequence[str], others: Sequence[str] = ()) -> str:
    """The chain's own algorithms, the leaf's first: by default a hello lists every one loaded."""
    own = (name for name in reversed(chain) if fits_tls(name, suite.find) or name == chain[-1])
    return ":".join(dict.fromkeys([*(tls_name(name, suite.find) for name in own), *others]))
