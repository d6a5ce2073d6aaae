"""A signature scheme from a user's provider can stand wherever a built-in one can."""

import pytest
from support.toy_provider import build_toy_signatures

pytestmark = [pytest.mark.namespaces, pytest.mark.exhaustive]

SIGNATURE_BYTES = 3000
# The keys of each suite, and how many toy signatures the server and the client then send.
SUITES = {
    "none": ({"sig": "ed25519"}, 0, 0),
    "throughout": ({"sig": "toysig"}, 2, 0),
    "leaf": ({"sig": "ed25519 > toysig"}, 1, 0),
    "authorities": ({"sig": "toysig > toysig > ed25519"}, 2, 0),
    "client": ({"sig": "ed25519", "client_sig": "toysig"}, 0, 2),
}


@pytest.fixture(scope="module")
def own(measure, toolchain, tmp_path_factory):
    suites = [{"name": name, "kex": "X25519", **keys} for name, (keys, _, _) in SUITES.items()]
    return measure(
        providers=[build_toy_signatures(toolchain, tmp_path_factory.mktemp("provider"))],
        tls=[*suites, {"name": "faulty", "sig": "ed25519 > faultysig"}],
        samples=5,
        status=1,
    )


@pytest.mark.parametrize("suite", SUITES)
def test_its_signatures_cross_the_link(own, suite):
    _, received, sent = SUITES[suite]
    assert own.entry(suite)["state"] == "ok"
    assert own.only("outcome", suite=suite) == "ok"
    assert own.fastest("bytes_received", suite=suite) // SIGNATURE_BYTES == received
    assert own.fastest("bytes_sent", suite=suite) // SIGNATURE_BYTES == sent


def test_its_signatures_are_verified(own):
    entry = own.entry("faulty")
    assert entry["state"] == "unsupported"
    assert "the preflight handshake ended in tls_error" in entry["reason"]
