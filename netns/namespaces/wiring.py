"""Veth pairs, addresses and routes."""

import errno
import functools
import itertools
import socket
import struct
import time
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network, ip_address
from pathlib import Path
from typing import Any

from pyroute2.netlink.rtnl import (
    RTM_DELROUTE,
    RTM_GETLINK,
    RTM_NEWADDR,
    RTM_NEWLINK,
    RTM_NEWNEIGH,
    RTM_NEWROUTE,
    RTM_NEWRULE,
    RTM_SETLINK,
)
from pyroute2.netlink.rtnl.ifaddrmsg import IFA_F_NODAD, ifaddrmsg
from pyroute2.netlink.rtnl.ifinfmsg import IFF_RUNNING, IFF_UP, ifinfmsg
from pyroute2.netlink.rtnl.ndmsg import NUD_PERMANENT, ndmsg
from pyroute2.netlink.rtnl.rtmsg import RTNH_F_ONLINK, rtmsg

from pqtestbed.errors import HostError
from pqtestbed.model.headers import LEAST_IPV6_MTU
from pqtestbed.netns.lanes import CLIENTS, ORIGINS, SERVERS, Lane, address_under, family_of
from pqtestbed.netns.namespaces.netlink import Netlink, Refused, attribute, encode, message, nested

# Every route leads to one made-up gateway, so an interface needs a single neighbour however many lanes
# it carries. Every interface that takes packets in has the gateway's MAC, so no frame needs rewriting.
_GATEWAYS = {socket.AF_INET: "169.254.0.1", socket.AF_INET6: "fe80::1"}
_GATEWAY_MAC = "02:00:00:00:00:01"
# The kernel passes over frames for another MAC at once, and leaves them to the link program.
_BYSTANDER_MAC = "02:00:00:00:00:02"

# No other bytes of a route look like these.
_BLANKS = {
    socket.AF_INET: ("241.242.243.244", "245.246.247.248"),
    socket.AF_INET6: ("f1f2:f3f4::f1f2:f3f4", "f5f6:f7f8::f5f6:f7f8"),
}

LOOPBACK = 1
_RT_TABLE_MAIN, _RT_TABLE_LOCAL = 254, 255
_RTPROT_STATIC = 4
_RTN_UNICAST, _RTN_LOCAL = 1, 2
_RTAX_MTU, _RTAX_CC_ALGO = 2, 16
_FRA_DST, _FRA_IIFNAME, _FR_ACT_BLACKHOLE = 1, 3, 6
_CARRIER_TIMEOUT_S = 30
_LINK_FLAGS = struct.Struct("20xiI")


@dataclass(frozen=True)
class Interface:
    netlink: Netlink
    index: int

    @property
    def name(self) -> str:
        return f"veth{self.index}"


