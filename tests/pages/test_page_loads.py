"""Pages in the real browser, on real links."""

import base64
import contextlib
import json
import os
import signal
import subprocess
import threading
import time
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest
from support import pqtestbed
from support.pages import (
    LARGE_CHAIN,
    SAVED,
    at_once,
    entry,
    in_a_row,
    loader_for,
    save,
    site_and_stand_ins,
    whole,
)
from support.sweeps import COUNTABLE_RTT_MS, WORKLOAD_TOLERANCE_MS, Sweep, named
from support.unprivileged import AS_ORDINARY_USER, need_user_namespaces

from pqtestbed import server_config
from pqtestbed.model import NS_PER_MS, NS_PER_S
from pqtestbed.pages.waterfall import critical_handshakes, from_text
from pqtestbed.system import process

pytestmark = pytest.mark.namespaces

SECRET = "hunter2secret"
NEAR = {"rtt": "4ms"}


def with_secrets():
    """Two origins in a row, with a secret wherever one can be."""
    first = f"https://me:{SECRET}@{SECRET}.example/{SECRET}?token={SECRET}"
    second = f"https://cdn.example/{SECRET}.js?key={SECRET}"
    pairs = [{"name": "Cookie", "value": SECRET}, {"name": SECRET, "value": SECRET}]
    entries = [entry(first, _resourceType="document"), entry(second, first, 100, _resourceType="script")]
    for each in entries:
        each["request"] |= {
            "headers": pairs,
            "cookies": pairs,
            "queryString": pairs,
            "postData": {"text": SECRET},
        }
        content = {"text": f'<script src="{second}"></script>{SECRET}'}
        each["response"] |= {"headers": pairs, "cookies": pairs, "content": content}
        each["pageref"] = SECRET
    return entries


def everything():
    """Each kind from each initiator, with a redirect before the document."""
    html = (
        "<link rel=preconnect href=//late.example><link rel=preconnect href=//late.example crossorigin>"
        "<link rel=preload href=/www/a.png><link rel=preload href=/www/a.woff2>"
        "<link rel=stylesheet href=/www/a.css><link rel=stylesheet media=print href=/www/b.css>"
        f"<script src=/www/a.js></script><script defer src=/www/b.js></script>{' ' * 99}Hello"
        "<iframe src=/www/a.html></iframe><img src=/www/b.png><link rel=preload href=/www/a.json>"
    )
    entries = [entry("apex/", response={"status": 301, "redirectURL": whole("www/")})]
    entries.append(entry("www/", None, 10, size=5000, response={"content": {"text": html}}))
    names = "a.png", "a.woff2", "a.css", "b.css", "a.js", "b.js", "a.html", "b.png", "a.json"
    entries += [entry(f"www/www/{name}", "www/", 100, size=3000) for name in names]
    for number, parent in enumerate(("a.css", "b.css", "a.js", "b.js", "a.html", "a.json")):
        for suffix in ("png", "woff2", "css", "js", "html", "json"):
            entries.append(entry(f"cdn/{number}.{suffix}", f"www/www/{parent}", 200, _priority="High"))
        entries.append(entry(f"late/{number}.png", f"cdn/{number}.css", 300))
    entries.append(
        entry("ads/1.js", "www/www/a.js", 400, response={"status": 302, "redirectURL": whole("cdn/to")})
    )
    entries.append(entry("cdn/to", None, 410, response={"status": 302, "redirectURL": whole("ads/2.js")}))
    return [*entries, entry("ads/2.js", None, 420)]


