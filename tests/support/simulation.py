"""A simulated machine on a fake clock. All of the sweep runs on it, but for its processes and namespaces.

It has one queue for its CPU. A connection waits there, computes, and takes two round trips, and a second
more for each of four packets that is lost.
"""

import contextlib
import heapq
import itertools
import json
import math
import random
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa

from pqtestbed import algorithms
from pqtestbed.certificates import Credentials
from pqtestbed.clients.base import Client, Closed, Sample
from pqtestbed.config import load_experiment
from pqtestbed.errors import HostError
from pqtestbed.model import NS_PER_MS, NS_PER_S
from pqtestbed.netns import DirectionCounters, Lane, LaneCounters
from pqtestbed.protocols import PROTOCOLS
from pqtestbed.protocols.tls import TlsProtocol
from pqtestbed.servers.base import Caller, Server
from pqtestbed.store.samples import read_tables
from pqtestbed.sweep.host import Host
from pqtestbed.sweep.run import run_experiment

BEGINS_NS = 1000 * NS_PER_S
PACKETS = 4


@dataclass
class Machine:
    """Times are seconds from the start of the run."""

    # By key exchange; any other takes 1 ms. It is all the server's.
    compute_ms: dict = field(default_factory=dict)
    # What a connection takes of the CPU beyond that, which the preflight can't see.
    hidden_ms: float = 0
    # The round trips before a connection computes. A real server gets its hello after 1.5.
    hello_rtts: float = 0
    # How many times longer computing takes at that time.
    slowness: object = lambda seconds: 1
    # (from, to): other work has the CPU. In a pause the clients and the sweep stand still too.
    stalls: list = field(default_factory=list)
    pauses: list = field(default_factory=list)
    counts_packets: bool = True
    counts_drops: bool = True
    retransmission_ms: float = 1000
    # Subjects of link checks that fail: "rtt", "loss" or "stack".
    failing: tuple = ()
    can_record: bool = True
    # What a wrong replay does: multiplies its timers, and adds packets.
    replay_factor: float = 1
    replay_packets: int = 0
    # Each computation's time varies by this share, as a standard deviation.
    scatter: float = 0
    kernel: str = "0"
    # Whether the sweep knows the server to be concurrent, and whether in truth it takes one connection at a
    # time. It then needs a tenth of a second after each close.
    is_known: bool = True
    is_serial: bool = False
    # From this time on, the server negotiates another group, or is dead.
    mismatch_s: float = math.inf
    server_dies_s: float = math.inf
    # Key exchanges that a link's obstacle stops, and after how long the client finds a way round it.
    blocked: tuple = ()
    falls_back_s: float = math.inf
    # The user presses Ctrl-C.
    interrupt_s: float = math.inf
    unix_s: float = 1_800_000_000


