"""A user's own client: `client.command`, which s_timer runs and times (s_timer/command)."""

import socket
from collections.abc import Mapping
from pathlib import Path

from pqtestbed.clients.base import Request, Settings
from pqtestbed.clients.line_protocol import LineClient
from pqtestbed.model import Exchange
from pqtestbed.system.process import Place


class CommandClient(LineClient):
    def __init__(self, s_timer: Path, environment: Mapping[str, str], place: Place) -> None:
        assert place.namespace
        # Made here, because without root a program that has entered the namespace may not.
        with place.namespace.open_socket(socket.AF_PACKET, socket.SOCK_DGRAM) as tap:
            self._tap = tap.fileno()
            super().__init__([str(s_timer), "--driven"], environment, place, inherited=[self._tap])

    def _fields(self, settings: Settings) -> Mapping[str, object]:
        return {**settings.fields, "tap": self._tap}


def command_request(exchange: Exchange, supervisor: Path, job: Path, port: int) -> Request:
    kex = exchange.suite.find(exchange.suite.kex)
    fields = {
        "supervisor": supervisor,
        "job": job,
        "expected_group": kex and kex.code_point,
        "needs_tls": exchange.stack.speaks_tls,
        "needs_certificate": bool(exchange.suite.client_chain),
    }
    return Request("command", Settings("command", fields), port)
