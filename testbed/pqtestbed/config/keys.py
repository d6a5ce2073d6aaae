"""Every key of an experiment. The parser and the JSON Schema both follow this table.

Defaults are those of the core types in `model`.
"""

from dataclasses import dataclass

from pqtestbed.config.kinds import AlgorithmName, Chain, Choice, Flag, Host, Kind, Location, Name, Number
from pqtestbed.config.profiles import PROFILES
from pqtestbed.config.quantities import COUNT, FACTOR, PACKETS, PERCENT, RATE, SIZE, TIME


@dataclass(frozen=True)
class Key:
    """`off` is the word that switches the key off, for one point of an axis."""

    kind: Kind
    help: str
    off: str | None = None


@dataclass(frozen=True)
class Section:
    """`shorthand` is the key that a plain value stands for, as in `link: slow-4g`."""

    help: str
    keys: dict[str, Key]
    shorthand: str | None = None


_LOSS = Number(PERCENT, "0%", "100%", below_most=True)
_SHARE = Number(PERCENT, "0%", "100%")
_RATE = Number(RATE, "1kbit", "100Gbit")
_CONGESTION = (
    "cubic reno bbr bic cdg dctcp highspeed htcp hybla illinois lp nv scalable vegas veno westwood yeah"
)
_CIPHERS = ("TLS_AES_256_GCM_SHA384", "TLS_AES_128_GCM_SHA256", "TLS_CHACHA20_POLY1305_SHA256")

# One value for the whole run.
SETTINGS = {
    "name": Key(Name(), "Names the run and its directory under results/"),
    "samples": Key(Number(COUNT, "1", "10_000_000"), "Attempts for each cell"),
    "budget": Key(Number(TIME, "1s", "720h"), "Wall time for the whole run, in place of samples"),
    "seed": Key(Number(COUNT, "0", str(2**63 - 1)), "Seeds the order of attempts and the link's losses"),
    "tolerance": Key(Number(TIME, "1us", "1h"), "How far the sweep's own load may raise a median"),
}
PROVIDERS = Key(Location("file"), "Further OpenSSL providers to load on both sides; this list is no axis")

# Axes that belong to no section.
AXES = {
    "mode": Key(Choice(("live", "replay")), "Real handshakes, or their recorded flights over real TCP"),
    "timeout": Key(Number(TIME, "1ms", "1h"), "When an attempt is given up and recorded as timed out"),
}

_PACE = {
    "slowdown": Key(Number(FACTOR, "0.001", "10_000"), "Multiplies this side's compute time"),
    "device": Key(
        Location("file", client_only=True),
        "What `pqtestbed primitives --json` wrote on the device",
        off="none",
    ),
}

SECTIONS = {
    "link": Section(
        "The emulated network. Up is from client to server",
        {
            "profile": Key(Choice(tuple(PROFILES)), "A named network; other keys override it"),
            "rtt": Key(Number(TIME, "0", "60s"), "Round-trip time, half in each direction"),
            "jitter": Key(Number(TIME, "0", "30s"), "Uniform, plus or minus this much in each direction"),
            "loss": Key(_LOSS, "Share of packets lost in each direction"),
            "loss_up": Key(_LOSS, "Loss from client to server"),
            "loss_down": Key(_LOSS, "Loss from server to client"),
            "burst": Key(Number(TIME, "0", "60s"), "Mean duration of a loss burst", off="none"),
            "loss_unit": Key(Choice(("packet", "aggregate")), "Lose wire packets, or what offloads merged"),
            "rate": Key(_RATE, "Bits a second in each direction", off="unlimited"),
            "rate_up": Key(_RATE, "Rate from client to server", off="unlimited"),
            "rate_down": Key(_RATE, "Rate from server to client", off="unlimited"),
            "queue": Key(
                Number(PACKETS, "1", "1_000_000"), "Packets that may wait for the rate", "unlimited"
            ),
            "mtu": Key(Number(SIZE, "576", "9000"), "Largest IP packet, in bytes"),
            "reorder": Key(_SHARE, "Share of packets that skip the delay"),
            "duplicate": Key(_SHARE, "Share of packets that arrive twice"),
            "corrupt": Key(_LOSS, "Share of packets with one bit flipped"),
        },
        shorthand="profile",
    ),
    "target": Section(
        "A real server, in place of link and tcp",
        {
            "host": Key(Host(), "Its name or address"),
            "port": Key(Number(COUNT, "1", "65535"), "Its port"),
            "bundle": Key(Location("directory", client_only=True), "What `pqtestbed serve --bundle` wrote"),
            "ca": Key(Location("file", client_only=True), "The root certificates to trust, as PEM"),
        },
    ),
    "tcp": Section(
        "TCP settings of both ends",
        {
            "congestion": Key(Choice(tuple(_CONGESTION.split())), "Congestion control"),
            "initcwnd": Key(Number(PACKETS, "1", "1000"), "Initial congestion window, in segments"),
            "syn_backoff": Key(Choice(("exponential", "linear")), "How SYN retries are spaced"),
            "metrics_cache": Key(Flag(), "Whether a connection inherits what earlier ones learnt"),
        },
    ),
    "tls": Section(
        "Key exchange, certificates and TLS options",
        {
            "name": Key(Name(), "The suite's label in tables and plots"),
            "kex": Key(AlgorithmName("kex"), "Key exchange"),
            "sig": Key(Chain(), "One algorithm for root and leaf, or root > intermediate > leaf"),
            "scts": Key(Number(COUNT, "0", "16"), "Certificate-transparency signatures on the leaf"),
            "padding": Key(Number(SIZE, "0", "16MB"), "Extra bytes in the chain"),
            "client_sig": Key(Chain(), "The client's chain, for mutual TLS", off="none"),
            "first_share": Key(AlgorithmName("kex"), "Another group here forces a retry request", "none"),
            "resume": Key(Flag(), "Time resumed handshakes"),
            "cipher": Key(Choice(_CIPHERS), "TLS 1.3 cipher suite"),
        },
    ),
    "workload": Section(
        "What each connection does",
        {
            "kind": Key(Choice(("handshake", "fetch", "throughput")), "What is measured"),
            "size": Key(Number(SIZE, "0", "1GiB"), "The page, for fetch and throughput"),
            "duration": Key(Number(TIME, "100ms", "1h"), "Length of one throughput run"),
            "repeats": Key(Number(COUNT, "1", "1000"), "Number of throughput runs"),
            "load": Key(_LOSS, "The server's CPU use from other connections"),
        },
        shorthand="kind",
    ),
    "client": Section("How slowly the client computes, in replay", _PACE),
    "server": Section("How slowly the server computes, in replay", _PACE),
}
