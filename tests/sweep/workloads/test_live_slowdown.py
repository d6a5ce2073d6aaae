"""A slower client, live."""

import json

import pytest
from support import pqtestbed
from support.sweeps import Sweep

from pqtestbed.analysis.stats.stored_run import StoredRun
from pqtestbed.config import load_experiment
from pqtestbed.errors import InputError

# A modelled scheme computes for as long as it says. The rest of a handshake takes from 0.6 to 1.7 ms, as the
# core is warm or cold, and a factor multiplies that. So the scheme is far slower than the rest.
VERIFY_MS = 7.5
UNSTEADY_MS = 2.5
SLOW = {
    "schemes": {
        "slow": {
            "kind": "sig",
            "sign": "0.1ms",
            "public_key": 32,
            "signature": 64,
            "verify": f"{VERIFY_MS}ms",
        }
    }
}
MODELLED = {"kex": "X25519", "sig": "slow"}


def write_device(folder, factor, *names, **longer_ms):
    """This machine's own file, with every time that much longer."""
    document = json.loads(pqtestbed("primitives", *names, "--json", "--duration", "100ms").stdout)
    for algorithm in document["algorithms"]:
        for name, operation in algorithm["operations"].items():
            operation["median_us"] = factor * operation["median_us"] + 1000 * longer_ms.get(name, 0)
    (path := folder / f"{factor}.json").write_text(json.dumps(document))
    return str(path)


@pytest.mark.namespaces
def test_over_tcp_and_quic_it_adds_what_the_model_says_and_holds_up_nobody_else(tmp_path):
    """The slower client waits for most of a second, and the other's attempts come meanwhile."""
    client, link = {"slowdown": [8, 60]}, {"rtt": "10ms"}
    sweep = Sweep(
        tmp_path, protocol=["tls", "quic"], client=client, link=link, tls=MODELLED, samples=5, **SLOW
    )
    sweep.run()
    results = StoredRun(sweep.out).results
    assert len(results) == 4
    for result in results:
        ms, factor = result.percentile(50).value, result.cell.client.slowdown
        assert ms > 2 * VERIFY_MS * factor
        assert ms == pytest.approx(sum(result.model.play(result.slowdowns).end), abs=UNSTEADY_MS * factor)
    assert sweep.rows("controls").handshake_ms.median() < 60


@pytest.mark.namespaces
@pytest.mark.exhaustive
def test_a_devices_own_times_come_before_the_flights_that_wait_for_them(tmp_path):
    device = write_device(tmp_path, 3, "X25519", "ed25519", verify=100)
    sweep = Sweep(
        tmp_path,
        protocol=["tls", "quic"],
        client={"device": device},
        link={"rtt": "10ms"},
        tls={"kex": "X25519", "sig": "ed25519"},
        workload={"kind": "fetch", "size": "300kB"},
        samples=10,
    )
    sweep.run()
    rows = sweep.valid()
    assert set(rows.outcome) == {"ok"}
    assert rows.groupby("cell").handshake_ms.median().between(210, 250).tolist() == [True, True]


@pytest.mark.namespaces
@pytest.mark.exhaustive
def test_a_modelled_scheme_gets_a_devices_factor_and_a_quicker_device_needs_replay(tmp_path):
    devices = [write_device(tmp_path, factor, "X25519") for factor in (10, 0.1)]
    sweep = Sweep(
        tmp_path, mode=["live", "replay"], client={"device": devices}, tls=MODELLED, samples=10, **SLOW
    )
    sweep.run(status=1)
    results = StoredRun(sweep.out).results
    (refused,) = (result for result in results if not result.valid)
    assert refused.cell.mode == "live" and "can only be slowed" in refused.entry["reason"]
    for result in set(results) - {refused}:
        assert result.percentile(50).value == pytest.approx(
            sum(result.model.play(result.slowdowns).end), rel=0.15, abs=3
        )
    assert sum(5 < result.slowdowns["client"] < 20 for result in results) == 2


def test_a_factor_below_one_needs_replay():
    assert load_experiment({"client": {"slowdown": 0.5}, "mode": "replay"}).measurable
    with pytest.raises(InputError, match="can only be slowed"):
        load_experiment({"client": {"slowdown": 0.5}})
