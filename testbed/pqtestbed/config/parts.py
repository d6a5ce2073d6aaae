"""From one section's entry to parts of cells, with the rules that hold among its keys.

A key that applies to only some of an entry's points is left out of the others. One that applies to none
is refused, because the user expects an effect that the run would not have.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from pqtestbed.config.axes import Entry, Point
from pqtestbed.config.parsed_files import identified
from pqtestbed.config.suites import suite_points
from pqtestbed.errors import InputError
from pqtestbed.model import End, Link, Quic, ServerEnd, Suite, Target, Tcp, Workload
from pqtestbed.model.experiment import SECTIONS
from pqtestbed.model.keys import field_names, keys_of
from pqtestbed.model.profiles import PROFILES
from pqtestbed.model.quantities import NS_PER_MS, TIME
from pqtestbed.model.user_files import UserFile
from pqtestbed.model.values import Context, Location

_Part = TypeVar("_Part")


def make_parts(section: str, entry: Entry) -> list[Any]:
    return _RULES[section](entry)


def _make(part: type[_Part], point: Point, entry: Entry) -> _Part:
    fields = field_names(cast(type, part))
    values = {fields[key]: value for key, value in point.items() if value is not None}
    for field, key in keys_of(cast(type, part)).items():
        if isinstance(key.kind, Location) and isinstance(values.get(field), UserFile):
            try:
                values[field] = identified(key.kind, values[field])
            except InputError as error:
                raise entry.error(key.name, str(error)) from None
    return part(**values)


def _by_direction(point: Point) -> Point:
    keys = keys_of(Link).values()
    both = {key.name: point[key.both.name] for key in keys if key.both and key.both.name in point}
    return both | {key.name: point[key.name] for key in keys if key.name in point}


_PROFILE_POINTS = {
    name: _by_direction(
        {key: SECTIONS["link"].keys[key].kind.parse(text, Context(Path())) for key, text in profile.items()}
    )
    for name, profile in PROFILES.items()
}


def _links(entry: Entry) -> list[Link]:
    for key in ("loss", "rate"):
        if {key, f"{key}_up", f"{key}_down"} <= entry.axes.keys():
            raise entry.error(key, f"has no effect beside both {key}_up and {key}_down; remove it")
    links = []
    for written in entry.points():
        point = _PROFILE_POINTS.get(written.get("profile", ""), {}) | _by_direction(written)
        if not (point.get("rate_up") or point.get("rate_down")):
            point.pop("queue", None)
        link = _make(Link, point, entry)
        if 2 * link.jitter_ns > link.rtt_ns:
            raise entry.error(
                "jitter",
                f"{TIME.format(link.jitter_ns)} is more than half the rtt of {TIME.format(link.rtt_ns)}, "
                "so a delay would be negative; lower it or raise rtt",
            )
        if link.reorder_pct and not link.rtt_ns:
            raise entry.error(
                "reorder", "needs an rtt above 0, because a packet overtakes by skipping the delay"
            )
        links.append(link)
    if any(entry.axes.get("queue", ())) and not any(link.queue_packets for link in links):
        raise entry.error("queue", "has no effect without a rate; set rate, or remove queue")
    # A loss-free point keeps its burst, so that a line against loss starts at 0 %.
    if any(entry.axes.get("burst", ())) and not any(link.loss_up_pct or link.loss_down_pct for link in links):
        raise entry.error("burst", "has no effect without loss; set loss, or remove burst")
    return links


def _tcp_settings(entry: Entry) -> list[Tcp]:
    if {"initcwnd", "initcwnd_client", "initcwnd_server"} <= entry.axes.keys():
        raise entry.error(
            "initcwnd", "has no effect beside both initcwnd_client and initcwnd_server; remove it"
        )
    settings = []
    for point in entry.points():
        for key in ("initcwnd_client", "initcwnd_server"):
            if point.get(key) == point.get("initcwnd", Tcp.initcwnd):
                del point[key]
        settings.append(_make(Tcp, point, entry))
    return settings


def _quic_settings(entry: Entry) -> list[Quic]:
    if any(ns % NS_PER_MS for ns in entry.axes.get("initial_rtt", ())):
        raise entry.error("initial_rtt", "nginx keeps time in whole milliseconds; round it")
    return [_make(Quic, point, entry) for point in entry.points()]


def _targets(entry: Entry) -> list[Target]:
    for key in ("host", "port"):
        if key not in entry.axes:
            raise entry.error("target", f"needs a {key}")
    if ("bundle" in entry.axes) == ("ca" in entry.axes):
        raise entry.error(
            "target", "needs either bundle (from `pqtestbed serve`) or ca (a PEM file), not both"
        )
    return [_make(Target, point, entry) for point in entry.points()]


def _suites(entry: Entry) -> list[Suite]:
    return [_make(Suite, point, entry) for point in suite_points(entry)]


def _workloads(entry: Entry) -> list[Workload]:
    kinds = entry.axes.get("kind", [Workload.kind])
    limited = {key.name: key.workloads for key in keys_of(Workload).values() if key.workloads}
    for key, wanted in limited.items():
        if any(entry.axes.get(key, ())) and not set(kinds) & set(wanted):
            raise entry.error(
                key, f"has no effect on a {kinds[0]} workload; set kind to {' or '.join(wanted)}"
            )
    workloads = []
    for point in entry.points():
        kind = point.get("kind", Workload.kind)
        applying = {key: value for key, value in point.items() if kind in limited.get(key, [kind])}
        workloads.append(_make(Workload, applying, entry))
    return workloads


def _ends(part: type[End], entry: Entry) -> list[End]:
    if "package" in entry.axes and "command" not in entry.axes:
        raise entry.error("package", "has no effect without a command")
    if "nginx" in entry.axes and "command" in entry.axes:
        raise entry.error("nginx", "is for our nginx, which a command replaces; make each an entry of a list")
    if "slowdown" in entry.axes and "device" in entry.axes:
        raise entry.error("device", "sets the slowdown itself; keep one, or make each an entry of a list")
    return [_make(part, point, entry) for point in entry.points()]


_RULES: dict[str, Callable[[Entry], list[Any]]] = {
    "link": _links,
    "target": _targets,
    "tls": _suites,
    "workload": _workloads,
    "tcp": _tcp_settings,
    "quic": _quic_settings,
    "client": partial(_ends, End),
    "server": partial(_ends, ServerEnd),
}
