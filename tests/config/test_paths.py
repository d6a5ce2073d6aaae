"""The keys of real paths, and the files of traces."""

import contextlib
import gzip
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pqtestbed.config import load_experiment
from pqtestbed.config.portable import portable_files
from pqtestbed.errors import InputError
from pqtestbed.flights import model_of, why_no_model
from pqtestbed.model import Cell, Link, limits, mahimahi, rtt_csv
from pqtestbed.model.trace_files import steps_of
from pqtestbed.model.traces import BadTrace
from pqtestbed.store.manifest import cells_of, spec_of
from pqtestbed.system.outputs import Outputs

MS = 1_000_000
TRACE, RTTS = "0\n2\n2\n5\n", "time_ms,rtt_ms\n0,20\n100,60.5\n150,10\n200,20\n"


@pytest.fixture
def traced(load, tmp_path):
    def traced(key, content):
        (tmp_path / "t").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(f"link: {{{key}: t}}").cells[0]

    return traced


def test_a_queue_is_packets_bytes_or_a_time_each_with_its_column(load):
    cells = load("link: {rate_down: 8Mbit, queue: [50, 64kB, 300ms, {from: 1, to: 2}]}").cells
    columns = [[cell.columns()[f"queue_{unit}"] for unit in ("packets", "bytes", "ms")] for cell in cells]
    assert columns[:4] == [[50, None, None], [None, 64_000, None], [None, None, 300], [1, None, None]]
    assert [cell.link.queue_limit_bytes("down") for cell in cells[:3]] == [None, 64_000, 300_000]


def test_keys_at_their_defaults_make_no_other_cell(load):
    plain = "link: {rtt: 1ms, ip: 4, aqm: fifo, cross: none, path_mtu: 1500, icmp: true, firewall: none}"
    assert load(plain).cells[0].id == load("link: {rtt: 1ms}").cells[0].id
    assert len(load("link: {path_mtu: [1500, 1300], icmp: [true, false]}").cells) == 3


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("link: {ip: 5}", "1: ip: 5 is neither 4 nor 6"),
        ("link: {rate: 1Mbit, queue: 5Mbit}", "is not a unit of a queue"),
        ("link: {rtt: 9ms, aqm: codel}", "1: aqm: has no effect without a rate"),
        ("link: {icmp: false}", "1: icmp: has no effect without a narrower hop"),
        ("link: {path_mtu: 1600}", "1: path_mtu: has no effect above mtu"),
        ("link: {ip: 6, mtu: 1000}", "1: mtu: IPv6 needs an MTU of 1,280"),
        ("link: {ip: 6, path_mtu: 1279}", "1: path_mtu: IPv6 needs an MTU of 1,280"),
        ("{protocol: quic, link: {ip: 6, mtu: 1280}}", "need an MTU of 1,298"),
        (
            "link: {rate_down: 1Mbit, queue: 9, cross: both}",
            "1: cross: a transfer needs a rate to fill; set rate_up",
        ),
        ("link: {rate: 1Mbit, cross: upload}", "queue: 300ms"),
        ("link: {rate: 1Gbit, aqm: codel, cross: upload}", "lower the rate"),
        ("users: {link: {profile: lte, aqm: codel, cross: upload}}", "another user at every attempt"),
        ("{mode: replay, link: {firewall: whole-hello}}", "no ClientHello"),
        ("{workload: throughput, link: {path_mtu: 1400}}", "a lane for each attempt"),
        ("link: {profile: leo-handovers, jitter: 22ms}", "half the rtt of 42ms"),
    ],
)
def test_what_cannot_be_measured_is_refused(refusal, text, words):
    assert words in refusal(text)


def test_a_trace_takes_the_place_of_a_rate_or_an_rtt(load, refusal, tmp_path):
    (tmp_path / "t").write_text(TRACE)
    for beside in ("rate: 12Mbit", "profile: lte"):
        link = load(f"link: {{{beside}, trace_down: t}}").cells[0].link
        assert (link.rate_up_bps, link.rate_down_bps) == (12_000_000, 9_600_000)
    assert load("link: {trace_down: t, queue: 100ms}").cells[0].link.queue_limit_bytes("down") == 120_000
    assert load("link: {profile: leo-handovers, rtt: 9ms}").cells[0].link.rtt_ns == 9 * MS
    assert "rate_down: has no effect beside trace_down" in refusal("link: {rate_down: 1Mbit, trace_down: t}")


