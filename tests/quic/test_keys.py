"""What `protocol` and `quic` make of a grid."""

import argparse

import pytest

from pqtestbed import InputError
from pqtestbed.cli import key_flags
from pqtestbed.config import load_experiment
from pqtestbed.model import shown_columns
from pqtestbed.protocols import open_workspace

BOTH = ["tls", "quic"]


def test_each_protocols_settings_are_left_out_of_the_others_cells():
    tcp, quic = {"initcwnd": [10, 20], "congestion": "reno"}, {"retry": [False, True], "initcwnd": 40}
    cells = load_experiment({"protocol": BOTH, "tcp": tcp, "quic": quic}).cells
    names = ["protocol", "initcwnd", "congestion", "retry"]
    assert [[cell.columns()[name] for name in names] for cell in cells] == [
        ["tls", 10, "reno", None],
        ["tls", 20, "reno", None],
        ["quic", 40, None, False],
        ["quic", 40, None, True],
    ]
    assert cells[:2] == load_experiment({"tcp": tcp}).cells


def test_the_protocol_adds_only_its_own_column():
    plain, both = (shown_columns(load_experiment(source).cells) for source in ({}, {"protocol": BOTH}))
    assert set(both) - set(plain) == {"protocol"}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"quic": {"retry": True}}, "quic: has no effect without `protocol: quic`"),
        ({"protocol": "quic", "tcp": {"initcwnd": 20}}, "tcp: has no effect without `protocol: tls`"),
        ({"protocol": "quic", "quic": {"datagram": 1199}}, "out of range"),
        ({"protocol": "quic", "quic": {"initial_rtt": "1.5ms"}}, "whole milliseconds"),
        ({"protocol": "quick"}, "quic"),
    ],
)
def test_what_could_have_no_effect_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        load_experiment(source)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ({"mode": "replay"}, "mode: live"),
        ({"tls": {"resume": True, "early_data": True}, "workload": "fetch"}, "0-RTT"),
        ({"link": {"mtu": 1280}, "quic": {"datagram": 1452}}, "MTU of 1,480"),
        ({"client": {"command": "true"}}, "pqtestbed exec"),
        ({"tls": {"kex": "mceliece348864"}}, "mceliece348864"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(source, reason):
    with pytest.raises(InputError, match=reason):
        load_experiment({"protocol": "quic", **source})


@pytest.mark.parametrize(
    ("flags", "windows"),
    [
        ("--protocol quic --initcwnd 20 --retry", [20]),
        ("--protocol tls --protocol quic --initcwnd 20 --quic-datagram 1452", [20, 20]),
        ("--protocol tls --protocol quic --quic-initcwnd 20", [10, 20]),
    ],
)
def test_the_flag_for_the_window_serves_both_protocols(flags, windows):
    key_flags.add_to(parser := argparse.ArgumentParser(), {})
    source = key_flags.source_of("compare", parser.parse_args(flags.split()), ["X25519"])
    assert [cell.columns()["initcwnd"] for cell in load_experiment(source).cells] == windows


def test_a_run_without_quic_builds_none_of_it(monkeypatch):
    monkeypatch.delattr("pqtestbed.toolchain.quic.ensure")
    with open_workspace(load_experiment({"protocol": BOTH, "mode": "replay"}).measurable, ()) as workspace:
        assert workspace.toolchain.quic is None and not workspace.toolchain.patches
