"""What Chromium offers and how it is set, none of which an experiment can change. As of version 156."""

from pqtestbed.model.quantities import NS_PER_MS

KEY_SHARES = ("X25519MLKEM768", "X25519")
GROUPS = (*KEY_SHARES, "P-256", "P-384")
CLASSICAL_SIGNATURES = ("ecdsa-p256", "ecdsa-p384", "rsa2048", "rsa3072", "rsa4096")
# Its hello over QUIC lacks these.
TCP_SIGNATURES = ("mldsa44", "mldsa65", "mldsa87")

# quiche's kInitialCongestionWindow, kDefaultMaxPacketSize and kInitialRttMs.
QUIC_INITCWND, QUIC_DATAGRAM_BYTES, QUIC_INITIAL_RTT_NS = 32, 1250, 100 * NS_PER_MS


def own_columns(is_udp: bool) -> dict[str, str | int]:
    """Where it differs from the defaults of their keys."""
    first_share: dict[str, str | int] = {"first_share": KEY_SHARES[0]}
    return first_share | {"initcwnd_client": QUIC_INITCWND} if is_udp else first_share
