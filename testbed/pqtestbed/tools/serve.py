"""The server half alone, on this host's own network."""

import contextlib
import errno
import os
import socket
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from pqtestbed.certificates import Credentials
from pqtestbed.errors import HostError, InputError, UnsupportedError
from pqtestbed.model import NS_PER_S, Experiment, Link, group_by, rules
from pqtestbed.model.stack import ServerEnd
from pqtestbed.protocols import open_workspace, protocol_for
from pqtestbed.protocols.workspace import Workspace
from pqtestbed.servers.base import Server, ServerOptions, Site, SiteError
from pqtestbed.servers.bundle import Service, write_bundle

_REMEDIES = {
    errno.EADDRINUSE: "choose another port",
    errno.EACCES: "choose a port above 1023",
    errno.EADDRNOTAVAIL: "give an address that this host has",
}


def services_of(experiment: Experiment) -> dict[Service, int]:
    """Each with its port's distance from the first. TCP and UDP count theirs apart."""
    found: dict[Service, int] = {}
    for cells in group_by(experiment.cells, lambda cell: cell.protocol).values():
        # QUIC's settings and build come last in the count, so that a suite has the same number as over TCP.
        groups = group_by(cells, lambda cell: (cell.quic, cell.stack.is_stock))
        ordered = (cell for alike in groups.values() for cell in alike)
        distinct = {(service := Service(cell.suite, cell.stack)).id: service for cell in ordered}
        found |= {service: offset for offset, service in enumerate(distinct.values())}
    return found


@contextlib.contextmanager
def serve(
    experiment: Experiment, address: str, first_port: int, bundle: Path, workers: int
) -> Iterator[tuple[list[Server], dict[Service, str]]]:
    """Serve all that can be served, and give the servers with the reason for each service left out.

    The bundle is written only once they listen, so a failed start spoils no other server's bundle.
    """
    cells = [replace(cell, mode="live", link=Link()) for cell in experiment.cells]
    rules.require(cells, rules.SERVE, experiment.name)
    server, *others = {replace(cell.stack.server, build=ServerEnd.build) for cell in cells}
    if others:
        raise InputError(f"{experiment.name}: `serve` starts one nginx, and so takes one `server` entry")
    offsets = services_of(experiment)
    for service, offset in offsets.items():
        _check_free(address, first_port + offset, is_udp=service.stack.transport.is_udp)
    page_sizes = {cell.workload.size_bytes for cell in cells if cell.workload.kind != "handshake"}
    longest_s = max(cell.timeout_ns for cell in cells) / NS_PER_S
    directives = Path(server.nginx) if server.nginx else None
    options = ServerOptions(page_sizes, workers, address, idle_timeout_s=longest_s, directives=directives)
    with (
        open_workspace(experiment.measurable, experiment.providers) as workspace,
        contextlib.ExitStack() as undo,
    ):
        servers, outcomes = [], dict[Service, Credentials | str]()
        for service, alike in group_by(
            experiment.cells, lambda cell: Service(cell.suite, cell.stack)
        ).items():
            if all(map(experiment.why_not, alike)):
                outcomes[service] = experiment.why_not(alike[0])
        for stack in dict.fromkeys(service.stack for service in offsets):
            ports = {each: first_port + offset for each, offset in offsets.items() if each.stack == stack}
            servers += _start(ports, workspace, options, undo, outcomes)
        refusals = {service: reason for service, reason in outcomes.items() if isinstance(reason, str)}
        if not servers:
            reasons = (f"{service.label}: {reason}" for service, reason in refusals.items())
            raise UnsupportedError("\n".join(["no suite can be served", *reasons]))
        write_bundle(bundle, {each: (offset, outcomes[each]) for each, offset in offsets.items()}, page_sizes)
        yield servers, refusals


def _start(
    ports: Mapping[Service, int],
    workspace: Workspace,
    options: ServerOptions,
    undo: contextlib.ExitStack,
    outcomes: dict[Service, Credentials | str],
) -> list[Server]:
    """One server for services of one stack, or none if it can serve none. Notes what became of each."""
    sites: dict[Site, Service] = {}
    protocol = protocol_for(next(iter(ports)).stack)
    for service, port in ((service, port) for service, port in ports.items() if service not in outcomes):
        try:
            outcomes[service] = credentials = workspace.credentials(service.suite)
            sites[Site(service.suite, credentials, port)] = service
        except UnsupportedError as error:
            outcomes[service] = str(error)
    while sites:
        try:
            return [undo.enter_context(protocol.server(workspace, list(sites), options))]
        except SiteError as error:
            outcomes[sites.pop(error.site)] = str(error)
    return []


def _check_free(address: str, port: int, is_udp: bool) -> None:
    """nginx would not always object: workers that share a port would share it with another server too."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        if is_udp:
            with socket.socket(family, socket.SOCK_DGRAM) as probe:
                probe.bind((address, port))
        else:
            socket.create_server((address, port), family=family).close()
    except OSError as error:
        code = error.errno or 0
        remedy = f"; {_REMEDIES[code]}" if code in _REMEDIES else ""
        raise HostError(f"cannot listen on {address}, port {port}: {os.strerror(code)}{remedy}") from error
