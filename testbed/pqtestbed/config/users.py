"""The `users` section: from percentiles, shares and a file to the strata of one or more populations."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pqtestbed.config.axes import Found, read_keys, read_list, read_section, read_value, say_once
from pqtestbed.config.nodes import Node
from pqtestbed.config.sections import TRACES, make_values
from pqtestbed.errors import InputError
from pqtestbed.model import Link, Workload, limits
from pqtestbed.model.experiment import AXES, SECTIONS
from pqtestbed.model.keys import Key, field_names, keys_of
from pqtestbed.model.quantities import TIME
from pqtestbed.model.spelling import shown
from pqtestbed.model.users import SIZE_FIELD, USERS_KEYS, can_vary
from pqtestbed.model.values import Context, Flag, Number
from pqtestbed.users.columns import FILE_COLUMNS
from pqtestbed.users.csv_file import read_users
from pqtestbed.users.percentiles import Percentiles
from pqtestbed.users.strata import LinkKind, Table, Typical, stratify

_LINK = SECTIONS["link"]
_SHARE = keys_of(Link)["weight_pct"]
_NAMED_PERCENTILES = {"min": 0.0, "median": 50.0, "max": 100.0}
# What a column of the file gives, where that is not what it is called, and the key that could give it too.
_FILE_FIELDS = {"loss": ("loss_up_pct", "loss_down_pct")}
_KEYS_BESIDE = {"quic": "protocol", "resume": "resume", SIZE_FIELD: "size"}
# So that a queue or a burst is not refused for want of what the file gives.
_STAND_INS = {"rate_up_bps": ("rate_up", "1Mbit"), "rate_down_bps": ("rate_down", "1Mbit")}
_STAND_INS |= {"loss_up_pct": ("loss_up", "1%"), "loss_down_pct": ("loss_down", "1%")}


def read_populations(node: Node, context: Context) -> list[Typical]:
    """The strata of each. Two populations with the same users count once."""
    points = (point for entry in read_list("users", node) for point in _points(entry))
    if len(limited := list(itertools.islice(points, limits.POPULATIONS + 1))) > limits.POPULATIONS:
        raise node.error(f"users: its lists make too many populations; the limit is {limits.POPULATIONS}")
    found: dict[str, list[Typical]] = {}
    for number, (entry, words) in enumerate(limited, 1):
        keys = read_keys(entry, USERS_KEYS)
        if "name" in keys:
            words = [read_value("name", USERS_KEYS["name"], keys["name"][1], context), *words]
        elif len(node.items) > 1 and node.is_list:
            words = [f"users {number}", *words]
        strata = _population(entry, keys, context)
        named = [
            each._replace(stratum=replace(each.stratum, name=", ".join(words) or "all users"))
            for each in strata
        ]
        found.setdefault(strata[0].stratum.population, named)
    return [each for strata in found.values() for each in strata]


def _points(node: Node, depth: int = 0) -> Iterator[tuple[Node, list[str]]]:
    """With one value of each list, and those values in words. A list of links is no axis."""
    if node.keys is None:
        raise node.error("users: needs keys indented below it, such as link or file")
    axes: list[list[tuple[Node, list[str]]]] = []
    for key, value in node.pairs():
        if (key.text or "").lower() == "link" and not depth:
            own = _points(value, 1) if value.keys else iter([(value, [])])
            axes.append(list(itertools.islice(own, limits.POPULATIONS + 1)))
        elif value.is_list:
            items = enumerate(read_list(key.text or "", value), 1)
            axes.append([(item, [f"{key.text} {shown(item.text or str(number))}"]) for number, item in items])
        else:
            axes.append([(value, [])])
    for point in itertools.product(*axes):
        yield (
            replace(node, items=tuple(item for item, _ in point)),
            [word for _, own in point for word in own],
        )


def _population(node: Node, found: Found, context: Context) -> list[Typical]:
    rows: Table = {"weight": np.ones(1)}
    group_names: tuple[str, ...] = ()
    if "file" in found:
        file = read_value("file", USERS_KEYS["file"], found["file"][1], context)
        rows, group_names = _file_rows(Path(file), file.name, found)
    others: dict[str, float | Percentiles] = {}
    if "protocol" in found:
        others["quic"] = _quic_share(found["protocol"][1], context)
    if "resume" in found:
        others["resume"] = _resuming_share(found["resume"][1], context)
    if "size" in found:
        size, key = found["size"][1], keys_of(Workload)[SIZE_FIELD]
        others[SIZE_FIELD] = (_percentiles if size.keys else read_value)("size", key, size, context)
    links = found["link"][1] if "link" in found else Node(node.place, keys=())
    kinds = _kinds(links, rows, context)
    if "rtt_ns" not in rows and not all(kind.link.rtt_ns for kind in kinds):
        raise links.error("users: needs an RTT; give link an rtt or a profile, or the file a column rtt_ms")
    strata = stratify(rows, group_names, kinds, others)
    for each in strata:
        rtts_ns, jitters_ns = (
            each.members.values.get(n, getattr(each.link, n)) for n in ("rtt_ns", "jitter_ns")
        )
        if np.any(2 * jitters_ns > rtts_ns):
            least = TIME.format(int(np.min(rtts_ns)) // 1000 * 1000)
            raise links.error(f"jitter: is over half the rtt of some users, who have as little as {least}")
    return strata


def _file_rows(path: Path, name: str, found: Found) -> tuple[Table, tuple[str, ...]]:
    read = read_users(path)
    rows = {"weight": np.ones(len(read.lines))}
    for column, values in read.values.items():
        has_default = _KEYS_BESIDE.get(column, "") in found or (
            "link" in found and _gives(found["link"][1], column)
        )
        if len(empty := read.lines[np.isnan(values)]) and not has_default:
            remedy = "" if column == "weight" else ", or give a key beside `file` for the rows that lack it"
            raise InputError(
                f"{path}:{empty[0]:.0f}: {FILE_COLUMNS[column].name}: is empty; fill it in{remedy}"
            )
        rows |= dict.fromkeys(_FILE_FIELDS.get(column, (column,)), values)
    if not rows["weight"].any():
        raise InputError(f"{path}:{read.lines[0]:.0f}: weight: is 0 in every row")
    columns = ", ".join(FILE_COLUMNS[column].name for column in read.values)
    others = f"; {read.other_columns} other column(s) are not used" if read.other_columns else ""
    say_once(f"{name}: read {len(read.lines):,} row(s) with {columns}{others}")
    return rows, read.group_names


def _gives(links: Node, column: str) -> bool:
    stem = column.removesuffix("_ns").removesuffix("_bps")
    keys = {stem, stem.partition("_")[0], "profile"} if column not in ("weight", *_KEYS_BESIDE) else set()
    return all(
        keys and (each.keys is None or keys & read_keys(each, _LINK.keys).keys())
        for each in read_list("link", links)
    )


def _kinds(node: Node, rows: Table, context: Context) -> list[LinkKind]:
    entries = read_list("link", node)
    if len(entries) * len(rows["weight"]) > limits.USER_ROWS:
        raise node.error(
            f"link: each of these meets every row of the file; the limit is {limits.USER_ROWS:,} in all"
        )
    kinds = [_kind(entry, rows, context) for entry in entries]
    if len(kinds) == 1 and kinds[0].link.weight_pct is None:
        return kinds
    for entry, kind in zip(entries, kinds, strict=True):
        if kind.link.weight_pct is None:
            raise entry.error("weight: this link has none; give each its share of the users")
    _check_total("weight", [kind.link.weight_pct or 0 for kind in kinds], entries[-1])
    return [kind._replace(weight=kind.link.weight_pct) for kind in kinds if kind.link.weight_pct]


def _kind(node: Node, rows: Table, context: Context) -> LinkKind:
    """The link has the highest of each key's percentiles."""
    found = (
        read_keys(node, _LINK.keys)
        if node.keys is not None
        else {"profile": (Node(node.place, "profile"), node)}
    )
    spread: dict[str, Percentiles] = {}
    for name, (key, value) in found.items():
        fields = [field for field, own in keys_of(Link).items() if _LINK.keys[name] in (own, own.both)]
        if value.is_list:
            raise value.error(f"{name}: takes one value or percentiles here, and no list")
        if value.keys is not None and not can_vary(_LINK.keys[name]):
            raise value.error(f"{name}: takes one value; for several, make link a list with weights")
        spread = {field: each for field, each in spread.items() if field not in fields}
        if value.keys is not None:
            spread |= dict.fromkeys(fields, own := _percentiles(name, _LINK.keys[name], value, context))
            highest = max(zip(own.given.values(), value.items, strict=True), key=lambda pair: pair[0])
            found[name] = key, highest[1]
    for name, text in (_STAND_INS[field] for field in _STAND_INS if field in rows):
        if not found.keys() & {name, name.partition("_")[0], "profile", name.replace("rate", "trace")}:
            found[name] = Node(node.place, name), Node(node.place, text)
    plain = Node(
        node.place, None, tuple(value for _, value in found.values()), tuple(k for k, _ in found.values())
    )
    (link,) = make_values("link", read_section("link", _LINK, plain, context, 1)[0])
    for name, trace in TRACES.items():
        field = field_names(Link)[name]
        if getattr(link, field_names(Link)[trace]) and (field in rows or field in spread):
            raise node.error(f"{trace}: would take the place of what differs by user; remove one of the two")
    return LinkKind(link, 1, spread)


