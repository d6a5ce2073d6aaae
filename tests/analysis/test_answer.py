"""The answer that a report starts with, for runs whose times are known."""

import json
import math
import re

import numpy as np
import pytest
from support.synthetic import SHOP, as_modelled, cell, grid, store, sweep

from pqtestbed import load
from pqtestbed.analysis import print_summary
from pqtestbed.analysis.figures import gallery
from pqtestbed.analysis.report.comparing import Compared
from pqtestbed.analysis.report.first_screen import FirstScreen
from pqtestbed.analysis.stats.stored_run import StoredRun
from pqtestbed.cli import headroom_output, main
from pqtestbed.config import load_experiment
from pqtestbed.tools.headroom import Headroom

NOISE = np.linspace(0, 0.5, 150)
SUITES = [{"name": "today"}, {"name": "ML-DSA", "sig": "mldsa44", "padding": "18kB"}]
TWO_SETTINGS = {
    "link": ["lte", "3g"],
    "tcp": {"congestion": ["cubic", "reno"], "initcwnd": [10, 20]},
    "tls": SUITES,
}
PQ = {"sig": "mldsa44", "padding": "18kB"}


def screen_of(*paths, **options):
    return FirstScreen([StoredRun(path) for path in paths], **options)


def said(screen):
    return [sentence for sentences in screen.sections.values() for sentence in sentences]


def planted(path, experiment, time_ms):
    cells = load_experiment(experiment).cells
    return store(
        path, {each: time_ms(each) + NOISE for each in cells}, {each: {"recording": ""} for each in cells}
    )


def numbers_in(text):
    return set(re.findall(r"\d(?:[\d,.]*\d)?", text))


