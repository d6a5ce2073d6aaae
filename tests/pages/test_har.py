"""From HAR files, as browsers save them, to shapes."""

import base64
import copy
import gzip
import json
import random
from pathlib import Path

import pytest
from support import ROOT
from support.pages import EPOCH, at_once, entry, in_a_row, save, whole

from pqtestbed import config
from pqtestbed.config.portable import portable_files
from pqtestbed.errors import InputError
from pqtestbed.model import limits
from pqtestbed.pages.reading import read_page
from pqtestbed.pages.shape import Resource, is_tree
from pqtestbed.pages.stand_in import StandIn

SAVED = Path(__file__).with_name("saved")
TYPICAL = ROOT / "experiments/typical-page.har"


@pytest.fixture
def read(tmp_path):
    names = (tmp_path / f"{number}.har" for number in range(10_000))
    return lambda entries, **log: read_page(save(next(names), entries, **log))


def plain(entries):
    """Without what only Chrome saves."""
    mimes = {"document": "text/html", "stylesheet": "text/css", "script": "application/javascript"}
    mimes |= {"image": "image/png", "font": "font/woff2", "fetch": "application/json"}
    found = copy.deepcopy(entries)
    for each in found:
        each.pop("_initiator", None)
        response = each["response"]
        response["content"]["mimeType"] = mimes[each.pop("_resourceType")]
        response |= {"bodySize": response.pop("_transferSize") - 100, "headersSize": 100}
    return found


def document(html):
    return entry("www/", response={"content": {"text": html}})


def test_chromes_initiators_sizes_and_priorities_are_taken(read):
    stack = {"callFrames": [{"url": ""}], "parent": {"callFrames": [{"url": whole("cdn/app.js")}]}}
    page = read(
        [
            entry("www/", size=9000),
            entry("cdn/a.css", "www/", 60, _priority="VeryHigh"),
            entry("cdn/print.css", "www/", 60, _priority="VeryLow"),
            entry("cdn/app.js", "www/", 60, _priority="Medium"),
            entry("fonts/a.woff2", "cdn/a.css", 200),
            entry("tags/t.js", None, 300, _priority="Low", _initiator={"type": "script", "stack": stack}),
            entry("tags/w.js", "cdn/app.js", 300, _priority="High"),
        ]
    )
    assert page.shape == (
        Resource("document", 1, 9000),
        Resource("stylesheet", 2, 1000, 0, "paint"),
        Resource("stylesheet", 2, 1000, 0),
        Resource("script", 2, 1000, 0, "parser"),
        Resource("font", 3, 1000, 1),
        Resource("script", 4, 1000, 3),
        Resource("script", 4, 1000, 3, "parser"),
    )
    assert page.account == "kept 7 requests (1 blocking paint) to 4 origins, 15 kB"


@pytest.mark.parametrize("entries", [in_a_row(3), at_once(3)])
def test_without_initiators_the_times_give_the_same_shape_and_the_line_says_so(read, entries):
    assert read(plain(entries)).shape == read(entries).shape
    assert read(plain(entries)).account.endswith("guessed the initiator of 3 from times and names")


def test_a_body_that_names_a_file_outweighs_the_times(read):
    entries = [*at_once(2), entry("cdn/late.js", None, 400)]
    entries[2]["time"] = 200
    assert read(plain(entries)).shape[3].initiator == 2
    entries[1]["response"]["content"] |= {
        "text": base64.b64encode(b"get('/late.js')").decode(),
        "encoding": "base64",
    }
    assert read(plain(entries)).shape[3].initiator == 1


def test_a_handshake_that_is_counted_twice_does_not_hide_an_initiator(read):
    entries = plain(in_a_row(2))
    entries[1] |= {"time": 130, "timings": {"connect": 60, "ssl": 40, "wait": 30, "dns": -1}}
    assert read(entries).shape[2].initiator == 1


def test_the_markup_says_what_blocks_and_where_it_stands(read):
    html = (
        "<![x]><base href=//cdn.example><link rel=preconnect href=//api.example crossorigin><title>t</title>"
        "<link rel=preconnect href=//unused.example><link rel=stylesheet href=a.css#x>"
        "<link rel=stylesheet media=print href=p.css><script src=head.js></script>"
        "<script async src=a.js></script>"
        "<link rel=preload href=end.js><script type=module src=m.js></script>"
        f"<body>{' ' * 400}Hello<img srcset='s.png 1x, l.png 2x'>{' ' * 200}<script src=end.js></script>"
    )
    names = "a.css", "p.css", "head.js", "a.js", "end.js", "m.js", "l.png"
    entries = [document(html), *(entry(f"cdn/{name}", "www/", 60, _priority="High") for name in names)]
    # Chrome names the document for an image that a script has made.
    entries[4]["time"] = 100
    first, *shape = read([*entries, entry("api/made.png", "www/", 200)]).shape
    assert [each.blocks for each in shape[:6]] == ["paint", "nothing", "paint", "nothing", "parser", "ready"]
    assert shape[4].named_pct < 35 and 70 < first.content_pct <= shape[6].named_pct < 80
    assert first.preconnects == ((3, True),) and shape[7].initiator == 4