def test_a_trace_gives_the_link_its_mean_rate_or_its_median(traced):
    link = traced("trace_down", TRACE).link
    assert (link.rate_down_bps, link.rate_up_bps, link.trace_down.longest_gap_ns) == (9_600_000, None, 3 * MS)
    assert [list(each) for each in steps_of(link.trace_down)] == [[2 * MS, 5 * MS], [2, 2]]
    link = traced("rtt_trace", RTTS).link
    assert (link.rtt_trace.least_ns, link.rtt_ns, link.rtt_trace.most_ns) == (10 * MS, 20 * MS, 60_500_000)
    assert list(steps_of(link.rtt_trace).at_ns) == [100 * MS, 150 * MS, 200 * MS, 250 * MS]


@pytest.mark.parametrize(
    ("key", "content"),
    [
        ("trace_up", "\ufeff0\r\n2\r\n2\r\n5"),
        ("trace_up", "# LTE, walking\n 0\n2 \n\n2\t\n5 # the end\n\n"),
        ("trace_up", TRACE.encode("utf-16")),
        (
            "rtt_trace",
            "Süd\r\n\r\nRTT ms;seq;Time_ms\r\n20;1;500\r\n60,5;2;600\r\n;;\r\n10;3;650\r\n2e1;4;700".encode(
                "cp1252"
            ),
        ),
        ("rtt_trace", RTTS.replace(",", "\t").encode("utf-16")),
        ("rtt_trace", '"time_ms", "rtt_ms"\n"0", "20"\n100, 60.50\n# a gap\n150,10,\n200,20.0\n'),
    ],
)
def test_a_trace_counts_by_its_content_however_it_was_saved(traced, key, content):
    plain = TRACE if key == "trace_up" else RTTS
    assert traced(key, content).id == traced(key, plain).id != traced(key, plain.replace("5\n", "6\n")).id


@pytest.mark.parametrize(
    ("key", "content", "words"),
    [
        ("trace_up", "", "t:1: a trace needs a line with a time above 0"),
        ("trace_up", "0\n0\n", "t:1: a trace needs a line with a time above 0"),
        ("trace_up", "1\n\n5\n4\n", "t:4: 4 is before the line above"),
        ("trace_up", "1\n2 3\n", "t:2: 2 3 is not a time"),
        ("trace_up", "1\n-2\n", "t:2: -2 is not a time"),
        ("trace_up", "1\n2.5\n", "t:2: 2.5 is not a time"),
        ("trace_up", "1700000000000\n", "t:1: 1700000000000 is beyond 24 hours"),
        ("trace_up", "1\n" + "9" * 400, "t:2: 999"),
        ("trace_up", "50000\n", "t:1: its mean rate is below 1kbit"),
        ("trace_up", gzip.compress(TRACE.encode(), mtime=0), "is not a time"),
        ("trace_up", RTTS, "t:1: time_ms,rtt_ms is not a time"),
        ("rtt_trace", TRACE, "t:1: an RTT trace is a CSV file whose header names"),
        ("rtt_trace", "time_ms,rtt_ms\n", "t:1: there is no row"),
        ("rtt_trace", RTTS + "200,5\n", "t:6: time_ms must rise"),
        ("rtt_trace", RTTS + "300,\n", "t:6: rtt_ms: '' is not a number"),
        ("rtt_trace", RTTS + "300,nan\n", "t:6: rtt_ms: nan is not a number"),
        ("rtt_trace", RTTS + "300,-1\n", "t:6: rtt_ms is out of range"),
        ("rtt_trace", RTTS + "300,12,5\n", "t:6: this row has more cells"),
    ],
)
def test_a_bad_trace_is_named_with_its_line(traced, key, content, words):
    with pytest.raises(InputError, match=f"e.yaml:1: {key}: ") as caught:
        traced(key, content)
    assert words in str(caught.value)


