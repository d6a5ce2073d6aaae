"""Page fetches, live and in replay."""

import functools

import pytest
from support import pqtestbed
from support.sweeps import COUNTABLE_RTT_MS

pytestmark = pytest.mark.namespaces

RTT_MS = COUNTABLE_RTT_MS
SMALL, LARGE = [1, 1000, 30_000], 10_000_000
SIZES = [*SMALL, pytest.param(LARGE, marks=pytest.mark.exhaustive)]
MODES = ["live", "replay"]


@pytest.fixture(scope="module")
def fetched(measure):
    @functools.cache
    def run(is_large):
        workload = {"kind": "fetch", "size": [f"{size}B" for size in ([LARGE] if is_large else SMALL)]}
        return measure(link={"rtt": f"{RTT_MS}ms"}, mode=MODES, workload=workload, samples=6, report=is_large)

    return run


@pytest.fixture
def pages(fetched, size):
    return fetched(size == LARGE)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("size", SIZES)
def test_a_fetch_has_its_times_in_order(pages, size, mode):
    rows = pages.samples(size_bytes=size, mode=mode)
    assert list(rows["outcome"]) == ["ok"] * 6
    assert (rows["handshake_ms"] < rows["first_byte_ms"]).all()
    assert (rows["first_byte_ms"] <= rows["total_ms"]).all()
    assert rows["handshake_ms"].min() // RTT_MS == 2


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("size", SIZES)
def test_the_whole_page_is_sent(pages, size, mode):
    reply = pages.recording(size_bytes=size, mode=mode)["flights"][-1]
    assert size < reply["bytes"] < 1.002 * size + 400  # with HTTP's head and TLS's records


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("size", "round_trips"), [(1, 3), (1000, 3), (30_000, 4)])
def test_round_trips(pages, size, round_trips, mode):
    assert pages.fastest("total_ms", size_bytes=size, mode=mode) // RTT_MS == round_trips


@pytest.mark.exhaustive
def test_replay_takes_as_long_as_live_for_the_largest_page(fetched):
    live, replay = (fetched(True).fastest("total_ms", size_bytes=LARGE, mode=mode) for mode in MODES)
    assert live > 10 * RTT_MS  # slow start doubles 14 kB nine times
    assert replay == pytest.approx(live, rel=0.3)


@pytest.mark.parametrize(
    ("size", "round_trips"), [(30_000, 4), pytest.param(LARGE, 10, marks=pytest.mark.exhaustive)]
)
def test_the_summary_describes_the_last_byte(pages, size, round_trips):
    summary = pages.run.summary()
    assert (summary[summary["size_bytes"] == size]["p50_ms"] > round_trips * RTT_MS).all()


@pytest.mark.exhaustive
@pytest.mark.parametrize("mode", MODES)
def test_a_megabyte_on_cable_takes_as_long_as_with_curl(measure, mode):
    ours = measure(
        link="cable",
        mode=mode,
        workload={"kind": "fetch", "size": "1000kB"},
        tls={"kex": "X25519"},
        samples=4,
    )
    curl = (
        'curl -q --silent --fail --noproxy "*" --cacert "$PQTESTBED_CA" --output /dev/null '
        '--write-out "%{size_download} %{time_total}\\n" "https://$PQTESTBED_HOST:$PQTESTBED_PORT/1000000"'
    )
    experiment = ours.directory.with_name("experiment.yaml")
    done = pqtestbed("exec", experiment, "--", "sh", "-c", f"for _ in 1 2; do {curl} || exit; done")
    assert done.returncode == 0, done.stderr
    sizes, seconds = zip(*(map(float, line.split()) for line in done.stdout.splitlines()), strict=True)
    assert sizes == (1e6,) * 2
    assert ours.fastest("total_ms") == pytest.approx(1000 * min(seconds), rel=0.1)


@pytest.mark.exhaustive
def test_sikes_cost_falls_with_page_size_and_distance(measure):
    # 60 kB lies well between two steps of slow start, so it always takes five round trips.
    fetches = measure(
        link=["dc-near", "dc-far"],
        mode="replay",
        tls={"kex": ["P-256", "p256_sikep434"]},
        workload={"kind": "fetch", "size": ["1kB", "60kB"]},
        samples=15,
    )

    def cost(profile, size):
        cell = {"profile": profile, "size_bytes": size}
        return fetches.fastest("total_ms", kex="p256_sikep434", **cell) / fetches.fastest(
            "total_ms", kex="P-256", **cell
        )

    assert cost("dc-near", 1000) > cost("dc-near", 60_000) > cost("dc-far", 60_000)
    assert cost("dc-near", 1000) > cost("dc-far", 1000) > cost("dc-far", 60_000)
