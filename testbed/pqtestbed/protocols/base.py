"""What a protocol must do."""

import abc
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pqtestbed.algorithms.openssl_names import check_fits_tls
from pqtestbed.clients.base import Client, Request
from pqtestbed.clients.flight_recorder import FlightRecorder
from pqtestbed.clients.line_protocol import LineClient
from pqtestbed.errors import UnsupportedError
from pqtestbed.model import NS_PER_MS, Cell, Link, Stack, Suite
from pqtestbed.process import Place
from pqtestbed.protocols.timeline import WINDOW, Moment, Played, Side
from pqtestbed.servers.base import Endpoint, Server, ServerOptions, Site
from pqtestbed.store.manifest import Check, Recording
from pqtestbed.workspace import Workspace

if TYPE_CHECKING:
    from pqtestbed.netns import Network

# Round trips are counted on a link with no rate, and so long that compute time hides none of them.
_LONG_RTT_MS = 10_000


class Requests(NamedTuple):
    """What the client can do with one suite."""

    # The handshake that is timed, with a fetch if the attempt has a page.
    timed: Request
    # As much work for the server as that handshake, and as little as may be for the client.
    load: Request
    # If the suite resumes: gets the ticket.
    ticket: Request | None = None


class Burst(NamedTuple):
    """Packets that leave together. `note` is the limit that held them back for a round trip, if one did.

    Those that come before the first flight have none, and `note` is their name.
    """

    sender: Side
    flight: int | None
    packets: int
    note: str = ""


class Protocol(abc.ABC):
    def __init__(self, stack: Stack | None = None) -> None:
        self.stack = stack or Stack()

    def refusal(self, cell: Cell) -> str | None:
        """Why the cell can't work, where that is known without building or trying anything."""
        try:
            check_fits_tls(cell.exchange.tls_suite.in_handshake, cell.suite.find)
        except UnsupportedError as error:
            return str(error)
        return None

    def client(self, workspace: Workspace, place: Place, recorder: FlightRecorder | None = None) -> Client:
        argv = [str(workspace.toolchain.program("s_timer")), "--driven"]
        return LineClient(argv, workspace.client_environment(), place, recorder)

    @abc.abstractmethod
    def server(self, workspace: Workspace, sites: Sequence[Site], options: ServerOptions) -> Server: ...

    @abc.abstractmethod
    def requests(self, suite: Suite, endpoint: Endpoint, keylog: Path | None = None) -> Requests: ...

    @abc.abstractmethod
    def client_variables(self, suite: Suite, endpoint: Endpoint) -> dict[str, object]:
        """What `pqtestbed exec` tells a user's own client about the suite."""

    @abc.abstractmethod
    def check_stack(self, network: "Network", connections: int) -> Check:
        """Whether either end's transport has so far run short of anything, often enough to matter."""

    @abc.abstractmethod
    def play(self, cell: Cell, recording: Recording, slowdown: Mapping[Side, float]) -> Played:
        """A loss-free attempt, by its flight model. All that follows is that model's too."""

    def window_binds(self, cell: Cell, recording: Recording) -> bool:
        """Whether the receive window keeps a larger initial window from helping."""
        return False

    def amplification_round_trips(self, cell: Cell, recording: Recording) -> int:
        """How many fewer it would take, if the server could send a stranger all that it liked."""
        return 0

    def predict(self, cell: Cell, recording: Recording, slowdown: Mapping[Side, float]) -> Moment:
        return self.play(cell, recording, slowdown).end

    def packets(self, cell: Cell, recording: Recording) -> list[int]:
        """How many carry the data of each flight that the cell makes."""
        return [len(flight) for flight in self.play(cell, recording, {}).departures]

    def round_trips(self, cell: Cell, recording: Recording) -> int:
        return round_trips_of(self.play(on_long_link(cell), recording, {}))

    def bursts(self, cell: Cell, recording: Recording) -> list[Burst]:
        played, waits = self.play(on_long_link(cell), recording, {}), Counter[Side]()
        found = [Burst(sender, None, packets, name) for sender, packets, name in played.opening]
        for number, (flight, sent) in enumerate(zip(recording["flights"], played.departures, strict=False)):
            sender = flight["sender"]
            together = itertools.groupby(sent, lambda each: round(2 * each.round_trips_ms / _LONG_RTT_MS))
            for turn, (first, *others) in enumerate(list(group) for _, group in together):
                note = first.held_by if turn else ""
                waits[sender] += bool(turn)
                if note == WINDOW:
                    later = f"window in round {waits[sender]} of slow start"
                    note = f"the {sender}'s {later if waits[sender] > 1 else 'initial window'}"
                found.append(Burst(sender, number, 1 + len(others), note))
        return found


def on_long_link(cell: Cell) -> Cell:
    return replace(cell, link=Link(rtt_ns=_LONG_RTT_MS * NS_PER_MS, mtu=cell.link.mtu))


def round_trips_of(on_that_link: Played) -> int:
    return round(on_that_link.end.round_trips_ms / _LONG_RTT_MS)
