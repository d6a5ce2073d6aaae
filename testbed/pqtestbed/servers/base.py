"""What a server must do, and what it is told."""

import abc
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pqtestbed.certificates import Credentials
from pqtestbed.clients.flight_recorder import FlightRecorder
from pqtestbed.errors import UnsupportedError
from pqtestbed.model import SERVER_NAME, Cell, Suite
from pqtestbed.pages.stand_in import StandIn
from pqtestbed.system import process
from pqtestbed.system.scoped import Scoped


@dataclass(frozen=True)
class Endpoint:
    """What a client must know to reach one suite. Without `chain`, any chain from `ca` will do."""

    port: int
    ca: Path | None = None
    chain: Path | None = None
    client_chain: Path | None = None
    client_key: Path | None = None
    server_name: str = SERVER_NAME
    # None for a server that is reached by the addresses of a network's lanes.
    address: str | None = None
    # Those of a page's origins, from the first on.
    origin_chains: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Site:
    """One suite on one port. It takes its suite's group alone, unless it is given `other_groups`."""

    suite: Suite
    credentials: Credentials
    port: int
    other_groups: tuple[str, ...] = ()
    # For the origins of pages, which it serves by name on the same port.
    origins: tuple[Credentials, ...] = ()

    @property
    def endpoint(self) -> Endpoint:
        files = self.credentials
        return Endpoint(
            self.port,
            files.ca,
            files.chain,
            files.client_chain,
            files.client_key,
            self.suite.server_name,
            origin_chains=tuple(each.chain for each in self.origins),
        )


class Caller(NamedTuple):
    """The client's end of a TCP connection, and the address that it called."""

    address: str
    port: int
    server_address: str


class SiteError(UnsupportedError):
    """A server cannot serve `site`. It may well serve the others."""

    def __init__(self, site: Site, reason: str) -> None:
        super().__init__(reason)
        self.site = site


@dataclass(frozen=True)
class ServerOptions:
    """`GET /` gives an empty page, and `GET /<n>` one of n bytes for each n in `page_sizes`."""

    page_sizes: Collection[int] = ()
    workers: int = 1
    address: str = "0.0.0.0"
    place: process.Place = process.HERE
    # No connection is given up sooner.
    idle_timeout_s: float = 120
    # Whether `errors` tells why handshakes failed. That may cost a write for each, so it is not for timing.
    log_handshakes: bool = False
    # A server that can't be recorded ignores this.
    recorder: FlightRecorder | None = None
    # A file of the user's own settings.
    directives: Path | None = None
    # Each origin of each site serves them all.
    stand_ins: Collection[StandIn] = ()


def write_pages(folder: Path, sizes: Collection[int]) -> Path:
    folder.mkdir(exist_ok=True)
    for size in sizes:
        with (folder / str(size)).open("wb") as page:
            page.truncate(size)
    return folder


class Server(Scoped, abc.ABC):
    """Listens inside a `with` block. The defaults suit one that has no process here."""

    # Set if its connections are being recorded, which replay needs and live mode does not.
    recorder: FlightRecorder | None = None
    # Whether it is known to serve connections side by side. If not, the preflight finds out.
    is_concurrent = True

    @abc.abstractmethod
    def endpoint(self, cell: Cell) -> Endpoint:
        """Raises an UnsupportedError if it does not serve that cell."""

    @property
    def pids(self) -> list[int]:
        return []

    def raise_if_broken(self) -> None:
        return

    def add_page(self, size: int) -> None:
        """Serve a page of this size too."""
        raise UnsupportedError("this server has only the pages that it started with")

    def callers(self, port: int) -> list[Caller]:
        """The connections on that port that it has not finished with. Asked only if it takes turns."""
        return []

    def errors(self) -> list[str]:
        """Its latest complaints, oldest first."""
        return []

    def cpu_seconds(self) -> float:
        self.raise_if_broken()
        return sum(map(process.cpu_seconds, self.pids))

    def waited_seconds(self) -> float:
        """For a core, while it had work to do."""
        return sum(map(process.waited_seconds, self.pids))
