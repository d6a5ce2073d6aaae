"""The path that a connection takes: an emulated link with its TCP settings, or a real server."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, Self

from pqtestbed.model.headers import ETHERNET_BYTES, IP_BYTES, IPV6_BYTES, TCP_IP_BYTES, UDP_IP_BYTES
from pqtestbed.model.impairments import Impairment, ProbeEffect, Way, impairments_of, netem_can, no_effect
from pqtestbed.model.keys import BYTES, MBIT, MS, PCT, Key, Unit
from pqtestbed.model.link_values import IpVersion, OtherQueue, QueueSize
from pqtestbed.model.profiles import PROFILES
from pqtestbed.model.quantities import COUNT, NS_PER_S, PACKETS, PERCENT, RATE, SIZE, TIME
from pqtestbed.model.trace_files import RateTraceFile, RttTraceFile
from pqtestbed.model.traces import CHANCE_BYTES, RateTrace, RttTrace
from pqtestbed.model.user_files import UserFile
from pqtestbed.model.values import (
    Choice,
    Flag,
    HostName,
    Location,
    Name,
    Number,
    TimeOrNever,
)

# The first lane's. Leaf certificates carry it, so that ordinary clients can verify the server in `exec`.
FIRST_SERVER_ADDRESS = "198.19.0.1"

Backend = Literal["netem", "userspace"]
RequestedBackend = Literal["auto", "netem", "userspace"]

BELOW_100_PCT = Number(PERCENT, "0%", "100%", below_most=True)
_SHARE = Number(PERCENT, "0%", "100%")
_RATE = Number(RATE, "1kbit", "100Gbit")
_USUAL_RECEIVE_BUFFER_BYTES = 131072
_WINDOW = Number(PACKETS, "1", "1000")
_CONGESTIONS = (
    "cubic reno bbr bic cdg dctcp highspeed htcp hybla illinois lp nv scalable vegas veno westwood yeah"
)
_CONGESTION = Choice(tuple(_CONGESTIONS.split()))

LOSS = Key("loss", BELOW_100_PCT, "Share of packets lost in each direction", unit=PCT)
_BOTH_RATES = Key("rate", _RATE, "Bits a second in each direction", off="unlimited")

_MTU = Number(SIZE, "576", "9000")
_QUEUE_SIZE = QueueSize(PACKETS, "1", "1_000_000")

_FIXED = Impairment(
    memory="none",
    loss="none",
    why_not_pooled="",
    why_not_netem=netem_can,
    unknown_to_models="",
    on_probes=no_effect,
)
_BOTTLENECK = replace(_FIXED, memory="while sending")
_QUEUE = replace(_FIXED, memory="lasting", unknown_to_models="a queue's limit")
# It keeps packets in order, so one that is late holds up the next.
_JITTER = replace(
    _FIXED,
    memory="lasting",
    why_not_netem=lambda ns: "netem has no jitter above 2.1 s" if ns >= 2**31 else "",
    unknown_to_models="jitter",
    on_probes=lambda ns, _: ProbeEffect(earlier_ns=ns, later_ns=ns, uneven=True),
)
_BURSTS = replace(
    _FIXED,
    memory="lasting",
    loss="shapes",
    why_not_pooled="burst losses are not independent",
    why_not_netem=lambda _: "netem counts bursts of loss in packets, and link.burst is a time",
    on_probes=lambda ns, _: ProbeEffect(spell_ns=ns),
)
_TRACE = replace(
    _FIXED, memory="renewed", why_not_netem=lambda _: "netem plays no traces", unknown_to_models="a trace"
)
_RTT_TRACE = replace(
    _TRACE,
    on_probes=lambda trace, _: ProbeEffect(
        (trace.median_ns - trace.least_ns) // 2, (trace.most_ns - trace.median_ns) // 2, uneven=True
    ),
)
_HOP = replace(
    _FIXED,
    memory="renewed",
    why_not_pooled="an attempt that its path breaks is cut short",
    unknown_to_models="a narrower hop",
)


def _drops(own: Way) -> Impairment:
    return replace(
        _FIXED, loss="causes", on_probes=lambda pct, way: ProbeEffect(lost=pct / 100 if way == own else 0)
    )


def _chances(own: Way) -> Impairment:
    def on_probes(trace: RateTrace, way: Way) -> ProbeEffect:
        # A probe that meets a chance takes none of the time that the mean rate would.
        sending_ns = 8 * NS_PER_S * CHANCE_BYTES // trace.mean_bps
        return ProbeEffect(sending_ns, trace.longest_gap_ns, uneven=True) if way == own else ProbeEffect()

    return replace(_TRACE, on_probes=on_probes)


def _trace(way: Way, title: str) -> Key:
    help = f"In place of rate_{way}: a file in mahimahi's format"
    return Key(f"trace_{way}", RateTraceFile("file"), help, off="none", title=title)


def _queue(unit: Unit) -> Key:
    help = "What may wait for the rate: packets, bytes, or a time at that rate"
    return Key("queue", _QUEUE_SIZE, help, off="unlimited", unit=unit)


def _loss(name: str, help: str, title: str) -> Key:
    return Key(name, LOSS.kind, help, both=LOSS, unit=PCT, title=title)


def _rate(name: str, help: str, title: str) -> Key:
    return Key(name, _RATE, help, both=_BOTH_RATES, off="unlimited", unit=MBIT, title=title)


@dataclass(frozen=True)
class Link:
    """An emulated path. Up is from client to server; a rate or queue of None is unlimited.

    With a trace, the RTT is its median, or the rate its mean. At most one of the queue's fields is set.
    """

    name: Annotated[
        str | None,
        Key(
            "name",
            Name(),
            "The link's label in tables and plots",
            is_label=True,
            column="link_name",
            title="link",
            speaks_for_itself=True,
        ),
    ] = field(default=None, kw_only=True)
    profile: Annotated[
        str | None,
        Key(
            "profile",
            Choice(tuple(PROFILES)),
            "A named network; other keys override it",
            is_label=True,
            title="link",
            speaks_for_itself=True,
        ),
    ] = field(default=None, kw_only=True)
    rtt_ns: Annotated[
        int,
        Key("rtt", Number(TIME, "0", "60s"), "Round-trip time, half in each direction", unit=MS, title="RTT"),
        _FIXED,
    ] = 0
    jitter_ns: Annotated[
        int,
        Key(
            "jitter", Number(TIME, "0", "30s"), "Uniform, plus or minus this much in each direction", unit=MS
        ),
        _JITTER,
    ] = 0
    loss_up_pct: Annotated[
        float, _loss("loss_up", "Loss from client to server", "upstream loss"), _drops("up")
    ] = 0.0
    loss_down_pct: Annotated[
        float, _loss("loss_down", "Loss from server to client", "downstream loss"), _drops("down")
    ] = 0.0
    burst_ns: Annotated[
        int,
        Key("burst", Number(TIME, "0", "60s"), "Mean duration of a loss burst", off="none", unit=MS),
        _BURSTS,
    ] = 0
    loss_unit: Annotated[
        Literal["packet", "aggregate"],
        Key(
            "loss_unit",
            Choice(("packet", "aggregate")),
            "Lose wire packets, or what TCP merged",
            title="loss per",
        ),
        replace(_FIXED, loss="shapes"),
    ] = "packet"
    rate_up_bps: Annotated[
        int | None, _rate("rate_up", "Rate from client to server", "upstream rate"), _BOTTLENECK
    ] = None
    rate_down_bps: Annotated[
        int | None, _rate("rate_down", "Rate from server to client", "downstream rate"), _BOTTLENECK
    ] = None
    queue_ns: Annotated[int | None, _queue(MS), _QUEUE] = field(default=None, kw_only=True)
    queue_bytes: Annotated[int | None, _queue(BYTES), _QUEUE] = field(default=None, kw_only=True)
    queue_packets: Annotated[int | None, _queue(Unit("_packets", "packets")), _QUEUE] = None
    mtu: Annotated[
        int, Key("mtu", _MTU, "Largest IP packet, in bytes", unit=Unit("", "B"), title="MTU"), _FIXED
    ] = 1500
    reorder_pct: Annotated[
        float,
        Key("reorder", _SHARE, "Share of packets that skip the delay", unit=PCT, title="reordering"),
        replace(
            _FIXED,
            loss="feigns",
            unknown_to_models="reordering",
            on_probes=lambda pct, _: ProbeEffect(undelayed=pct / 100, uneven=True),
        ),
    ] = 0.0
    duplicate_pct: Annotated[
        float,
        Key("duplicate", _SHARE, "Share of packets that arrive twice", unit=PCT, title="duplication"),
        replace(_FIXED, why_not_pooled="a duplicate can cancel a loss", unknown_to_models="duplication"),
    ] = 0.0
    corrupt_pct: Annotated[
        float,
        Key("corrupt", BELOW_100_PCT, "Share of packets with one bit flipped", unit=PCT, title="corruption"),
        replace(_FIXED, loss="causes", on_probes=lambda pct, _: ProbeEffect(damaged=pct / 100, uneven=True)),
    ] = 0.0
    ip: Annotated[Literal[4, 6], Key("ip", IpVersion(), "IPv4 or IPv6", title="IP version"), _FIXED] = 4
    rtt_trace: Annotated[
        RttTrace | None,
        Key(
            "rtt_trace",
            RttTraceFile("file"),
            "In place of rtt: a CSV file with time_ms and rtt_ms",
            off="none",
            title="RTT trace",
        ),
        _RTT_TRACE,
    ] = None
    trace_up: Annotated[RateTrace | None, _trace("up", "upstream trace"), _chances("up")] = None
    trace_down: Annotated[RateTrace | None, _trace("down", "downstream trace"), _chances("down")] = None
    aqm: Annotated[
        Literal["fifo", "codel", "fq_codel"],
        Key(
            "aqm", Choice(("fifo", "codel", "fq_codel")), "How the queue is served", title="queue discipline"
        ),
        replace(_QUEUE, unknown_to_models="CoDel"),
    ] = "fifo"
    cross: Annotated[
        Literal["none", "download", "upload", "both"],
        Key(
            "cross",
            Choice(("none", "download", "upload", "both")),
            "A bulk TCP transfer that shares the link",
            title="cross traffic",
        ),
        replace(
            _FIXED,
            memory="lasting",
            loss="feigns",
            why_not_pooled="the loss rate changes the cross traffic, and so the queue",
            unknown_to_models="cross traffic",
        ),
    ] = "none"
    path_mtu: Annotated[
        int | None,
        Key(
            "path_mtu",
            _MTU,
            "The MTU of a narrower hop, which the ends don't know of",
            off="none",
            unit=Unit("", "B"),
            title="path MTU",
        ),
        _HOP,
    ] = None
    icmp: Annotated[
        bool, Key("icmp", Flag(), "Whether that hop says that a packet is too big", title="ICMP"), _HOP
    ] = True
    firewall: Annotated[
        Literal["none", "whole-hello"],
        Key(
            "firewall",
            Choice(("none", "whole-hello")),
            "Drops a TCP connection whose first ClientHello is not whole in its first segment",
        ),
        replace(
            _HOP,
            memory="lasting",
            why_not_netem=lambda _: "netem has no firewall",
            unknown_to_models="a firewall",
        ),
    ] = "none"
    weight_pct: Annotated[
        float | None, Key("weight", _SHARE, "This link's share of the users", is_label=True, unit=PCT)
    ] = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        # The key `queue` sets the last of its three fields, whatever its unit.
        queue: object = self.queue_packets
        if isinstance(queue, OtherQueue):
            object.__setattr__(self, "queue_packets", None)
            object.__setattr__(self, *queue)
        if not self.path_mtu or self.path_mtu >= self.mtu:
            object.__setattr__(self, "path_mtu", None)
            object.__setattr__(self, "icmp", True)
        if self.rtt_trace:
            object.__setattr__(self, "rtt_ns", self.rtt_trace.median_ns)
        for field_name, trace in (("rate_up_bps", self.trace_up), ("rate_down_bps", self.trace_down)):
            if trace:
                object.__setattr__(self, field_name, trace.mean_bps)

    @property
    def mean_loss_pct(self) -> float:
        """Of the two directions."""
        return round((self.loss_up_pct + self.loss_down_pct) / 2, 9)

    @property
    def udp_ip_bytes(self) -> int:
        return UDP_IP_BYTES + (IPV6_BYTES - IP_BYTES if self.ip == 6 else 0)

    @property
    def tcp_ip_bytes(self) -> int:
        return self.udp_ip_bytes - UDP_IP_BYTES + TCP_IP_BYTES

    @property
    def mss(self) -> int:
        """The data in a full segment."""
        return self.mtu - self.tcp_ip_bytes

    @property
    def frame_bytes(self) -> int:
        """A full packet, as the rate and the queue count it."""
        return ETHERNET_BYTES + self.mtu

    def rate_bps(self, way: Way) -> int | None:
        return self.rate_up_bps if way == "up" else self.rate_down_bps

    def trace(self, way: Way) -> RateTrace | None:
        return self.trace_up if way == "up" else self.trace_down

    def queue_limit_bytes(self, way: Way) -> int | None:
        """Of a queue in bytes or in time. It has room for one full packet at least."""
        if not ((rate_bps := self.rate_bps(way)) and (self.queue_bytes or self.queue_ns)):
            return None
        return max(self.frame_bytes, self.queue_bytes or (self.queue_ns or 0) * rate_bps // (8 * NS_PER_S))

    @property
    def obstacle(self) -> str:
        """What on it can keep an attempt from ever ending, if anything. It takes that attempt's packets."""
        found = []
        if self.firewall != "none":
            found.append("the firewall, which needs the whole ClientHello in the first segment")
        if self.path_mtu:
            kind = "narrower hop" if self.icmp else "black hole"
            found.append(f"the {kind}, which passes no packet over {self.path_mtu:,} bytes")
        return ", or ".join(found)

    @property
    def is_renewed(self) -> bool:
        return any(each.memory == "renewed" for each in self.impairments.values())

    def unobstructed(self) -> Self:
        return replace(self, path_mtu=None, firewall="none")

    def effect_on_probes(self, way: Way) -> ProbeEffect:
        effects = (each.on_probes(getattr(self, name), way) for name, each in self.impairments.items())
        return ProbeEffect._make(map(sum, zip(ProbeEffect(), *effects, strict=True)))

    @property
    def impairments(self) -> dict[str, Impairment]:
        """Those that it has, by field."""
        kind: type = type(self)
        return {
            name: each
            for name, each in impairments_of(kind).items()
            if getattr(self, name) != getattr(kind, name)
        }

    def has_loss(self, *kinds: str) -> bool:
        return any(each.loss in kinds for each in self.impairments.values())

    def without_loss(self) -> Self:
        lossy = (name for name, each in self.impairments.items() if each.is_loss)
        return replace(self, **{name: getattr(type(self), name) for name in lossy})


