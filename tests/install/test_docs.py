"""The manual's links, and the README's experiments."""

import re

import pytest
from support import ROOT

from pqtestbed.config import load_experiment

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), (path, anchor)


def test_the_readmes_experiments_can_be_read(tmp_path):
    (tmp_path / "site.pem").write_bytes((ROOT / "experiments/typical-chain.pem").read_bytes())
    cells = []
    for name, text in re.findall(r"```yaml\n# (\S+)\n(.*?)```", PAGES[0].read_text(), re.DOTALL):
        (tmp_path / name).write_text(text)
        cells.append(len(load_experiment(tmp_path / name).cells))
    assert cells == [40, 12, 2]
