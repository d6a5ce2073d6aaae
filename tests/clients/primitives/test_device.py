"""A device's file becomes a model of one side of one suite."""

import json
from collections import Counter

import pytest

from pqtestbed.clients.primitives import device_model, time_algorithm
from pqtestbed.clients.primitives.device import handshake_steps
from pqtestbed.errors import InputError
from pqtestbed.model import Suite

SUITE = Suite(kex="X25519", chain=("ed25519",))


@pytest.fixture
def write_device(toolchain, tmp_path):
    """A device that is given by its median times, in microseconds."""
    template = json.loads(time_algorithm(toolchain, "X25519", 1).to_json())
    (timed,) = template["algorithms"]
    operation = timed["operations"]["keygen"]

    def write(**times):
        entries = [
            {
                **timed,
                "name": name,
                "operations": {op: {**operation, "median_us": us} for op, us in own.items()},
            }
            for name, own in times.items()
        ]
        (tmp_path / "device.json").write_text(json.dumps({**template, "algorithms": entries}))
        return tmp_path / "device.json"

    return write


@pytest.mark.parametrize(
    ("suite", "client", "server"),
    [
        (Suite("k", ("s",)), "k.offer k.finish s.verify s.verify", "k.answer s.sign"),
        (
            Suite("k", ("a", "b", "c"), scts=2),
            "k.offer k.finish a.verify b.verify c.verify",
            "k.answer c.sign",
        ),
        (
            Suite("k", ("a", "b", "c"), ocsp=True),
            "k.offer k.finish a.verify b.verify b.verify c.verify",
            "k.answer c.sign",
        ),
        (Suite("k", ("s",), first_share="x", resume=True), "x.offer k.offer k.finish", "k.answer"),
        (
            Suite("k", ("s",), client_chain=("a", "b")),
            "k.offer k.finish s.verify s.verify b.sign",
            "k.answer s.sign a.verify b.verify",
        ),
    ],
)
def test_each_side_does_its_own_steps(suite, client, server):
    for side, expected in (("client", client), ("server", server)):
        assert Counter(map(".".join, handshake_steps(suite, side))) == Counter(expected.split())


def test_a_slow_algorithm_adds_its_own_time_and_slows_nothing_else(toolchain, write_device):
    (exchange,) = time_algorithm(toolchain, "X25519", 50).algorithms
    own = {name: operation.median_us for name, operation in exchange.operations.items()}
    file = write_device(x25519=own, Ed25519={"keygen": 9999, "sign": 10_000, "verify": 2000})
    client, server = (device_model(toolchain, file, SUITE, side) for side in ("client", "server"))
    assert 1 / 4 < client.factor == server.factor < 4
    assert client.added_ns == pytest.approx((0, 4e6), abs=1e6)
    assert server.added_ns == pytest.approx((10e6, 0), abs=1e6)


def test_a_device_twenty_times_slower_than_this_machine(toolchain, write_device):
    here = [time_algorithm(toolchain, name, 50).algorithms[0] for name in ("X25519", "ed25519")]
    times = {a.name: {name: 20 * op.median_us for name, op in a.operations.items()} for a in here}
    assert 20 / 4 < device_model(toolchain, write_device(**times), SUITE, "client").factor < 20 * 4


def test_a_missing_algorithm_or_operation_is_named(toolchain, write_device):
    file = write_device(X25519={"keygen": 1, "derive": 1}, ed25519={"verify": 1})
    with pytest.raises(
        InputError, match=r"device\.json: has no times for mlkem768 mldsa44, which the client"
    ):
        device_model(toolchain, file, Suite("mlkem768", ("mldsa44", "ed25519")), "client")
    with pytest.raises(InputError, match="has no time for 'sign'"):
        device_model(toolchain, file, SUITE, "server")


@pytest.mark.parametrize("median_us", [0, -1, "fast", None, float("nan")])
def test_a_time_that_cannot_be_is_refused(toolchain, write_device, median_us):
    with pytest.raises(InputError, match=r"device\.json: .*keygen\.median_us"):
        device_model(toolchain, write_device(X25519={"keygen": median_us}), SUITE, "client")
