"""The core types: what an experiment asks for, in base units and with canonical names."""

import hashlib
import json
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import cached_property
from typing import Any, Literal

NS_PER_MS = 1_000_000
NS_PER_S = 1_000_000_000

# The name that every leaf certificate carries. It also carries the first lane's address, so that
# ordinary clients can verify the server inside `pqtestbed exec`.
SERVER_NAME = "pqtestbed.test"
FIRST_SERVER_ADDRESS = "198.19.0.1"

Backend = Literal["netem", "userspace"]
Mode = Literal["live", "replay", "imported"]
ColumnValue = str | int | float | bool | None


@dataclass(frozen=True)
class Link:
    """An emulated path. Up is from client to server; a rate or queue of None is unlimited."""

    rtt_ns: int = 0
    jitter_ns: int = 0
    loss_up_pct: float = 0.0
    loss_down_pct: float = 0.0
    burst_ns: int = 0
    loss_unit: Literal["packet", "aggregate"] = "packet"
    rate_up_bps: int | None = None
    rate_down_bps: int | None = None
    queue_packets: int | None = None
    mtu: int = 1500
    reorder_pct: float = 0.0
    duplicate_pct: float = 0.0
    corrupt_pct: float = 0.0
    profile: str | None = None


@dataclass(frozen=True)
class Tcp:
    """Settings of both ends. The last two belong to a namespace, the others to a route."""

    congestion: str = "cubic"
    initcwnd: int = 10
    syn_backoff: Literal["exponential", "linear"] = "exponential"
    metrics_cache: bool = False


@dataclass(frozen=True)
class Suite:
    """A key exchange, a certificate chain (root first, leaf last) and TLS options.

    A chain of one algorithm means a root and a leaf, both in that algorithm.
    """

    kex: str = "X25519MLKEM768"
    chain: tuple[str, ...] = ("ecdsa-p256",)
    scts: int = 0
    padding_bytes: int = 0
    client_chain: tuple[str, ...] = ()
    first_share: str | None = None
    resume: bool = False
    cipher: str = "TLS_AES_256_GCM_SHA384"
    name: str | None = None

    @property
    def sig(self) -> str:
        return " > ".join(self.chain)

    @property
    def hello_retry(self) -> bool:
        return self.first_share not in (None, self.kex)

    @property
    def label(self) -> str:
        return self.name or f"{self.kex}+{self.sig}"

    @property
    def algorithms(self) -> set[str]:
        return {self.kex, self.first_share or self.kex, *self.chain, *self.client_chain}


@dataclass(frozen=True)
class Workload:
    kind: Literal["handshake", "fetch", "throughput"] = "handshake"
    size_bytes: int = 1000
    duration_ns: int = 30 * NS_PER_S
    repeats: int = 5
    load_pct: float = 0.0


@dataclass(frozen=True)
class Pace:
    """How slowly one side computes in replay: by a factor, or as a `primitives --json` file says."""

    slowdown: float = 1.0
    device: str | None = None