def test_an_empty_shell_paints_only_after_its_deferred_script(read):
    html = "<script defer src=/app.js></script><body><noscript>Enable it</noscript><div id=root></div>"
    assert read([document(html), entry("www/app.js", None, 60)]).shape[1].blocks == "paint"


def test_redirects_are_followed_and_what_made_no_request_is_counted(read):
    def moved(url, to, start_ms, status=302, size=200):
        return entry(
            url, "www/" if start_ms > 99 else None, start_ms, 5, size, {"status": status, "redirectURL": to}
        )

    pages = [
        {"id": "one", "startedDateTime": EPOCH.isoformat(), "pageTimings": {"onLoad": 900}},
        {"id": "two", "startedDateTime": EPOCH.isoformat(), "pageTimings": {"onLoad": -1}},
    ]
    entries = [
        moved("http://apex.example/", "https://apex.example/", 0, 307, size=0),
        moved("apex/", whole("www/"), 10, 301),
        entry("www/", None, 20),
        entry("www/cached.js", "www/", 100, size=0, _fromCache="memory"),
        entry("cdn/from-cached.png", "www/cached.js", 110),
        moved("ads/go.png", "/next.png", 120),
        entry("ads/next.png", "www/", 130),
        entry("ads/blocked.js", "www/", 140, size=0, response={"status": 0, "_error": "net::ERR_BLOCKED"}),
        entry("data:image/png;base64,AAAA", "www/", 150, size=0),
        entry("wss://www.example/live", "www/", 160, response={"status": 101}),
        entry("www/same.css", "www/", 170, size=150, response={"status": 304}),
        entry("http://www.example/gone.png", "www/", 180, response={"status": 404}),
        entry("www/poll", "www/", 5000),
    ]
    later = [entry("other/", None, 9000, pageref="two")]
    page = read([*later, *(each | {"pageref": "one"} for each in entries)], pages=pages)
    assert [(each.kind, each.via, each.origin, each.initiator) for each in page.shape] == [
        ("document", (1,), 2, None),
        ("image", (), 3, 0),
        ("image", (4,), 4, 0),
        ("stylesheet", (), 2, 0),
        ("image", (), 2, 0),
    ]
    assert page.account == (
        "kept 7 requests (1 blocking paint) to 4 origins, 4 kB; left out 2 from a cache, 1 failed, "
        "1 local (data:, blob:), 1 on a WebSocket, 1 outside its load, 1 of other pages; "
        "serving 1 of plain HTTP over TLS"
    )


def test_firefoxs_own_file_is_read_with_its_bodies_and_without(read):
    log = json.loads((SAVED / "firefox.har").read_text())["log"]
    page = read(**log)
    assert page.account.startswith(
        "kept 25 requests (3 blocking paint) to 5 origins, 576 kB; left out 2 from a cache"
    )
    for each in log["entries"]:
        each["response"]["content"].pop("text", None)
    assert [each.blocks == "paint" for each in read(**log).shape] == [
        each.blocks == "paint" for each in page.shape
    ]
    with pytest.raises(InputError, match="disable the cache"):
        read_page(SAVED / "firefox-again.har")


def test_safari_marks_its_caches(read):
    entries = plain(at_once(3))
    entries[2]["response"]["bodySize"] = 0
    entries[3]["_fetchType"] = "Disk Cache"
    assert read(entries).account.startswith(
        "kept 2 requests (1 blocking paint) to 2 origins, 2 kB; left out 2 from a cache"
    )


def test_a_size_that_was_not_saved_is_the_contents_and_the_line_says_so(read):
    page = read([entry("www/", size=7000, response={"_transferSize": -1, "bodySize": -1})])
    assert page.shape[0].transfer_bytes == 7000 and "took the uncompressed size of 1" in page.account


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_again_is_the_same_page(tmp_path, encoding):
    saved = json.loads(TYPICAL.read_text())
    saved["log"]["comment"] = "café \x7f"
    saved["log"]["entries"].append(saved["log"]["entries"].pop(0))
    text = json.dumps(saved, indent="\t", ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "again.har").write_bytes(text.encode(encoding))
    assert read_page(tmp_path / "again.har") == read_page(TYPICAL)


def _log(entries):
    return json.dumps({"log": {"entries": entries}}, indent=1).encode()


