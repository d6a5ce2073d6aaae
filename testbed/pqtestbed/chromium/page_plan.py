"""What the pilot is told of a page, in a file."""

from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from pqtestbed.model.user_files import PageFile
from pqtestbed.pages.shape import Shape
from pqtestbed.pages.stand_in import stand_in_for


class PagePlan(NamedTuple):
    shape: Shape
    # For each resource: the URLs of its hops, and its body's size.
    urls: list[list[str]]
    body_bytes: list[int]
    # Of the usual server's key, and then of each origin's.
    pins: list[str]


_PLAN = TypeAdapter(PagePlan)


def write_plan(page: PageFile, pins: list[str], folder: Path) -> Path:
    stand_in, path = stand_in_for(page), folder / "page.json"
    places = range(len(stand_in.shape))
    plan = PagePlan(
        stand_in.shape, list(map(stand_in.urls, places)), list(map(stand_in.body_bytes, places)), pins
    )
    path.write_bytes(_PLAN.dump_json(plan))
    return path


def read_plan(path: Path) -> PagePlan:
    return _PLAN.validate_json(path.read_bytes())
