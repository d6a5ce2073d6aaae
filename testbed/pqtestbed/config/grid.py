"""From sections to cells, with the rules that hold across sections."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pqtestbed.config.axes import Entry, read_axis, read_list, read_section, too_many_cells
from pqtestbed.config.nodes import Node
from pqtestbed.config.parts import make_parts
from pqtestbed.config.schemes import Schemes
from pqtestbed.model import Cell, End, Suite, content_id, limits
from pqtestbed.model.experiment import AXES, SECTIONS
from pqtestbed.model.keys import field_names, keys_of
from pqtestbed.model.spelling import fold, shown
from pqtestbed.model.stack import TRANSPORTS
from pqtestbed.model.values import Context

# Each distinct part of a section, with the entry that first made it.
Parts = dict[Any, Entry]

_ENDS = ("client", "server")


def make_cells(found: dict[str, tuple[Node, Node]], context: Context) -> tuple[Cell, ...]:
    """Cells come in the order in which the keys are declared, and within a key in the order written."""
    room = limits.CELLS
    schemes = Schemes(found["schemes"][1] if "schemes" in found else None, context)
    has_own_protocol = all(_has_commands(found, end) for end in _ENDS)
    context = replace(context, has_own_protocol=has_own_protocol, find_modelled=schemes.find)
    entries: dict[str, list[Entry]] = {}
    axes: dict[str, list[Any]] = {}
    for name, (_, node) in found.items():
        if name in SECTIONS:
            entries[name] = read_section(name, SECTIONS[name], node, context, room)
            room //= sum(entry.size for entry in entries[name])
        elif name in AXES:
            axes[name] = read_axis(name, AXES[name], node, context, room)
            room //= len(axes[name])
    parts = {name: _distinct_parts(name, entries[name]) for name in entries}
    if "tls" in parts:
        others = math.prod(len(each) for name, each in (parts | axes).items() if name != "tls")
        parts["tls"] = dict(_with_schemes(parts["tls"], schemes, limits.CELLS // others))
    modes = axes.get("mode", [Cell.mode])
    _check_names(parts.get("tls", {}))
    _check_weights(parts.get("link", {}))
    _check_modes(parts, modes)
    _check_client_commands(parts)
    _check_devices(parts)
    _check_early_data(parts)
    _check_transports(axes.get("protocol", [Cell.protocol]), found)
    if "target" in parts:
        _check_target(parts, modes, found)
    axes |= {name: list(distinct) for name, distinct in parts.items()}
    fields = [field_names(Cell)[name] for name in axes]
    points = (dict(zip(fields, point, strict=True)) for point in itertools.product(*axes.values()))
    return tuple(dict.fromkeys(map(_cell_at, points)))


def _cell_at(point: dict[str, Any]) -> Cell:
    """Without the settings of the other protocol."""
    others = set(TRANSPORTS.values()) - {TRANSPORTS[point.get("protocol", Cell.protocol)]}
    return Cell(**{field: value for field, value in point.items() if field not in others})


def _check_transports(protocols: list[str], found: dict[str, tuple[Node, Node]]) -> None:
    for protocol, section in TRANSPORTS.items():
        if section in found and protocol not in protocols:
            raise found[section][0].error(
                f"{section}: has no effect without `protocol: {protocol}`; add that, or remove {section}"
            )


def _has_commands(found: dict[str, tuple[Node, Node]], end: str) -> bool:
    entries = read_list(end, found[end][1]) if end in found else ()
    return bool(entries) and all(
        any(fold(key.text or "") == "command" for key in entry.keys or ()) for entry in entries
    )


def _distinct_parts(name: str, entries: list[Entry]) -> Parts:
    labels = {field: key.name for field, key in keys_of(SECTIONS[name].part).items() if key.is_label}
    by_content: dict[str, tuple[Any, Entry]] = {}
    for entry in entries:
        for part in make_parts(name, entry):
            earlier, _ = by_content.setdefault(content := content_id(part), (part, entry))
            for field, key in labels.items() if earlier is not part else ():
                own, other = getattr(part, field), getattr(earlier, field)
                if isinstance(own, str) and other not in (None, own):
                    raise entry.error(
                        key,
                        f"{shown(own)} and {shown(other)} measure the same thing here; change or remove one",
                    )
                if key == "weight" and (own, other) != (None, None):
                    raise entry.error(key, "this link comes up twice; write it once, with its whole share")
                # Of two counts, the larger holds the smaller.
                if own and (other is None or own >= other):
                    by_content[content] = part, entry
    return dict(by_content.values())


def _with_schemes(suites: Parts, schemes: Schemes, room: int) -> Iterator[tuple[Suite, Entry]]:
    variants = ((variant, entry) for suite, entry in suites.items() for variant in schemes.variants_of(suite))
    for count, (variant, entry) in enumerate(variants, 1):
        if count > room:
            raise too_many_cells("tls", entry.node)
        yield variant, entry


def _check_weights(links: Parts) -> None:
    weighted = {link: entry for link, entry in links.items() if link.weight_pct is not None}
    if not weighted:
        return
    for link, entry in links.items():
        if link not in weighted:
            raise entry.error("weight", "this link has none, and others do; give each its share of the users")
    if (total_pct := round(sum(link.weight_pct for link in links), 6)) != 100:
        last, several = [*links.values()][-1], any(entry.size > 1 for entry in links.values())
        hint = "; a list within an entry makes several links, each with that weight" * several
        raise last.error("weight", f"the weights add up to {total_pct:.9g}%, not 100%{hint}")


def _check_names(suites: Parts) -> None:
    """A name stands in for kex and sig in tables and plots, so it must tell them apart."""
    meanings: dict[str, tuple[str, str]] = {}
    for suite, entry in suites.items():
        if (first := meanings.setdefault(suite.label, (suite.kex, suite.sig))) != (suite.kex, suite.sig):
            raise entry.error(
                "name",
                f"{shown(suite.label)} would stand for both {'+'.join(first)} and {suite.kex}+{suite.sig}; "
                "give each its own entry and name, or none",
            )


def _both_ends(parts: dict[str, Parts]) -> list[tuple[End, Entry]]:
    return [pair for side in _ENDS for pair in parts.get(side, {}).items()]


def _check_modes(parts: dict[str, Parts], modes: list[str]) -> None:
    for end, entry in _both_ends(parts):
        if end.command and ("replay" in modes or end.is_slowed):
            raise entry.error("command", "can't be replayed or slowed down; it needs `mode: live`")
        if end.is_slowed and "live" in modes:
            raise entry.error(
                "device" if end.device else "slowdown", "works only in replay; set `mode: replay`"
            )
    if "replay" in modes:
        _refuse_server_load(parts, "needs real handshakes; set `mode: live`")


def _check_devices(parts: dict[str, Parts]) -> None:
    modelled = [scheme.name for suite in parts.get("tls", {}) for scheme in suite.schemes]
    for end, entry in _both_ends(parts):
        if end.device and modelled:
            raise entry.error(
                "device", f"can have no times for the modelled {modelled[0]}; use `slowdown` in its place"
            )


def _check_early_data(parts: dict[str, Parts]) -> None:
    if all(workload.page_bytes is not None for workload in parts.get("workload", [Cell.workload])):
        return
    for suite, entry in parts.get("tls", {}).items():
        if suite.early_data:
            raise entry.error(
                "early_data", "needs a request to send; set `workload: fetch`, and no other kind"
            )


def _check_client_commands(parts: dict[str, Parts]) -> None:
    if not any(client.command for client in parts.get("client", {})):
        return
    _refuse_server_load(parts, "needs our own client; remove it, or client.command")
    for suite, entry in parts.get("tls", {}).items():
        for key in ("hello", "first_share", "resume", "compression", "mtc"):
            if getattr(suite, key) != getattr(Suite, key):
                raise entry.error(key, "steers our client, which client.command replaces; remove one of them")


def _check_target(parts: dict[str, Parts], modes: list[str], found: dict[str, tuple[Node, Node]]) -> None:
    for end, entry in _both_ends(parts):
        if end.command:
            raise entry.error("command", "runs only behind an emulated link; remove it, or remove target")
    for name in ("link", "tcp"):
        if name in found:
            raise found[name][0].error(
                f"{name}: has no effect on a real network; remove it, or remove target"
            )
    for server, entry in parts.get("server", {}).items():
        if server.nginx:
            raise entry.error("nginx", "has no effect on a real server; remove it, or remove target")
    if "replay" in modes:
        raise found["mode"][0].error("mode: a target speaks real TLS and can't replay; set `mode: live`")
    _refuse_server_load(parts, "needs the server's CPU use, which a target doesn't tell; remove one of them")
    if any(target.ca for target in parts["target"]):
        for suite, entry in parts.get("tls", {}).items():
            chosen = {"scts": suite.scts, "padding": suite.padding_bytes, "client_sig": suite.client_chain}
            chosen |= {"certificate": suite.certificate, "like": suite.like}
            chosen |= {key: getattr(suite, key) != getattr(Suite, key) for key in ("intermediates", "mtc")}
            for scheme in suite.schemes:
                raise entry.error(
                    "tls", f"only `pqtestbed serve` knows {scheme.name}; give the target a bundle"
                )
            for key in filter(chosen.get, reversed(chosen)):
                raise entry.error(key, "needs our certificates, so a target with a bundle in place of ca")


def _refuse_server_load(parts: dict[str, Parts], why: str) -> None:
    for workload, entry in parts.get("workload", {}).items():
        if workload.is_throughput:
            raise entry.error("kind", f"throughput {why}")
        if workload.load_pct:
            raise entry.error("load", why)