def test_a_huge_trace_is_refused_unread(refusal, tmp_path):
    with (tmp_path / "t").open("wb") as file:
        file.truncate(limits.RATE_TRACE_BYTES + 1)
    assert "the limit is 300,000,000" in refusal("link: {trace_down: t}")


def test_a_fault_is_found_across_the_pieces_of_a_long_trace(monkeypatch):
    monkeypatch.setattr(mahimahi, "_PIECE_CHARACTERS", 3)
    assert [list(each) for each in mahimahi.read("1\n1\n1\n1\n1\n2\n")] == [[MS, 2 * MS], [5, 1]]
    with pytest.raises(BadTrace) as caught:
        mahimahi.read("5\n6\n4\n")
    assert caught.value.line == 3


PIECES = st.sampled_from([*'0159\n\n\n,,;. \t#"-e\0é', "10", "9" * 19, "1e99", "\n7,7\n", "\x0c", "٣"])


@pytest.mark.parametrize("examples", [100, pytest.param(10_000, marks=pytest.mark.exhaustive)])
def test_any_text_is_a_sound_trace_or_a_clear_error(examples):
    @settings(max_examples=examples, deadline=None, database=None)
    @given(st.lists(PIECES, max_size=16).map("".join))
    def check(text):
        for reader, whole in ((mahimahi, text), (rtt_csv, "time_ms,rtt_ms\n" + text)):
            with contextlib.suppress(BadTrace):
                steps = reader.read(whole)
                # The link program relies on these.
                assert steps.at_ns[0] > 0 and list(steps.at_ns) == sorted(set(steps.at_ns))
                assert min(steps.values) >= (reader is mahimahi) and len(steps.values) == len(steps.at_ns)
                if reader is rtt_csv:
                    assert rtt_csv.read(rtt_csv.write(steps)) == steps
                else:
                    assert sum(steps.values) == sum(
                        bool(line.partition("#")[0].strip()) for line in text.split("\n")
                    )

    check()


def test_a_run_opens_and_repeats_without_the_trace_files(tmp_path):
    (home := tmp_path / "home").mkdir()
    files = {"a": "# my flat\n" + TRACE, "b": RTTS, "e.yaml": "link: {trace_down: a, rtt_trace: b}"}
    for name, text in files.items():
        (home / name).write_text(text)
    experiment = load_experiment(home / "e.yaml")
    Outputs(tmp_path / "run", "experiment").replace(portable_files(experiment))
    (home / "a").write_text("1\n")
    with pytest.raises(InputError, match="a: has changed since"):
        steps_of(experiment.cells[0].link.trace_down)
    shutil.rmtree(home)
    (stored,) = cells_of({"cells": {"": {"spec": spec_of(experiment.cells[0])}}}).values()
    (repeated,) = load_experiment(tmp_path / "run/experiment.yaml").cells
    assert stored.id == repeated.id == experiment.cells[0].id and stored.columns()["trace_down"] == "a"
    assert (
        str(home) not in str(spec_of(experiment.cells[0]))
        and "flat" not in (tmp_path / "run/files/a").read_text()
    )


def test_users_on_unlike_paths_are_one_population(load, tmp_path):
    (tmp_path / "t").write_text(TRACE)
    cells = load("""
        users:
          link:
            - {weight: 50%, rtt: {p5: 10ms, p95: 60ms}, rate: 5Mbit, queue: 100ms, ip: 6}
            - {weight: 30%, profile: leo-handovers, trace_down: t}
            - {weight: 20%, rtt: 30ms, mtu: 9000, path_mtu: 1500, icmp: false}
    """).cells
    assert len(cells) >= 3 and len({cell.whole.id for cell in cells}) == 1


def test_a_model_that_does_not_know_an_impairment_says_so():
    cell = Cell(link=Link(rate_down_bps=10**6, aqm="codel", cross="download"))
    assert why_no_model(cell) == "the flight model does not know CoDel or cross traffic"
    assert model_of(cell, {"flights": []}) is None and not why_no_model(Cell(link=Link(ip=6, loss_up_pct=1)))
