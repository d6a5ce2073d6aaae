"""What does not go with what. The errors, `--dry-run` and docs/reference/combinations.md all come from here.

A cell that breaks a rule is unsupported, and an experiment is refused if no cell is left.
"""

import functools
from collections.abc import Callable, Collection
from operator import attrgetter
from typing import NamedTuple, get_args

from pqtestbed.algorithms.openssl_names import why_not_tls
from pqtestbed.errors import InputError
from pqtestbed.model import chromium, cross
from pqtestbed.model.cell import COLUMNS, Cell, Metric
from pqtestbed.model.headers import LEAST_IPV6_MTU
from pqtestbed.model.keys import kept_with_value
from pqtestbed.model.quantities import NS_PER_MS, RATE, TIME
from pqtestbed.model.stack import Quic
from pqtestbed.model.suite import Suite

# With more draws than this, a sample says next to nothing about any loss rate but its own.
_MOST_POOLED_PACKETS = 200


class Feature(NamedTuple):
    """Something that a cell has. One without a `test` is a use to which a cell is put."""

    label: str
    test: Callable[[Cell], object] | None = None
    # Where an experiment asks for it: a field of a cell, and the key within that.
    places: tuple[tuple[str, str], ...] = ()


class Rule(NamedTuple):
    """`detail` gives the reason in a cell's own terms."""

    feature: Feature
    beside: Feature | None
    reason: str
    detail: Callable[[Cell], str] | None = None

    def explain(self, cell: Cell) -> str:
        return self.detail(cell) if self.detail else self.reason


def _where(label: str, test: Callable[[Cell], object], *columns: str) -> Feature:
    return Feature(label, test, tuple((COLUMNS[name].path[0], COLUMNS[name].key.name) for name in columns))


def _with(*columns: str, label: str = "") -> Feature:
    """Any of these is off its default."""
    values = attrgetter(*(".".join(COLUMNS[name].path) for name in columns))
    usual = values(Cell())
    label = label or ", ".join(dict.fromkeys(f"`{COLUMNS[name].key.name}`" for name in columns))
    return _where(label, lambda cell: values(cell) != usual, *columns)


def _is(column: str, value: str) -> Feature:
    return _where(f"`{column}: {value}`", lambda cell: COLUMNS[column].value_in(cell) == value, column)


def _unfit(cell: Cell) -> str:
    return _too_large(cell.suite if cell.stack.speaks_tls else cell.exchange.tls_suite)


@kept_with_value
def _too_large(suite: Suite) -> str:
    return why_not_tls(suite.in_handshake, suite.find)


def _lacks_our_provider(cell: Cell) -> bool:
    return any(end.command and end.package != "openssl" for end in (cell.client, cell.server))


def _tunes_quic_server(cell: Cell) -> bool:
    own, usual = cell.quic, Quic()
    return (own.initcwnds[1], own.initial_rtts_ns[1]) != (usual.initcwnds[1], usual.initial_rtts_ns[1])


def _tunes_quic_client(cell: Cell) -> bool:
    quic = cell.quic
    window = quic.initcwnd_client or (quic.initcwnd if quic.initcwnd != Quic.initcwnd else None)
    own = window or chromium.QUIC_INITCWND, quic.datagram_bytes, quic.initial_rtts_ns[0]
    return own != (chromium.QUIC_INITCWND, chromium.QUIC_DATAGRAM_BYTES, chromium.QUIC_INITIAL_RTT_NS)


def _not_in_chromium(cell: Cell) -> str:
    suite = cell.suite
    signatures = (*chromium.CLASSICAL_SIGNATURES, *chromium.TCP_SIGNATURES)
    if suite.kex not in chromium.GROUPS:
        return f"Chromium does not offer {suite.kex}, only {', '.join(chromium.GROUPS)}"
    if unknown := [name for name in suite.chain if name not in signatures]:
        return f"Chromium does not offer {unknown[0]}, only {', '.join(signatures)}"
    if cell.stack.transport.is_udp and suite.chain[-1] in chromium.TCP_SIGNATURES:
        return f"Chromium does not offer {suite.chain[-1]} over QUIC, only over TCP"
    return ""


