"""What an experiment means."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pqtestbed.config import describe, directory_name, load_experiment, to_yaml
from pqtestbed.model import Cell, ClientEnd, Link, ServerEnd, Suite, Tcp, Workload

MS = 10**6
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def test_defaults(load):
    experiment = load("link: {}")
    assert experiment.cells == (Cell(),)
    assert (experiment.name, experiment.samples, experiment.budget_ns) == ("e", 500, None)
    assert (experiment.seed, experiment.tolerance_ns, experiment.providers) == (None, MS, ())


def test_every_key_reaches_its_field(load, tmp_path):
    experiment = load("""
        name: all
        budget: 5min
        seed: 0
        tolerance: 2ms
        mode: replay
        timeout: 9s
        link: {rtt: 31.2ms, jitter: 2ms, loss_up: 0.1%, loss_down: 2%, burst: 50ms, loss_unit: aggregate,
               rate_up: 1Mbit, rate_down: 2Mbit, queue: 20, mtu: 1280, reorder: 3%, duplicate: 4%,
               corrupt: 5%}
        tcp: {congestion: bbr, initcwnd: 20, syn_backoff: linear, metrics_cache: true}
        tls: {name: mine, kex: secp256r1, sig: ML-DSA-65 > rsa3072, scts: 2, padding: 1KiB, resume: true,
              client_sig: Ed25519, first_share: x25519, cipher: TLS_AES_128_GCM_SHA256}
        workload: {kind: fetch, size: 100kB}
        client: {slowdown: 2.5}
        server: {device: board.json}
    """)
    assert experiment.cells == (
        Cell(
            link=Link(31_200_000, 2 * MS, 0.1, 2, 50 * MS, "aggregate", 10**6, 2 * 10**6, 20, 1280, 3, 4, 5),
            tcp=Tcp("bbr", 20, "linear", True),
            suite=Suite(
                "P-256", ("mldsa65", "rsa3072"), 2, 1024, ("ed25519",), "X25519", True,
                "TLS_AES_128_GCM_SHA256", name="mine",
            ),
            workload=Workload("fetch", 100_000),
            client=ClientEnd(slowdown=2.5),
            server=ServerEnd(device=experiment.cells[0].server.device),
            mode="replay",
            timeout_ns=9000 * MS,
        ),
    )  # fmt: skip
    assert (experiment.name, experiment.samples, experiment.budget_ns) == ("all", None, 300_000 * MS)
    assert (experiment.seed, experiment.tolerance_ns) == (0, 2 * MS)
    assert experiment.cells[0].server.device.path == str(tmp_path / "board.json")


def test_keys_override_a_profile_and_a_direction_overrides_both(load):
    cells = load("link: [slow-4g, {profile: leo, loss: 1%, loss_up: 0, rate: unlimited}]").cells
    assert [cell.link for cell in cells] == [
        Link(150 * MS, rate_up_bps=750_000, rate_down_bps=1_600_000, profile="slow-4g"),
        Link(50 * MS, loss_down_pct=1, profile="leo"),
    ]


def test_a_list_of_entries_is_no_product(load):
    cells = load("tls: [{kex: X25519, sig: ed25519}, {kex: [P-256, P-384], sig: mldsa44}]").cells
    assert [cell.suite.label for cell in cells] == ["X25519+ed25519", "P-256+mldsa44", "P-384+mldsa44"]


def test_a_key_is_left_out_where_it_does_not_apply(load):
    cells = load("""
        workload: {kind: [handshake, fetch, throughput], size: [1B, 2B], duration: 1s, repeats: 2, load: 70%}
    """).cells
    assert [cell.workload for cell in cells] == [
        Workload("handshake", load_pct=70),
        *(Workload("fetch", size, load_pct=70) for size in (1, 2)),
        *(Workload("throughput", size, 1000 * MS, 2) for size in (1, 2)),
    ]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("mode: [live, replay]\ntimeout: [1s, 2s, 3s]", 6),
        ("link: {rtt: [30ms, 0.03s]}", 1),
        ("link: [{rtt: 6.2ms}, dc-near, dc-near]", 1),
        ("link: {rate: [1Mbit, unlimited], queue: [10, 20]}", 3),
        ("link: {loss: [0, 1%], burst: [none, 0, 20ms]}", 4),
        ("link: {loss: [0,1%,2%]}", 3),
        ("tcp: {initcwnd: [10,20]}", 2),
        ("tcp: {initcwnd: {from: 2, to: 5}}", 4),
        ("tls: {kex: [P-256, prime256v1]}", 1),
        ("tls: {kex: P-256, first_share: [P-256, none, X25519]}", 2),
        ("tls: {sig: [mldsa65, mldsa65 > mldsa65, mldsa65>mldsa65>mldsa65]}", 2),
        ("tls: {name: one, client_sig: [null, ed25519]}", 2),
    ],
)
def test_each_distinct_cell_comes_once(load, text, count):
    cells = load(text).cells
    assert len(cells) == len({cell.id for cell in cells}) == count


def test_paths_start_at_the_file(load, tmp_path):
    (tmp_path / "bundle").mkdir()
    (tmp_path / "mine.so").touch()
    experiment = load("""
        providers: [mine.so, ./mine.so]
        target: {host: [LocalHost, "::1"], port: 4433, bundle: bundle}
        tls: {kex: My_KEM}
    """)
    assert experiment.providers == (str(tmp_path / "mine.so"),)
    assert [(cell.target.host, cell.target.bundle.path, cell.suite.kex) for cell in experiment.cells] == [
        (host, str(tmp_path / "bundle"), "My_KEM") for host in ("localhost", "::1")
    ]


def test_the_server_half_reads_a_file_whose_bundle_it_has_yet_to_write(load, tmp_path):
    (cell,) = load("target: {host: localhost, port: 1, bundle: later}", serving=True).cells
    assert cell.target.bundle.path == str(tmp_path / "later")


def test_an_algorithm_unfit_for_tls_is_left_for_the_run_to_report(load):
    experiment = load("tls: {kex: [mceliece348864, X25519]}")
    assert [bool(experiment.why_not(cell)) for cell in experiment.cells] == [True, False]


def test_lines_have_canonical_names_and_units(load):
    cells = load("""
        link: {rtt: 0.0312 s, loss: 0.10 %, rate_up: 750000bps}
        tls: {kex: prime256v1, sig: ML-DSA-65>ed25519}
        workload: [handshake, {kind: fetch, size: 1000000}]
    """).cells
    shared = 'kex=P-256 sig="mldsa65 > ed25519" rtt=31.2ms loss=0.1% rate_up=750kbit'
    assert describe(cells) == [
        f"{cells[0].id} {shared} workload=handshake mode=live",
        f"{cells[1].id} {shared} workload=fetch size=1MB mode=live",
    ]


@seeded
@given(st.integers(0, 2000), st.integers(1, 50), st.integers(0, 100))
def test_a_range_is_the_list_that_one_would_type(first, step, steps):
    typed = [f"{Decimal(first + step * index) / 100}%" for index in range(steps + 1)]
    as_range = {"from": typed[0], "to": typed[-1], "step": f"{Decimal(step) / 100}%"}
    cells = load_experiment({"link": {"loss": as_range}}).cells
    assert [cell.link.loss_up_pct for cell in cells] == [float(text[:-1]) for text in typed]


def axis(values):
    return st.lists(values, min_size=1, max_size=4)


@seeded
@given(axis(st.integers(0, 5)), axis(st.integers(1, 5)), axis(st.sampled_from(["P-256", "X25519", "X448"])))
def test_cells_are_the_product_in_one_order_however_keys_are_ordered(rtts, windows, groups):
    source = {"link": {"rtt": [f"{n}ms" for n in rtts]}, "tcp": {"initcwnd": windows}, "tls": {"kex": groups}}
    cells = load_experiment(source).cells
    points = [(cell.link.rtt_ns // MS, cell.tcp.initcwnd, cell.suite.kex) for cell in cells]
    assert points == list(dict.fromkeys((r, w, g) for r in rtts for w in windows for g in groups))
    assert load_experiment(dict(reversed(source.items()))).cells == cells
    assert len(set(describe(cells))) == len({cell.id for cell in cells}) == len(cells)


@pytest.mark.parametrize(
    "name", ["no", "010", "1.10", "a: b # c", "=1+1", "<script>'\"", "../$x$", "[a, b]", "?", "Zoë 😀"]
)
def test_written_yaml_repeats_the_experiment(load, name):
    source = {
        "name": name,
        "tls": [{"name": name, "resume": (True, False)}],
        "tcp": {"initcwnd": range(1, 3)},
    }
    experiment = load_experiment(source)
    assert (experiment.name, experiment.cells[0].suite.name, len(experiment.cells)) == (name, name, 4)
    assert load(to_yaml(source)) == experiment == load_experiment(experiment.source)


@seeded
@given(st.text() | st.text("./-a") | st.sampled_from(["é" * 300, "../../etc", "-rf", "\udc80"]))
def test_any_name_is_one_harmless_directory(name):
    directory = directory_name(name)
    assert 0 < len(directory.encode()) < 128 and directory[0] not in ".-" and ".." not in directory
    assert all(char.isalnum() or char in "_.+-" for char in directory)
    assert directory != directory_name(name + "/")


def test_a_plain_name_is_its_own_directory():
    assert directory_name("kex-under_loss.2") == "kex-under_loss.2"