def assert_table_has_every_number(screen):
    assert numbers_in(" ".join(said(screen))) <= numbers_in(screen.table.text())


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Too few samples to bound a p95. Over QUIC with a window of 30, ML-DSA costs far more than today."""

    def worse(each, times):
        return times + 200 * (
            each.protocol == "quic" and each.quic.initcwnd == 30 and each.suite.name == "ML-DSA"
        )

    return as_modelled(tmp_path_factory.mktemp("shop"), SHOP, worse, count=20)


@pytest.fixture(scope="module")
def screen(shop):
    return screen_of(shop)


def test_it_leads_with_the_cost_at_todays_settings(shop, screen):
    today = load(shop).compare(population=True, percentiles=50).iloc[0]
    assert (today.suite, today.protocol, today.initcwnd_server) == ("ML-DSA", "tls", 10)
    assert said(screen)[0].startswith(
        f"For all users at today's settings (TCP, cubic, initcwnd 10), ML-DSA takes {today.ms:.1f} ms ("
    )
    assert said(screen)[1].startswith("The cause on LTE is ")


def test_what_is_claimed_is_shown_and_what_is_left_out_is_counted(shop, screen, capsys):
    assert_table_has_every_number(screen)
    rows = [row[1].text.partition(" (")[0] for row in screen.table.rows[1:]]
    labels = load(shop).plot("answer").axes[0].get_yticklabels()
    assert [label.get_text().replace("\n", " ") for label in labels] == rows
    hidden = {each["change"] for each in screen.json()["remedies"]} - set(rows)
    print_summary(shop, screen)
    assert re.search(f"Left out here, and in tables/ranking: {len(hidden)} remed", capsys.readouterr().out)


def test_remedies_can_be_deployed_and_each_setting_is_named_once(screen):
    remedies = screen.json()["remedies"]
    savings = [each["saves_ms"] for each in remedies]
    assert savings == sorted(savings, reverse=True)
    assert {each["change"] for each in remedies if "with QUIC" not in each["change"]} == {
        *("initcwnd 30 on the server's route", "reno in place of cubic", "QUIC in place of TCP"),
        *("brotli", "no intermediates", "MTC"),
    }
    assert not any(
        "resumed" in each or "than LTE" in each or each.count("initcwnd") > 1 for each in said(screen)
    )


def test_a_remedy_that_backfires_is_flagged_with_its_cause(screen):
    (remedy,) = (
        each for each in screen.json()["remedies"] if each["change"] == "no intermediates, with QUIC"
    )
    assert remedy["backfires"] and remedy["low_ms"] <= remedy["saves_ms"] <= remedy["high_ms"] < -40
    (sentence,) = (each for each in said(screen) if each.startswith("With QUIC, using no intermediates"))
    assert (
        "backfires" in sentence
        and "one more round trip, as a smaller handshake opens the window less" in sentence
    )


def test_a_percentile_without_a_bound_is_not_printed_as_if_it_were_known(tmp_path, capsys):
    times = np.linspace(1800, 1881, 35)
    print_summary(store(tmp_path, {cell(): times, cell("X25519"): times + 20}))
    printed = capsys.readouterr().out
    assert "too few samples to bound the p95" in printed
    assert re.findall(r"1,879\b.{10}", printed) == ["1,879 (at least"]


def test_loss_is_no_cause_of_a_gap_between_two_that_stall_alike(tmp_path):
    quick, slow, *_ = grid(rtts_ms=[30], losses_pct=[5])
    times = np.concatenate([60 + np.tile(NOISE, 6), 1060 + NOISE[:86]])
    more = np.append(times, [1060] * 2)
    sentences = said(screen_of(store(tmp_path, {quick: times, slow: more + 60})))
    assert "takes 60.0 ms" in sentences[0] and not any("cause" in each for each in sentences)


def test_on_a_link_that_the_model_does_not_know_no_cause_is_claimed_and_its_queue_is_a_remedy(tmp_path):
    busy = {"profile": "lte", "queue": "300ms", "cross": "download"}
    links = [
        busy | {"name": "bloated"},
        busy | {"name": "managed", "aqm": "fq_codel"},
        {"profile": "lte", "name": "idle"},
    ]

    def time_ms(each):
        return {"bloated": 600, "managed": 200, "idle": 150}[each.link.name] + 70 * bool(
            each.suite.padding_bytes
        )

    screen = screen_of(planted(tmp_path, {"link": links, "tls": SUITES}, time_ms))
    assert said(screen)[1].startswith("No cause is given, since the flight model does not know")
    assert [(each["change"], each["saves_ms"]) for each in screen.json()["remedies"]] == [
        ("fq_codel on the slowest link's queue", 400)
    ]


def test_under_loss_the_cause_is_the_packets(tmp_path):
    cells = grid(["P-256", "p256_frodo640aes"], [30], [8])
    sentences = said(screen_of(store(tmp_path, sweep(cells, 2000))))
    assert "is loss: more of the slower one's attempts stall, as it has more packets to lose" in sentences[1]


def test_a_cause_that_the_model_has_but_the_times_lack_is_not_given(tmp_path):
    run = as_modelled(
        tmp_path, {"link": "lte", "tls": SUITES}, lambda c, ms: ms + 200 * bool(c.suite.padding_bytes)
    )
    assert not any("cause" in each or "flight model" in each for each in said(screen_of(run)))


def test_no_figure_has_an_axis_of_one_value_or_a_colour_without_a_meaning(shop, screen):
    pages = gallery.pages(screen.results, None, gallery.Choices())
    assert [page.name for page in gallery.worth_drawing(pages)] == ["population"]
    figure = load(shop).plot("percentiles", where={"link": "LTE", "protocol": "tls"}, percentiles=50)
    assert {panel.get_xlabel() for panel in figure.axes} == {"median (ms)"}
    assert len({line.get_color() for panel in figure.axes for line in panel.lines}) == 1


def test_an_answer_at_one_page_size_says_how_much_it_hangs_on_it(screen, tmp_path):
    least, most = screen.answer.modelled_pages
    assert most.ms - least.ms > 50
    assert any(
        each.startswith("The cost hangs on the page's size: by the flight model") for each in said(screen)
    )
    sizes = [each.where.removeprefix("page ") for each in (least, most)]
    experiment = {
        "link": "lte",
        "client": "browser",
        "tls": SUITES,
        "workload": {"kind": "fetch", "size": sizes},
    }
    measured = screen_of(as_modelled(tmp_path, experiment))
    found = [each.difference.ms.value for each in measured.answer.pages]
    assert found == pytest.approx([least.ms, most.ms], abs=1)
    assert any("hangs on the page's size: at the median" in each for each in said(measured))


def test_a_cost_that_is_the_same_for_every_page_is_given_at_two_sizes(tmp_path):
    experiment = {"tls": SUITES, "workload": {"kind": "fetch", "size": "1B"}}
    run = as_modelled(tmp_path, experiment, lambda cell, ms: ms + 1)
    least, most = screen_of(run).answer.modelled_pages
    assert least.ms == most.ms and least.where != most.where


def test_the_step_that_it_names_is_there(tmp_path):
    experiment = {"link": {"rtt": "100ms"}, "tls": SUITES}
    step = screen_of(as_modelled(tmp_path / "a", experiment)).answer.step
    less_bytes = int(step.where.removesuffix(" B less").replace(",", ""))
    costs = []
    for size in (18_000 - less_bytes, 18_100 - less_bytes):
        smaller = experiment | {"tls": [SUITES[0], SUITES[1] | {"padding": size}]}
        costs.append(load(as_modelled(tmp_path / str(size), smaller)).answer()["costs"][0]["ms"])
    assert costs == pytest.approx([step.ms, step.ms + 100], abs=1)


def test_failures_come_first_even_with_one_suite(tmp_path):
    def time_ms(each):
        return np.where((each.protocol == "quic") & (np.arange(150) < 9), math.inf, 700)

    screen = screen_of(planted(tmp_path, {"protocol": ["tls", "quic"], "tls": SUITES[1]}, time_ms))
    assert said(screen)[0] == "With QUIC, ML-DSA fails in 6.0 % of attempts, against none with TCP."
    assert [(each["suite"], each["failed_pct"]) for each in screen.json()["failures"]] == [("ML-DSA", 6)]


def test_a_broken_path_leads_with_its_cause_and_what_ends_it_is_a_remedy(tmp_path):
    suites = [
        {"name": "classical", "kex": "X25519"},
        {"name": "hybrid"},
        {"name": "retry", "first_share": "X25519"},
    ]
    cells = load_experiment(
        {"link": [{"name": "open"}, {"name": "walled", "rtt": "9ms"}], "tls": suites}
    ).cells
    (broken,) = (each for each in cells if (each.link.name, each.suite.name) == ("walled", "hybrid"))
    times = {each: NOISE + (math.inf if each is broken else 60) for each in cells}
    screen = screen_of(store(tmp_path, times, {broken: {"remarks": ["A firewall drops its hello."]}}))
    assert said(screen)[0] == (
        "With walled, hybrid fails in 100 % of attempts, against none with classical. "
        "A firewall drops its hello."
    )
    assert (
        screen.sections["What you can change"][0]
        == "With walled, using retry (first share X25519) ends the failures."
    )
    assert json.loads(json.dumps(screen.json(), allow_nan=False))["remedies"][0]["ends_failures"]


def test_a_broken_algorithm_is_never_advised_and_is_marked(tmp_path):
    suites = {"kex": ["P-256", "p256_frodo640aes", "p256_sikep434"]}
    screen = screen_of(
        planted(tmp_path / "a", {"tls": suites}, lambda c: 50 if "sike" in c.suite.kex else 90)
    )
    assert not screen.json()["remedies"] and "p256_sikep434 (broken) saves 40.0 ms" in " ".join(said(screen))
    assert "SIKE was broken" in screen.table.text()
    chains = {"sig": ["ecdsa-p256", "mldsa44", "rainbowiaclassic > mldsa44", "falcon512 > mldsa44"]}
    found = load(planted(tmp_path / "b", {"tls": chains}, lambda c: 90 - len(c.suite.sig))).answer()
    assert [each["change"] for each in found["remedies"]] == ["falcon512 > mldsa44"]


def test_a_grid_leads_with_what_people_meet_and_says_where_the_suites_part(tmp_path):
    def times(each):
        loss_pct, is_large = each.link.loss_up_pct, "frodo" in each.suite.kex
        failing = np.where((loss_pct == 20) & is_large & (np.arange(150) < 30), math.inf, 0)
        return 60 + NOISE + 900 * (is_large and loss_pct >= 3) + failing

    sentences = said(screen_of(store(tmp_path, {each: times(each) for each in grid()})))
    assert sentences[0].startswith("At today's settings (RTT 31.2 ms, loss 0 %), X25519MLKEM768 is not shown")
    assert (
        "p256_frodo640aes parts from P-256 at loss 3 %, where it costs 900.0 ms at the median."
        in " ".join(sentences)
    )
    assert "fails in 20 % of attempts" in sentences[-2]


def test_it_gives_the_cost_its_cause_the_remedy_and_the_worst_link(tmp_path):
    screen = screen_of(as_modelled(tmp_path, TWO_SETTINGS))
    (cost, cause), remedies, rest = screen.sections.values()
    assert re.match(
        r"At today's settings \(lte, cubic, initcwnd 10\), ML-DSA takes [78]\d\.\d ms \(5\d %\)", cost
    )
    assert cause.startswith(
        "The cause is one more round trip, as a flight outgrows the server's initial window"
    )
    assert re.match(r"Using initcwnd 20 on both ends' routes saves \d\d\.\d ms at the median\.", remedies[0])
    assert remedies[1] == "Using reno in place of cubic changes too little to matter at the median."
    assert re.match(r"ML-DSA does worst with 3g, where it costs 3\d\d\.\d ms", rest[-2])
    assert rest[-1] == "Client: plain (one socket, no browser). Server: nginx."


def test_without_a_remedy_it_says_what_to_try(tmp_path):
    screen = screen_of(as_modelled(tmp_path, TWO_SETTINGS | {"tcp": {"initcwnd": 10}}))
    assert screen.sections["What you can change"][0].endswith("Try a larger initcwnd.")


def test_of_a_sweep_it_speaks_of_the_first_size_past_a_step(tmp_path):
    sizes = {"from": "0kB", "to": "48kB", "step": "2kB"}
    screen = screen_of(as_modelled(tmp_path, {"link": {"rtt": "100ms"}, "tls": {"padding": sizes}}))
    assert re.match(r"padding 1\d,000 B takes 100\.0 ms", said(screen)[0])
    assert not screen.answer.remedies and len(screen.answer.rivals) == 1


def test_for_all_users_it_gives_the_mean_the_share_that_is_slowed_and_who_they_are(tmp_path):
    links = [
        {"name": "near", "rtt": "10ms", "weight": "80%"},
        {"name": "far", "rtt": "300ms", "weight": "20%"},
    ]

    def time_ms(each):
        return 2 * each.link.rtt_ns / 1e6 + 300 * (each.link.name == "far" and each.suite.name == "ML-DSA")

    screen = screen_of(run := planted(tmp_path, {"link": links, "tls": SUITES}, time_ms))
    assert "On average it costs 60.0 ms. It slows 20 % of users by a round trip or more." in said(screen)
    assert "It most often slows users in far, and users with an RTT of 200 to 400 ms." in said(screen)
    assert_table_has_every_number(screen)
    shares, costs = load(run).plot("slowed").axes
    assert [label.get_text() for label in shares.get_yticklabels()[:2]] == [
        "group: near (80 %)",
        "group: far (20 %)",
    ]
    assert [bar.get_width() for panel in (shares, costs) for bar in panel.patches[:2]] == pytest.approx(
        [0, 100, 0, 300]
    )
    compared = Compared(screen.everyone, [screen.answer.change.pair], [], [50])
    assert "mean    +60.0 ms" in compared.text() and "round trip or more: 20.0 % of users" in compared.text()
    assert compared.json()["differences"][0]["slowed_pct"] == 20


def test_headroom_names_a_modelled_scheme_without_listing_its_numbers():
    cells = load_experiment({"tls": [{"sig": "mldsa44"}, {"sig": "sqisign-i"}]}).cells
    lines = headroom_output.text(dict.fromkeys(cells, Headroom(100, 2000))).splitlines()
    assert lines[2] == "  X25519MLKEM768+sqisign-i (modelled): 100 bytes, on top of its 2,000"


def test_chance_is_no_finding(tmp_path):
    screen = screen_of(store(tmp_path, sweep(grid("abcd", [30], np.arange(8, 8.25, 0.01).round(2)), 200)))
    assert "is not shown to differ" in said(screen)[0]
    assert not (screen.answer.worst or screen.answer.shown_partings)


def test_json_is_printed_and_no_file_is_written(shop, screen, capsys):
    before = set(shop.rglob("*"))
    assert main(["report", str(shop), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found == screen.json() and found["format"] == 1 and set(shop.rglob("*")) == before
    assert [(each["suite"], each["baseline"]) for each in found["costs"] if each["percentile"] == 50] == [
        (each["name"], "today") for each in SHOP["tls"][1:]
    ]


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(12, 150))]
)
def test_on_a_random_grid_the_answer_names_what_was_planted(tmp_path, seed):
    rng = np.random.default_rng(seed)

    def some(*values):
        return rng.permutation(np.array(values, object))[: rng.integers(1, len(values) + 1)].tolist()

    rtts, windows, protocols = some(20, 70, 200), some(10, 20, 40), some("tls", "quic")
    links = [{"name": f"link {'abc'[at]}", "rtt": f"{ms}ms"} for at, ms in enumerate(rtts)]
    if rng.random() < 0.3 and len(links) == 2:
        links = [link | {"weight": weight} for link, weight in zip(links, ("99%", "1%"), strict=True)]
    others = {
        "brotli": PQ | {"compression": "brotli"},
        "MTC": PQ | {"mtc": "landmark"},
        "resumed": PQ | {"resume": True},
        "Falcon": {"sig": "falcon512"},
    }
    names = some(*others)
    experiment = {
        "link": links,
        "protocol": protocols,
        "tls": [*SUITES, *(others[n] | {"name": n} for n in names)],
    }
    experiment |= {"tcp" if each == "tls" else each: {"initcwnd": windows} for each in protocols}
    cost_ms, *changes_ms = (
        rng.permutation([100, 130, 160, 190])[0],
        *rng.permutation([-90, -70, -50, -30, 25, 45, 65]),
    )
    added_ms = {name: cost_ms + ms for name, ms in zip(names, changes_ms, strict=False)} | {
        "today": 0,
        "ML-DSA": cost_ms,
    }
    by_window = dict(zip(windows, (0, *changes_ms[4:]), strict=False))
    by_protocol = dict(zip(protocols, (0, changes_ms[6]), strict=False))
    failing = rng.choice([None, "ML-DSA", names[0]])

    def time_ms(each):
        window = each.transport_settings.initcwnd
        usual_ms = 200 + 2 * each.link.rtt_ns / 1e6 + added_ms[each.suite.name] + by_window[window]
        fails = (each.suite.name == failing) & (np.arange(150) >= 138)
        return np.where(fails, math.inf, usual_ms + by_protocol[each.protocol])

    screen = screen_of(planted(tmp_path, experiment, time_ms), percentiles=[50])
    found, sentences = screen.json(), said(screen)
    assert {each["suite"]: each["ms"] for each in found["costs"]} == pytest.approx(
        {name: ms for name, ms in added_ms.items() if name != "today"}, abs=0.1
    )
    savings = {f"initcwnd {window}": -by_window[window] for window in windows[1:]}
    savings |= {"in place of": -changes_ms[6]} if protocols[1:] else {}
    savings |= {name: cost_ms - added_ms[name] for name in names if name in ("brotli", "MTC")}
    remedies = [each for each in found["remedies"] if ", with" not in each["change"]]
    assert len(remedies) == len(savings)
    for word, ms in savings.items():
        (remedy,) = (each for each in remedies if word in each["change"])
        assert remedy["saves_ms"] == pytest.approx(ms, abs=0.1)
        assert remedy["ends_failures"] or remedy["backfires"] == (ms < 0)
    # What saves time but fails is not advised.
    savings.pop(failing, None)
    if savings and max(savings.values()) > 0 and failing != "ML-DSA":
        assert any(max(savings, key=savings.get) in each for each in screen.sections["What you can change"])
    assert {(each["suite"], each["failed_pct"]) for each in found["failures"]} == (
        {(failing, 8)} if failing else set()
    )
    assert (f"{failing} fails in 8.0 %" if failing else f"ML-DSA takes {cost_ms:.1f} ms") in sentences[0]
    assert_table_has_every_number(screen)


@pytest.mark.parametrize(("slower_ms", "opening"), [(0, "The runs agree"), (30, "The runs do not agree: ")])
def test_two_runs_agree_unless_even_one_cell_has_moved(tmp_path, slower_ms, opening):
    cells = grid(losses_pct=range(12))
    old, new = sweep(cells, seed=1), sweep(cells, seed=2)
    new[cells[4]] += slower_ms
    assert screen_of(store(tmp_path / "old", old), store(tmp_path / "new", new)).agreement.startswith(opening)


@pytest.mark.exhaustive
def test_report_says_when_it_cannot_tell(tmp_path, capsys):
    runs = [store(tmp_path / name, {cell(): [ms] * 3}) for name, ms in (("old", 60), ("new", 90))]
    assert main(["report", *map(str, runs)]) == 0
    assert "can't confirm each other" in capsys.readouterr().err
