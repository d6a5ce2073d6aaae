"""All that is kept of a page. It holds numbers and our own words, and no text of the original."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from pqtestbed.model import limits

Kind = Literal["document", "stylesheet", "script", "image", "font", "fetch"]
# What waits for it: the first paint, the rest of its document, or, as with `defer`, only DOMContentLoaded.
Blocks = Literal["paint", "parser", "ready", "nothing"]
_Origin = Annotated[int, Field(ge=1, le=limits.PAGE_ORIGINS)]
_Percent = Annotated[int, Field(ge=0, le=100)]

# Chromium follows no more.
MOST_REDIRECTS = 19
# These can ask for others.
INITIATORS: tuple[Kind, ...] = ("document", "stylesheet", "script", "fetch")


class Resource(NamedTuple):
    """Origins are numbered from 1, as the page first asks them. The page's document is the first resource."""

    kind: Kind
    origin: _Origin
    # With its headers.
    transfer_bytes: Annotated[int, Field(ge=0)]
    # The place of an earlier resource.
    initiator: int | None = None
    blocks: Blocks = "nothing"
    # The origins that redirect to it, in order.
    via: Annotated[tuple[_Origin, ...], Field(max_length=MOST_REDIRECTS)] = ()
    # How much of a document has come when it names this resource.
    named_pct: _Percent = 100
    # Of a document: how much of it comes before anything to paint.
    content_pct: _Percent = 0
    # Of a document: each origin that it connects to ahead of need, and whether without credentials.
    preconnects: tuple[tuple[_Origin, bool], ...] = ()

    @property
    def holds_parser(self) -> bool:
        return self.blocks in ("paint", "parser")


Shape = tuple[Resource, ...]


class Totals(NamedTuple):
    requests: int
    origins: int
    transfer_bytes: int

    @classmethod
    def of(cls, shape: Sequence[Resource]) -> "Totals":
        return cls(
            sum(1 + len(each.via) for each in shape),
            max(
                max(each.origin, *each.via, *(number for number, _ in each.preconnects), 1) for each in shape
            ),
            sum(each.transfer_bytes for each in shape),
        )

    @property
    def excess(self) -> str:
        """The first limit that it is over, if any."""
        most = limits.PAGE_REQUESTS, limits.PAGE_ORIGINS, limits.PAGE_BYTES
        sizes = zip(self, most, ("requests", "origins", "bytes"), strict=True)
        return next(
            (f"the page has {n:,} {noun}, and the limit is {top:,}" for n, top, noun in sizes if n > top), ""
        )


def is_tree(shape: Shape) -> bool:
    return (shape[0].kind, shape[0].initiator) == ("document", None) and all(
        each.initiator is not None and 0 <= each.initiator < at and shape[each.initiator].kind in INITIATORS
        for at, each in enumerate(shape[1:], 1)
    )
