"""From one section's entry to its values: links, suites and so on. Two that measure the same are equal.

A key that applies to only some of an entry's points is left out of the others. One that applies to none
is refused, because the user expects an effect that the run would not have.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pqtestbed.config.axes import Point, Written
from pqtestbed.config.parsed_files import identified
from pqtestbed.config.site_chains import with_site_chain
from pqtestbed.errors import InputError
from pqtestbed.model import Link, Quic, Suite, Tcp, Workload
from pqtestbed.model.experiment import SECTIONS
from pqtestbed.model.keys import field_names, keys_of
from pqtestbed.model.profiles import PROFILES
from pqtestbed.model.suite import MTC_PROOFS
from pqtestbed.model.user_files import UserFile
from pqtestbed.model.values import Context, Location

_Step = Callable[[Point, Written], Point]
# When a key has no effect, and the test that a point must pass for it to have one.
_Need = tuple[str, Callable[[Point], object]]


def _for_kinds(kinds: tuple[str, ...]) -> _Need:
    when = f"on this workload; set kind to {' or '.join(kinds)}"
    return when, lambda point: point.get("kind", Workload.kind) in kinds


def _unless_both_ends(key: str) -> _Need:
    when = f"beside both {key}_client and {key}_server; remove it"
    return when, lambda point: not {f"{key}_client", f"{key}_server"} <= point.keys()


def _has_rate(point: Point) -> bool:
    return any(point.get(f"{kind}_{way}") for kind in ("rate", "trace") for way in ("up", "down"))


def _lacks(key: str, point: Point) -> bool:
    return not point.get(key)


# The trace that takes each key's place.
TRACES = {"rtt": "rtt_trace", "rate_up": "trace_up", "rate_down": "trace_down"}
_OF_AN_END: dict[str, _Need] = {
    "package": ("without a command", lambda point: "command" in point),
    **dict.fromkeys(
        ("nginx", "build", "profile"),
        ("on a command; make each an entry of a list", lambda point: "command" not in point),
    ),
    "slowdown": (
        "beside a device; keep one, or make each an entry of a list",
        lambda point: "device" not in point,
    ),
}
_NEEDS: dict[str, dict[str, _Need]] = {
    "link": {
        **{key: (f"without a rate; set rate, or remove {key}", _has_rate) for key in ("queue", "aqm")},
        **{
            key: (f"beside {trace}; remove one of the two", partial(_lacks, trace))
            for key, trace in TRACES.items()
        },
        "path_mtu": (
            "above mtu; it is the MTU of a narrower hop",
            lambda point: point["path_mtu"] <= point.get("mtu", Link.mtu),
        ),
        "burst": (
            "without loss; set loss, or remove burst",
            lambda point: point.get("loss_up") or point.get("loss_down"),
        ),
    },
    "tcp": {key: _unless_both_ends(key) for key in ("initcwnd", "congestion")},
    "quic": {key: _unless_both_ends(key) for key in ("initcwnd", "initial_rtt")},
    "tls": {
        "sct_sig": ("without SCTs; remove it", lambda point: point.get("scts")),
        "intermediates": (
            "without a chain that has some; remove it",
            lambda point: len(point.get("sig", ())) > 2,
        ),
        **dict.fromkeys(
            ("compression", "ocsp"),
            ("on a resumed handshake, which has no certificate", lambda point: not point.get("resume")),
        ),
        "mtc_hashes": ("without `mtc`; remove it", lambda point: "mtc" in point),
        "mtc_cosignatures": (
            "without `mtc: standalone`; remove it",
            lambda point: point.get("mtc") == "standalone",
        ),
        "early_data": ("without `resume: true`; remove it", lambda point: point.get("resume")),
    },
    "workload": {key.name: _for_kinds(key.workloads) for key in keys_of(Workload).values() if key.workloads},
    "client": _OF_AN_END,
    "server": _OF_AN_END,
}
# A loss-free point keeps its burst, so that a line against loss starts at 0 %.
_KEPT = ("burst",)
_SUITE_OFF = {key: getattr(Suite, key) for key in ("intermediates", "compression", "mtc")}


def make_values(section: str, entry: Written) -> list[Any]:
    prepare, finish = _STEPS.get(section, (_as_written, _as_written))
    points = [prepare(point, entry) for point in entry.points()]
    for key, (when, applies) in _NEEDS.get(section, {}).items():
        chosen = [point for point in points if point.get(key) is not None]
        if any(point[key] for point in chosen) and not any(map(applies, chosen)):
            raise entry.error(key, f"has no effect {when}")
        for point in (each for each in chosen if not applies(each) and key not in _KEPT):
            del point[key]
    return [_make(SECTIONS[section].holder, finish(point, entry), entry) for point in points]


def _make(holder: type, point: Point, entry: Written) -> Any:
    values = {field_names(holder)[key]: value for key, value in point.items() if value is not None}
    for field, key in keys_of(holder).items():
        if isinstance(key.kind, Location) and isinstance(values.get(field), UserFile):
            try:
                values[field] = identified(key.kind, values[field])
            except InputError as error:
                raise entry.error(key.name, str(error)) from None
    return holder(**values)


def _as_written(point: Point, _: Written) -> Point:
    return {key: value for key, value in point.items() if value is not None}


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


def _link(point: Point, entry: Written) -> Point:
    for key in ("loss", "rate"):
        if {key, f"{key}_up", f"{key}_down"} <= point.keys():
            raise entry.error(key, f"has no effect beside both {key}_up and {key}_down; remove it")
    if False in entry.axes.get("icmp", ()) and "path_mtu" not in entry.axes:
        raise entry.error("icmp", "has no effect without a narrower hop; set path_mtu, or remove icmp")
    own = _by_direction(point)
    whole = _PROFILE_POINTS.get(point.get("profile", ""), {}) | own
    for key, trace in TRACES.items():
        # Of a key and its trace, the one that was written overrides what `profile` or `rate` gives.
        if point.get(trace) and key not in point:
            whole.pop(key, None)
        elif key in own and trace not in point:
            whole.pop(trace, None)
    return {key: value for key, value in whole.items() if (key, value) != ("aqm", Link.aqm)}


def _by_end(holder: type[Tcp | Quic], point: Point, _: Written) -> Point:
    """Without an end's own key where that end would have the same anyway."""

    def in_effect(own: Point) -> object:
        ends = holder(**{field_names(holder)[key]: value for key, value in own.items()})
        return ends.initcwnds, ends.congestions if isinstance(ends, Tcp) else ends.initial_rtts_ns

    for key in [key for key in point if key.endswith(("_client", "_server"))]:
        if in_effect(without := {name: point[name] for name in point if name != key}) == in_effect(point):
            point = without
    return point