def _least_rtt_ns(cell: Cell) -> int:
    return cell.link.rtt_trace.least_ns if cell.link.rtt_trace else cell.link.rtt_ns


def _unrated_way(cell: Cell) -> str:
    return next((way for way in cross.loaded_ways(cell.link) if not cell.link.rate_bps(way)), "")


def _bloats_for_ever(cell: Cell) -> bool:
    link = cell.link
    return (
        link.cross != "none"
        and link.aqm == "fifo"
        and not (link.queue_packets or link.queue_bytes or link.queue_ns)
    )


def _unpoolable(cell: Cell) -> str:
    return next(filter(None, (each.why_not_pooled for each in cell.link.impairments.values())), "")


def _beyond_chromium(feature: Feature, why: str) -> Rule:
    """Our own client is no remedy for a page."""
    reason = f"{why}; use `client: browser`"
    return Rule(
        feature,
        _CHROMIUM,
        reason,
        lambda cell: f"{why}, and a page needs Chromium" if cell.workload.har else reason,
    )


_LIVE, _REPLAY, _IMPORTED = _is("mode", "live"), _is("mode", "replay"), _is("mode", "imported")
_QUIC, _THROUGHPUT, _LOAD = _is("protocol", "quic"), _is("workload", "throughput"), _with("load_pct")
_TARGET = Feature("`target`", lambda cell: cell.target, (("target", "host"),))
_ANY_SERVER = Feature("`target.ca`", lambda cell: cell.target and cell.target.ca)
_CLIENT_COMMAND = _with("client_command", label="`client.command`")
_COMMAND = _with("client_command", "server_command")
_CHROMIUM = _where("`client: chromium`", lambda cell: cell.client.is_chromium, "client_profile")
_PAGE = _is("workload", "page")
_SLOWED = _with("client_slowdown", "client_device", "server_slowdown", "server_device")
_MODELLED = _where("A modelled scheme", lambda cell: cell.suite.schemes, "sig", "kex")
_MTC, _EARLY_DATA, _OCSP = _with("mtc"), _with("early_data"), _with("ocsp")
_USERS = Feature("`users`", lambda cell: cell.users, (("users", "users"),))
_DRAWN_SIZE = Feature("`users.size`", lambda cell: "size_bytes" in cell.drawn, _USERS.places)
_STOCK = _with("server_build", label="`server.build: stock`")
_CROSS, _FIREWALL, _HOP = _with("cross"), _with("firewall"), _with("path_mtu")
_TRACE = _with("rtt_trace", "trace_up", "trace_down", label="A trace")

POOLING, GATE, COMPARE = Feature("Pooling"), Feature("`--fail-over`"), Feature("`compare`")
HEADROOM, EXEC, SERVE, PCAP = (Feature(f"`{name}`") for name in ("headroom", "exec", "serve", "--pcap"))
RAW_EXPORT = Feature("pq-tls-benchmark's format")
METRICS: dict[Metric | None, Feature] = {
    name: Feature(f"`metric: {name}`") for name in (None, *get_args(Metric))
}

