"""A live sweep over QUIC against the same sweep over TCP: its rate, and its memory."""

from support.benchmarks import finish, new_sweep, show, timed

from pqtestbed import toolchain

GRID = {
    "link": {"rtt": ["30ms", "200ms"], "loss": ["0%", "1%", "5%"]},
    "tls": [{"kex": ["X25519", "X25519MLKEM768", "p256_frodo640aes"]}, {"sig": "mldsa44"}],
    "samples": 500,
}


def speed():
    toolchain.ensure(quic=True)
    (tcp_s, tcp_mb), (quic_s, quic_mb) = (
        timed(new_sweep(f"over-{protocol}", protocol=protocol, **GRID)) for protocol in ("tls", "quic")
    )
    ratio = tcp_s / quic_s
    show("QUIC's rate", f"{ratio:.2f} of TCP's ({quic_s:.0f} s against {tcp_s:.0f} s)", "0.5", ratio >= 0.5)
    show("its memory", f"{quic_mb:.0f} MB (TCP: {tcp_mb:.0f} MB)", "under 400 MB", quic_mb < 400)


if __name__ == "__main__":
    finish({"speed": speed})