class SimulatedHost(Host):
    def __init__(self, machine):
        self.name, self.kernel, self.cpu, self.cpus = "simulated", machine.kernel, "one queue", [0, 1]
        self.most_open_attempts = 100_000
        self.machine, self.now, self.random = machine, BEGINS_NS, random.Random(1)
        # Every attempt as (its link, its address, its sample, when it closed).
        self.attempts = []
        self.busy_until_ns = self.server_ns = self.stalled_until_ns = 0
        self._due, self._order = [], itertools.count()

    @property
    def seconds(self):
        return (self.now - BEGINS_NS) / NS_PER_S

    def now_ns(self):
        return self.now

    def unix_s(self):
        return self.machine.unix_s + self.seconds

    def wait(self, seconds, clients=()):
        until_ns = self.now + round(seconds * NS_PER_S)
        while self._due and self._due[0][0] <= until_ns and not any(client.reports for client in clients):
            at_ns, _, event = heapq.heappop(self._due)
            self.now = max(self.now, at_ns)
            event()
        if not any(client.reports for client in clients):
            self.now = until_ns
        self.now = _after(self.machine.pauses, self.now)
        if self.seconds >= self.machine.interrupt_s:
            raise KeyboardInterrupt

    def at(self, at_ns, event):
        heapq.heappush(self._due, (_after(self.machine.pauses, at_ns), next(self._order), event))

    def compute(self, cost_ns):
        """Queue for the CPU, and give when the work is done."""
        begin_ns = _after([*self.machine.stalls, *self.machine.pauses], max(self.now, self.busy_until_ns))
        self.busy_until_ns = begin_ns + round(cost_ns)
        return self.busy_until_ns

    def choose_backend(self, requested, links):
        return "userspace" if any(link.burst_ns for link in links) else "netem", "simulated"

    def workspace(self, cells, providers, compresses):
        return contextlib.nullcontext(
            SimpleNamespace(
                toolchain=SimpleNamespace(
                    fingerprint="simulated", versions={}, conda_packages=[], patches={}
                ),
                credentials=lambda suite: Credentials(Path("ca"), Path("chain"), Path("key")),
                new_recorder=lambda: True,
                host=self,
            )
        )

    def network(self, workspace, paths, backend, seed):
        return _Network(paths, self)

    def set_real_time(self, pids, is_on):
        return is_on

    def keeping_to(self, cpus):
        return contextlib.nullcontext()


def _instants(spell):
    return [BEGINS_NS + round(seconds * NS_PER_S) for seconds in spell]


def _after(spells, at_ns):
    for first_s, last_s in spells:
        if BEGINS_NS + first_s * NS_PER_S <= at_ns < BEGINS_NS + last_s * NS_PER_S:
            return BEGINS_NS + round(last_s * NS_PER_S)
    return at_ns


class _StalledSocket:
    def __init__(self, host):
        self._host = host
        self.settimeout = self.connect = self.send = lambda _: None

    def __enter__(self):
        self._host.stalled_until_ns = math.inf
        return self

    def __exit__(self, *_):
        self._host.stalled_until_ns = self._host.now


class _Network(contextlib.nullcontext):
    def __init__(self, paths, host):
        super().__init__(self)
        self.lanes = [Lane(index, *path) for index, path in enumerate(paths)]
        self._failing, self.blocked = host.machine.failing, Counter()
        self.links, self.server_scripts = {lane.server_address: lane.link for lane in self.lanes}, {}
        # A client's place tells it where it is.
        self.client = self.server = SimpleNamespace(network=self, open_socket=lambda *_: _StalledSocket(host))

    def check(self, subject):
        passed = subject not in self._failing
        return {
            "kind": "link",
            "subject": subject,
            "passed": passed,
            "detail": subject,
            "cells": [],
            "figures": {},
        }

    def retune(self, index, link, seed):
        self.lanes[index] = replace(self.lanes[index], link=link)
        self.links[self.lanes[index].server_address] = link

    def recent_counters(self, lane):
        up = DirectionCounters(0, 0, 0, 0, blocked=self.blocked[lane.server_address])
        return LaneCounters(up, DirectionCounters(0, 0, 0, 0))

    def check_rtt(self, passed):
        return [self.check("rtt") for _ in self.lanes]

    def check_rates(self, cells, tolerance_ns):
        return [self.check("rate") for _ in cells]

    def check_losses(self, groups, connections):
        return [self.check("loss") for _ in groups]

    def settings(self):
        return {"lanes": len(self.lanes)}

    def cpu_seconds(self):
        return 0

    def pids(self):
        return []

    def pin(self, cpus):
        pass

    def raise_if_broken(self):
        pass


class _Recorder:
    def __init__(self, line):
        self.line = lambda client_port="": line()

    def clear(self):
        pass


