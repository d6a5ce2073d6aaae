"""The netem back end. Packets are routed through three namespaces, over two veth pairs for each lane:

    client --veth-- client edge --veth-- middle --veth-- server edge --veth-- server

netem does not say which packets it drops. So the first edge that a packet meets has a netem that only
duplicates and drops, and a tap there (tally/tap.c) sees at once whether a packet that came in goes out.
The middle's netem does the rest.

Lanes share the outer pairs, unless they have a `queue`, or a rate and `reorder`. The last edge then has a
third netem for the rate, because the middle's would count delayed packets against the queue, and let
reordered ones skip the rate. That edge also cuts aggregates up.

netem has only a FIFO of packets. For any other queue the middle has one of the kernel's disciplines, and the
last edge the netem that does the rest. A narrower hop is the MTU of the middle's route.
"""

import contextlib
import errno
import functools
import os
import socket
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from pqtestbed.model import Link
from pqtestbed.netns.flows import DrawSource
from pqtestbed.netns.lanes import (
    ROUTERS,
    Direction,
    DirectionCounters,
    Lane,
    LaneCounters,
    directions,
    seed_of,
)
from pqtestbed.netns.namespaces.handles import Namespaces
from pqtestbed.netns.namespaces.netlink import Netlink, Refused
from pqtestbed.netns.namespaces.offloads import read_offloads, segment_on_sending
from pqtestbed.netns.namespaces.wiring import LOOPBACK, Interface, add_address, route, silence, transmitted
from pqtestbed.netns.shapers.base import Shaper
from pqtestbed.netns.shapers.discipline import set_discipline
from pqtestbed.netns.shapers.qdisc import (
    UNLIMITED,
    Backlog,
    Netem,
    read_backlogs,
    read_netems,
    set_netem,
)

# netem keeps jittered packets in order only when it has a rate. At this one a packet takes 1 ns.
_NO_REAL_RATE_BPS = 12 * 10**12
_RECENT_S = 0.025


@dataclass(frozen=True)
class _Path:
    """The interfaces by which one direction of a lane leaves each namespace."""

    sender: Interface
    loss: Interface
    delay: Interface
    last: Interface
    # Whether `last` is its own, and has the rate.
    paces_apart: bool


# At the client and at the server: that end's interface, and its peer in the edge.
_OuterPairs = list[tuple[Interface, Interface]]


class NetemShaper(Shaper):
    needs_forwarding = True
    # Each CPU can have one packet between a tap and its netem.
    packets_in_flight = os.cpu_count() or 1
    sees_lost_copies = False

    def _build(self, undo: contextlib.ExitStack) -> None:
        self._stale_s = 0.0
        self._shared_pairs: dict[tuple[str, int], _OuterPairs] = {}
        for ip in {lane.link.ip for lane in self.lanes if lane.link.path_mtu}:
            add_address(self.wiring.middle, ROUTERS[ip])
        self._paths = [self._build_lane(lane) for lane in self.lanes]
        self._taps = [
            undo.enter_context(edge.namespace.open_socket(socket.AF_PACKET, socket.SOCK_DGRAM))
            for edge in self.wiring.edges
        ]

    @staticmethod
    def obstacle(links: Iterable[Link]) -> str | None:
        disciplines = set()
        for link in links:
            disciplines |= {link.aqm} if _has_discipline(link) else set()
            for field, impairment in link.impairments.items():
                if reason := impairment.why_not_netem(getattr(link, field)):
                    return reason
        if not has_netem():
            return "this kernel has no netem (sch_netem)"
        lacking = [aqm for aqm in sorted(disciplines) if not _can(_try_discipline, aqm)]
        return f"this kernel has no {lacking[0]} under htb (sch_htb)" if lacking else None

    def _build_lane(self, lane: Lane) -> tuple[_Path, _Path]:
        wiring, link = self.wiring, lane.link
        (client, to_client), (server, to_server) = self._outer_pairs(link)
        (up_loss, down_delay), (down_loss, up_delay) = (
            wiring.join(edge, wiring.middle, mtu=link.mtu, aggregates=link.loss_unit == "aggregate")
            for edge in wiring.edges
        )
        up_apart, down_apart = (_paces_apart(link, direction) for direction in directions(link))
        paths = (
            _Path(client, up_loss, up_delay, to_server, up_apart),
            _Path(server, down_loss, down_delay, to_client, down_apart),
        )
        destinations = lane.server_address, lane.client_address
        for path, direction, destination in zip(paths, directions(link), destinations, strict=True):
            _shape(path, link, direction, lane.seed(self.seed))
            self._route(path, link, destination)
        wiring.route_lane(lane, client, server)
        return paths

    def _route(self, path: _Path, link: Link, destination: str) -> None:
        for interface in (path.loss, path.delay, path.last):
            route(interface, destination, link.path_mtu if interface is path.delay else None)
        if not link.icmp:
            silence(self.wiring.middle, destination)

    def route_origins(self, lane: Lane, addresses: Sequence[str]) -> None:
        for address in addresses:
            self._route(self._paths[lane.index][0], lane.link, address)
        super().route_origins(lane, addresses)

    def retune(self, lane: Lane, seed: str) -> None:
        for path, direction in zip(self._paths[lane.index], directions(lane.link), strict=True):
            _shape(path, lane.link, direction, seed)

    def _outer_pairs(self, link: Link) -> _OuterPairs:
        wiring, kind = self.wiring, (link.loss_unit, link.mtu)
        is_shared = not any(_paces_apart(link, direction) for direction in directions(link))
        if is_shared and kind in self._shared_pairs:
            return self._shared_pairs[kind]
        aggregates = link.loss_unit == "aggregate"
        pairs = [
            wiring.join(end, edge, mtu=link.mtu, aggregates=aggregates)
            for end, edge in zip((wiring.client, wiring.server), wiring.edges, strict=True)
        ]
        if aggregates:
            for _, in_edge in pairs:
                segment_on_sending(in_edge)
        if is_shared:
            self._shared_pairs[kind] = pairs
        return pairs

    def draw_sources(self) -> list[DrawSource]:
        return [DrawSource("tap", tap.fileno(), is_down) for is_down, tap in enumerate(self._taps)]

    def counters(self, lanes: Iterable[Lane]) -> list[LaneCounters]:
        edges, middle = self.wiring.edges, self.wiring.middle
        # No two interfaces of a network share an index or a name.
        sent = {name: each[0] for edge in (*edges, middle) for name, each in transmitted(edge).items()}
        qdiscs = {at: each for netlink in (*edges, middle) for at, each in read_backlogs(netlink).items()}

        def count(path: _Path, link: Link) -> DirectionCounters:
            passed, lost = sent[path.loss.name], qdiscs[path.loss.index].dropped
            later = qdiscs[path.delay.index], qdiscs.get(path.last.index, Backlog())
            overflowed = sum(each.dropped for each in later)
            # A route keeps no count. The hop's own answers and fragments can only make this one too low.
            routed = sent[path.delay.name] + later[0].dropped + later[0].waiting
            blocked = max(0, passed - routed) if link.path_mtu else 0
            delivered = passed - blocked - overflowed - sum(each.waiting for each in later)
            answered = blocked if link.icmp else 0
            return DirectionCounters(passed + lost, lost, overflowed, delivered, 0, 0, blocked, answered)

        return [LaneCounters(*(count(path, lane.link) for path in self._paths[lane.index])) for lane in lanes]

    def recent_counters(self, lane: Lane) -> LaneCounters:
        """The kernel tells of all lanes at once, so one reading serves a whole step of the sweep."""
        if time.monotonic() > self._stale_s:
            self._recent = self.counters(self.lanes)
            self._stale_s = time.monotonic() + _RECENT_S
        return self._recent[lane.index]

    def settings(self) -> dict[str, Any]:
        """Lanes of one Link are built alike, so the first of each speaks for them."""
        netlinks = *self.wiring.edges, self.wiring.middle
        netems = {index: each for netlink in netlinks for index, each in read_netems(netlink).items()}
        firsts = sorted({lane.link: lane.index for lane in reversed(self.lanes)}.values())
        units = {self.lanes[index].link.loss_unit: self._paths[index][0].sender for index in firsts}

        def stages(path: _Path) -> list[dict[str, float]]:
            found = (
                netems[each.index] for each in (path.loss, path.delay, path.last) if each.index in netems
            )
            return [{name: value for name, value in asdict(netem).items() if value} for netem in found]

        return {
            "offloads": {unit: read_offloads(interface) for unit, interface in units.items()},
            "qdiscs": [
                {"lane": index, "up": stages(self._paths[index][0]), "down": stages(self._paths[index][1])}
                for index in firsts
            ],
        }


