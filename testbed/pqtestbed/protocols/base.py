"""What a protocol must do: name the programs that speak it."""

import abc
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pqtestbed.clients.base import Client, Request, Settings
from pqtestbed.clients.flight_recorder import FlightRecorder
from pqtestbed.clients.line_protocol import LineClient
from pqtestbed.model import Stack, Suite
from pqtestbed.netns import Network
from pqtestbed.protocols import tls_client
from pqtestbed.protocols.workspace import Workspace
from pqtestbed.servers.base import Endpoint, Server, ServerOptions, Site
from pqtestbed.store.manifest import Check
from pqtestbed.system.process import Place


class Requests(NamedTuple):
    """What the client can do with one suite."""

    # The handshake that is timed, with a fetch if the attempt has a page.
    timed: Request
    # As much work for the server as that handshake, and as little as may be for the client.
    load: Request
    # If the suite resumes: gets the ticket.
    ticket: Request | None = None


class Protocol(abc.ABC):
    # Whether the toolchain must have QUIC's libraries for it.
    needs_quic_stack = False

    def __init__(self, stack: Stack | None = None) -> None:
        self.stack = stack or Stack()

    def client(self, workspace: Workspace, place: Place, recorder: FlightRecorder | None = None) -> Client:
        argv = [str(workspace.toolchain.program("s_timer")), "--driven"]
        return LineClient(argv, workspace.client_environment(), place, recorder)

    @abc.abstractmethod
    def server(self, workspace: Workspace, sites: Sequence[Site], options: ServerOptions) -> Server: ...

    def requests(self, suite: Suite, endpoint: Endpoint, keylog: Path | None = None) -> Requests:
        """For s_timer's drivers of this protocol's name."""
        name = self.stack.protocol
        timed = Request(name, Settings(name, self.fields(suite, endpoint, keylog)), endpoint.port)
        ticket = timed._replace(driver=f"{name}-ticket") if suite.resume else None
        return Requests(timed, load=timed._replace(driver=f"{name}-hello"), ticket=ticket)

    def fields(self, suite: Suite, endpoint: Endpoint, keylog: Path | None) -> dict[str, object]:
        return tls_client.fields(suite, endpoint, keylog)

    def client_variables(self, suite: Suite, endpoint: Endpoint) -> dict[str, object]:
        """What a user's own client is told of the suite."""
        return tls_client.variables(suite, endpoint)

    @abc.abstractmethod
    def check_stack(self, network: Network, connections: int) -> Check:
        """Whether either end's transport has so far run short of anything, often enough to matter."""
