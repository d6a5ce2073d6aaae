"""Lanes, their two directions, and what is counted on them."""

import hashlib
import socket
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, ip_address

from pqtestbed.model import NS_PER_MS, Link, Tcp
from pqtestbed.model.impairments import ProbeEffect
from pqtestbed.model.impairments import Way as Way
from pqtestbed.model.traces import RateTrace

# Set aside for benchmarks by RFC 2544. Lane n has address n + 1 of each.
CLIENTS = IPv4Network("198.18.0.0/16")
SERVERS = IPv4Network("198.19.0.0/16")
# A page's origin has its number in the second byte, and then the last two of its lane's server.
ORIGINS = IPv4Network("10.0.0.0/8")
MOST_LANES = SERVERS.num_addresses - 2
# And by RFC 5180. An IPv6 address is this with the IPv4 one in its last four bytes.
_IPV6_PREFIX = IPv6Address("2001:2::")
# The middle's, from which it says "too big" (link/hop.c).
ROUTERS = {4: "192.0.0.8", 6: str(_IPV6_PREFIX + 1)}


@dataclass(frozen=True)
class Direction:
    """One half of a Link. The two limits are on what waits for the rate, beside the packet being sent."""

    way: Way
    delay_ns: int
    loss: float
    rate_bps: int | None
    trace: RateTrace | None
    aqm: str
    most_packets: int | None
    most_bytes: int | None
    effect: ProbeEffect

    @property
    def may_overflow(self) -> bool:
        return bool(self.rate_bps) and bool(self.most_packets or self.most_bytes or self.aqm != "fifo")


def directions(link: Link) -> tuple[Direction, Direction]:
    def half(way: Way, delay_ns: int, loss_pct: float) -> Direction:
        rate_bps = link.rate_bps(way)
        limits = link.queue_packets if rate_bps else None, link.queue_limit_bytes(way)
        effect = link.effect_on_probes(way)
        return Direction(way, delay_ns, loss_pct / 100, rate_bps, link.trace(way), link.aqm, *limits, effect)

    up_ns = link.rtt_ns // 2
    return half("up", up_ns, link.loss_up_pct), half("down", link.rtt_ns - up_ns, link.loss_down_pct)


def address_under(ip: int, address: IPv4Address) -> str:
    return str(_IPV6_PREFIX + int(address) if ip == 6 else address)


def origin_address(server_address: str, number: int) -> str:
    server = ip_address(server_address)
    return address_under(server.version, ORIGINS[number << 16 | int(server) & 0xFFFF])


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


@dataclass(frozen=True)
class Lane:
    index: int
    link: Link
    tcp: Tcp

    @property
    def client_address(self) -> str:
        return address_under(self.link.ip, CLIENTS[self.index + 1])

    @property
    def server_address(self) -> str:
        return address_under(self.link.ip, SERVERS[self.index + 1])

    @property
    def family(self) -> socket.AddressFamily:
        return family_of(self.server_address)

    def seed(self, network_seed: int) -> str:
        return f"{network_seed} {self.index}"


def seed_of(lane_seed: str, use: str) -> int:
    """63 bits for one direction's random numbers, or another use, unrelated to any other's."""
    return int.from_bytes(hashlib.sha256(f"{lane_seed} {use}".encode()).digest()[:8], "big") >> 1


def place_of(lane_seed: str) -> int:
    """Where all of a lane's traces are when its next packet comes, in nanoseconds from their start."""
    return seed_of(lane_seed, "place") >> 4


@dataclass(frozen=True)
class DirectionCounters:
    """Packets, or aggregates where those are the unit of loss. A duplicate counts as one more offered.

    What is offered but not lost, blocked, overflowed or delivered is still on its way. With burst loss,
    `spaced` counts the packets that came too long after the one before to share its burst.
    """

    offered: int
    lost: int
    overflowed: int
    delivered: int
    spaced: int = 0
    spaced_lost: int = 0
    # By the firewall or the narrower hop, and those of them of which the hop said "too big".
    blocked: int = 0
    answered: int = 0


@dataclass(frozen=True)
class LaneCounters:
    up: DirectionCounters
    down: DirectionCounters


def describe(link: Link) -> str:
    """A link in a few words, as the subject of a check."""
    loss = f"{link.loss_up_pct:g}%"
    if link.loss_down_pct != link.loss_up_pct:
        loss += f" up and {link.loss_down_pct:g}% down"
    words = f"rtt {link.rtt_ns / NS_PER_MS:g}ms, loss {loss}"
    return f"{link.profile} ({words})" if link.profile else words
