"""A cell, and its result columns."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, cast

from pqtestbed.model import chromium, cross
from pqtestbed.model.ids import content_id
from pqtestbed.model.keys import (
    BYTES,
    PCT,
    SECONDS,
    ColumnValue,
    Key,
    Section,
    declarations_of,
    kept_with_value,
    keys_of,
)
from pqtestbed.model.link import BELOW_100_PCT, LOSS, Link, Target, Tcp
from pqtestbed.model.quantities import COUNT, NS_PER_MS, NS_PER_S, SIZE, TIME
from pqtestbed.model.scheme import SCHEME, Scheme
from pqtestbed.model.stack import CLIENT_PROFILES, ClientEnd, Quic, ServerEnd, Stack
from pqtestbed.model.suite import Exchange, Suite
from pqtestbed.model.transports import DEFAULT_PROTOCOL, TRANSPORTS
from pqtestbed.model.user_files import PageFile
from pqtestbed.model.users import Stratum
from pqtestbed.model.values import Choice, HostName, Location, Name, Number

Mode = Literal["live", "replay", "imported"]
Metric = Literal["handshake", "tls", "first_byte", "first_paint", "total"]
_Group = TypeVar("_Group", bound=Hashable)

_Member = TypeVar("_Member")


class ModeKind(NamedTuple):
    # Whether its attempts do their own computing. If not, timers stand for it.
    computes: bool
    # What tells when a sample's computing was done.
    spell_column: str
    checks: tuple[str, ...]
    # What a reader must know of its figures.
    caveat: str = ""


MODES: dict[Mode, ModeKind] = {
    "live": ModeKind(True, "started_s", ("link", "control")),
    "replay": ModeKind(
        False,
        "recording",
        ("link", "control", "replay"),
        "Cells marked replay played recorded flights over real TCP, with timers for compute time.",
    ),
    "imported": ModeKind(True, "started_s", ()),
}


@dataclass(frozen=True)
class Workload:
    kind: Annotated[
        Literal["handshake", "fetch", "throughput", "page"],
        Key(
            "kind",
            Choice(("handshake", "fetch", "throughput", "page")),
            "What is measured",
            column="workload",
            title="workload",
        ),
    ] = "handshake"
    size_bytes: Annotated[
        int,
        Key(
            "size",
            Number(SIZE, "0", "1GiB"),
            "The page, for fetch and throughput",
            workloads=("fetch", "throughput"),
            unit=BYTES,
            title="page",
        ),
    ] = 1000
    duration_ns: Annotated[
        int,
        Key(
            "duration",
            Number(TIME, "100ms", "1h"),
            "Length of one throughput run",
            workloads=("throughput",),
            unit=SECONDS,
        ),
    ] = 30 * NS_PER_S
    repeats: Annotated[
        int,
        Key(
            "repeats",
            Number(COUNT, "1", "1000"),
            "Number of throughput runs",
            workloads=("throughput",),
            is_label=True,
        ),
    ] = 5
    load_pct: Annotated[
        float,
        Key(
            "load",
            BELOW_100_PCT,
            "The server's CPU use from other connections",
            workloads=("handshake", "fetch"),
            unit=PCT,
            title="server load",
        ),
    ] = 0.0
    har: Annotated[
        PageFile | None,
        Key(
            "har",
            Location("file", "page"),
            "A HAR file, whose page Chromium loads a stand-in of",
            workloads=("page",),
            title="page",
        ),
    ] = None

    @property
    def is_throughput(self) -> bool:
        return self.kind == "throughput"

    @property
    def is_paced(self) -> bool:
        """Whether its connections are kept from meeting, so that each one's time and packets are its own."""
        return not self.is_throughput

    @property
    def wanted_repeats(self) -> int:
        """0 if it is samples that are wanted."""
        return self.repeats if self.is_throughput else 0

    @property
    def loads_server(self) -> bool:
        return self.is_throughput or self.load_pct > 0

    @property
    def page_bytes(self) -> int | None:
        if self.har:
            return self.har.transfer_bytes
        return None if self.kind == "handshake" else self.size_bytes


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One point of the grid."""

    protocol: Annotated[
        str, Key("protocol", Choice(TRANSPORTS), "TLS over TCP, or QUIC", speaks_for_itself=True)
    ] = DEFAULT_PROTOCOL
    mode: Annotated[
        Mode,
        Key(
            "mode",
            Choice(("live", "replay")),
            "Real handshakes, or their recorded flights over real TCP",
            speaks_for_itself=True,
        ),
    ] = "live"
    timeout_ns: Annotated[
        int,
        Key(
            "timeout",
            Number(TIME, "1ms", "1h"),
            "When an attempt is given up and recorded as timed out",
            unit=SECONDS,
        ),
    ] = 60 * NS_PER_S
    link: Annotated[
        Link, Section("link", Link, "The emulated network. Up is from client to server", shorthand="profile")
    ] = Link()
    target: Annotated[Target | None, Section("target", Target, "A real server, in place of link and tcp")] = (
        None
    )
    tcp: Annotated[Tcp, Section("tcp", Tcp, "TCP settings of both ends")] = Tcp()
    quic: Annotated[Quic, Section("quic", Quic, "QUIC settings of both ends")] = Quic()
    suite: Annotated[Suite, Section("tls", Suite, "Key exchange, certificates and TLS options")] = Suite()
    workload: Annotated[
        Workload, Section("workload", Workload, "What each connection does", shorthand="kind")
    ] = Workload()
    client: Annotated[
        ClientEnd,
        Section(
            "client",
            ClientEnd,
            "A browser, your own client, or a slower one",
            prefix="client_",
            shorthand="profile",
        ),
    ] = ClientEnd()
    server: Annotated[
        ServerEnd, Section("server", ServerEnd, "Your own server, or a slower one", prefix="server_")
    ] = ServerEnd()
    # If set, the link and the page are those of a typical user of the stratum, and each attempt has its own.
    users: Stratum | None = None

    @classmethod
    def making(cls, exchange: Exchange, **others: Any) -> "Cell":
        stack, suite, page_bytes, har = exchange
        workload = Workload() if page_bytes is None else Workload("fetch", page_bytes)
        if har:
            workload = Workload("page", har=har)
        return cls(**stack._asdict(), suite=suite, workload=workload, **others)

    @cached_property
    def id(self) -> str:
        return content_id(self.canonical)

    @cached_property
    def whole(self) -> "Cell":
        """The cell over all users of which this is a stratum, or else itself."""
        if not (self.users and self.users.number):
            return self
        cell = replace(self, users=replace(self.users, number=0))
        paths = filter(None, (COLUMNS[name].path for name in self.drawn))
        for name, alike in group_by(paths, lambda path: path[0]).items():
            # All at once, since a trace would give a link its RTT or its rate back.
            usual = getattr(Cell(), name)
            fields = {field: getattr(usual, field) for path in alike for field in path[1:]}
            own: Any = replace(getattr(cell, name), **fields) if fields else usual
            cell = replace(cell, **{name: own})
        return cell

    @property
    def drawn(self) -> tuple[str, ...]:
        """The columns in which its users differ."""
        return self.users.drawn if self.users else ()

    @property
    def weight_pct(self) -> float:
        """Of a population, as a weighted link or a stratum. 0 if it is neither."""
        return 100 * self.users.weight if self.users else self.link.weight_pct or 0

    @property
    def canonical(self) -> "Cell":
        """Without the keys that only repeat the client's profile."""
        cell, profile = self, CLIENT_PROFILES[self.client.profile]
        if self.suite.hello == profile.hello:
            cell = replace(cell, suite=replace(self.suite, hello=None))
        if self.tcp.backup_after_ns == profile.backup_after_ns:
            cell = replace(cell, tcp=replace(self.tcp, backup_after_ns=None))
        return cell

    @property
    def hello(self) -> str:
        return self.suite.hello or CLIENT_PROFILES[self.client.profile].hello

    @cached_property
    def backup_after_ns(self) -> int:
        """0 if the client never makes a second connection."""
        if not self.stack.transport.connects_first:
            return 0
        own_ns = self.tcp.backup_after_ns
        return CLIENT_PROFILES[self.client.profile].backup_after_ns if own_ns is None else own_ns

    @cached_property
    def exchange(self) -> Exchange:
        suite = replace(self.suite, name=None, hello=None if self.hello == "minimal" else self.hello)
        if self.users:
            # One suite serves the users who resume and those who don't.
            unused: dict[str, Any] = (
                {"compression": "none", "ocsp": False} if suite.resume else {"early_data": False}
            )
            suite = replace(suite, **unused)
        return Exchange(self.stack, suite, self.workload.page_bytes, self.workload.har)

    @cached_property
    def stack(self) -> Stack:
        quic = self.quic if TRANSPORTS[self.protocol].section == "quic" else Quic()
        return Stack(self.protocol, self.client.as_run, self.server.as_run, quic)

    @property
    def transport_settings(self) -> Tcp | Quic | None:
        section = self.stack.transport.section
        return getattr(self, section) if section else None

    @property
    def is_loss_free(self) -> bool:
        if self.users and not self.users.number and any(name.startswith("loss") for name in self.drawn):
            return False
        return self.target is None and not self.link.has_loss("causes")

    @property
    def foreign_columns(self) -> list[str]:
        """Those that are of another protocol's settings."""
        is_mixed = self.users and not self.users.number and "protocol" in self.drawn
        return [] if is_mixed else foreign_columns(self.protocol)

    @property
    def has_our_server(self) -> bool:
        """Here, or at a target that runs `pqtestbed serve`."""
        return self.server.program.is_ours and not (self.target and self.target.ca)

    @property
    def has_hidden_inputs(self) -> bool:
        """Whether it runs something that can change without changing its id."""
        return bool(self.target or self.server.nginx) or not self.stack.is_ours

    @property
    def is_coupled(self) -> bool:
        """Whether a lane's attempts share something: the marks of earlier ones, or a transfer."""
        has_cache = self.tcp.metrics_cache and self.link.has_loss("causes", "feigns")
        return has_cache or cross.has_several_lanes(self.link)

    @property
    def needed_checks(self) -> set[str]:
        """The kinds that must cover its samples."""
        moot = {"link": self.target is not None, "control": self.workload.is_throughput}
        needed = {kind for kind in MODES[self.mode].checks if not moot.get(kind)}
        return needed | {"load"} if self.workload.load_pct else needed

    @property
    def control_mode(self) -> Mode:
        """A server that is busy on purpose can't serve the controls, so they are replayed beside it."""
        return "replay" if self.workload.load_pct else self.mode

    @property
    def has_first_byte(self) -> bool:
        """After a client certificate, the client waits for the server's answer."""
        return self.client.program.times_handshake and (
            self.workload.kind != "handshake" or bool(self.suite.client_chain)
        )

    def time_column(self, metric: Metric | None = None) -> str:
        """The time that its percentiles describe. `tls_ms` is `handshake_ms` less any `tcp_ms`."""
        is_handshake = self.workload.kind == "handshake" and self.client.program.times_handshake
        return f"{metric or ('handshake' if is_handshake else 'total')}_ms"

    @property
    def rtt_column(self) -> str | None:
        """The samples' column that tells its RTT, if that was not set."""
        return self.stack.transport.rtt_column if self.target else None

    def columns(self) -> dict[str, ColumnValue]:
        """The cell as flat result columns. `loss_pct` is the mean of the two directions."""
        row: dict[str, ColumnValue] = {"cell": self.id, **_EMPTY_ROW, **_own_columns(self)}
        for name in _SECTION_FIELDS:
            row |= _section_columns(getattr(self, name))
        row["loss_pct"] = self.link.mean_loss_pct
        row["first_share"] = self.suite.first_share or self.suite.kex
        row["hello"], row["backup_after_ms"] = self.hello, self.backup_after_ns / NS_PER_MS or None
        row["congestion_client"], row["congestion_server"] = self.tcp.congestions
        row["initial_rtt_client_ms"], row["initial_rtt_server_ms"] = (
            ns / NS_PER_MS for ns in self.quic.initial_rtts_ns
        )
        row |= {"client_profile": None} if self.client.command or self.mode == "imported" else {}
        row |= {"server_build": None} if self.server.command or self.target else {}
        row |= dict.fromkeys((*self.foreign_columns, *_WINDOW_COLUMNS))
        if settings := self.transport_settings:
            row |= dict(zip(_WINDOW_COLUMNS, (settings.initcwnd, *settings.initcwnds), strict=True))
        if self.client.is_chromium:
            row |= chromium.own_columns(is_udp=self.stack.transport.is_udp)
        if self.suite.schemes:
            row["modelled"] = ", ".join(scheme.name for scheme in self.suite.schemes)
            for name, field in SCHEME_COLUMNS.items():
                if scheme := self.suite.scheme_with(field):
                    row[name] = COLUMNS[name].key.column_value(getattr(scheme, field))
        if self.target:
            row["target"] = self.target.label
            row |= dict.fromkeys(("rtt_ms", "loss_pct", "loss_up_pct", "loss_down_pct"))
        if self.users:
            row["users"] = self.users.name
        if self.users and not self.users.number:
            row |= dict.fromkeys(self.drawn)
            if "protocol" in self.drawn:
                row |= dict(zip(_QUIC_WINDOW_COLUMNS, self.quic.initcwnds, strict=True))
        return row