class Wiring:
    """Builds between the client, server and middle namespaces, and any `edges` beside the middle."""

    def __init__(
        self, client: Netlink, server: Netlink, middle: Netlink, *edges: Netlink, has_ipv6: bool = False
    ) -> None:
        self.client, self.server, self.middle, self.edges = client, server, middle, edges
        self.netlinks = (client, server, middle, *edges)
        self.interfaces: list[Interface] = []
        # The kernel hurries a veth's carrier only if its two ends differ in index.
        self._indexes = itertools.count(LOOPBACK + 1)
        self._has_ipv6 = has_ipv6
        self._lane_ends: dict[int, tuple[Interface, Interface]] = {}
        # By lane, the server's further addresses.
        self.origins: dict[int, list[str]] = {}
        _own(client, CLIENTS, has_ipv6)
        _own(server, SERVERS, has_ipv6)
        # Until a namespace has some address, the kernel refuses every gateway in it.
        for netlink in (middle, *edges):
            _bring_up(netlink, LOOPBACK)

    def join(
        self, near: Netlink, far: Netlink, *, mtu: int, aggregates: bool, tapped: bool = False
    ) -> tuple[Interface, Interface]:
        """Make a veth pair. If it is `tapped`, the far end is for a packet socket and not for IP."""
        ends = Interface(near, next(self._indexes)), Interface(far, next(self._indexes))
        shared: list[tuple[str, int | str]] = [
            ("IFLA_MTU", mtu),
            ("IFLA_NUM_TX_QUEUES", 1),
            ("IFLA_NUM_RX_QUEUES", 1),
        ]
        if not aggregates:
            # With segmentation offload merely off, TCP still hands the qdisc its segments in pairs.
            shared.append(("IFLA_GSO_MAX_SEGS", 1))
        peer = nested(
            ("IFLA_IFNAME", ends[1].name),
            ("IFLA_ADDRESS", _BYSTANDER_MAC if tapped else _GATEWAY_MAC),
            ("IFLA_NET_NS_FD", far.namespace.descriptor),
            *shared,
            index=ends[1].index,
        )
        veth = nested(("IFLA_INFO_KIND", "veth"), ("IFLA_INFO_DATA", nested(("VETH_INFO_PEER", peer))))
        request = message(
            ifinfmsg,
            ("IFLA_IFNAME", ends[0].name),
            ("IFLA_ADDRESS", _GATEWAY_MAC),
            ("IFLA_LINKINFO", veth),
            *shared,
            index=ends[0].index,
            flags=IFF_UP,
            change=IFF_UP,
        )
        near.create(RTM_NEWLINK, request, doing="create a veth pair (the kernel needs the veth module)")
        _bring_up(far, ends[1].index)
        families = list(_GATEWAYS) if self._has_ipv6 and mtu >= LEAST_IPV6_MTU else [socket.AF_INET]
        for end, family in itertools.product(ends[:1] if tapped else ends, families):
            neighbour = message(
                ndmsg,
                ("NDA_DST", _GATEWAYS[family]),
                ("NDA_LLADDR", _GATEWAY_MAC),
                family=family,
                ifindex=end.index,
                state=NUD_PERMANENT,
            )
            end.netlink.create(RTM_NEWNEIGH, neighbour, doing="add a static neighbour")
        self.interfaces += ends
        return ends

    def route_lane(self, lane: Lane, client: Interface, server: Interface) -> None:
        """Send the lane's packets by these interfaces, with its TCP settings."""
        self._lane_ends[lane.index] = client, server
        if lane.link.ip == 6:
            # Unlike IPv4, it takes only an interface's own address as a route's source.
            add_address(self.client, lane.client_address)
            add_address(self.server, lane.server_address)
        _add_routes(lane, client, server, [lane.server_address], [lane.client_address])

    def route_origins(self, lane: Lane, addresses: Sequence[str]) -> None:
        """The server has these too, and the client reaches them by that lane."""
        if lane.link.ip == 6:
            for address in addresses:
                add_address(self.server, address)
        elif not self.origins:
            add_address(self.server, str(ORIGINS[1]), ORIGINS.prefixlen)
        self.origins.setdefault(lane.index, []).extend(addresses)
        _add_routes(lane, *self._lane_ends[lane.index], addresses, [])

    def forget_path_mtu(self, lane: Lane) -> None:
        """What the ends have learnt of it goes with their routes."""
        ends = self._lane_ends[lane.index]
        destinations = [lane.server_address, *self.origins.get(lane.index, ())], [lane.client_address]
        for interface, own in zip(ends, destinations, strict=True):
            for destination in own:
                request = _route(interface.index, destination)
                interface.netlink.change(RTM_DELROUTE, request, doing=f"remove the route to {destination}")
        _add_routes(lane, *ends, *destinations)

    def wait_for_carrier(self) -> None:
        """A veth drops what it is given until a kernel worker has seen its carrier."""
        deadline = time.monotonic() + _CARRIER_TIMEOUT_S
        for netlink in self.netlinks:
            while True:
                links = netlink.dump(RTM_GETLINK, message(ifinfmsg), doing="list interfaces")
                states = map(_LINK_FLAGS.unpack_from, links)
                if all(flags & IFF_RUNNING for index, flags in states if index != LOOPBACK):
                    break
                if time.monotonic() > deadline:
                    raise HostError(f"the veth pairs got no carrier within {_CARRIER_TIMEOUT_S} s")
                time.sleep(0.005)

    def refused_packets(self) -> int:
        """Packets that an interface could not hand to its peer."""
        tables = (transmitted(netlink) for netlink in self.netlinks)
        return sum(dropped for table in tables for _, dropped in table.values())


def transmitted(netlink: Netlink) -> dict[str, tuple[int, int]]:
    """For each interface by name, the packets that it has sent and those that it has dropped instead."""
    rows = (
        line.replace(":", " ").split() for line in netlink.namespace.read("/proc/net/dev").splitlines()[2:]
    )
    return {row[0]: (int(row[10]), int(row[12])) for row in rows}


def _add_routes(
    lane: Lane, client: Interface, server: Interface, up: Sequence[str], down: Sequence[str]
) -> None:
    """To these destinations in each direction."""
    sides = (client, lane.client_address, up), (server, lane.server_address, down)
    ends = zip(sides, lane.tcp.initcwnds, lane.tcp.congestions, strict=True)
    routes = [(end, source, to, window, name) for (end, source, own), window, name in ends for to in own]
    for interface, source, destination, initcwnd, congestion in routes:
        request = _lane_route(lane.family, interface.index, initcwnd, lane.tcp.initrwnd or 0, congestion)
        for blank, address in zip(_BLANKS[lane.family], (source, destination), strict=True):
            request = request.replace(
                socket.inet_pton(lane.family, blank), socket.inet_pton(lane.family, address)
            )
        try:
            interface.netlink.create(RTM_NEWROUTE, request, doing=f"add the route to {destination}")
        except Refused as refusal:
            available = congestion_controls()
            if refusal.errno != errno.EINVAL or congestion in available:
                raise
            raise HostError(
                f"tcp.congestion: this kernel has no {congestion}, only {', '.join(available)}. "
                f"Pick one of those, or load it with: sudo modprobe tcp_{congestion}"
            ) from None


