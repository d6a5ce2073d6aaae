"""The programs at the two ends of a connection, and how slowly they compute."""

from dataclasses import dataclass, field, replace
from typing import Annotated, NamedTuple, Self

from pqtestbed.model.commands import CommandLine
from pqtestbed.model.keys import MS, Key, Unit
from pqtestbed.model.quantities import FACTOR, NS_PER_MS, PACKETS, SIZE, TIME
from pqtestbed.model.user_files import Command, UserFile
from pqtestbed.model.values import Choice, Flag, Location, Name, Number

DEFAULT_PROTOCOL = "tls"
# The section that holds each protocol's own settings.
TRANSPORTS = {"tls": "tcp", "quic": "quic"}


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
        Command | None, Key("command", CommandLine(), "Your own program in place of ours, run by sh")
    ] = None
    package: Annotated[
        str | None,
        Key("package", Choice(("caddy", "openssh", "openssl")), "Programs to fetch for the command"),
    ] = None

    @property
    def is_slowed(self) -> bool:
        return self.slowdown != 1 or self.device is not None

    @property
    def program(self) -> Self:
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


@dataclass(frozen=True)
class Quic:
    """Unlike TCP's settings, these belong to the two programs and not to the kernel."""

    initcwnd: Annotated[
        int,
        Key("initcwnd", Number(PACKETS, "2", "1000"), "Initial congestion window of both ends, in datagrams"),
    ] = 10
    datagram_bytes: Annotated[
        int,
        Key("datagram", Number(SIZE, "1200", "1472"), "Size of the client's datagrams", unit=Unit("", "B")),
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


class Stack(NamedTuple):
    """Cells that share it can share a server and its clients."""

    protocol: str = DEFAULT_PROTOCOL
    client: End = End()
    server: ServerEnd = ServerEnd()
    quic: Quic = Quic()

    @property
    def has_command(self) -> bool:
        return bool(self.client.command or self.server.command)

    @property
    def has_own_protocol(self) -> bool:
        return bool(self.client.command and self.server.command)