class Column(NamedTuple):
    """`path` leads from a cell to the field. It is empty where `Cell.columns` computes the value."""

    key: Key
    path: tuple[str, ...] = ()

    def value_in(self, cell: Cell) -> Any:
        return reduce(getattr, self.path, cell)


# Where users mix protocols, the usual columns have TCP's windows.
_QUIC_WINDOW_COLUMNS = ("quic_initcwnd_client", "quic_initcwnd_server")
_ALWAYS_SHOWN = ("kex", "sig", "rtt_ms", "loss_pct")
# Columns that say nothing new while they repeat another.
_FOLLOWS = {
    **dict.fromkeys(("loss_up_pct", "loss_down_pct"), "loss_pct"),
    **dict.fromkeys(("initcwnd_client", "initcwnd_server"), "initcwnd"),
    **dict.fromkeys(("congestion_client", "congestion_server"), "congestion"),
    **dict.fromkeys(("initial_rtt_client_ms", "initial_rtt_server_ms"), "initial_rtt_ms"),
    "first_share": "kex",
}

# The numbers of a modelled scheme, each with its field.
SCHEME_COLUMNS = {SCHEME.column(key): field for field, key in keys_of(Scheme).items() if key.unit.suffix}


def _columns() -> dict[str, Column]:
    found = {"loss_pct": Column(LOSS)}
    for name, section in declarations_of(Cell).items():
        if isinstance(section, Section) and section.holder is not Target:
            for field, key in keys_of(section.holder).items():
                found.setdefault(section.column(key), Column(key, (name, field)))
    found["modelled"] = Column(Key("modelled", Name(), "The suite's schemes that are only numbers"))
    found |= {name: Column(keys_of(Scheme)[field]) for name, field in SCHEME_COLUMNS.items()}
    found["target"] = Column(Key("target", HostName(), "The real server", speaks_for_itself=True))
    found["users"] = Column(Key("users", Name(), "The population", speaks_for_itself=True))
    for name in _QUIC_WINDOW_COLUMNS:
        own = keys_of(Quic)[name.removeprefix("quic_")]
        found[name] = Column(replace(own, title=f"QUIC {own.name.replace('_', ' ')}"))
    for field, key in reversed(keys_of(Cell).items()):
        found[key.name + key.unit.suffix] = Column(key, (field,))
    return {name: found[name] for name in (*_ALWAYS_SHOWN, *found)}


