"""QUIC, between s_timer with ngtcp2 and an nginx with HTTP/3."""

from collections.abc import Sequence
from pathlib import Path

from pqtestbed.model import Suite
from pqtestbed.netns import Network
from pqtestbed.netns.checks.transport import check_udp_sockets
from pqtestbed.protocols.base import Protocol
from pqtestbed.protocols.workspace import Workspace
from pqtestbed.servers.base import Endpoint, Server, ServerOptions, Site
from pqtestbed.servers.nginx import Nginx
from pqtestbed.store.manifest import Check


class QuicProtocol(Protocol):
    needs_quic_stack = True

    def server(self, workspace: Workspace, sites: Sequence[Site], options: ServerOptions) -> Server:
        folder, quic = workspace.new_folder(), self.stack.quic
        return Nginx(
            workspace.toolchain,
            sites,
            folder,
            options,
            workspace.providers,
            quic,
            is_stock=self.stack.is_stock,
        )

    def fields(self, suite: Suite, endpoint: Endpoint, keylog: Path | None) -> dict[str, object]:
        qlog = keylog and keylog.with_suffix(".sqlog")
        return super().fields(suite, endpoint, keylog) | self._settings() | {"qlog_file": qlog}

    def client_variables(self, suite: Suite, endpoint: Endpoint) -> dict[str, object]:
        own = {f"PQTESTBED_{name.upper()}": str(value) for name, value in self._settings().items()}
        return {**super().client_variables(suite, endpoint), **own, "PQTESTBED_PROTOCOL": "quic"}

    def check_stack(self, network: Network, connections: int) -> Check:
        return check_udp_sockets(network.client, network.server, connections)

    def _settings(self) -> dict[str, int]:
        quic = self.stack.quic
        return {
            "initcwnd": quic.initcwnds[0],
            "datagram": quic.datagram_bytes,
            "initial_rtt_ns": quic.initial_rtts_ns[0],
            "retry": int(quic.retry),
        }
