"""Servers that someone else runs: an experiment's targets."""

import socket
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pqtestbed.errors import HostError, InputError
from pqtestbed.model import Cell
from pqtestbed.servers.base import Endpoint, Server
from pqtestbed.servers.bundle import Service, read_bundle

_HIGHEST_PORT = 65535


class Remote(Server):
    def __init__(self, cells: Iterable[Cell]) -> None:
        hosts = dict.fromkeys(cell.target.host for cell in cells if cell.target)
        # Looked up once, so that no sample includes a look-up and all reach the same machine.
        self.addresses = {host: _look_up(host) for host in hosts}

    def endpoint(self, cell: Cell) -> Endpoint:
        target = cell.target
        assert target
        address = self.addresses[target.host]
        if target.ca:
            return Endpoint(target.port, Path(target.ca), server_name=target.host, address=address)
        assert target.bundle
        served = read_bundle(
            target.bundle, Service(cell.suite, cell.stack), cell.workload.page_bytes, target.port
        )
        if served.port > _HIGHEST_PORT:
            raise InputError(f"target.port: {target.port} is not the first port of {target.bundle}'s server")
        return replace(served, address=address)


def _look_up(host: str) -> str:
    try:
        return str(socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)[0][4][0])
    except (socket.gaierror, UnicodeError) as error:
        raise HostError(f"could not look up {host}: {error}") from error
