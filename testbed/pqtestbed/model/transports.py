"""What each protocol's transport is. protocols/ has its programs, and flights/ its model."""

from typing import NamedTuple


class Transport(NamedTuple):
    label: str
    # The section of an experiment with its own settings, if it has any. They include `initcwnds`.
    section: str | None
    is_udp: bool
    # Whether it has a handshake of its own before TLS's, which `tcp_ms` times.
    connects_first: bool
    # The samples' column that tells a real network's RTT.
    rtt_column: str
    # Whether we change nginx for it, so that `server.build` matters.
    has_builds: bool = False


DEFAULT_PROTOCOL = "tls"
TRANSPORTS = {
    "tls": Transport("TCP", "tcp", is_udp=False, connects_first=True, rtt_column="tcp_ms"),
    "quic": Transport(
        "QUIC", "quic", is_udp=True, connects_first=False, rtt_column="min_rtt_ms", has_builds=True
    ),
}