REFUSED = {
    "cut": (_log(at_once(2))[:-40], r":\d\d: is not a whole HAR file, which is JSON: it ends too soon"),
    "zipped": (gzip.compress(_log(at_once(2)), mtime=0), ":1: is not a whole HAR file"),
    "other JSON": (b"[1]", ":1: is not a HAR file, since it has no `log`"),
    "deep": (b"[" * 100_000, ":1: is not a HAR file"),
    "empty": (_log([]), "no page's document was loaded"),
    "cached": (_log([entry("www/", size=0), entry("www/frame.html", "www/", 99)]), "disable the cache"),
    "entry": (
        _log([entry("www/"), entry("www/x", time="SECRET")]),
        r":2\d: damaged: entry 2: time: input should be a",
    ),
    "requests": (_log([entry("www/")] * 2001), "has 2,001 requests, and the limit is 2,000"),
    "origins": (_log(at_once(200)), "has 201 origins, and the limit is 200"),
    "bytes": (_log([entry("www/", size=10**9)]), "has 1,000,000,000 bytes, and the limit is 400,000,000"),
    "entries": (_log([0] * 20_001), "has 20,001 requests, and the limit is 20,000 in a file"),
    "a loop": (b'{"pqtestbed_page": [["document", 1, 9], ["script", 1, 9, 1]]}', "not a page's shape"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_file_is_refused_with_its_line_and_none_of_its_text(tmp_path, case):
    content, cause = REFUSED[case]
    (tmp_path / "site.har").write_bytes(content)
    (tmp_path / "e.yaml").write_text("samples: 3\nworkload: {kind: page, har: site.har}\n")
    with pytest.raises(InputError, match=rf"e\.yaml:2: har: \S*site\.har.*{cause}") as refusal:
        config.load_experiment(tmp_path / "e.yaml")
    assert "SECRET" not in str(refusal.value)


def test_a_file_over_the_limit_is_not_read(tmp_path, monkeypatch):
    with (tmp_path / "huge.har").open("wb") as file:
        file.truncate(limits.HAR_BYTES + 1)
    monkeypatch.delattr(Path, "open")
    with pytest.raises(InputError, match="the limit is 400,000,000; save one load alone"):
        read_page(tmp_path / "huge.har")


@pytest.mark.parametrize("seed", range(3))
def test_any_damage_gives_a_refusal_or_a_page_that_can_be_served(read, tmp_path, seed):
    rng, odd = (
        random.Random(seed),
        [None, -1, 0, 1e300, "", "x", "http://[", "\ud800", [], [0], {}, {"url": 1}],
    )
    whole_page, served = json.loads(TYPICAL.read_text())["log"]["entries"], 0
    for _ in range(40):
        entries = copy.deepcopy(whole_page[:1] + rng.sample(whole_page, 12))
        for _ in range(3):
            holder = rng.choice(entries)
            while (
                isinstance(holder[key := rng.choice([*holder])], dict) and holder[key] and rng.random() < 0.7
            ):
                holder = holder[key]
            holder[key] = copy.deepcopy(rng.choice([*odd, whole_page[rng.randrange(20)]["request"]["url"]]))
        try:
            shape = read(entries).shape
        except InputError:
            continue
        StandIn(shape, "any").write(tmp_path)
        served += 1
        assert is_tree(shape)
    assert served


def test_the_stand_in_has_the_files_sizes(tmp_path):
    shape = read_page(TYPICAL).shape
    StandIn(shape, "page").write(tmp_path)
    sizes = {int(path.stem): path.stat().st_size for path in (tmp_path / "page").iterdir()}
    assert {each.transfer_bytes - sizes[at] for at, each in enumerate(shape)} == {130}


def test_the_runs_copy_is_the_same_cell(tmp_path):
    first = config.load_experiment("page")
    for name, file in portable_files(first).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(file.content)
    again = config.load_experiment(tmp_path / "experiment.yaml")
    assert [cell.id for cell in again.cells] == [cell.id for cell in first.cells]
    assert "example" not in (tmp_path / "files/typical-page.har").read_text()


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"workload": "page"}, "a page needs its file"),
        ({"workload": {"har": TYPICAL.name}}, "set kind to page"),
        ({"client": "browser"}, "only the real browser loads a page"),
        ({"tls": {"resume": True}}, "first visit, and a page needs Chromium"),
        ({"workload": "fetch", "metric": "first_paint"}, "only `workload: page` has a first paint"),
        ({"link": {"rate": "50Mbit", "cross": "download", "queue": 100}}, "from the page's browser"),
        ({"share": TYPICAL.name}, "a HAR file holds cookies"),
    ],
)
def test_what_a_page_cannot_do_is_refused(monkeypatch, more, cause):
    monkeypatch.chdir(TYPICAL.parent)
    with pytest.raises(InputError, match=cause):
        config.load_experiment({"workload": {"kind": "page", "har": TYPICAL.name}} | more)
