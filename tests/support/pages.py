"""HAR files to order, a page on one lane, and a real site for Chromium to save."""

import contextlib
import json
import statistics
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pqtestbed import config
from pqtestbed.model import Link
from pqtestbed.netns.lanes import origin_address
from pqtestbed.pages.reading import read_page
from pqtestbed.pages.stand_in import origin_name
from pqtestbed.sweep import plan, testbed
from pqtestbed.sweep.connector import Connector
from pqtestbed.sweep.host import Host
from pqtestbed.sweep.plan.lanes import LanePlan
from pqtestbed.system import process
from support.traffic import BACKEND

EPOCH = datetime(2026, 1, 1, tzinfo=UTC)
_KINDS = {
    "": "document",
    "html": "document",
    "css": "stylesheet",
    "js": "script",
    "png": "image",
    "woff2": "font",
}
# With an intermediate and SCTs, it outgrows the first window.
LARGE_CHAIN = {"name": "large", "sig": "mldsa44 > mldsa44 > mldsa44", "scts": 2}


def entry(url, by=None, start_ms=0, time_ms=50, size=1000, response=(), **more):
    """As Chrome saves it. A URL without a scheme is of a host under .example."""
    kind = _KINDS.get(Path(url.partition("?")[0].partition("/")[2]).suffix[1:], "fetch")
    found = {
        "startedDateTime": (EPOCH + timedelta(milliseconds=start_ms)).isoformat(),
        "time": time_ms,
        "request": {"method": "GET", "url": whole(url), "headers": []},
        "response": {"status": 200, "content": {"size": size}, "_transferSize": size, **dict(response)},
        "_resourceType": kind,
    }
    return found | ({"_initiator": {"type": "parser", "url": whole(by)}} if by else {}) | more


def whole(url):
    return url if ":" in url[:20] else "https://{}.example/{}".format(*url.split("/", 1))


def save(path, entries, **log):
    path.write_text(json.dumps({"log": {"version": "1.2", "entries": entries, **log}}, indent=1))
    return path


def in_a_row(count):
    """The document's origin, and so many more."""
    urls = ["www/", *(f"o{number}/{number}.js" for number in range(count))]
    return [entry(url, at and urls[at - 1], 100 * at) for at, url in enumerate(urls)]


def at_once(count):
    return [entry("www/"), *(entry(f"o{number}/{number}.js", "www/", 100) for number in range(count))]


class Loader:
    def __init__(self, bed, cells):
        self.testbed, self.cells, self.connector = bed, cells, Connector.for_plan(bed)
        self.files = self.connector.server.log.with_name("pages")

    def load(self, cell=None, **changes):
        cell = cell or self.cells[0]
        ready = self.connector.live(cell, self.connector.lanes(cell.id))
        ready.cell = replace(cell, **changes)
        return self.testbed.setup.loop.once(ready).sample

    def median_ms(self, cell, loads=3):
        samples = [self.load(cell) for _ in range(loads)]
        assert all(each.outcome == "ok" for each in samples), [each.failure for each in samples]
        return statistics.median(each.duration_ns for each in samples) / 1e6

    def save_site(self, files, folder):
        """Serve these at the first cell's origins. Gives their load times, and leaves the HAR files."""
        for name, content in files.items():
            (self.files / name).write_bytes(content)
        cell = self.cells[0]
        address, port = (
            self.testbed.lanes[cell.id][0].server_address,
            self.connector.server.endpoint(cell).port,
        )
        numbers = range(1, cell.workload.har.origins + 1)
        rules = ",".join(f"MAP {origin_name(n)} {origin_address(address, n)}:{port}" for n in numbers)
        argv = [sys.executable, Path(__file__).with_name("har_saver.py"), rules, folder]
        return json.loads(process.run(self.testbed.network.client.wrap(argv), doing="save a HAR file"))


@contextlib.contextmanager
def loader_for(har, backend=BACKEND, **experiment):
    """Each cell of that experiment gets a lane."""
    files = [str(each) for each in har] if isinstance(har, list) else str(har)
    cells = config.load_experiment({"workload": {"kind": "page", "har": files}, **experiment}).cells
    lanes = {cell.id: LanePlan(cell.link, cell.tcp, exclusive=True) for cell in cells}
    lanes["control"] = LanePlan(Link(ip=cells[0].link.ip), cells[0].tcp)
    with (
        testbed.open_setup(Host(), cells, [], backend, 0) as setup,
        testbed.Testbed(setup, plan.TestbedPlan(cells, lanes)) as bed,
    ):
        yield Loader(bed, cells)


def _site():
    first, static, fonts, images, tags = (f"//{origin_name(number)}" for number in range(1, 6))
    photos = "".join(f'<p><img src="{images}/photo{n}.gif" width=300 height=200>' for n in range(8))
    texts = {
        "site.html": (
            f"""<!doctype html><title>A shop</title><link rel=stylesheet href="{static}/site.css">
            <script src="{static}/vendor.js"></script><script async src="{tags}/tags.js"></script>
            <script defer src="app.js"></script></head><body><h1>Shoes</h1>{photos}
            <img src="{first}/to?{images}/moved.gif"><iframe src="{tags}/frame.html"></iframe>
            <script src="{static}/last.js"></script>""",
            30_000,
        ),
        "site.css": (
            f"""@import "theme.css"; @font-face {{font-family: own; src: url({fonts}/own.woff2)}}
            h1 {{font-family: own; background: url({static}/pattern.gif)}}""",
            20_000,
        ),
        "theme.css": ("p {margin: 0}", 8000),
        "vendor.js": ("", 70_000),
        "app.js": ("fetch('cart.txt').then(r => r.text())", 40_000),
        "last.js": ("", 5000),
        "tags.js": (
            f"const s = document.createElement('script'); s.src = '{fonts}/more.js'; document.head.append(s)",
            30_000,
        ),
        "more.js": (f"(window.pixel = new Image()).src = '{first}/pixel.gif'", 15_000),
        "frame.html": (f'<img src="{images}/banner.gif">', 3000),
        "cart.txt": ("", 2000),
        "own.woff2": ("", 25_000),
    }
    sizes = {"moved": 9000, "pattern": 6000, "pixel": 100, "banner": 20_000} | {
        f"photo{n}": 8000 * (n + 1) for n in range(8)
    }
    pixel = b"GIF89a\1\0\1\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"
    return {name: text.encode().ljust(size) for name, (text, size) in texts.items()} | {
        f"{name}.gif": pixel.ljust(size, b"\0") for name, size in sizes.items()
    }


SITE = _site()
SAVED = "devtools", "playwright", "devtools without bodies", "playwright without bodies"


def site_and_stand_ins(folder, link, loads=3):
    """The load times of a real site, and by who saved it, of its stand-in on the same link."""
    with loader_for(save(folder / "origins.har", at_once(4)), link=link) as loader:
        site_ms = statistics.median(loader.save_site(SITE, folder))
    for saver in ("devtools", "playwright"):
        log = json.loads((folder / f"{saver}.har").read_text())["log"]
        for each in log["entries"]:
            each["response"]["content"].pop("text", None)
        save(folder / f"{saver} without bodies.har", **log)
    files = {name: folder / f"{name}.har" for name in SAVED}
    with loader_for(list(files.values()), link=link) as loader:
        # Files of the same shape are one cell.
        times_ms = {read_page(Path(c.workload.har)).shape: loader.median_ms(c, loads) for c in loader.cells}
    return site_ms, {name: times_ms[read_page(file).shape] for name, file in files.items()}
