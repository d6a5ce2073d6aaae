"""The seams hold: a protocol that knows nothing of TCP, TLS, nginx or s_timer is swept like any other."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support import within_binomial_bounds

from pqtestbed import load, process
from pqtestbed.clients.base import Request, Settings
from pqtestbed.clients.flight_recorder import FlightRecorder
from pqtestbed.clients.line_protocol import LineClient
from pqtestbed.config import load_experiment
from pqtestbed.protocols import PROTOCOLS
from pqtestbed.protocols.base import Protocol, Requests
from pqtestbed.servers.base import Server
from pqtestbed.sweep.run import run_experiment

pytestmark = pytest.mark.namespaces

PROGRAM = [sys.executable, str(Path(__file__).with_name("udp_echo.py"))]
RTT_MS = 40


class EchoServer(Server):
    def __init__(self, site, options):
        self._site = site
        self._child = subprocess.Popen(options.place.wrap([*PROGRAM, str(site.port)]), stdout=subprocess.PIPE)
        self._child.stdout.readline()

    def __exit__(self, *_):
        process.stop(self._child)

    def endpoint(self, cell):
        return self._site.endpoint


class Echo(Protocol):
    def refusal(self, cell):
        return "an echo has nothing to resume" if cell.suite.resume else None

    def client(self, workspace, place, recorder=None):
        return LineClient(PROGRAM, {}, place)

    def server(self, workspace, sites, options):
        return EchoServer(*sites, options)

    def requests(self, suite, endpoint, keylog=None):
        request = Request("echo", Settings("echo", {}), endpoint.port)
        return Requests(timed=request, load=request)

    def check_stack(self, network, connections):
        return {"kind": "link", "subject": "UDP", "passed": True, "detail": "", "cells": [], "figures": {}}

    client_variables = play = None


def test_another_protocol_is_swept_checked_and_summarised(toolchain, tmp_path, monkeypatch):
    monkeypatch.setitem(PROTOCOLS, "echo", Echo)
    link, tls = {"rtt": f"{RTT_MS}ms", "loss": "10%"}, {"resume": [False, True]}
    experiment = load_experiment(
        {"link": link, "tls": tls, "samples": 300, "timeout": "300ms", "tolerance": "20ms"}
    )
    run_experiment(
        replace(experiment, cells=tuple(replace(c, protocol="echo") for c in experiment.cells)), tmp_path
    )
    run = load(tmp_path)
    echoed, refused = run.summary().itertuples()
    assert (echoed.state, echoed.n, echoed.p25_ms // RTT_MS) == ("ok", 300, 1)
    assert within_binomial_bounds(echoed.failed, 300, 1 - 0.9**2)
    assert (refused.state, refused.reason) == ("unsupported", "an echo has nothing to resume")
    assert {"UDP", f"loss: rtt {RTT_MS}ms, loss 10%"} <= {
        c["subject"] for c in run.manifest["parts"][0]["checks"]
    }


def test_live_handshakes_need_no_recorder(toolchain, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(FlightRecorder, "environment", {})
    source = {"link": {"rtt": f"{RTT_MS}ms"}, "mode": ["live", "replay"], "samples": 20, "tolerance": "20ms"}
    run_experiment(load_experiment(source), tmp_path)
    live, replay = load(tmp_path).summary().itertuples()
    assert (live.state, live.n, live.p25_ms // RTT_MS) == ("ok", 20, 2)
    assert replay.state == "unsupported" and "can't be recorded" in replay.reason
    assert "no flights and no causes" in capsys.readouterr().err
