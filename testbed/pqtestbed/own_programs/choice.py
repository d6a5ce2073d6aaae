"""The server and the client of one stack: the protocol's own, Chromium, or the user's commands."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pqtestbed.chromium.client import ChromiumClient, chromium_request
from pqtestbed.clients.base import Client
from pqtestbed.clients.flight_recorder import FlightRecorder
from pqtestbed.model import SERVER_NAME, Exchange, Stack, Suite
from pqtestbed.own_programs import job as command_job
from pqtestbed.own_programs.client import CommandClient, command_request
from pqtestbed.own_programs.server import CommandServer
from pqtestbed.pages.stand_in import origin_name
from pqtestbed.protocols import protocol_for
from pqtestbed.protocols.base import Requests
from pqtestbed.protocols.workspace import Workspace
from pqtestbed.servers.base import Endpoint, Server, ServerOptions, Site
from pqtestbed.system.process import Place


class Programs:
    def __init__(self, workspace: Workspace, stack: Stack) -> None:
        self._workspace, self._stack, self._protocol = workspace, stack, protocol_for(stack)
        self._scratch: dict[int, Path] = {}

    def site(self, suite: Suite, port: int, other_groups: tuple[str, ...], origins: int = 0) -> Site:
        credentials = self._workspace.credentials(Exchange(self._stack, suite).tls_suite)
        own = (self._workspace.credentials(suite, origin_name(number + 1)) for number in range(origins))
        return Site(suite, credentials, port, other_groups, tuple(own))

    def server(self, sites: Sequence[Site], options: ServerOptions) -> Server:
        end = self._stack.server
        if end.command:
            return CommandServer(
                self._workspace,
                end,
                sites,
                options,
                lambda site: self._variables(site.suite, site.endpoint),
                needs_udp=self._stack.transport.is_udp,
            )
        options = replace(options, directives=Path(end.nginx) if end.nginx else None)
        return self._protocol.server(self._workspace, sites, options)

    def client(self, place: Place, recorder: FlightRecorder | None, addresses: Sequence[str]) -> Client:
        """`addresses` are the server's, on all lanes, and those of the controls come last."""
        workspace = self._workspace
        if self._stack.client.is_chromium:
            return ChromiumClient(workspace, place, addresses, self._stack.transport.is_udp)
        if self._stack.client.command:
            return CommandClient(
                workspace.toolchain.program("s_timer"), workspace.client_environment(), place
            )
        return self._protocol.client(workspace, place, recorder)

    def requests(self, exchange: Exchange, endpoint: Endpoint, keylog: Path | None) -> Requests:
        """They are the same for all exchanges with one `handshake`, but for pages."""
        if self._stack.client.is_chromium:
            request = chromium_request(self._workspace, exchange, endpoint)
            return Requests(request, load=request)
        if not self._stack.client.command:
            return self._protocol.requests(exchange.suite, endpoint, keylog)
        size, host = exchange.page_bytes or 0, endpoint.server_name
        # Only a name can stand for another lane in each attempt.
        host = host if re.search("[A-Za-z]", host) and ":" not in host else SERVER_NAME
        variables = self._variables(exchange.suite, endpoint) | {
            "PQTESTBED_HOST": host,
            "PQTESTBED_SIZE": size,
        }
        job = command_job.write_job(
            self._workspace, self._stack.client, variables, host_name=host, expected_bytes=size
        )
        supervisor = self._workspace.toolchain.program(command_job.SUPERVISOR)
        request = command_request(exchange, supervisor, job, endpoint.port)
        return Requests(request, load=request)

    def _variables(self, suite: Suite, endpoint: Endpoint) -> dict[str, object]:
        if endpoint.port not in self._scratch:
            self._scratch[endpoint.port] = command_job.hand_over(self._workspace.new_folder())
        known = suite.find(suite.kex)
        is_ours = self._stack.speaks_tls or (known and known.tls)
        return (self._protocol.client_variables(suite, endpoint) if is_ours else {}) | {
            "PQTESTBED_PORT": endpoint.port,
            "PQTESTBED_CA": endpoint.ca,
            "PQTESTBED_KEX": suite.kex,
            "PQTESTBED_SIG": suite.chain[-1],
            "PQTESTBED_SERVER_NAME": endpoint.server_name,
            "PQTESTBED_SCRATCH": self._scratch[endpoint.port],
        }
