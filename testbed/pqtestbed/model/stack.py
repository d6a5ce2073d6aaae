"""The programs at the two ends of a connection, and how slowly they compute."""

from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Annotated, NamedTuple, Self

from pqtestbed.model.commands import CommandLine
from pqtestbed.model.headers import UDP_IP_BYTES
from pqtestbed.model.keys import MS, Key, Unit
from pqtestbed.model.link import Link
from pqtestbed.model.quantities import FACTOR, NS_PER_MS, PACKETS, SIZE, TIME
from pqtestbed.model.transports import DEFAULT_PROTOCOL, TRANSPORTS, Transport
from pqtestbed.model.user_files import Command, UserFile
from pqtestbed.model.values import Choice, Flag, Location, Name, Number


class Program(NamedTuple):
    """What kind of program an end is."""

    # If so, it can be recorded, never hangs, and is all described by a cell's id.
    is_ours: bool
    # As a client: whether it tells when its handshake ended, and can stop there.
    times_handshake: bool
    # Whether only its lane tells which packets are an attempt's.
    needs_own_lane: bool
    # About what an attempt takes of the machine, beyond its connection.
    start_ms: float


_OURS = Program(is_ours=True, times_handshake=True, needs_own_lane=False, start_ms=0)
# It starts anew for each attempt, at the gentle pace that such bursts allow.
_COMMAND = Program(is_ours=False, times_handshake=False, needs_own_lane=True, start_ms=40)


@dataclass(frozen=True)
class End:
    """What `client` and `server` have in common."""

    name: Annotated[str | None, Key("name", Name(), "Its label in tables and plots", is_label=True)] = field(
        default=None, kw_only=True
    )
    slowdown: Annotated[
        float,
        Key(
            "slowdown",
            Number(FACTOR, "0.001", "10_000"),
            "Multiplies this side's compute time, in replay",
            unit=Unit("", "", per_field=1),
        ),
    ] = 1.0
    device: Annotated[
        UserFile | None,
        Key(
            "device",
            Location("file", "timings", client_only=True),
            "What `pqtestbed primitives --json` wrote on the device, for replay",
            off="none",
        ),
    ] = None
    command: Annotated[
        Command | None, Key("command", CommandLine(), "Your own program in place of ours, for a shell")
    ] = None
    package: Annotated[
        str | None,
        Key("package", Choice(("caddy", "openssh", "openssl")), "Programs to fetch for the command"),
    ] = None

    @property
    def is_slowed(self) -> bool:
        return self.slowdown != 1 or self.device is not None

    @property
    def program(self) -> Program:
        return _COMMAND if self.command else _OURS

    def label(self, ours: str) -> str:
        return self.name or (f"command {str(self.command)[:6]}" if self.command else ours)

    @property
    def as_run(self) -> Self:
        """Without what changes nothing that is run."""
        return replace(self, name=None, slowdown=1.0, device=None)


@dataclass(frozen=True)
class ServerEnd(End):
    nginx: Annotated[
        UserFile | None,
        Key(
            "nginx", Location("file", "text"), "A file of directives for our nginx's server block", off="none"
        ),
    ] = None

    def label(self, ours: str) -> str:
        return super().label(f"{ours} with {PurePath(self.nginx.name).name}" if self.nginx else ours)


@dataclass(frozen=True)
class Quic:
    """Unlike TCP's settings, these belong to the two programs and not to the kernel."""

    initcwnd: Annotated[
        int,
        Key("initcwnd", Number(PACKETS, "2", "1000"), "Initial congestion window of both ends, in datagrams"),
    ] = 10
    datagram_bytes: Annotated[
        int,
        Key(
            "datagram",
            Number(SIZE, "1200", str(Link.mtu - UDP_IP_BYTES)),
            "Size of the client's datagrams",
            unit=Unit("", "B"),
        ),
    ] = 1200
    initial_rtt_ns: Annotated[
        int,
        Key(
            "initial_rtt",
            Number(TIME, "1ms", "60s"),
            "The RTT that both ends assume until they have measured it",
            unit=MS,
            title="initial RTT",
        ),
    ] = 333 * NS_PER_MS
    retry: Annotated[
        bool, Key("retry", Flag(), "The server validates the client's address first", title="Retry")
    ] = False

    @property
    def initcwnds(self) -> tuple[int, int]:
        return self.initcwnd, self.initcwnd


class Stack(NamedTuple):
    """Cells that share it can share a server and its clients."""

    protocol: str = DEFAULT_PROTOCOL
    client: End = End()
    server: ServerEnd = ServerEnd()
    quic: Quic = Quic()

    @property
    def transport(self) -> Transport:
        return TRANSPORTS[self.protocol]

    @property
    def commands(self) -> dict[str, Command]:
        """By side."""
        return {
            side: end.command
            for side, end in (("server", self.server), ("client", self.client))
            if end.command
        }

    @property
    def is_ours(self) -> bool:
        return self.client.program.is_ours and self.server.program.is_ours

    @property
    def speaks_tls(self) -> bool:
        """Two commands may speak anything to each other."""
        return len(self.commands) < 2
