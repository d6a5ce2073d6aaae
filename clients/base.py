"""What a client must do: take attempts, and give samples."""

import abc
import math
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple

from pqtestbed.clients.flight_recorder import FlightRecorder
from pqtestbed.errors import UnsupportedError


@dataclass(frozen=True, eq=False)
class Settings:
    """What many attempts share, such as a suite or a script. A field of None is left out."""

    driver: str
    fields: Mapping[str, object]


class Sample(NamedTuple):
    """One attempt. Times are instants of the monotonic clock, and 0 where it did not get that far."""

    id: int
    outcome: str
    scheduled_ns: int = 0
    started_ns: int = 0
    tcp_ns: int = 0
    handshake_ns: int = 0
    first_byte_ns: int = 0
    total_ns: int = 0
    hello_retry: int = 0
    resumed: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0
    first_byte_offset: int = 0
    segments_sent: int = 0
    # Those that carried data, in both directions.
    handshake_packets: int = 0
    total_packets: int = 0
    # If the client has stood still since its last sample, for whatever attempt: from when, until when,
    # and for how long in all, since it may have run between several pauses.
    paused_ns: int = 0
    woke_ns: int = 0
    still_ns: int = 0
    group: str = ""
    detail: str = ""
    # Of QUIC: as s_timer/quic/flights.h says, and the least RTT that it had measured by the handshake's end.
    flights: str = ""
    rtt_ns: int = 0
    # Of other processes than the client's own.
    cpu_ns: int = 0
    # When its outcome was known: `total_ns`, the timeout, or the failure. The port is 0 if it got none.
    finished_ns: int = 0
    client_port: int | None = None
    # Of the second connection, if it made one.
    backup_port: int = 0
    # Of a page. Other work took so much of the cores just before it.
    crowded_pct: int = 0
    connections: int = 0
    # From the pilot. chromium/client.py makes the next two of it.
    page: str = ""
    first_paint_ns: int = 0
    # As pages/waterfall.py writes it, from `started_ns` on.
    waterfall: str = ""
    # The loss draws that it met on an emulated link until then, and those that dropped a packet.
    packets_up: int | None = None
    packets_down: int | None = None
    lost_up: int | None = None
    lost_down: int | None = None

    def with_counts(self, counts: tuple[int, int, int, int]) -> "Sample":
        """With its last four fields replaced. This takes a fraction of the time of `_replace`."""
        return tuple.__new__(Sample, self[:-4] + counts)

    @property
    def duration_ns(self) -> float:
        """A failure is slower than any success."""
        return self.total_ns - self.started_ns if self.outcome == "ok" else math.inf

    @property
    def tls_started_ns(self) -> int:
        """QUIC has no handshake before TLS's."""
        return self.tcp_ns or self.started_ns

    @property
    def failure(self) -> str:
        return f"{self.outcome} ({self.detail})" if self.detail else self.outcome


class Closed(NamedTuple):
    id: int


class Request(NamedTuple):
    """One way to connect. In replay, `recorded` is the real connection that it plays, with its number."""

    driver: str
    settings: Settings
    port: int
    recorded: Sample | None = None
    recording: int | None = None


class Scaling(NamedTuple):
    """One side computes for `factor` times as long, and `added_ns` more before each of its first flights."""

    factor: float = 1
    added_ns: tuple[float, ...] = ()


UNSCALED = Scaling()


class Attempt(NamedTuple):
    id: int
    start_ns: int
    address: str
    request: Request
    timeout_ns: int
    page_bytes: int | None = None
    report_close: bool = False
    # When a second connection races the first, if that has not connected; 0 for never.
    backup_after_ns: int = 0
    # With the request in the hello's flight, the first to connect wins, and not the first to shake hands.
    sends_request_first: bool = False
    # For a client that computes. It can only be made slower.
    scaling: Scaling = UNSCALED
    # The longest that it waits for its close, if not the timeout.
    linger_ns: int = 0


class SettingsError(UnsupportedError):
    """The client can't use the setting `field`."""

    def __init__(self, field: str, reason: str) -> None:
        super().__init__(reason)
        self.field = field


class Client(AbstractContextManager["Client"]):
    """Runs inside a `with` block. If it dies, its methods raise a HostError."""

    # Set if its connections are being recorded.
    recorder: FlightRecorder | None = None
    # Whether its samples can have a `client_port`, by which their packets are counted.
    reports_ports = False

    @abc.abstractmethod
    def define(self, settings: Settings) -> None:
        """Get ready for attempts with these settings, or raise a SettingsError. May be repeated."""

    @abc.abstractmethod
    def start(self, attempt: Attempt) -> None:
        """Queue an attempt. It will give one Sample and, if it asks for that, one Closed after it."""

    def abandon(self, scheduled_by_ns: int) -> None:
        """If it can, end the attempts that were to start by then and still run, as `unfinished`."""

    def give_up(self, attempt_id: int) -> None:
        """If it can, end that one likewise, and don't wait for its close."""

    @abc.abstractmethod
    def flush(self) -> None:
        """Send on what is queued, without blocking."""

    @abc.abstractmethod
    def read(self) -> list[Sample | Closed]:
        """What it has reported since the last call, without blocking."""

    @abc.abstractmethod
    def fileno(self) -> int:
        """Readable when it has something to report."""

    @property
    def pids(self) -> list[int]:
        return []

    @abc.abstractmethod
    def cpu_seconds(self) -> float: ...