RULES = [
    Rule(
        _where(
            "Any other `client`", lambda cell: not cell.client.is_chromium, "client_profile", "client_command"
        ),
        _PAGE,
        "only the real browser loads a page; set `client: chromium`, or leave it out",
    ),
    Rule(_with("certificate"), _PAGE, "each origin of a page needs a chain of its own; give yours as `like`"),
    Rule(_COMMAND, _REPLAY, "a command can't be replayed; it needs `mode: live`"),
    Rule(_COMMAND, _SLOWED, "a command can't be slowed down"),
    Rule(
        _with("server_slowdown", "server_device", label="`server.slowdown`, `server.device`"),
        _LIVE,
        "the server is slowed only in replay; set `mode: replay`",
    ),
    Rule(
        _where("`client.slowdown` below 1", lambda cell: cell.client.slowdown < 1, "client_slowdown"),
        _LIVE,
        "a live client can only be slowed; a quicker one needs `mode: replay`",
    ),
    Rule(_SLOWED, _THROUGHPUT, "throughput is the server's, and a slower client changes nothing of it"),
    Rule(_THROUGHPUT, _REPLAY, "throughput needs real handshakes; set `mode: live`"),
    Rule(_LOAD, _REPLAY, "a load needs real handshakes; set `mode: live`"),
    Rule(
        _QUIC,
        _REPLAY,
        "replay plays flights over TCP, and QUIC's recovery is in its library; it takes `mode: live`",
    ),
    Rule(_EARLY_DATA, _QUIC, "our QUIC client sends no 0-RTT data, which nginx 1.28 can't take on OpenSSL"),
    Rule(_EARLY_DATA, _is("workload", "handshake"), "0-RTT needs a request to send; set `workload: fetch`"),
    Rule(_EARLY_DATA, _with("first_share"), "a retry request refuses 0-RTT data"),
    Rule(_MTC, _with("scts"), "a Merkle Tree Certificate has no SCTs"),
    Rule(_MTC, _with("intermediates"), "a Merkle Tree Certificate has no intermediates"),
    Rule(_MTC, _OCSP, "a Merkle Tree Certificate has no issuer to sign a response"),
    Rule(_with("certificate"), _OCSP, "a response needs the issuer's key; give the chain as `like`"),
    Rule(_with("compression"), _OCSP, "nginx compresses the chain once, and can't staple a response to that"),
    Rule(_with("server_command"), _OCSP, "only our nginx is given the response to staple"),
    Rule(
        Feature(
            "The server's `initcwnd` or `initial_rtt`",
            _tunes_quic_server,
            tuple(("quic", key + end) for key in ("initcwnd", "initial_rtt") for end in ("_server", "")),
        ),
        _STOCK,
        "stock nginx has these as constants; set the client's alone, or use `server.build: patched`",
    ),
    Rule(_with("compression"), _STOCK, "stock nginx 1.28 compresses no chain; use `server.build: patched`"),
    Rule(_STOCK, _ANY_SERVER, "this chooses our nginx, so it needs a target with a bundle in place of ca"),
    Rule(
        _MODELLED,
        Feature("A `command` without `package: openssl`", _lacks_our_provider),
        "only our provider knows a modelled scheme, so a command needs `package: openssl`",
    ),
    Rule(_THROUGHPUT, _CLIENT_COMMAND, "throughput needs our own client"),
    Rule(_LOAD, _COMMAND, "a load needs our own client and server, whose controls it replays"),
    Rule(
        _with("hello", "backup_after_ms", "first_share", "resume", "compression", "mtc", "ocsp"),
        _CLIENT_COMMAND,
        "this steers our client, which client.command replaces",
    ),
    Rule(
        _where(
            "`client.command` alone",
            lambda cell: cell.client.command and not cell.server.command,
            "client_command",
        ),
        _QUIC,
        "QUIC encrypts its hello, so the wire does not show what client.command negotiates; "
        "try that client with `pqtestbed exec`",
    ),
    *(
        _beyond_chromium(feature, why)
        for feature, why in (
            (_REPLAY, "Chromium can't be replayed"),
            (_SLOWED, "Chromium can't be slowed down"),
            (_THROUGHPUT, "Chromium is too slow to keep a server busy"),
            (_LOAD, "a load needs controls that can be replayed, and Chromium's can't"),
            (_TARGET, "Chromium runs only behind an emulated link"),
            (
                _with("server_command", label="`server.command`"),
                "Chromium asks for a new host name each time, and leaves closing to the server",
            ),
            (_with("hello", "backup_after_ms", "first_share"), "Chromium has its own hello and timers"),
            (_with("resume", "early_data"), "each of Chromium's attempts is a first visit"),
            (_with("client_sig"), "Chromium is given no certificate of its own"),
            (_with("compression", "ocsp"), "Chromium does not tell whether the server did this"),
            (_MTC, "Chromium does not know our Merkle trees"),
            (_MODELLED, "only our provider knows a modelled scheme"),
        )
    ),
    Rule(
        Feature(
            "The QUIC client's `initcwnd`, `initial_rtt` or `datagram`",
            _tunes_quic_client,
            tuple(
                ("quic", key)
                for key in ("initcwnd_client", "initial_rtt_client", "datagram", "initcwnd", "initial_rtt")
            ),
        ),
        _CHROMIUM,
        "Chromium has these as constants; set `initcwnd_server` or `initial_rtt_server` alone",
    ),
    Rule(
        _where("An algorithm that Chromium does not offer", _not_in_chromium, "kex", "sig"),
        _CHROMIUM,
        "it has X25519MLKEM768, X25519, P-256 and P-384; ECDSA, RSA and, over TCP, ML-DSA",
        _not_in_chromium,
    ),
    Rule(_USERS, _THROUGHPUT, "under throughput, connections share a link, and each user has their own"),
    Rule(_USERS, _LOAD, "a load repeats one kind of connection, and users make many"),
    Rule(_DRAWN_SIZE, _REPLAY, "a recording has one page size; set `mode: live`, or give one size"),
    Rule(_DRAWN_SIZE, _COMMAND, "a command is told of one page size; give one"),
    Rule(_USERS, _with("metrics_cache"), "a lane serves one user after another, who share no cache"),
    Rule(_CROSS, _USERS, "a transfer takes seconds to settle, and a lane gets another user at every attempt"),
    Rule(_CROSS, _THROUGHPUT, "under throughput, the connections themselves fill the link"),
    *(
        Rule(feature, _THROUGHPUT, "this needs a lane for each attempt, and under throughput they share one")
        for feature in (_TRACE, _HOP, _FIREWALL)
    ),
    Rule(_FIREWALL, _REPLAY, "replay sends no ClientHello for the firewall to read; set `mode: live`"),
    Rule(
        _where("`cross` without a rate", _unrated_way, "cross"),
        None,
        "a transfer needs a rate or a trace to fill",
        lambda cell: (
            f"a transfer needs a rate to fill; set rate_{_unrated_way(cell)} or trace_{_unrated_way(cell)}"
        ),
    ),
    Rule(
        _where("`cross` without `queue` or `aqm`", _bloats_for_ever, "cross"),
        None,
        "without a limit, the queue would grow to the sender's whole buffer; set one, such as `queue: 300ms`",
    ),
    Rule(
        _where(
            f"`cross` above {RATE.format(cross.CARRIED_BPS)}",
            lambda cell: cross.carried_bps(cell.link) > cross.CARRIED_BPS,
            "cross",
        ),
        None,
        f"transfers of over {RATE.format(cross.CARRIED_BPS)} in all would take the CPU from the timed "
        "connections; lower the rate",
    ),
    Rule(
        _where(
            f"`ip: 6` with an MTU below {LEAST_IPV6_MTU:,}",
            lambda cell: cell.link.ip == 6 and (cell.link.path_mtu or cell.link.mtu) < LEAST_IPV6_MTU,
            "path_mtu",
            "mtu",
        ),
        None,
        f"IPv6 needs an MTU of {LEAST_IPV6_MTU:,} on every hop",
    ),
    Rule(
        _where(
            f"`cross` above {RATE.format(cross.MOST_BESIDE_PAGES_BPS)}",
            lambda cell: cross.carried_bps(cell.link) > cross.MOST_BESIDE_PAGES_BPS,
            "cross",
        ),
        _PAGE,
        f"transfers of over {RATE.format(cross.MOST_BESIDE_PAGES_BPS)} in all would take the CPU from the "
        "page's browser; lower the rate",
    ),
    Rule(_COMMAND, _TARGET, "a command runs only behind an emulated link"),
    Rule(_with("server_nginx"), _TARGET, "our nginx's directives have no effect on a real server"),
    Rule(_REPLAY, _TARGET, "a target speaks real TLS and can't replay; set `mode: live`"),
    Rule(_THROUGHPUT, _TARGET, "throughput needs the server's CPU use, which a target doesn't tell"),
    Rule(_LOAD, _TARGET, "a load needs the server's CPU use, which a target doesn't tell"),
    Rule(_MODELLED, _ANY_SERVER, "only `pqtestbed serve` knows a modelled scheme; give the target a bundle"),
    Rule(
        _with("like", "certificate", "mtc", "intermediates", "client_sig", "padding_bytes", "scts", "ocsp"),
        _ANY_SERVER,
        "this needs our certificates, so a target with a bundle in place of ca",
    ),
    Rule(
        _where(
            "An `mtu` too small for `datagram`",
            lambda cell: cell.link.mtu < cell.quic.datagram_bytes + cell.link.udp_ip_bytes,
            "mtu",
        ),
        _QUIC,
        "QUIC does not fragment its datagrams",
        lambda cell: (
            f"QUIC's datagrams of {cell.quic.datagram_bytes:,} bytes "
            f"need an MTU of {cell.quic.datagram_bytes + cell.link.udp_ip_bytes:,}"
        ),
    ),
    Rule(
        _where(
            "The server's `initial_rtt` with a fraction of 1ms",
            lambda cell: cell.quic.initial_rtts_ns[1] % NS_PER_MS,
            "initial_rtt_server_ms",
            "initial_rtt_ms",
        ),
        None,
        "nginx keeps time in whole milliseconds; round it",
    ),
    Rule(
        _where(
            "`jitter` above half of `rtt`",
            lambda cell: 2 * cell.link.jitter_ns > _least_rtt_ns(cell),
            "jitter_ms",
        ),
        None,
        "a delay would be negative",
        lambda cell: (
            f"{TIME.format(cell.link.jitter_ns)} of jitter is more than half the rtt of "
            f"{TIME.format(_least_rtt_ns(cell))}, so a delay would be negative; lower it or raise rtt"
        ),
    ),
    Rule(
        _where(
            "`reorder` without `rtt`",
            lambda cell: cell.link.reorder_pct and not cell.link.rtt_ns,
            "reorder_pct",
        ),
        None,
        "reordering needs an rtt above 0, because a packet overtakes by skipping the delay",
    ),
    Rule(
        _where("An algorithm too large for TLS", _unfit, "kex", "sig"),
        None,
        "`pqtestbed algorithms` says which",
        _unfit,
    ),
    *(
        Rule(_CLIENT_COMMAND, METRICS[name], "client.command has only one time, the total")
        for name in ("handshake", "tls", "first_byte")
    ),
    Rule(
        Feature("A bare handshake", lambda cell: not cell.has_first_byte),
        METRICS["first_byte"],
        "a bare handshake has no first byte; that takes `workload: fetch`",
    ),
    Rule(
        Feature("Any other workload", lambda cell: not cell.workload.har),
        METRICS["first_paint"],
        "only `workload: page` has a first paint",
    ),
    *(Rule(_IMPORTED, METRICS[name], "imported samples hold only one time") for name in ("tls", "total")),
    Rule(_TARGET, POOLING, "a real network's losses can't be counted"),
    Rule(_PAGE, POOLING, "the packets of a page's many connections are not counted"),
    Rule(_USERS, POOLING, "each user has a link of their own"),
    Rule(_IMPORTED, POOLING, "imported samples have no packet counts"),
    Rule(_THROUGHPUT, POOLING, "under throughput, connections compete for their lane"),
    Rule(
        Feature("`burst`, `duplicate`, `cross`, `path_mtu`, `firewall`", _unpoolable),
        POOLING,
        "an attempt's own draws no longer tell all",
        _unpoolable,
    ),
    Rule(
        _with("metrics_cache"), POOLING, "the metrics cache carries one connection's losses over to the next"
    ),
    Rule(
        Feature(
            "A large page",
            lambda cell: (cell.workload.page_bytes or 0) > _MOST_POOLED_PACKETS * cell.link.mtu,
        ),
        POOLING,
        f"a page of over {_MOST_POOLED_PACKETS} packets leaves nearly all weight on a few samples",
    ),
    Rule(_THROUGHPUT, GATE, "--fail-over judges times, and throughput has none to compare"),
    Rule(_THROUGHPUT, COMPARE, "throughput takes minutes; write an experiment, and use `pqtestbed run`"),
    Rule(_with("resume"), HEADROOM, "a resumed handshake has no certificate to grow"),
    Rule(_with("certificate"), HEADROOM, "your own certificate can't be padded; give it as `like`"),
    Rule(
        Feature(
            "Over QUIC, an `rtt` of 3 times `initial_rtt` or more",
            lambda cell: cell.protocol == "quic" and cell.link.rtt_ns >= min(cell.quic.first_timeouts_ns),
        ),
        HEADROOM,
        "from 3 times QUIC's `initial_rtt` on, first packets are sent twice, and the steps move with the RTT",
    ),
    Rule(_HOP, HEADROOM, "finding a narrower hop takes round trips of its own; give its size as `mtu`"),
    Rule(_FIREWALL, HEADROOM, "a firewall can break the handshake whose steps are sought; leave it out"),
    Rule(_CLIENT_COMMAND, HEADROOM, "client.command has no handshake time"),
    Rule(_CHROMIUM, HEADROOM, "the search counts recorded flights, which needs `client: browser`"),
    Rule(_CHROMIUM, PCAP, "Chromium's keys are not logged; use `client: browser`"),
    Rule(_USERS, HEADROOM, "headroom is of one link, and users have many"),
    Rule(_USERS, EXEC, "`exec` brings up one link, and users have many; write `link`"),
    Rule(_USERS, RAW_EXPORT, "it can't hold users, whose RTT and loss differ and who have weights"),
    Rule(_TARGET, EXEC, "`exec` brings up an emulated link, and this experiment has a target"),
    Rule(_TARGET, PCAP, "--pcap captures on an emulated link, and this experiment has a target"),
    Rule(_COMMAND, SERVE, "`serve` starts our nginx, and no command"),
    Rule(_CLIENT_COMMAND, RAW_EXPORT, "it can't hold a command's times, which are no handshake's"),
    Rule(
        _with("protocol", label="`protocol: quic`"),
        RAW_EXPORT,
        "it can't hold QUIC, whose times would pass for TCP's",
    ),
    Rule(_PAGE, RAW_EXPORT, "it can't hold a page's times, which would pass for one connection's"),
    Rule(_MODELLED, RAW_EXPORT, "it can't hold the mark of a modelled scheme"),
    Rule(_TARGET, RAW_EXPORT, "it can't hold a real network, whose RTT and loss were not set"),
    Rule(_THROUGHPUT, RAW_EXPORT, "it can't hold throughput"),
    Rule(
        Feature(
            "Unequal `loss_up` and `loss_down`", lambda cell: cell.link.loss_up_pct != cell.link.loss_down_pct
        ),
        RAW_EXPORT,
        "it can't hold loss that differs by direction",
    ),
]