COLUMNS = _columns()
_EMPTY_ROW = dict.fromkeys(COLUMNS)
_SECTION_FIELDS = {path[0]: type(getattr(Cell, path[0])) for _, path in COLUMNS.values() if path[1:]}
# TCP and QUIC share these, so that cells of the two are compared at the same window.
_WINDOW_COLUMNS = ("initcwnd", "initcwnd_client", "initcwnd_server")


@cache
def _columns_of(holder: type) -> list[tuple[str, Key, str]]:
    """Each with its key and its field."""
    holders = {
        name: _SECTION_FIELDS[path[0]] if path[1:] else Cell for name, (_, path) in COLUMNS.items() if path
    }
    return [
        (name, COLUMNS[name].key, COLUMNS[name].path[-1])
        for name in holders
        if issubclass(holder, holders[name])
    ]


def _own_columns(part: Any) -> dict[str, ColumnValue]:
    row, holder = {}, cast(type, type(part))
    for name, key, field in _columns_of(holder):
        value = getattr(part, field)
        # A key that does not apply is left empty, except that a zero is true of any workload.
        applies = not (key.workloads and value) or part.kind in key.workloads
        row[name] = key.column_value(value) if applies else None
    return row


_section_columns = kept_with_value(_own_columns)


@cache
def foreign_columns(protocol: str | None) -> list[str]:
    """Those that are empty under that protocol, being of another's settings. Of None, those of every one."""
    others = [(each.section,) for name, each in TRANSPORTS.items() if name != protocol]
    names = [
        name for name, (_, path) in COLUMNS.items() if path[:1] in others and name not in _WINDOW_COLUMNS
    ]
    return names if protocol and TRANSPORTS[protocol].has_builds else [*names, "server_build"]