class _Server(Server):
    def __init__(self, host, sites, options):
        self._host, self._endpoints = host, {site.suite: site.endpoint for site in sites}
        self.is_concurrent = host.machine.is_known
        if options.recorder and host.machine.can_record:
            self.recorder = _Recorder(lambda: f"1 r:300:0 w:900:{host.last_compute_ns} r:-1:0 r:80:0 r:0:0\n")

    def __exit__(self, *_):
        pass

    def endpoint(self, cell):
        return self._endpoints[cell.exchange.suite]

    def add_page(self, size):
        pass

    def callers(self, port):
        _, address, sample, closed_ns = self._host.attempts[-1]
        is_busy = self._host.now < closed_ns + 100 * NS_PER_MS
        return [Caller("client", sample.id, address)] if is_busy else []

    def cpu_seconds(self):
        return (self._host.server_ns - max(0, self._host.busy_until_ns - self._host.now)) / NS_PER_S

    def raise_if_broken(self):
        if self._host.seconds >= self._host.machine.server_dies_s:
            raise HostError("the server died")


class _Client(Client):
    def __init__(self, host, network, recorder):
        self._host, self._network, self.reports = host, network, []
        self._running, self._closing = {}, set()
        self._untold_pauses = sorted(host.machine.pauses)
        if recorder:
            self.recorder = _Recorder(lambda: "1 w:300:0 r:-1:0 r:900:0 w:80:0 x:0:0\n")

    def __exit__(self, *_):
        pass

    def define(self, settings):
        if settings.driver == "replay" and settings.fields["steps"].startswith("r"):
            self._network.server_scripts[settings.fields["script"]] = settings.fields["steps"]

    def start(self, attempt):
        hello_ns = round(self._host.machine.hello_rtts * self._network.links[attempt.address].rtt_ns)
        self._host.at(attempt.start_ns + hello_ns, lambda: self._connect(attempt, hello_ns))

    def _connect(self, attempt, hello_ns):
        host, machine, link = self._host, self._host.machine, self._network.links[attempt.address]
        fields, started_ns = attempt.request.settings.fields, host.now - hello_ns
        if attempt.request.driver == "replay":
            steps = self._network.server_scripts[fields["script"]] + fields["steps"]
            timers_ns = sum(map(int, re.findall(r"c(\d+)", steps)))
            end_ns = host.compute(machine.hidden_ms * NS_PER_MS) + round(machine.replay_factor * timers_ns)
        else:
            compute_ms = machine.compute_ms.get(
                algorithms.find(fields["groups"].split(":")[0].lstrip("*")).name, 1
            )
            compute_ms *= machine.slowness(host.seconds) * host.random.gauss(1, machine.scatter)
            host.last_compute_ns = round(compute_ms * NS_PER_MS)
            host.server_ns += host.last_compute_ns
            end_ns = host.compute(host.last_compute_ns + machine.hidden_ms * NS_PER_MS)
        lost = sum(host.random.random() < link.loss_up_pct / 100 for _ in range(PACKETS))
        end_ns += 2 * link.rtt_ns - hello_ns + round(lost * machine.retransmission_ms * NS_PER_MS)
        end_ns += 8 * 900 * NS_PER_S // link.rate_down_bps if link.rate_down_bps else 0
        for first_ns, last_ns in map(_instants, sorted(machine.pauses)):
            end_ns += (last_ns - first_ns) * (started_ns < first_ns < end_ns)
        if (
            link.obstacle
            and algorithms.find(fields["groups"].split(":")[0].lstrip("*")).name in machine.blocked
        ):
            self._network.blocked[attempt.address] += 1
            end_ns += round(min(machine.falls_back_s, 1e6) * NS_PER_S)
        if machine.is_serial and host.stalled_until_ns > host.now:
            end_ns = math.inf
        sample = Sample(attempt.id, "timeout", attempt.start_ns, started_ns)
        if end_ns - started_ns <= attempt.timeout_ns and host.seconds < machine.server_dies_s:
            mismatch = host.seconds >= machine.mismatch_s
            sample = sample._replace(
                outcome="mismatch" if mismatch else "ok",
                group="X448" if mismatch else fields.get("groups", ""),
                handshake_ns=end_ns,
                total_ns=end_ns,
                bytes_sent=380,
                bytes_received=900,
                handshake_packets=3 + machine.replay_packets * (attempt.request.driver == "replay"),
            )
        else:
            end_ns = started_ns + attempt.timeout_ns
        closed_ns = end_ns + link.rtt_ns
        host.attempts.append((link, attempt.address, sample, closed_ns))
        counted = lost * machine.counts_drops
        counts = {"packets_up": PACKETS, "lost_up": counted, "packets_down": 0, "lost_down": 0}
        self._running[attempt.id] = sample._replace(**counts) if machine.counts_packets else sample
        host.at(end_ns, lambda: self._report(attempt.id))
        if attempt.report_close:
            self._closing.add(attempt.id)
            host.at(closed_ns, lambda: self._close(attempt.id))

    def _close(self, number):
        if number in self._closing:
            self._closing.remove(number)
            self.reports.append(Closed(number))

    def give_up(self, attempt_id):
        if sample := self._running.get(attempt_id):
            self._running[attempt_id] = sample._replace(outcome="unfinished", finished_ns=self._host.now)
            self._report(attempt_id)
            self._close(attempt_id)

    def abandon(self, scheduled_by_ns):
        for number, sample in list(self._running.items()):
            if sample.scheduled_ns <= scheduled_by_ns:
                ends = {"handshake_ns": 0, "total_ns": 0, "finished_ns": self._host.now}
                self._running[number] = sample._replace(outcome="unfinished", **ends)
                self._report(number)

    def _report(self, number):
        if not (sample := self._running.pop(number, None)):
            return
        if past := [pause for pause in self._untold_pauses if _instants(pause)[1] <= self._host.now]:
            del self._untold_pauses[: len(past)]
            spans = [_instants(pause) for pause in past]
            still_ns = sum(until_ns - from_ns for from_ns, until_ns in spans)
            sample = sample._replace(paused_ns=spans[0][0], woke_ns=spans[-1][1], still_ns=still_ns)
        self.reports.append(sample)

    def read(self):
        reports, self.reports = self.reports, []
        return reports

    def flush(self):
        pass

    def fileno(self):
        raise NotImplementedError

    def cpu_seconds(self):
        return 0