def broken_rule(cell: Cell, use: Feature | None = None) -> Rule | None:
    """The first that keeps it from that use or, without one, from being measured at all."""
    cell = cell.canonical
    # Few cells have any of the features beside which others are ruled out.
    present = tuple(bool(test(cell)) for test in _tests_beside(use))
    return next(
        (rule for rule in _in_force(use, present) if not rule.feature.test or rule.feature.test(cell)), None
    )


def why_not(cell: Cell, use: Feature | None = None) -> str:
    """Empty if it breaks no rule."""
    rule = broken_rule(cell, use)
    return rule.explain(cell) if rule else ""


def require(cells: Collection[Cell], use: Feature, subject: object) -> None:
    """For a use that takes all of the cells or none."""
    if reason := next(filter(None, (why_not(cell, use) for cell in cells)), ""):
        raise InputError(f"{subject}: {reason}")


@functools.cache
def _rules_of(use: Feature | None) -> list[Rule]:
    if use:
        return [rule for rule in RULES if rule.beside == use]
    return [rule for rule in RULES if not rule.beside or rule.beside.test]


@functools.cache
def _tests_beside(use: Feature | None) -> list[Callable[[Cell], object]]:
    return list(
        dict.fromkeys(rule.beside.test for rule in _rules_of(use) if rule.beside and rule.beside.test)
    )


@functools.cache
def _in_force(use: Feature | None, present: tuple[bool, ...]) -> list[Rule]:
    absent = {test for test, is_so in zip(_tests_beside(use), present, strict=True) if not is_so}
    return [rule for rule in _rules_of(use) if not rule.beside or rule.beside.test not in absent]
