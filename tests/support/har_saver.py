"""har_saver.py RULES FOLDER: saves the test site as DevTools and Playwright do, and prints its times."""

import json
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

SITE, DEVTOOLS = "https://origin001.test/site.html", "127.0.0.1:9222"
# What "Export HAR" runs.
EXPORT = """async () => {
    const har = await import("./models/har/har.js"), logs = await import("./models/logs/logs.js");
    const progress = new Proxy({}, {get: (_, name) => name === "canceled" ? false : () => false});
    let text = "";
    const stream = {write: async part => text += part, close: async () => {}};
    await har.Writer.Writer.write(stream, logs.NetworkLog.NetworkLog.instance().requests(), {}, progress);
    return text;
}"""


def load_ms(page):
    page.goto(SITE)
    return page.evaluate("(({loadEventStart: a, connectStart: b}) => a - b)(performance.getEntries()[0])")


rules, folder = sys.argv[1], Path(sys.argv[2])
flags = [
    *("--disable-gpu", "--no-proxy-server", "--disable-quic", "--ignore-certificate-errors"),
    *(f"--remote-debugging-port={DEVTOOLS[-4:]}", f"--remote-allow-origins=http://{DEVTOOLS}"),
    f"--host-resolver-rules={rules},MAP * ~NOTFOUND,EXCLUDE 127.0.0.1",
]
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium-headless-shell"), args=flags)
    times_ms = []
    for _ in range(3):
        with browser.new_context() as context:
            times_ms.append(load_ms(context.new_page()))
    with browser.new_context(record_har_path=folder / "playwright.har") as context:
        page, panel = context.new_page(), browser.new_page()
        target = context.new_cdp_session(page).send("Target.getTargetInfo")["targetInfo"]["targetId"]
        panel.goto(
            f"http://{DEVTOOLS}/devtools/inspector.html?ws={DEVTOOLS}/devtools/page/{target}&panel=network"
        )
        panel.wait_for_selector(".network-log-grid", state="attached")
        page.goto(SITE, wait_until="networkidle")
        (folder / "devtools.har").write_text(panel.evaluate(EXPORT))
print(json.dumps(times_ms))
