"""TLS 1.3 over TCP, between s_timer and nginx."""

from collections.abc import Sequence

from pqtestbed.netns import Network
from pqtestbed.netns.checks.transport import check_tcp_stack
from pqtestbed.protocols.base import Protocol
from pqtestbed.protocols.workspace import Workspace
from pqtestbed.servers.base import Server, ServerOptions, Site
from pqtestbed.servers.nginx import Nginx
from pqtestbed.store.manifest import Check


class TlsProtocol(Protocol):
    def server(self, workspace: Workspace, sites: Sequence[Site], options: ServerOptions) -> Server:
        return Nginx(workspace.toolchain, sites, workspace.new_folder(), options, workspace.providers)

    def check_stack(self, network: Network, connections: int) -> Check:
        return check_tcp_stack(network.client, network.server)
