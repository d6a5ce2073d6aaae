"""A network: two namespaces, and the lanes between them."""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from pqtestbed.errors import HostError
from pqtestbed.model import Backend, Link, Tcp, cross
from pqtestbed.netns.checks import loss, mtu, proofs, rate, rtt, sums, tcp, top_speed, trials
from pqtestbed.netns.cross import CrossTraffic
from pqtestbed.netns.flows import FlowCounter
from pqtestbed.netns.lanes import MOST_LANES, Lane, LaneCounters, origin_address
from pqtestbed.netns.namespaces import sysctls
from pqtestbed.netns.namespaces.handles import Namespaces
from pqtestbed.netns.namespaces.netlink import Netlink
from pqtestbed.netns.namespaces.wiring import Wiring
from pqtestbed.netns.shapers.choice import SHAPERS, choose_backend
from pqtestbed.store.manifest import Check
from pqtestbed.system import process
from pqtestbed.system.scoped import Scoped
from pqtestbed.toolchain import Toolchain

_NAMESPACES = ("client", "server", "middle")
_EDGES = ("client edge", "server edge")


class Network(Scoped):
    """Exists inside a `with` block, and has one lane for each path.

    A connection from the `client` namespace to a lane's `server_address` takes that lane, both ways.
    Networks with the same seed drop the same packets, so give each of a run's networks its own.
    """

    def __init__(
        self, toolchain: Toolchain, paths: Sequence[tuple[Link, Tcp]], backend: Backend, seed: int
    ) -> None:
        if not 1 <= len(paths) <= MOST_LANES:
            raise ValueError(f"a network has from 1 to {MOST_LANES} lanes, not {len(paths)}")
        if len({path[1].of_namespace for path in paths}) > 1:
            raise ValueError("the lanes of a network share syn_backoff, metrics_cache and initrwnd")
        self.lanes = [Lane(index, *path) for index, path in enumerate(paths)]
        self.backend = backend
        self._toolchain = toolchain
        self._seed = seed
        self._retuned: set[int] = set()
        self._mean_loss = loss.MeanLoss()
        self._renewals = itertools.count()
        self._cross: list[CrossTraffic] = []

    def _open(self, undo: contextlib.ExitStack) -> None:
        choose_backend(self.backend, {lane.link for lane in self.lanes})
        try:
            self._build(undo)
        except OSError as error:
            cause = f"{error.filename or 'system'}: {error.strerror}"
            raise HostError(f"could not build the network: {cause}") from error

    def _build(self, undo: contextlib.ExitStack) -> None:
        shaper = SHAPERS[self.backend]
        names = _NAMESPACES + _EDGES if shaper.needs_forwarding else _NAMESPACES
        self._namespaces = undo.enter_context(Namespaces(names, self._toolchain.program("pqtestbed-enter")))
        self.client, self.server, *between = (self._namespaces[name] for name in names)
        for end in (self.client, self.server):
            sysctls.configure_end(end, self.lanes[0].tcp, max(lane.link.mtu for lane in self.lanes))
        for namespace in between:
            sysctls.configure_middle(namespace, forwarding=shaper.needs_forwarding)
        has_ipv6 = any(lane.link.ip == 6 for lane in self.lanes)
        for namespace in (self.client, self.server, *between) if has_ipv6 else ():
            if namespace not in between or shaper.needs_forwarding:
                sysctls.enable_ipv6(namespace, forwarding=namespace in between)
        netlinks = (undo.enter_context(Netlink(self._namespaces[name])) for name in names)
        self._wiring = Wiring(*netlinks, has_ipv6=has_ipv6)
        self._shaper = shaper(self._toolchain, self._wiring, self.lanes, self._seed, undo)
        tally = self._toolchain.program("pqtestbed-tally")
        self.flows = FlowCounter(tally, self.lanes, self._shaper.draw_sources(), undo)
        self._wiring.wait_for_carrier()

    def add_origins(self, lane: Lane, count: int) -> None:
        """From now on, the lane also leads to the first so many origins of a page."""
        numbers = range(len(self._wiring.origins.get(lane.index, ())) + 1, count + 1)
        self._shaper.route_origins(lane, [origin_address(lane.server_address, each) for each in numbers])

    def counters(self) -> list[LaneCounters]:
        """For each lane, since the network came up. The probes of the checks count too."""
        return self._shaper.counters(self.lanes)

    def recent_counters(self, lane: Lane) -> LaneCounters:
        return self._shaper.recent_counters(lane)

    def retune(self, index: int, link: Link, seed: str) -> None:
        """Give an idle lane another RTT, loss and rates. Its ends forget the path's MTU.

        With the same seed, its draws are the same, and so is the place at which its traces begin.
        """
        before = self.lanes[index]
        self.lanes[index] = replace(before, link=link)
        if (link.loss_up_pct, link.loss_down_pct) != (before.link.loss_up_pct, before.link.loss_down_pct):
            self._mean_loss.note(before, *self._shaper.counters([before]))
            self._retuned.add(index)
        self._shaper.retune(self.lanes[index], seed)
        self._forget_path_mtu(before)

    def renew(self, index: int) -> None:
        """For the next attempt on an idle lane: a new place in its traces, and ends that know no path MTU."""
        lane = self.lanes[index]
        if cross.loaded_ways(lane.link):
            # Its queue has followed the trace so far, and would not fit another place.
            self._forget_path_mtu(lane)
        else:
            self.retune(index, lane.link, f"{lane.seed(self._seed)} {next(self._renewals)}")

    @contextlib.contextmanager
    def cross_traffic(self, lanes: Sequence[Lane] | None = None) -> Iterator[CrossTraffic]:
        """Within this block it runs on all lanes that have any, or on these. There must be one."""
        with CrossTraffic(self.client, self.server, lanes or self.lanes) as running:
            os.sched_setaffinity(running.pid(), os.sched_getaffinity(self.flows.pid()))
            self._cross.append(running)
            try:
                yield running
            finally:
                self._cross.remove(running)

    def check_rtt(self, passed: trials.Passed | None = None) -> list[Check]:
        """Measure each lane's round trip, and try its other settings, before there is traffic."""
        checks = rtt.check_rtt(self.client, self.server, self.lanes)
        self.raise_if_broken()
        mtus = mtu.check_mtu(self.client, self.server, self.lanes)
        defaults = tcp.read_defaults(self.client, self.lanes[0].tcp)
        tried = trials.run_trials(proofs.TRIALS, self, self._spare, {} if passed is None else passed)
        return [
            proofs.with_verdicts(check, [own, *rest, *defaults])
            for check, own, rest in zip(checks, mtus, tried, strict=True)
        ]

    def check_rates(self, cells: Sequence[rate.Traffic], tolerance_ns: int) -> list[Check]:
        """Measure whether each cell's link moves its bytes in the right time, before there is traffic."""

        @functools.cache
        def timer(path: tuple[Link, Tcp]) -> Callable[[], float]:
            spare = spares.enter_context(self._spare([path]))
            return spares.enter_context(top_speed.transfer_timer(spare.client, spare.server, spare.lanes[0]))

        def top_speeds(links: set[Link]) -> dict[Link, float]:
            timers = {link: timer(top_speed.free_path(link)) for link in links}
            speeds = {each: each() for each in set(timers.values())}
            return {link: speeds[each] for link, each in timers.items()}

        with contextlib.ExitStack() as spares:
            checks = rate.check_rates(self.client, self.server, cells, tolerance_ns, top_speeds)
        self.raise_if_broken()
        return checks

    def check_losses(self, groups: Sequence[Sequence[Lane]], connections: int) -> list[Check]:
        """Judge the drops so far on each group of lanes, and whether the flows' counts add up to them.

        `connections` is how many were made in all.
        """
        if any(len({lane.link for lane in lanes}) != 1 for lanes in groups):
            raise ValueError("the lanes of a loss check share one Link")
        before, totals, counters = self.counters(), self.flows.totals(), self.counters()
        shaper = self._shaper
        readings = sums.Readings(
            before, totals, counters, self.flows.missed, shaper.packets_in_flight, shaper.sees_lost_copies
        )
        strays = loss.Strays(
            dropped=self._shaper.overruns() + self._wiring.refused_packets(),
            offered=loss.count_offered(counters),
            connections=connections / max(len(groups), 1),
        )
        for lane in self.lanes if self._retuned else ():
            self._mean_loss.note(lane, counters[lane.index])

        def link_of(lanes: Sequence[Lane]) -> Link:
            is_retuned = any(lane.index in self._retuned for lane in lanes)
            return self._mean_loss.link_of(lanes) if is_retuned else lanes[0].link

        checks = [
            loss.check_loss(link_of(lanes), [counters[lane.index] for lane in lanes], strays)
            for lanes in groups
        ]
        return [
            self._with_cross_traffic(sums.with_sums(check, lanes, readings), lanes)
            for check, lanes in zip(checks, groups, strict=True)
        ]

    def settings(self) -> dict[str, Any]:
        """As the kernel reports them. The two ends have the same sysctls."""
        return {
            "lanes": len(self.lanes),
            "rootless": self._namespaces.rootless,
            "sysctls": sysctls.read_sysctls(self.client),
            **self._shaper.settings(),
        }

    def raise_if_broken(self) -> None:
        self._namespaces.raise_if_broken()
        self.pids()
        for running in self._cross:
            running.pid()

    def pin(self, cpus: set[int]) -> None:
        """Keep the link programs and the tally to these CPUs."""
        for pid in self.pids():
            os.sched_setaffinity(pid, cpus)

    def cpu_seconds(self) -> float:
        """Of the link programs and the tally."""
        return sum(map(process.cpu_seconds, self.pids()))

    def _forget_path_mtu(self, lane: Lane) -> None:
        if lane.link.path_mtu and lane.link.icmp:
            self._wiring.forget_path_mtu(lane)

    def _with_cross_traffic(self, check: Check, lanes: Sequence[Lane]) -> Check:
        if not cross.loaded_ways(lanes[0].link):
            return check
        verdicts = [verdict for running in self._cross for verdict in running.verdicts(lanes)]
        return proofs.with_verdicts(
            check, verdicts or [trials.Proof(False, "the cross traffic is not running")]
        )

    def _spare(self, paths: Sequence[tuple[Link, Tcp]]) -> "Network":
        """A network of its own, so that a flood counts against none of this one's checks."""
        return Network(self._toolchain, paths, self.backend, self._seed)

    def pids(self) -> list[int]:
        """Without the cross traffic's, which has data in hand and can wait for the others."""
        return [*self._shaper.pids(), self.flows.pid()]


def try_building() -> bool:
    """Build the part of a network that needs no toolchain. Gives whether that took a user namespace."""
    with (
        Namespaces(["client", "server"]) as namespaces,
        Netlink(namespaces["client"]) as client,
        Netlink(namespaces["server"]) as server,
    ):
        sysctls.configure_end(client.namespace, Tcp(), Link.mtu)
        Wiring(client, server, middle=server).join(client, server, mtu=Link().mtu, aggregates=False)
        return namespaces.rootless
