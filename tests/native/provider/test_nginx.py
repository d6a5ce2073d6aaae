"""Every algorithm that the table calls fit for TLS gets s_timer a page from nginx."""

import pytest
from native.provider.catalogue import cases
from support import ROOT
from support.loopback_tls import loopback_tls
from support.quic import cell_of, connect

from pqtestbed import algorithms, toolchain
from pqtestbed.config import load_experiment
from pqtestbed.model import Suite


def shortest_share(algorithm):
    """Of the table's signature length, which for these is a limit that they hardly ever reach."""
    if "picnic3" in algorithm.name:
        return 0.7
    return 0.8 if algorithm.family in ("Picnic", "Falcon") and "padded" not in algorithm.name else 1


@pytest.mark.parametrize("algorithm", cases(lambda each: each.tls))
def test_a_verified_handshake_carries_the_algorithm(algorithm):
    """An attempt is `ok` only if s_timer saw the chain, the group and the signature that it asked for."""
    kex = algorithm.kind == "kex"
    suite = Suite(algorithm.name) if kex else Suite("X25519", (algorithm.name,))
    with loopback_tls(toolchain.ensure([algorithm.name]), [suite]) as attempt:
        row = attempt(suite, page_bytes=1)
    assert row.outcome == "ok", row.failure
    assert not row.hello_retry
    if kex:
        # By this name, the sample writer fills the `group` column.
        assert algorithms.find(row.group) is algorithm
        assert algorithm.public_key_bytes < row.bytes_sent < algorithm.public_key_bytes + 500
        assert algorithm.output_bytes < row.bytes_received < algorithm.output_bytes + 1200
    else:
        signatures = 2 * algorithm.output_bytes  # the root's on the leaf, and the leaf's on the handshake
        beside_the_key = row.bytes_received - algorithm.public_key_bytes
        assert shortest_share(algorithm) * signatures < beside_the_key < signatures + 1200


@pytest.mark.exhaustive
@pytest.mark.parametrize("algorithm", cases(lambda each: each.tls))
def test_so_does_one_over_quic(algorithm):
    tls = {"kex": algorithm.name} if algorithm.kind == "kex" else {"kex": "X25519", "sig": algorithm.name}
    row = connect(cell_of(tls=tls), page=1, timeout_s=100)
    assert row.outcome == "ok", row.failure
    assert row.bytes_received > shortest_share(algorithm) * algorithm.output_bytes


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "name", ["paper-kex", "paper-sig", "paper-fetch", "frodo-table5", "constrained-device"]
)
def test_one_nginx_serves_all_of_a_papers_suites(name):
    cells = load_experiment(ROOT / f"experiments/{name}.yaml").cells
    suites = list(dict.fromkeys(cell.suite for cell in cells))
    tools = toolchain.ensure({each for suite in suites for each in suite.algorithms})
    with loopback_tls(tools, suites) as attempt:
        for suite in suites:
            row = attempt(suite)
            assert (row.outcome, row.group) == ("ok", algorithms.find(suite.kex).tls_name), row.failure
