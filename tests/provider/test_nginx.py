"""Every algorithm that the table calls fit for TLS gets s_timer a page from nginx."""

import pytest
from provider.catalogue import cases
from provider.stand import stand
from support import ROOT

from pqtestbed import algorithms, toolchain
from pqtestbed.config import load_experiment
from pqtestbed.model import Suite

# A Picnic signature's length varies, and is well under the longest possible.
SHORTEST_SIGNATURE_SHARE = 0.7


@pytest.mark.parametrize("algorithm", cases(lambda each: each.tls))
def test_a_verified_handshake_carries_the_algorithm(algorithm, tmp_path):
    """An attempt is `ok` only if s_timer saw the chain, the group and the signature that it asked for."""
    kex = algorithm.kind == "kex"
    suite = Suite(algorithm.name) if kex else Suite("X25519", (algorithm.name,))
    with stand(toolchain.ensure([algorithm.name]), [suite], tmp_path) as attempt:
        row = attempt(suite, page_bytes=1)
    assert row.outcome == "ok", row.failure
    assert not row.hello_retry
    if kex:
        assert algorithm.public_key_bytes < row.bytes_sent < algorithm.public_key_bytes + 500
        assert algorithm.output_bytes < row.bytes_received < algorithm.output_bytes + 1200
    else:
        signatures = 2 * algorithm.output_bytes  # the root's on the leaf, and the leaf's on the handshake
        beside_the_key = row.bytes_received - algorithm.public_key_bytes
        assert SHORTEST_SIGNATURE_SHARE * signatures < beside_the_key < signatures + 1200


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "name", ["paper-kex", "paper-sig", "paper-fetch", "frodo-table5", "constrained-device"]
)
def test_one_nginx_serves_all_of_a_papers_suites(name, tmp_path):
    cells = load_experiment(ROOT / f"experiments/{name}.yaml").cells
    suites = list(dict.fromkeys(cell.suite for cell in cells))
    tools = toolchain.ensure({each for suite in suites for each in suite.algorithms})
    with stand(tools, suites, tmp_path) as attempt:
        for suite in suites:
            row = attempt(suite)
            assert (row.outcome, row.group) == ("ok", algorithms.find(suite.kex).tls_name), row.failure