def _percentiles(name: str, key: Key, node: Node, context: Context) -> Percentiles:
    kind = key.kind
    assert isinstance(kind, Number)
    given: dict[float, Any] = {}
    for label, value in node.pairs():
        text = (label.text or "").lower()
        q = (
            float(text[1:])
            if re.fullmatch(r"p[0-9]{1,3}(\.[0-9]{1,4})?", text)
            else _NAMED_PERCENTILES.get(text)
        )
        if q is None or q > 100:
            raise label.error(
                f"{name}: {shown(text)} is not a percentile; write them as {{p5: ..., p50: ..., p95: ...}}"
            )
        if q in given:
            raise label.error(f"{name}: has p{q:g} twice")
        given[q] = read_value(f"{name}: {text}", replace(key, off=None), value, context)
    if len(given) < 2:
        raise node.error(f"{name}: needs two percentiles or more, or else one plain value")
    for lower, higher in itertools.pairwise(sorted(given)):
        if given[lower] > given[higher]:
            raise node.error(
                f"{name}: p{higher:g} is below p{lower:g}; a percentile counts from the smallest value"
            )
    least, most = (kind.dimension.parse(each) for each in (kind.least, kind.most))
    return Percentiles(given, kind.value(least), kind.value(most - kind.below_most))


def _quic_share(node: Node, context: Context) -> float:
    if node.keys is None:
        return float(read_value("protocol", AXES["protocol"], node, context) == "quic")
    found = read_keys(node, ("tls", "quic"))
    shares = {
        name: read_value(f"protocol: {name}", _SHARE, value, context) for name, (_, value) in found.items()
    }
    _check_total("protocol", list(shares.values()), node)
    return float(shares.get("quic", 0)) / 100


def _resuming_share(node: Node, context: Context) -> float:
    if (node.text or "")[:1].isalpha():
        return float(read_value("resume", replace(_SHARE, kind=Flag()), node, context))
    return float(read_value("resume", _SHARE, node, context)) / 100


def _check_total(name: str, shares_pct: list[float], node: Node) -> None:
    if not math.isclose(total := sum(shares_pct), 100):
        raise node.error(f"{name}: the shares add up to {total:.9g}%, not 100%")