def test_a_run_answers_for_a_page_and_keeps_none_of_its_secrets(tmp_path):
    save(tmp_path / "site.har", with_secrets(), pages=[{"id": SECRET, "title": SECRET}])
    sweep = Sweep(
        tmp_path,
        workload={"kind": "page", "har": "site.har"},
        link={"rtt": f"{COUNTABLE_RTT_MS}ms"},
        tls=[{"name": "small"}, LARGE_CHAIN],
        samples=1,
        tolerance=f"{WORKLOAD_TOLERANCE_MS}ms",
    )
    assert "an attempt costs about a second" in sweep.run("--dry-run").stderr
    done = sweep.run(report=True)
    assert "site.har: kept 2 requests (1 blocking paint) to 2 origins, 2 kB" in done.stderr
    said = " ".join(done.stdout.split())
    assert "2 handshakes lie on the critical path to the load event, and 2 on that to the first paint" in said
    rows = sweep.valid().sort_values("sig")
    assert (rows[["first_paint_ms", "total_ms"]] // COUNTABLE_RTT_MS).to_numpy().tolist() == [[6, 6], [8, 8]]
    # Beyond 250 ms, Chromium races a second connection to each origin.
    assert rows.connections.tolist() == [4, 4]
    assert (sweep.out / "plots/waterfall.png").exists()
    (cost, *_) = json.loads(pqtestbed("report", sweep.out, "--json", "--metric", "first_paint").stdout)[
        "costs"
    ]
    assert cost["load_handshakes"] == 2 and cost["ms"] == pytest.approx(rows.first_paint_ms.diff().iloc[1])

    stored = [done.stdout.encode(), done.stderr.encode()]
    for path in filter(Path.is_file, sweep.out.rglob("*")):
        is_packed = path.suffix == ".parquet"
        stored += [bytes(path), pd.read_parquet(path).to_csv().encode() if is_packed else path.read_bytes()]
    assert not any(
        text in each for text in (SECRET.encode(), base64.b64encode(SECRET.encode())[:16]) for each in stored
    )


@pytest.mark.parametrize(
    "experiment",
    [
        {"protocol": "quic", "link": NEAR},
        *(
            pytest.param(each, marks=pytest.mark.exhaustive)
            for each in (
                {"link": NEAR},
                {"link": NEAR | {"ip": 6, "path_mtu": 1400}},
                {"protocol": "quic", "link": NEAR | {"ip": 6}, "server": {"build": "stock"}},
            )
        ),
    ],
    ids=["quic", "tcp", "narrow ipv6", "stock quic over ipv6"],
)
def test_every_kind_is_asked_for_once_and_only_after_its_initiator(tmp_path, experiment):
    with loader_for(save(tmp_path / "site.har", everything()), **experiment) as loader:
        sample = loader.load()
        chains = [
            path.read_bytes() for path in loader.connector.server.endpoint(loader.cells[0]).origin_chains
        ]
    assert sample.failure == "ok" and sample.connections >= len(set(chains)) == 5
    bars = from_text(sample.waterfall)
    assert len(bars) == len(everything())
    # What the document names ends at 9.
    ended_ms = {bar.resource: bar.ended_ms for bar in bars}
    for number, parent in enumerate((3, 4, 5, 6, 7, 9)):
        children = [bar for bar in bars if (bar.resource - 10) // 6 == number]
        assert len(children) == 6 and all(bar.asked_ms >= ended_ms[parent] - 1 for bar in children)
    assert (sample.first_paint_ns - sample.started_ns) / NS_PER_MS > max(ended_ms[3], ended_ms[5])


@pytest.mark.exhaustive
def test_a_large_chain_costs_a_round_trip_for_each_origin_in_a_row_and_one_for_those_found_at_once(tmp_path):
    pages = {
        "two more in a row": in_a_row(2),
        "alone": at_once(0),
        "in a row": in_a_row(3),
        "at once": at_once(3),
    }
    files = [save(tmp_path / f"{name}.har", entries) for name, entries in pages.items()]
    with loader_for(files, link={"rtt": "200ms"}, tls=[{}, LARGE_CHAIN]) as loader:
        samples = [loader.load(cell) for cell in loader.cells]
    costs = [
        round((b.duration_ns - a.duration_ns) / 200e6) for a, b in zip(samples[:4], samples[4:], strict=True)
    ]
    # The document's own origin costs one of each.
    assert costs == [3, 1, 1 + 3, 1 + 1]
    assert [critical_handshakes(from_text(each.waterfall))[1] for each in samples] == costs * 2


@pytest.mark.exhaustive
def test_a_preconnect_takes_a_handshake_off_the_critical_path(tmp_path):
    html = "<link rel=preconnect href=//o1.example><script src=//o0.example/0.js></script>Hello"
    hinted = [entry("www/", response={"content": {"text": html}}), *in_a_row(2)[1:]]
    with loader_for(save(tmp_path / "site.har", hinted), link={"rtt": "200ms"}) as loader:
        sample = loader.load()
    assert sample.duration_ns // 200e6 == 3 + 3 + 1
    assert critical_handshakes(from_text(sample.waterfall)) == (2, 2)


@pytest.mark.exhaustive
def test_a_site_that_chromium_saved_loads_as_long_as_the_site(tmp_path):
    site_ms, stand_ins_ms = site_and_stand_ins(tmp_path, {"rtt": "150ms", "rate": "10Mbit"})
    assert stand_ins_ms == dict.fromkeys(SAVED, pytest.approx(site_ms, rel=0.1))


@pytest.mark.exhaustive
def test_a_resource_that_is_short_missing_or_never_asked_for_fails_the_attempt(tmp_path):
    with loader_for(save(tmp_path / "site.har", in_a_row(2)), link=NEAR) as loader:
        (first,), (last,) = loader.files.glob("*/1.js"), loader.files.glob("*/2.js")
        os.truncate(last, 500)
        assert loader.load().failure == "truncated (resource 2 did not have its 870 bytes)"
        last.unlink()
        assert loader.load().failure == "http_error (Chromium: net::ERR_BLOCKED_BY_ORB)"
        first.write_bytes(b" " * 870)
        assert loader.load().failure == "truncated (the page never asked for 1 of its requests)"


@pytest.mark.exhaustive
def test_an_origin_with_another_suites_chain_fails_the_attempt(tmp_path, monkeypatch):
    def other_key_at_the_last_origin(template, render=server_config.render, **values):
        return render(template, **values).replace("site4433/origin003.test", "site4434/origin003.test")

    monkeypatch.setattr(server_config, "render", other_key_at_the_last_origin)
    with loader_for(
        save(tmp_path / "site.har", in_a_row(2)), link=NEAR, tls=[{}, {"sig": "rsa2048"}]
    ) as loader:
        assert loader.load().failure == "tls_error (Chromium: net::ERR_CERT_AUTHORITY_INVALID)"


@pytest.mark.exhaustive
def test_a_timeout_keeps_the_first_paint_and_a_crash_is_a_failure(tmp_path):
    slow = [entry("www/"), entry("www/large.png", "www/", 100, size=500_000)]
    with loader_for(save(tmp_path / "site.har", slow), link={"rtt": "20ms", "rate": "1Mbit"}) as loader:
        late = loader.load(timeout_ns=2 * NS_PER_S)
        assert late.outcome == "timeout" and late.first_paint_ns and not (late.total_ns or late.waterfall)
        lasting = set(named(os.getpid(), "chromium"))

        def crash():
            os.kill(sorted(set(named(os.getpid(), "chromium")) - lasting)[1], signal.SIGKILL)

        threading.Timer(2, crash).start()
        assert loader.load().failure == "command_error (Chromium crashed)"
        assert loader.load().outcome == "ok" and set(named(os.getpid(), "chromium")) == lasting


@pytest.mark.exhaustive
def test_a_page_at_the_limits_loads(tmp_path):
    images = [entry(f"o{at % 199}/{at}.png", "www/", 100, size=20_000) for at in range(1999)]
    with loader_for(save(tmp_path / "site.har", [entry("www/"), *images]), link=NEAR) as loader:
        sample = loader.load()
    assert sample.failure == "ok" and len(from_text(sample.waterfall)) == 2000 and sample.connections >= 200


@pytest.mark.exhaustive
def test_users_load_a_page_over_both_protocols(tmp_path):
    save(tmp_path / "site.har", in_a_row(1))
    users = {"link": {"rtt": {"p5": "20ms", "p95": "60ms"}}, "protocol": {"tls": "50%", "quic": "50%"}}
    sweep = Sweep(tmp_path, workload={"kind": "page", "har": "site.har"}, users=users, samples=8)
    assert "2 handshakes lie on the critical path" in sweep.run(report=True).stdout
    rows = sweep.valid()
    assert set(rows.outcome) == {"ok"} and 0 < rows.tcp_ms.isna().sum() < len(rows)


@pytest.mark.exhaustive
@pytest.mark.quiet
def test_loads_beside_work_that_takes_their_cores_do_not_count(tmp_path):
    """Root's browser would go ahead of that work. At this tolerance, the controls don't mind it."""
    need_user_namespaces()
    save(tmp_path / "site.har", in_a_row(1))
    sweep = Sweep(
        tmp_path, workload={"kind": "page", "har": "site.har"}, link=NEAR, samples=40, tolerance="20ms"
    )
    with sweep.start(prefix=AS_ORDINARY_USER) as child, contextlib.ExitStack() as hogs:
        next(line for line in child.stderr if line.startswith("measuring"))
        began_s = time.time()
        for _ in os.sched_getaffinity(0):
            hog = subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True)
            hogs.callback(process.stop, hog)
        time.sleep(5)
        hogs.close()
        child.stderr.read()
    from_s = began_s - datetime.fromisoformat(sweep.manifest["parts"][0]["started"]).timestamp()
    crowded = sweep.rows().query(f"{from_s} < started_s < {from_s + 5}")
    assert child.returncode == 0 and len(crowded) > 1 and not crowded.valid.any() and len(sweep.valid()) >= 40
