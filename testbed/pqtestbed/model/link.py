"""The path that a connection takes: an emulated link with its TCP settings, or a real server."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, Self

from pqtestbed.model.impairments import Impairment, impairments_of, netem_can
from pqtestbed.model.keys import MBIT, MS, PCT, Key, Unit
from pqtestbed.model.profiles import PROFILES
from pqtestbed.model.quantities import COUNT, PACKETS, PERCENT, RATE, SIZE, TIME
from pqtestbed.model.user_files import UserFile
from pqtestbed.model.values import Choice, Flag, HostName, Location, Name, Number, TimeOrNever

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

_FIXED = Impairment(memory="none", loss="none", why_not_pooled="", why_not_netem=netem_can)
_DROPS = replace(_FIXED, loss="causes")
_BOTTLENECK = replace(_FIXED, memory="while sending")
_QUEUE = replace(_FIXED, memory="lasting")
# It keeps packets in order, so one that is late holds up the next.
_JITTER = replace(_QUEUE, why_not_netem=lambda ns: "netem has no jitter above 2.1 s" if ns >= 2**31 else "")
_BURSTS = Impairment(
    memory="lasting",
    loss="shapes",
    why_not_pooled="burst losses are not independent",
    why_not_netem=lambda _: "netem counts bursts of loss in packets, and link.burst is a time",
)


def _loss(name: str, help: str, title: str) -> Key:
    return Key(name, LOSS.kind, help, both=LOSS, unit=PCT, title=title)


def _rate(name: str, help: str, title: str) -> Key:
    return Key(name, _RATE, help, both=_BOTH_RATES, off="unlimited", unit=MBIT, title=title)


@dataclass(frozen=True)
class Link:
    """An emulated path. Up is from client to server; a rate or queue of None is unlimited."""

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
    loss_up_pct: Annotated[float, _loss("loss_up", "Loss from client to server", "upstream loss"), _DROPS] = (
        0.0
    )
    loss_down_pct: Annotated[
        float, _loss("loss_down", "Loss from server to client", "downstream loss"), _DROPS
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
    queue_packets: Annotated[
        int | None,
        Key(
            "queue",
            Number(PACKETS, "1", "1_000_000"),
            "Packets that may wait for the rate",
            off="unlimited",
            unit=Unit("_packets", "packets"),
        ),
        _QUEUE,
    ] = None
    mtu: Annotated[
        int,
        Key(
            "mtu", Number(SIZE, "576", "9000"), "Largest IP packet, in bytes", unit=Unit("", "B"), title="MTU"
        ),
        _FIXED,
    ] = 1500
    reorder_pct: Annotated[
        float,
        Key("reorder", _SHARE, "Share of packets that skip the delay", unit=PCT, title="reordering"),
        replace(_FIXED, loss="feigns"),
    ] = 0.0
    duplicate_pct: Annotated[
        float,
        Key("duplicate", _SHARE, "Share of packets that arrive twice", unit=PCT, title="duplication"),
        replace(_FIXED, why_not_pooled="a duplicate can cancel a loss"),
    ] = 0.0
    corrupt_pct: Annotated[
        float,
        Key("corrupt", BELOW_100_PCT, "Share of packets with one bit flipped", unit=PCT, title="corruption"),
        _DROPS,
    ] = 0.0
    weight_pct: Annotated[
        float | None, Key("weight", _SHARE, "This link's share of the users", is_label=True, unit=PCT)
    ] = field(default=None, kw_only=True)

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
