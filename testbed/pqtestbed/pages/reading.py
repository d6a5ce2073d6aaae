"""From a HAR file, or a run's copy of its shape, to that shape. No message quotes the file."""

import functools
import itertools
import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from pqtestbed.errors import InputError
from pqtestbed.model import group_by, limits
from pqtestbed.model.user_files import PageFile, UserFile, short_digest
from pqtestbed.pages import har, initiators
from pqtestbed.pages.initiators import Retrieval
from pqtestbed.pages.shape import Shape, Totals, is_tree
from pqtestbed.system.textfile import decoded

_OUR_KEY = "pqtestbed_page"
_SHAPE = TypeAdapter[Shape](Annotated[Shape, Field(min_length=1)])
_HOW = "in the Network panel, disable the cache, reload the page, and save all as HAR"
_ABSENCES = {
    "cached": "from a cache",
    "failed": "failed",
    "WebSocket": "on a WebSocket",
    "local": "local (data:, blob:)",
}


class Read(NamedTuple):
    shape: Shape
    # In a line: what was kept, left out and assumed.
    account: str

    def written_anew(self) -> bytes:
        rows = ",\n".join(json.dumps(each._asdict()) for each in self.shape)
        return f'{{"{_OUR_KEY}": [\n{rows}\n]}}\n'.encode()

    def as_value(self, file: UserFile) -> PageFile:
        return PageFile(
            file.name, short_digest(self.written_anew()), file.path, **Totals.of(self.shape)._asdict()
        )


def read_page(path: Path) -> Read:
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if status.st_size > limits.HAR_BYTES:
        raise InputError(
            f"{path}:1: has {status.st_size:,} bytes, and the limit is {limits.HAR_BYTES:,}; "
            "save one load alone"
        )
    return _read_once(path, status.st_size, status.st_ctime_ns)


def shape_of(page: PageFile) -> Shape:
    read = read_page(Path(page))
    if read.as_value(page) != page:
        raise InputError(f"{page}: has changed since the experiment was read; run again")
    return read.shape


@functools.lru_cache(maxsize=64)
def _read_once(path: Path, *_version: int) -> Read:
    text = decoded(path, limits.HAR_BYTES)
    try:
        saved = json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        is_cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        cause = "it ends too soon" if is_cut else error.msg.removesuffix(" at")
        raise InputError(f"{path}:{error.lineno}: is not a whole HAR file, which is JSON: {cause}") from None
    except (RecursionError, ValueError):
        saved = None
    if isinstance(saved, dict) and _OUR_KEY in saved:
        return _read_shape(path, saved[_OUR_KEY])
    if not isinstance(saved, dict) or not isinstance(saved.get("log"), dict):
        raise InputError(f"{path}:1: is not a HAR file, since it has no `log`; {_HOW}")
    if isinstance(entries := saved["log"].get("entries"), list) and len(entries) > limits.HAR_ENTRIES:
        raise InputError(
            f"{path}:1: has {len(entries):,} requests, and the limit is {limits.HAR_ENTRIES:,} in a file "
            f"and {limits.PAGE_REQUESTS:,} in a page"
        )
    try:
        log = har.Log.model_validate(saved["log"])
    except ValidationError as error:
        raise _damaged(path, text, error) from None
    return _read_log(path, log)


def _damaged(path: Path, text: str, error: ValidationError) -> InputError:
    first = error.errors(include_input=False)[0]
    place, line = [str(each) for each in first["loc"]], 1
    if first["loc"][:1] == ("entries",) and place[1:]:
        number = int(place[1])
        found = next(itertools.islice(re.finditer(r'"request"\s*:', text), number, None), None)
        line += text.count("\n", 0, found.start()) if found else 0
        place[:2] = [f"entry {number + 1:,}"]
    cause = "should be a mapping" if first["type"] == "model_type" else first["msg"].lower()
    return InputError(f"{path}:{line}: damaged: {': '.join(place)}: {cause}")


def _read_shape(path: Path, rows: Any) -> Read:
    try:
        shape = _SHAPE.validate_python(rows)
    except ValidationError:
        shape = ()
    if not (shape and is_tree(shape)) or Totals.of(shape).excess:
        raise InputError(f"{path}:1: damaged: this is not a page's shape as a run keeps it")
    return Read(shape, _kept(shape))


def _read_log(path: Path, log: har.Log) -> Read:
    pages = group_by(har.entries_of(log), lambda entry: entry.page)
    loads = {name: retrievals for name, entries in pages.items() if (retrievals := _from_document(entries))}
    if not loads:
        raise InputError(f"{path}:1: no page's document was loaded over the network in this file; {_HOW}")
    name, retrievals = next(iter(loads.items()))
    made = [hop for retrieval in retrievals for hop in retrieval.made]
    origins = {har.origin_of(hop.url) for hop in made}
    if excess := Totals(len(made), len(origins), sum(hop.transfer_bytes for hop in made)).excess:
        raise InputError(f"{path}:1: {excess}")
    load_ms = next((page.load_ms for page in log.pages or () if page.id == name), None)
    if load_ms and load_ms > retrievals[0].last.end_ms:
        # They can't change either time, and a page that polls has any number of them.
        retrievals = [retrieval for retrieval in retrievals if retrieval.first.start_ms <= load_ms]
    initiators.link(retrievals)
    shape = initiators.shape_of(retrievals)
    hops = [hop for retrieval in retrievals for hop in retrieval.hops]
    left_out = Counter(_ABSENCES[hop.absence] for hop in hops if hop.absence)
    left_out["outside its load"] = len(pages[name]) - len(hops)
    left_out["of other pages"] = len(log.entries) - len(pages[name])
    return Read(shape, "; ".join(filter(None, [_kept(shape), _counted(left_out), *_assumed(retrievals)])))


def _from_document(entries: Sequence[har.Logged]) -> list[Retrieval]:
    """Empty unless its first document came over the network. A later one may be a mere frame."""
    retrievals = initiators.retrievals_of(entries)
    documents = (at for at, each in enumerate(retrievals) if each.last.kind == "document")
    first = next((at for at in documents if retrievals[at].last.absence in (None, "cached")), None)
    return [] if first is None or retrievals[first].last.absence else retrievals[first:]


def _kept(shape: Shape) -> str:
    requests, origins, transfer_bytes = Totals.of(shape)
    blocking = sum(each.blocks == "paint" for each in shape)
    asked = f"{requests:,} request{'' if requests == 1 else 's'} ({blocking:,} blocking paint)"
    return f"kept {asked} to {origins:,} origin{'' if origins == 1 else 's'}, {transfer_bytes / 1000:,.0f} kB"


def _counted(left_out: Counter[str]) -> str:
    counts = [f"{count:,} {what}" for what, count in left_out.items() if count]
    return f"left out {', '.join(counts)}" if counts else ""


def _assumed(retrievals: Sequence[Retrieval]) -> list[str]:
    made = [retrieval for retrieval in retrievals if retrieval.made]
    counts = {
        "guessed the initiator of {:,} from times and names": sum(each.is_guessed for each in made),
        "took the uncompressed size of {:,}, for want of another": sum(
            not c.made[-1].has_transfer_size for c in made
        ),
        "serving {:,} of plain HTTP over TLS": sum(
            hop.url.startswith("http:") for c in made for hop in c.made
        ),
    }
    return [text.format(count) for text, count in counts.items() if count]
