"""Works out what asked for each of a page's resources, and what waited for it."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from pqtestbed.pages.har import Entry, origin_of
from pqtestbed.pages.markup import Markup, Named
from pqtestbed.pages.shape import INITIATORS, MOST_REDIRECTS, Blocks, Resource, Shape

# A file's times are rounded, and its ends are stamped by another process than its starts.
_SLACK_MS = 3
_FILE_NAME = re.compile(r"[\w.~-]+")


@dataclass(eq=False)
class Chain:
    """A request, and those to which it was redirected."""

    hops: list[Entry]
    parent: "Chain | None" = None
    named: Named | None = None
    blocks: Blocks = "nothing"
    # Whether its parent is only a guess, from times and names.
    is_guessed: bool = False
    markup: Markup | None = None
    # Those of its hops that crossed the network.
    made: list[Entry] = field(default_factory=list)

    @property
    def first(self) -> Entry:
        return self.hops[0]

    @property
    def last(self) -> Entry:
        return self.hops[-1]

    @functools.cached_property
    def file_names(self) -> set[str]:
        return set(_FILE_NAME.findall(self.last.text))


def chains_of(entries: Sequence[Entry]) -> list[Chain]:
    chains, waiting = list[Chain](), dict[str, list[Chain]]()
    for entry in entries:
        if waiting.get(entry.url):
            (chain := waiting[entry.url].pop(0)).hops.append(entry)
        else:
            chains.append(chain := Chain([entry]))
        if not entry.absence:
            chain.made.append(entry)
        if entry.redirect and len(chain.hops) <= MOST_REDIRECTS:
            waiting.setdefault(entry.redirect, []).append(chain)
    return chains


def link(chains: Sequence[Chain]) -> None:
    """Give each its parent, and what it blocks. The first is the page's document."""
    urls = {chain.first.url for chain in chains[1:]}
    by_url: dict[str, Chain] = {}
    documents: list[Chain] = []
    for at, chain in enumerate(chains):
        if at:
            chain.parent = _stated(chain, by_url, documents)
            chain.is_guessed = chain.parent is None
            chain.parent = chain.parent or _guessed(chain, chains[:at])
            chain.blocks = _blocks(chain, chain.parent)
        by_url |= {hop.url: chain for hop in chain.hops if hop.url}
        if chain.last.kind == "document" and chain.last.text:
            markup = Markup(chain.last.url, chain.last.text)
            # A body that names none of them has been cut or replaced, and tells nothing.
            if urls & markup.named.keys():
                chain.markup = markup
                documents.append(chain)


def shape_of(chains: Sequence[Chain]) -> Shape:
    """Of linked ones. What an absent one asked for goes to the one that asked for it."""
    places = {chain: at for at, chain in enumerate(chain for chain in chains if chain.made)}
    names = dict.fromkeys(origin_of(hop.url) for chain in places for hop in chain.made)
    origins = {name: number for number, name in enumerate(names, 1)}
    shape = []
    for chain in places:
        parent = chain.parent
        while parent and not (parent in places and parent.last.kind in INITIATORS):
            parent = parent.parent
        *via, origin = (origins[origin_of(hop.url)] for hop in chain.made)
        resource = Resource(
            chain.last.kind,
            origin,
            chain.made[-1].transfer_bytes,
            places[parent] if parent else None,
            chain.blocks,
            tuple(via),
        )
        if chain.named:
            resource = resource._replace(named_pct=chain.named.at_pct)
        elif (
            parent
            and parent.last.kind == "document"
            and chain.first.start_ms < parent.last.end_ms - _SLACK_MS
        ):
            resource = resource._replace(named_pct=0)
        if markup := chain.markup:
            hinted = ((origins.get(origin_of(url)), is_anonymous) for url, is_anonymous in markup.preconnects)
            preconnects = {(number, is_anonymous): None for number, is_anonymous in hinted if number}
            resource = resource._replace(content_pct=markup.content_pct or 0, preconnects=tuple(preconnects))
        shape.append(resource)
    return tuple(shape)


def _stated(chain: Chain, by_url: dict[str, Chain], documents: Sequence[Chain]) -> Chain | None:
    entry = chain.first
    parent, referer = by_url.get(entry.initiator), by_url.get(entry.referer)
    if parent and not parent.markup:
        return parent
    # Chrome also gives the document for what an inline script asks for, and for any script's images.
    for document in [parent] if parent else reversed(documents):
        if document.markup and (named := document.markup.named.get(entry.url)):
            chain.named = named
            return document
    return referer if referer and referer.last.kind == "stylesheet" else None


def _guessed(chain: Chain, earlier: Sequence[Chain]) -> Chain:
    """Of those that had ended when it began: the last to name its file, or else the last that could ask."""
    entry, name = chain.first, chain.first.url.partition("?")[0].rpartition("/")[2]
    ended = [
        each
        for each in earlier
        if each.last.kind in INITIATORS and each.last.end_ms <= entry.start_ms + _SLACK_MS
    ]
    naming = [each for each in ended if "." in name and name in each.file_names]
    # Those that began with it can't have asked for it, however quickly they came.
    able = [
        each
        for each in ended
        if each.first.start_ms < entry.start_ms - _SLACK_MS
        and (
            each.last.kind in ("document", "script")
            or (each.last.kind, chain.last.kind) == ("stylesheet", "font")
        )
    ]
    return max(naming or able or earlier[:1], key=lambda each: each.last.end_ms)


def _blocks(chain: Chain, parent: Chain) -> Blocks:
    entry, kind = chain.first, chain.last.kind
    if kind not in ("script", "stylesheet"):
        return "nothing"
    own = entry.stated_blocks or (chain.named.blocks if chain.named else entry.likely_blocks)
    if parent.last.kind == "document":
        is_parsed = not (parent.markup or entry.is_by_script)
        return (own or "paint") if is_parsed or chain.named else entry.stated_blocks or "nothing"
    # An @import holds up what its sheet does, and so does what a script writes into the document.
    is_imported = parent.last.kind == kind == "stylesheet"
    is_written = (
        parent.last.kind == "script" and (entry.stated_blocks or (kind == "script" and own)) == "paint"
    )
    return parent.blocks if (is_imported or is_written) and parent.blocks != "ready" else "nothing"