class _SimulatedTls(TlsProtocol):
    def client(self, workspace, place, recorder=None):
        return _Client(workspace.host, place.namespace and place.namespace.network, recorder)

    def server(self, workspace, sites, options):
        return _Server(workspace.host, sites, options)

    def check_stack(self, network, connections):
        return network.check("stack")


class SimulatedRun:
    """A run directory. `host` is that of the latest `measure`."""

    def __init__(self, directory, **experiment):
        self.directory = directory
        self.experiment = {"link": {"rtt": "20ms"}, "tls": {"kex": "X25519"}, "seed": 1, **experiment}

    def measure(self, anew=False, **machine):
        self.host = SimulatedHost(Machine(**machine))
        real, PROTOCOLS["tls"] = PROTOCOLS["tls"], _SimulatedTls
        try:
            self.all_ok = run_experiment(
                load_experiment(self.experiment), self.directory, anew=anew, host=self.host
            )
        finally:
            PROTOCOLS["tls"] = real
        return self

    @property
    def manifest(self):
        return json.loads((self.directory / "manifest.json").read_text())

    @property
    def states(self):
        return [(entry["state"], entry.get("reason")) for entry in self.manifest["cells"].values()]

    def checks(self, kind):
        return [check for part in self.manifest["parts"] for check in part["checks"] if check["kind"] == kind]

    def rows(self, folder="samples"):
        damaged = []
        tables = list(read_tables(self.directory, damaged, folder=folder))
        assert not damaged
        return pa.concat_tables(tables).to_pandas().sort_values("started_s") if tables else None

    def valid(self):
        return self.rows().query("valid")
