"""What we make of the files that an experiment names. That identifies them, and is all that a run keeps."""

from dataclasses import replace
from pathlib import Path

from pqtestbed.certificates import site_chain
from pqtestbed.clients.primitives.timings import read_timings
from pqtestbed.config.axes import say_once
from pqtestbed.model import content_id, limits
from pqtestbed.model.user_files import UserFile
from pqtestbed.model.values import Location
from pqtestbed.pages.reading import read_page
from pqtestbed.system.textfile import read_text


def parsed(kind: Location, path: Path) -> bytes | None:
    """The file written anew from what we read in it. None if it is for another program to read."""
    if kind.holds == "certificates":
        return site_chain.to_pem(site_chain.read_certificates(path))
    if kind.holds == "timings":
        return read_timings(path).to_json().encode()
    if kind.holds == "page":
        return read_page(path).written_anew()
    return None


def identified(kind: Location, file: UserFile) -> UserFile:
    """By its words, so that saving it in another encoding or layout makes no new cell."""
    # The server half of a target may lack the client's files.
    if not (kind.holds and (path := Path(file)).exists()):
        return file
    if kind.holds == "page":
        page = read_page(path)
        say_once(f"{file}: {page.account}")
        return page.as_value(file)
    content = parsed(kind, path)
    text = read_text(path, limits.FILE_BYTES) if content is None else content.decode()
    return replace(file, digest=content_id("".join(text.split())))
