"""Which client an experiment means, and what follows from it."""

import pytest

from pqtestbed.config import load_experiment
from pqtestbed.errors import InputError
from pqtestbed.model import NS_PER_MS as MS
from pqtestbed.model import shown_columns

USERS = [{"rtt": "20ms", "weight": "60%"}, {"rtt": "80ms", "weight": "40%"}]


def cells(**keys):
    return load_experiment(keys).cells


def clients(**keys):
    return [(cell.client.profile, cell.hello, cell.backup_after_ns / MS) for cell in cells(**keys)]


PLAIN, BROWSER = ("plain", "minimal", 0), ("browser", "browser", 250)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, [PLAIN]),
        ({"client": "browser"}, [BROWSER]),
        ({"client": ["plain", "browser"]}, [PLAIN, BROWSER]),
        ({"tls": {"hello": "browser"}}, [BROWSER]),
        ({"link": USERS}, [BROWSER, BROWSER]),
        ({"link": USERS, "client": {"name": "mine"}}, [BROWSER, BROWSER]),
        ({"link": USERS, "client": "plain"}, [PLAIN, PLAIN]),
        ({"link": USERS, "client": {"command": "true"}}, [PLAIN, PLAIN]),
        ({"tls": {"hello": "browser"}, "client": "plain"}, [("plain", "browser", 0)]),
        ({"tls": [{}, {"hello": "browser"}]}, [("browser", "minimal", 250), BROWSER]),
        ({"client": "browser", "tls": {"hello": "minimal"}}, [("browser", "minimal", 250)]),
        ({"client": "browser", "tcp": {"backup_after": "never"}}, [("browser", "browser", 0)]),
        ({"tcp": {"backup_after": ["never", "100ms"]}}, [PLAIN, ("plain", "minimal", 100)]),
        ({"client": "browser", "protocol": "quic"}, [("browser", "browser", 0)]),
    ],
)
def test_a_profile_gives_what_the_experiment_leaves_unsaid(keys, expected):
    assert clients(**keys) == expected


def test_a_key_that_repeats_the_profile_makes_no_other_cell():
    spelt_out = cells(client="browser", tls={"hello": "browser"}, tcp={"backup_after": "250ms"})
    assert spelt_out[0].id == cells(client="browser")[0].id != cells()[0].id
    assert cells(tls={"hello": "minimal"}, tcp={"backup_after": "never"})[0].id == cells()[0].id


def test_two_names_for_what_one_client_makes_the_same_are_refused():
    with pytest.raises(InputError, match="the same as a"):
        cells(client="browser", tls=[{"name": "a"}, {"name": "b", "hello": "browser"}])


@pytest.mark.parametrize(
    ("quic", "expected_ms"),
    [
        ({"retry": True}, (100, 333)),
        ({"initial_rtt": "50ms"}, (50, 50)),
        ({"initial_rtt_client": "333ms"}, (333, 333)),
        ({"initial_rtt": "50ms", "initial_rtt_server": "70ms"}, (50, 70)),
    ],
)
def test_each_end_of_quic_has_its_initial_rtt(quic, expected_ms):
    row = cells(protocol="quic", quic=quic)[0].columns()
    assert (row["initial_rtt_client_ms"], row["initial_rtt_server_ms"]) == expected_ms


def test_an_ends_own_column_is_shown_only_if_it_says_something():
    def shown(**keys):
        return set(shown_columns(cells(**keys))) - set(shown_columns(cells())) - {"protocol"}

    assert shown(protocol=["tls", "quic"]) == set()
    assert shown(protocol="quic", quic={"initial_rtt": "50ms"}) == {"initial_rtt_ms"}
    assert shown(protocol="quic", quic={"initcwnd_server": 30}) == {"initcwnd_server"}
    assert shown(tcp={"congestion": "reno"}) == {"congestion"}
    assert shown(tcp={"congestion_server": "reno"}) == {"congestion_server"}


def test_the_build_matters_only_over_quic():
    found = cells(protocol=["tls", "quic"], server={"build": ["patched", "stock"]})
    assert [cell.columns()["server_build"] for cell in found] == [None, "patched", "stock"]


def test_stock_nginx_has_no_window_to_set():
    with pytest.raises(InputError, match="initcwnd: stock nginx has these as constants"):
        cells(protocol="quic", quic={"initcwnd": 30}, server={"build": "stock"})
    assert cells(protocol="quic", quic={"initcwnd_client": 30}, server={"build": "stock"})