@functools.cache
def _lane_route(
    family: socket.AddressFamily, interface: int, initcwnd: int, initrwnd: int, congestion: str
) -> bytes:
    """With blanks for its addresses, since encoding takes far longer than the kernel does."""
    metrics = nested(
        ("RTAX_INITRWND", initrwnd),
        # Otherwise a program could choose another congestion control once it is connected.
        ("RTAX_LOCK", 1 << _RTAX_CC_ALGO),
        ("RTAX_INITCWND", initcwnd),
        # The sysctl for congestion control is refused inside a namespace.
        ("RTAX_CC_ALGO", congestion),
    )
    source, destination = _BLANKS[family]
    return encode(_route(interface, destination, ("RTA_PREFSRC", source), ("RTA_METRICS", metrics)))


def route(interface: Interface, destination: str, mtu: int | None = None) -> None:
    narrow = [("RTA_METRICS", nested(("RTAX_LOCK", 1 << _RTAX_MTU), ("RTAX_MTU", mtu)))] if mtu else []
    request = _route(interface.index, destination, *narrow)
    interface.netlink.create(RTM_NEWROUTE, request, doing=f"add the route to {destination}")


def _route(interface: int, destination: str, *options: tuple[str, object]) -> Any:
    family = family_of(destination)
    return message(
        rtmsg,
        ("RTA_DST", destination),
        ("RTA_OIF", interface),
        ("RTA_GATEWAY", _GATEWAYS[family]),
        *options,
        family=family,
        dst_len=ip_address(destination).max_prefixlen,
        table=_RT_TABLE_MAIN,
        proto=_RTPROT_STATIC,
        type=_RTN_UNICAST,
        # IPv6's gateway is on the link by its prefix.
        flags=RTNH_F_ONLINK if family == socket.AF_INET else 0,
    )


def silence(router: Netlink, destination: str) -> None:
    """It still forwards to that address, but sends it nothing of its own, such as "too big"."""
    address = ip_address(destination)
    rule = struct.pack("BB5xB4x", family_of(destination), address.max_prefixlen, _FR_ACT_BLACKHOLE)
    rule += attribute(_FRA_DST, address.packed) + attribute(_FRA_IIFNAME, b"lo\0")
    router.create(RTM_NEWRULE, rule, doing="add a routing rule (the kernel needs policy routing)")


def add_address(netlink: Netlink, address: str, prefix_bits: int | None = None) -> None:
    request = message(
        ifaddrmsg,
        ("IFA_LOCAL", address),
        ("IFA_ADDRESS", address),
        family=family_of(address),
        prefixlen=prefix_bits or ip_address(address).max_prefixlen,
        index=LOOPBACK,
        flags=IFA_F_NODAD if family_of(address) == socket.AF_INET6 else 0,
    )
    netlink.create(RTM_NEWADDR, request, doing=f"add the address {address}")


def congestion_controls() -> list[str]:
    """Those that are built in or loaded. Root can have the kernel load others."""
    return Path("/proc/sys/net/ipv4/tcp_available_congestion_control").read_text().split()


def _own(netlink: Netlink, addresses: IPv4Network, has_ipv6: bool) -> None:
    """On the loopback interface, one IPv4 address makes its whole prefix local. IPv6 takes a route."""
    _bring_up(netlink, LOOPBACK)
    add_address(netlink, str(addresses[1]), addresses.prefixlen)
    if has_ipv6:
        request = message(
            rtmsg,
            ("RTA_DST", address_under(6, addresses[0])),
            ("RTA_OIF", LOOPBACK),
            family=socket.AF_INET6,
            dst_len=128 - 32 + addresses.prefixlen,
            table=_RT_TABLE_LOCAL,
            proto=_RTPROT_STATIC,
            type=_RTN_LOCAL,
        )
        netlink.create(RTM_NEWROUTE, request, doing="make the lanes' IPv6 addresses local")


def _bring_up(netlink: Netlink, index: int) -> None:
    request = message(ifinfmsg, index=index, flags=IFF_UP, change=IFF_UP)
    netlink.change(RTM_SETLINK, request, doing="bring an interface up (that takes CAP_NET_ADMIN; try sudo)")
