"""TLS 1.3 over TCP, between s_timer and nginx."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pqtestbed.clients.base import Request, Settings
from pqtestbed.model import Cell, Suite
from pqtestbed.protocols import tcp_model, tls_client, tls_flights
from pqtestbed.protocols.base import Protocol, Requests
from pqtestbed.protocols.timeline import Moment, Played, Side
from pqtestbed.servers.base import Endpoint, Server, ServerOptions, Site
from pqtestbed.servers.nginx import Nginx
from pqtestbed.store.manifest import Check, Recording
from pqtestbed.workspace import Workspace

if TYPE_CHECKING:
    from pqtestbed.netns import Network


class Tls(Protocol):
    def server(self, workspace: Workspace, sites: Sequence[Site], options: ServerOptions) -> Server:
        return Nginx(workspace.toolchain, sites, workspace.new_folder(), options, workspace.providers)

    def requests(self, suite: Suite, endpoint: Endpoint, keylog: Path | None = None) -> Requests:
        fields = tls_client.fields(suite, endpoint, keylog)
        timed = Request("tls", Settings("tls", fields), endpoint.port)
        ticket = timed._replace(driver="tls-ticket") if suite.resume else None
        return Requests(timed, load=timed._replace(driver="tls-hello"), ticket=ticket)

    def client_variables(self, suite: Suite, endpoint: Endpoint) -> dict[str, object]:
        return tls_client.variables(suite, endpoint)

    def check_stack(self, network: "Network", connections: int) -> Check:
        # Not at the top: the analysis wants only the flight model, and netlink is slow to import.
        from pqtestbed.netns.checks.transport import check_tcp_stack

        return check_tcp_stack(network.client, network.server)

    def play(self, cell: Cell, recording: Recording, slowdown: Mapping[Side, float]) -> Played:
        played = tcp_model.play(cell.link, cell.tcp, tls_flights.turns(cell, recording, slowdown))
        departures = tls_flights.swap_if_early(cell, played.departures)
        return Played(_end(cell, played), departures, [("client", 1, "SYN"), ("server", 1, "SYN-ACK")])

    def window_binds(self, cell: Cell, recording: Recording) -> bool:
        turns = tls_flights.turns(cell, recording, {})
        return tcp_model.window_binds(cell.link, cell.tcp, turns, partial(_end, cell))


def _end(cell: Cell, played: tcp_model.Conversation) -> Moment:
    """When the client has written its Finished or, for a fetch, has the last byte. With 0-RTT, both."""
    return played.ready if cell.workload.kind == "handshake" or cell.suite.early_data else played.arrived
