"""Works out what asked for each of a page's resources, and what waited for it."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from pqtestbed.pages.har import Logged, origin_of
from pqtestbed.pages.markup import Markup, Named
from pqtestbed.pages.shape import INITIATORS, MOST_REDIRECTS, Blocks, Resource, Shape

# A file's times are rounded, and its ends are stamped by another process than its starts.
_SLACK_MS = 3
_FILE_NAME = re.compile(r"[\w.~-]+")


@dataclass(eq=False)
class Retrieval:
    """A request, and those to which it was redirected."""

    hops: list[Logged]
    parent: "Retrieval | None" = None
    named: Named | None = None
    blocks: Blocks = "nothing"
    # Whether its parent is only a guess, from times and names.
    is_guessed: bool = False
    markup: Markup | None = None
    # Those of its hops that crossed the network.
    made: list[Logged] = field(default_factory=list)

    @property
    def first(self) -> Logged:
        return self.hops[0]

    @property
    def last(self) -> Logged:
        return self.hops[-1]

    def may_be_in_frame(self, referer: str) -> bool:
        """A stylesheet is the referer of what it uses, and otherwise that is the frame's document."""
        own = self.last.referer if self.last.kind == "script" else self.last.url
        return not (own and referer) or origin_of(own) == origin_of(referer)

    @functools.cached_property
    def file_names(self) -> set[str]:
        return set(_FILE_NAME.findall(self.last.text))


def retrievals_of(entries: Sequence[Logged]) -> list[Retrieval]:
    retrievals, waiting = list[Retrieval](), dict[str, list[Retrieval]]()
    for entry in entries:
        if waiting.get(entry.url):
            (retrieval := waiting[entry.url].pop(0)).hops.append(entry)
        else:
            retrievals.append(retrieval := Retrieval([entry]))
        if not entry.absence:
            retrieval.made.append(entry)
        if entry.redirect and len(retrieval.hops) <= MOST_REDIRECTS:
            waiting.setdefault(entry.redirect, []).append(retrieval)
    return retrievals


def link(retrievals: Sequence[Retrieval]) -> None:
    """Give each its parent, and what it blocks. The first is the page's document."""
    urls = {retrieval.first.url for retrieval in retrievals[1:]}
    by_url: dict[str, Retrieval] = {}
    documents: list[Retrieval] = []
    for at, retrieval in enumerate(retrievals):
        if at:
            retrieval.parent = _stated(retrieval, by_url, documents)
            retrieval.is_guessed = retrieval.parent is None
            retrieval.parent = retrieval.parent or _guessed(retrieval, retrievals[:at])
            retrieval.blocks = _blocks(retrieval, retrieval.parent)
        # Firefox lists a stylesheet a second time, as cached.
        by_url |= {
            hop.url: retrieval
            for hop in retrieval.hops
            if hop.url and (retrieval.made or hop.url not in by_url)
        }
        if retrieval.last.kind == "document" and retrieval.last.text:
            markup = Markup(retrieval.last.url, retrieval.last.text)
            # A body that names none of them has been cut or replaced, and tells nothing.
            if urls & markup.named.keys():
                retrieval.markup = markup
                documents.append(retrieval)


def shape_of(retrievals: Sequence[Retrieval]) -> Shape:
    """Of linked ones. What an absent one asked for goes to the one that asked for it."""
    places = {
        retrieval: at for at, retrieval in enumerate(retrieval for retrieval in retrievals if retrieval.made)
    }
    names = dict.fromkeys(origin_of(hop.url) for retrieval in places for hop in retrieval.made)
    origins = {name: number for number, name in enumerate(names, 1)}
    shape = []
    for retrieval in places:
        parent = retrieval.parent
        while parent and not (parent in places and parent.last.kind in INITIATORS):
            parent = parent.parent
        *via, origin = (origins[origin_of(hop.url)] for hop in retrieval.made)
        resource = Resource(
            retrieval.last.kind,
            origin,
            retrieval.made[-1].transfer_bytes,
            places[parent] if parent else None,
            retrieval.blocks,
            tuple(via),
        )
        if retrieval.named:
            resource = resource._replace(named_pct=retrieval.named.at_pct)
        elif (
            parent
            and parent.last.kind == "document"
            and retrieval.first.start_ms < parent.last.end_ms - _SLACK_MS
        ):
            resource = resource._replace(named_pct=0)
        if markup := retrieval.markup:
            hinted = ((origins.get(origin_of(url)), is_anonymous) for url, is_anonymous in markup.preconnects)
            preconnects = {(number, is_anonymous): None for number, is_anonymous in hinted if number}
            resource = resource._replace(content_pct=markup.content_pct or 0, preconnects=tuple(preconnects))
        shape.append(resource)
    return tuple(shape)


def _stated(
    retrieval: Retrieval, by_url: dict[str, Retrieval], documents: Sequence[Retrieval]
) -> Retrieval | None:
    entry = retrieval.first
    parent, referer = by_url.get(entry.initiator), by_url.get(entry.referer)
    if parent and not parent.markup:
        return parent
    # Chrome also gives the document for what an inline script asks for, and for any script's images.
    for document in [parent] if parent else reversed(documents):
        if document.markup and (named := document.markup.named.get(entry.url)):
            retrieval.named = named
            return document
    return referer if referer and referer.last.kind == "stylesheet" else None


def _guessed(retrieval: Retrieval, earlier: Sequence[Retrieval]) -> Retrieval:
    """Of those that had ended when it began: the last to name its file, or else the last that could ask."""
    entry, name = retrieval.first, retrieval.first.url.partition("?")[0].rpartition("/")[2]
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
        and each.may_be_in_frame(entry.referer)
        and (
            each.last.kind in ("document", "script")
            or (each.last.kind, retrieval.last.kind) == ("stylesheet", "font")
        )
    ]
    return max(naming or able or earlier[:1], key=lambda each: each.last.end_ms)


def _blocks(retrieval: Retrieval, parent: Retrieval) -> Blocks:
    entry, kind = retrieval.first, retrieval.last.kind
    if kind not in ("script", "stylesheet"):
        return "nothing"
    own = entry.stated_blocks or (retrieval.named.blocks if retrieval.named else entry.likely_blocks)
    if parent.last.kind == "document":
        is_parsed = not (parent.markup or entry.is_by_script)
        return (own or "paint") if is_parsed or retrieval.named else entry.stated_blocks or "nothing"
    # An @import holds up what its sheet does, and so does what a script writes into the document.
    is_imported = parent.last.kind == kind == "stylesheet"
    is_written = (
        parent.last.kind == "script" and (entry.stated_blocks or (kind == "script" and own)) == "paint"
    )
    return parent.blocks if (is_imported or is_written) and parent.blocks != "ready" else "nothing"