def shown_columns(cells: Sequence[Cell]) -> list[str]:
    """The cell columns worth showing: the fixed ones, and any that some cell moves off its default."""
    shown = {"cell", *_ALWAYS_SHOWN, "mode"}
    for cell in cells:
        row, usual = cell.columns(), _usual(cell.protocol, not cell.foreign_columns)
        unusual = (name for name, _ in row.items() - usual.items())
        doubtful = {*unusual, *_FOLLOWS} - shown
        shown.update(cell.drawn, (name for name in doubtful if row[name] != _expected(name, row, usual)))
    return [name for name in ("cell", *COLUMNS) if name in shown]


@cache
def _usual(protocol: str, is_mixed: bool) -> dict[str, ColumnValue]:
    cell = Cell(protocol=protocol, users=Stratum("", drawn=("protocol",)) if is_mixed else None)
    return cell.columns() | {"protocol": DEFAULT_PROTOCOL, "users": None}


def _expected(name: str, row: dict[str, ColumnValue], usual: dict[str, ColumnValue]) -> ColumnValue:
    if row[name] is None and name in ("client_profile", "server_build", *_FOLLOWS):
        return None
    leading = row[_FOLLOWS[name]] if name in _FOLLOWS else None
    return usual[name] if leading is None else leading


def group_by(members: Iterable[_Member], key: Callable[[_Member], _Group]) -> dict[_Group, list[_Member]]:
    """In the order of first appearance."""
    groups: dict[_Group, list[_Member]] = {}
    for member in members:
        groups.setdefault(key(member), []).append(member)
    return groups
