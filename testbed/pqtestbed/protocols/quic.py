"""QUIC, between s_timer with ngtcp2 and an nginx with HTTP/3."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pqtestbed.clients.base import Request, Settings
from pqtestbed.errors import UnsupportedError
from pqtestbed.model import Cell, Suite
from pqtestbed.model.headers import UDP_IP_BYTES
from pqtestbed.protocols import quic_model, tls_client
from pqtestbed.protocols.base import Protocol, Requests, on_long_link, round_trips_of
from pqtestbed.protocols.timeline import Played, Side
from pqtestbed.servers.base import Endpoint, Server, ServerOptions, Site
from pqtestbed.servers.nginx import Nginx
from pqtestbed.store.manifest import Check, Recording
from pqtestbed.workspace import Workspace

if TYPE_CHECKING:
    from pqtestbed.netns import Network

_NO_EARLY_DATA = "our QUIC client sends no 0-RTT data, which nginx 1.28 can't take on OpenSSL"


class Quic(Protocol):
    def refusal(self, cell: Cell) -> str | None:
        needed_mtu = cell.quic.datagram_bytes + UDP_IP_BYTES
        obstacles = {
            "replay plays flights over TCP, and QUIC's recovery is in its library; it takes `mode: live`": (
                cell.mode == "replay"
            ),
            _NO_EARLY_DATA: cell.suite.early_data,
            f"QUIC's datagrams of {cell.quic.datagram_bytes:,} bytes need an MTU of {needed_mtu:,}": (
                cell.link.mtu < needed_mtu
            ),
            "QUIC encrypts its hello, so the wire does not show what client.command negotiates; "
            "try that client with `pqtestbed exec`": cell.client.command and not cell.server.command,
        }
        reason = next((reason for reason, applies in obstacles.items() if applies), None)
        return reason or super().refusal(cell)

    def server(self, workspace: Workspace, sites: Sequence[Site], options: ServerOptions) -> Server:
        folder = workspace.new_folder()
        return Nginx(workspace.toolchain, sites, folder, options, workspace.providers, self.stack.quic)

    def requests(self, suite: Suite, endpoint: Endpoint, keylog: Path | None = None) -> Requests:
        if suite.early_data:
            raise UnsupportedError(_NO_EARLY_DATA)
        fields = tls_client.fields(suite, endpoint, keylog) | self._settings()
        fields["qlog_file"] = keylog and keylog.with_suffix(".sqlog")
        timed = Request("quic", Settings("quic", fields), endpoint.port)
        ticket = timed._replace(driver="quic-ticket") if suite.resume else None
        return Requests(timed, load=timed._replace(driver="quic-hello"), ticket=ticket)

    def client_variables(self, suite: Suite, endpoint: Endpoint) -> dict[str, object]:
        own = {f"PQTESTBED_{name.upper()}": str(value) for name, value in self._settings().items()}
        return {**tls_client.variables(suite, endpoint), **own, "PQTESTBED_PROTOCOL": "quic"}

    def check_stack(self, network: "Network", connections: int) -> Check:
        # Not at the top: the analysis wants only the flight model, and netlink is slow to import.
        from pqtestbed.netns.checks.transport import check_udp_sockets

        return check_udp_sockets(network.client, network.server, connections)

    def play(self, cell: Cell, recording: Recording, slowdown: Mapping[Side, float]) -> Played:
        return quic_model.play(cell, recording, slowdown)

    def amplification_round_trips(self, cell: Cell, recording: Recording) -> int:
        unlimited = quic_model.play(on_long_link(cell), recording, {}, amplification_limit=False)
        return self.round_trips(cell, recording) - round_trips_of(unlimited)

    def _settings(self) -> dict[str, int]:
        quic = self.stack.quic
        return {
            "initcwnd": quic.initcwnd,
            "datagram": quic.datagram_bytes,
            "initial_rtt_ns": quic.initial_rtt_ns,
            "retry": int(quic.retry),
        }