@dataclass(frozen=True)
class Tcp:
    """Settings of both ends."""

    congestion: Annotated[
        str,
        Key("congestion", _CONGESTION, "Congestion control", speaks_for_itself=True),
    ] = "cubic"
    initcwnd: Annotated[int, Key("initcwnd", _WINDOW, "Initial congestion window, in segments")] = 10
    syn_backoff: Annotated[
        Literal["exponential", "linear"],
        Key("syn_backoff", Choice(("exponential", "linear")), "How SYN retries are spaced"),
    ] = "exponential"
    metrics_cache: Annotated[
        bool, Key("metrics_cache", Flag(), "Whether a connection inherits what earlier ones learnt")
    ] = False

    initcwnd_client: Annotated[
        int | None, Key("initcwnd_client", _WINDOW, "The client's, in place of initcwnd")
    ] = None
    initcwnd_server: Annotated[
        int | None, Key("initcwnd_server", _WINDOW, "The server's, in place of initcwnd")
    ] = None
    initrwnd: Annotated[
        int | None, Key("initrwnd", _WINDOW, "Initial receive window, in segments", off="auto")
    ] = None
    congestion_client: Annotated[
        str | None,
        Key("congestion_client", _CONGESTION, "The client's, in place of congestion", title="client's"),
    ] = None
    congestion_server: Annotated[
        str | None,
        Key("congestion_server", _CONGESTION, "The server's, in place of congestion", title="server's"),
    ] = None
    # None leaves it to the client's profile.
    backup_after_ns: Annotated[
        int | None,
        Key(
            "backup_after",
            TimeOrNever(TIME, "1ms", "1h"),
            "When a second connection races one that has not connected, or never",
            unit=MS,
            title="second connection after",
        ),
    ] = None

    @property
    def congestions(self) -> tuple[str, str]:
        """The client's and the server's."""
        return self.congestion_client or self.congestion, self.congestion_server or self.congestion

    @property
    def initcwnds(self) -> tuple[int, int]:
        """The client's and the server's."""
        return self.initcwnd_client or self.initcwnd, self.initcwnd_server or self.initcwnd

    def receive_buffer_bytes(self, mtu: int) -> int:
        """A socket's first. Linux offers half of it as the window, and `initrwnd` can only lower that."""
        return max(_USUAL_RECEIVE_BUFFER_BYTES, 2 * (self.initrwnd or 0) * mtu)

    @property
    def of_namespace(self) -> "Tcp":
        """The settings that all lanes of a network must share. The others belong to a route."""
        return Tcp(syn_backoff=self.syn_backoff, metrics_cache=self.metrics_cache, initrwnd=self.initrwnd)


@dataclass(frozen=True)
class Target:
    """A real server in place of a link."""

    host: Annotated[str, Key("host", HostName(), "Its name or address")]
    port: Annotated[int, Key("port", Number(COUNT, "1", "65535"), "Its port")]
    bundle: Annotated[
        UserFile | None,
        Key("bundle", Location("directory", client_only=True), "What `pqtestbed serve --bundle` wrote"),
    ] = None
    ca: Annotated[
        UserFile | None,
        Key("ca", Location("file", "certificates", client_only=True), "The root certificates to trust"),
    ] = None

    @property
    def label(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
