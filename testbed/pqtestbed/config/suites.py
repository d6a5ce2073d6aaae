"""The rules that hold among the keys of `tls`. As in parts.py, a key must apply to one point at least."""

from collections.abc import Callable

from pqtestbed.config.axes import Entry, Point
from pqtestbed.config.site_chains import with_site_chain
from pqtestbed.model import Suite
from pqtestbed.model.suite import MTC_PROOFS

_OFF = {key: getattr(Suite, key) for key in ("intermediates", "compression", "mtc")}
# Each key with what it needs, and with when a point has that.
_NEEDS: dict[str, tuple[str, Callable[[Point], object]]] = {
    "sct_sig": ("SCTs", lambda point: point.get("scts")),
    "intermediates": ("a chain that has some", lambda point: len(point.get("sig", ())) > 2),
    "compression": ("a certificate, which a resumed handshake lacks", lambda point: not point.get("resume")),
    "mtc_hashes": ("`mtc`", lambda point: "mtc" in point),
    "mtc_cosignatures": ("`mtc: standalone`", lambda point: point.get("mtc") == "standalone"),
    "early_data": ("`resume: true`", lambda point: point.get("resume")),
}
_CONTRADICTIONS = {
    ("mtc", "scts"): "a Merkle Tree Certificate has no SCTs",
    ("mtc", "intermediates"): "a Merkle Tree Certificate has no intermediates",
    ("early_data", "first_share"): "a retry request refuses 0-RTT data",
}


def suite_points(entry: Entry) -> list[Point]:
    """Each has one spelling, so that two which measure the same make one suite."""
    written = [_resolved(point, entry) for point in entry.points()]
    for key, (needed, applies) in _NEEDS.items():
        chosen = [point for point in written if key in point]
        if chosen and not any(map(applies, chosen)):
            raise entry.error(key, f"has no effect without {needed}; remove it")
        for point in (each for each in chosen if not applies(each)):
            del point[key]
    return [_with_defaults(point) for point in written]


def _resolved(point: Point, entry: Entry) -> Point:
    """Without the keys that are switched off, and with those that a site's chain sets."""
    point = {key: value for key, value in point.items() if not _is_off(key, value)}
    if point.get("first_share") == point.get("kex", Suite.kex):
        del point["first_share"]
    for (key, other), why in _CONTRADICTIONS.items():
        if point.get(key) and point.get(other):
            raise entry.error(key, f"contradicts {other}: {why}. Make each an entry of a list")
    if "certificate" in point or "like" in point:
        return with_site_chain(point, entry)
    return point


def _is_off(key: str, value: object) -> bool:
    return value is None or value is False or value == _OFF.get(key)


def _with_defaults(point: Point) -> Point:
    # A twin's SCTs are otherwise the site's own, so for one it is a choice to name the root's algorithm.
    if "like" not in point and point.get("sct_sig") == point.get("sig", Suite.chain)[0]:
        del point["sct_sig"]
    hashes, cosignatures = MTC_PROOFS[point.get("mtc", "none")]
    return {"mtc_hashes": hashes, "mtc_cosignatures": cosignatures} | point
