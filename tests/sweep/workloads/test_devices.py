"""Slow devices in replay."""

import json

import pytest
from support import pqtestbed

pytestmark = [pytest.mark.namespaces, pytest.mark.quiet]

SIDES = ["client", "server"]
# Both sides compute for long enough that a timer's lateness is small beside nineteen times as much.
SUITE = {"kex": "P-384", "sig": "ecdsa-p384"}
# Barton et al., Table 7: bytes written and read by the client.
TABLE_7 = {
    "kyber768_r2": (1543, 3897),
    "efrodo976aes": (15991, 18553),
    "saber": (1351, 3897),
    "newhope1024cca": (2183, 5017),
    "ntru_hps4096821": (1589, 4039),
    "bike1l3cpa": (5323, 7773),
    "sikep610": (821, 3295),
}


@pytest.fixture(scope="module")
def device(toolchain, tmp_path_factory):
    """This machine's own file, with every time ten times as long."""
    done = pqtestbed("primitives", *SUITE.values(), "--json", "--duration", "100ms")
    document = json.loads(done.stdout)
    for algorithm in document["algorithms"]:
        for operation in algorithm["operations"].values():
            operation["median_us"] *= 10
    path = tmp_path_factory.mktemp("device") / "board.json"
    path.write_text(json.dumps(document))
    return str(path)


@pytest.fixture(scope="module")
def slowed(measure, device):
    paces = [{"slowdown": [1, 20]}, {"device": device}]
    return measure(link={"rtt": "10ms"}, mode="replay", tls=SUITE, client=paces, server=paces, samples=120)


def pace_of(end):
    return {"slowdown": end["slowdown"], "device": end["device"] and end["device"]["name"]}


def cell_with(slowed, **paces):
    wanted = {side: paces.get(side, {"slowdown": 1, "device": None}) for side in SIDES}
    cells = slowed.manifest["cells"].items()
    (cell,) = (
        cell for cell, entry in cells if all(wanted[side] == pace_of(entry["spec"][side]) for side in SIDES)
    )
    return cell


def added_computes(slowed, side, cell):
    """The time that a cell adds to the unslowed one, in units of that side's measured compute time."""
    slow, plain = (slowed.samples(cell=each)["handshake_ms"].median() for each in (cell, cell_with(slowed)))
    return (slow - plain) / slowed.recording(cell=cell)[f"{side}_compute_ms"]


@pytest.mark.parametrize("side", SIDES)
def test_a_slowdown_of_20_adds_19_times_that_sides_compute(slowed, side):
    cell = cell_with(slowed, **{side: {"slowdown": 20, "device": None}})
    assert added_computes(slowed, side, cell) == pytest.approx(19, rel=0.1)


@pytest.mark.parametrize("side", SIDES)
def test_a_device_file_sets_that_sides_factor(slowed, device, side):
    cell = cell_with(slowed, **{side: {"slowdown": 1, "device": "board.json"}})
    factors = dict(slowed.manifest["cells"][cell]["slowdown"])
    factor = factors.pop(side)
    assert 4 < factor < 25  # about 10, from two timings on a machine that may be busy
    assert list(factors.values()) == [1]
    assert added_computes(slowed, side, cell) == pytest.approx(factor - 1, rel=0.25)


def test_a_device_file_without_the_algorithm_is_bad_input(write_experiment, device):
    path = write_experiment(mode="replay", tls={"kex": "X25519"}, client={"device": device})
    done = pqtestbed("run", path, cwd=path.parent)
    assert done.returncode == 2
    assert "board.json: has no times for X25519" in done.stderr


@pytest.mark.exhaustive
def test_bytes_differ_as_in_the_constrained_device_paper(measure):
    # Ed25519, because its signatures have one length.
    boards = measure(mode="replay", tls={"kex": list(TABLE_7), "sig": "ed25519"}, samples=5)
    for position, column in enumerate(["bytes_sent", "bytes_received"]):
        offsets = {boards.only(column, kex=kex) - sizes[position] for kex, sizes in TABLE_7.items()}
        assert len(offsets) == 1