@dataclass(frozen=True)
class Target:
    """A real server in place of a link. `bundle` and `ca` are absolute paths."""

    host: str
    port: int
    bundle: str | None = None
    ca: str | None = None

    @property
    def label(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Cell:
    """One point of the grid."""

    link: Link = Link()
    tcp: Tcp = Tcp()
    suite: Suite = Suite()
    workload: Workload = Workload()
    client: Pace = Pace()
    server: Pace = Pace()
    target: Target | None = None
    mode: Mode = "live"
    timeout_ns: int = 60 * NS_PER_S

    @cached_property
    def id(self) -> str:
        return content_id(self)

    def columns(self) -> dict[str, ColumnValue]:
        """The cell as flat result columns. `loss_pct` is the mean of the two directions."""
        link, suite, workload = self.link, self.suite, self.workload
        emulated = self.target is None
        return {
            "cell": self.id,
            "kex": suite.kex,
            "sig": suite.sig,
            "rtt_ms": link.rtt_ns / NS_PER_MS if emulated else None,
            "loss_pct": round((link.loss_up_pct + link.loss_down_pct) / 2, 9) if emulated else None,
            "profile": link.profile,
            "jitter_ms": link.jitter_ns / NS_PER_MS,
            "loss_up_pct": float(link.loss_up_pct) if emulated else None,
            "loss_down_pct": float(link.loss_down_pct) if emulated else None,
            "burst_ms": link.burst_ns / NS_PER_MS,
            "loss_unit": link.loss_unit,
            "rate_up_mbit": _megabits(link.rate_up_bps),
            "rate_down_mbit": _megabits(link.rate_down_bps),
            "queue_packets": link.queue_packets,
            "mtu": link.mtu,
            "reorder_pct": float(link.reorder_pct),
            "duplicate_pct": float(link.duplicate_pct),
            "corrupt_pct": float(link.corrupt_pct),
            "congestion": self.tcp.congestion,
            "initcwnd": self.tcp.initcwnd,
            "syn_backoff": self.tcp.syn_backoff,
            "metrics_cache": self.tcp.metrics_cache,
            "suite": suite.name,
            "scts": suite.scts,
            "padding_bytes": suite.padding_bytes,
            "client_sig": " > ".join(suite.client_chain) or None,
            "first_share": suite.first_share or suite.kex,
            "resume": suite.resume,
            "cipher": suite.cipher,
            "workload": workload.kind,
            "size_bytes": None if workload.kind == "handshake" else workload.size_bytes,
            "duration_s": workload.duration_ns / NS_PER_S if workload.kind == "throughput" else None,
            "repeats": workload.repeats if workload.kind == "throughput" else None,
            "load_pct": float(workload.load_pct),
            "client_slowdown": float(self.client.slowdown),
            "client_device": self.client.device,
            "server_slowdown": float(self.server.slowdown),
            "server_device": self.server.device,
            "target": self.target.label if self.target else None,
            "timeout_s": self.timeout_ns / NS_PER_S,
            "mode": self.mode,
        }


@dataclass(frozen=True)
class Experiment:
    """A validated experiment. Exactly one of `samples` and `budget_ns` is set.

    `source` is the experiment as the user wrote it, as plain JSON values. `tolerance_ns` is how far
    the sweep's own load may raise a median before samples count as disturbed.
    """

    name: str
    cells: tuple[Cell, ...]
    source: dict[str, Any]
    samples: int | None = 500
    budget_ns: int | None = None
    seed: int | None = None
    providers: tuple[str, ...] = ()
    tolerance_ns: int = NS_PER_MS


_ALWAYS_SHOWN = ("cell", "kex", "sig", "rtt_ms", "loss_pct")
# Columns that say nothing new while they repeat another.
_FOLLOWS = {"loss_up_pct": "loss_pct", "loss_down_pct": "loss_pct", "first_share": "kex"}
_LABELS = {"name", "profile"}


def shown_columns(cells: "list[Cell] | tuple[Cell, ...]") -> list[str]:
    """The cell columns worth showing: the fixed ones, and any that some cell moves off its default."""
    rows = [cell.columns() for cell in cells]
    return [
        name
        for name, default in Cell().columns().items()
        if name in _ALWAYS_SHOWN
        or name == "mode"
        or any(row[name] != (row[_FOLLOWS[name]] if name in _FOLLOWS else default) for row in rows)
    ]


def content_id(*parts: object) -> str:
    """Hash what is measured. Labels and defaults are left out, so a new key changes no stored id."""
    text = json.dumps([_content(part) for part in parts], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _content(value: object) -> object:
    if is_dataclass(value):
        return {
            field.name: _content(getattr(value, field.name))
            for field in fields(value)
            if field.name not in _LABELS
            and not (field.default is not MISSING and _same(getattr(value, field.name), field.default))
        }
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def _same(value: object, default: object) -> bool:
    return not _content(value) if is_dataclass(default) else value == default


def _megabits(rate_bps: int | None) -> float:
    return float("inf") if rate_bps is None else rate_bps / 1e6