def has_netem() -> bool:
    return _can(_try_netem)


def _can(trial: Callable[..., None], *arguments: str) -> bool:
    """Try it, since the kernel may load a module only when asked."""
    try:
        trial(*arguments)
    except Refused as refusal:
        if refusal.errno not in (errno.ENOENT, errno.EOPNOTSUPP):
            raise
        return False
    return True


# Only success is remembered: someone may load the module after a refusal.
@functools.cache
def _try_netem() -> None:
    with Namespaces(["trial"]) as namespaces, Netlink(namespaces["trial"]) as netlink:
        set_netem(Interface(netlink, LOOPBACK), Netem(), seed=0)


@functools.cache
def _try_discipline(aqm: Literal["fifo", "codel", "fq_codel"]) -> None:
    link = Link(aqm=aqm)
    with Namespaces(["trial"]) as namespaces, Netlink(namespaces["trial"]) as netlink:
        set_discipline(Interface(netlink, LOOPBACK), directions(link)[0], link.frame_bytes)


def _has_discipline(link: Link) -> bool:
    return bool(link.aqm != "fifo" or link.queue_bytes or link.queue_ns)


def _paces_apart(link: Link, direction: Direction) -> bool:
    return _has_discipline(link) or bool(link.queue_packets or (direction.rate_bps and link.reorder_pct))


def _shape(path: _Path, link: Link, direction: Direction, lane_seed: str) -> None:
    seed = seed_of(lane_seed, direction.way)
    set_netem(path.loss, Netem(loss=direction.loss, duplicate=link.duplicate_pct / 100), seed)
    netem = Netem(
        delay_ns=direction.delay_ns,
        jitter_ns=link.jitter_ns,
        reorder=link.reorder_pct / 100,
        corrupt=link.corrupt_pct / 100,
        rate_bps=_NO_REAL_RATE_BPS if link.jitter_ns else 0,
    )
    paced = replace(netem, rate_bps=direction.rate_bps or netem.rate_bps)
    # With the same seed as the loss, the delay's draws would repeat those.
    if _has_discipline(link):
        # A packet leaves the discipline when the line is free, and then takes its time on the line.
        set_discipline(path.delay, direction, link.frame_bytes)
        set_netem(path.last, paced, seed + 1)
    elif path.paces_apart:
        set_netem(path.delay, netem, seed + 1)
        limit = direction.most_packets + 1 if direction.most_packets else UNLIMITED
        set_netem(path.last, Netem(rate_bps=direction.rate_bps or 0, limit=limit), seed)
    else:
        set_netem(path.delay, paced, seed + 1)