def _target(point: Point, entry: Written) -> Point:
    if missing := [key for key in ("host", "port") if key not in point]:
        raise entry.error("target", f"needs a {missing[0]}")
    if ("bundle" in point) == ("ca" in point):
        raise entry.error(
            "target", "needs either bundle (from `pqtestbed serve`) or ca (a PEM file), not both"
        )
    return point


def _workload(point: Point, entry: Written) -> Point:
    if point.get("kind") == "page" and "har" not in point:
        raise entry.error("kind", "a page needs its file; write `workload: {kind: page, har: site.har}`")
    return point


def _end(point: Point, entry: Written) -> Point:
    """A name stands for one program in tables and plots, also where versions are an axis."""
    if "name" in point and len(entry.axes.get("package", ())) > 1:
        return point | {"name": f"{point['name']} ({point['package']})"}
    return point


def _suite(point: Point, entry: Written) -> Point:
    """Without the keys that are switched off, and with those that a site's chain sets."""
    point = {
        key: value
        for key, value in point.items()
        if value is not False and value not in (None, _SUITE_OFF.get(key))
    }
    if point.get("first_share") == point.get("kex", Suite.kex):
        del point["first_share"]
    return with_site_chain(point, entry) if "certificate" in point or "like" in point else point


def _suite_defaults(point: Point, _: Written) -> Point:
    # A twin's SCTs are otherwise the site's own, so for one it is a choice to name the root's algorithm.
    if "like" not in point and point.get("sct_sig") == point.get("sig", Suite.chain)[0]:
        del point["sct_sig"]
    hashes, cosignatures = MTC_PROOFS[point.get("mtc", "none")]
    return {"mtc_hashes": hashes, "mtc_cosignatures": cosignatures} | point


# What is done to a point before its keys are held against their needs, and after.
_STEPS: dict[str, tuple[_Step, _Step]] = {
    "link": (_link, _as_written),
    "tcp": (_as_written, partial(_by_end, Tcp)),
    "quic": (_as_written, partial(_by_end, Quic)),
    "target": (_target, _as_written),
    "workload": (_as_written, _workload),
    "tls": (_suite, _suite_defaults),
    **dict.fromkeys(("client", "server"), (_as_written, _end)),
}
