"""How columns, values and estimates are written for people."""

import math
import statistics as moments
from collections.abc import Iterable, Mapping

from pqtestbed.analysis.statistics import Estimate
from pqtestbed.model import ColumnValue
from pqtestbed.store.manifest import Throughput

OVER_TIMEOUT = "over the timeout"
NOTHING = "–"
COUPLED = "Under loss the metrics cache couples samples, so intervals can be too narrow"

# A column's title and unit. Others go by their own name.
_COLUMNS = {
    "label": ("suite", ""),
    "kex": ("key exchange", ""),
    "sig": ("certificate chain", ""),
    "profile": ("link", ""),
    "rtt_ms": ("RTT", "ms"),
    "loss_pct": ("loss", "%"),
    "loss_up_pct": ("upstream loss", "%"),
    "loss_down_pct": ("downstream loss", "%"),
    "jitter_ms": ("jitter", "ms"),
    "burst_ms": ("burst", "ms"),
    "loss_unit": ("loss per", ""),
    "rate_up_mbit": ("upstream rate", "Mbit/s"),
    "rate_down_mbit": ("downstream rate", "Mbit/s"),
    "queue_packets": ("queue", "packets"),
    "mtu": ("MTU", "B"),
    "reorder_pct": ("reordering", "%"),
    "duplicate_pct": ("duplication", "%"),
    "corrupt_pct": ("corruption", "%"),
    "scts": ("SCTs", ""),
    "padding_bytes": ("padding", "B"),
    "client_sig": ("client certificate", ""),
    "size_bytes": ("page", "B"),
    "duration_s": ("duration", "s"),
    "load_pct": ("server load", "%"),
    "timeout_s": ("timeout", "s"),
    "backend": ("back end", ""),
}
# Columns whose values say by themselves what they are.
_SELF_EVIDENT = {
    "label",
    "suite",
    "kex",
    "sig",
    "profile",
    "target",
    "run",
    "mode",
    "backend",
    "congestion",
    "cipher",
}
# Elsewhere, None means that the column does not apply to the cell.
_NONE_IS_A_VALUE = {"client_sig", "queue_packets", "client_device", "server_device"}


def title(column: str) -> str:
    return _COLUMNS.get(column, (column.replace("_", " "), ""))[0]


def heading(column: str) -> str:
    unit = _COLUMNS.get(column, ("", ""))[1]
    return f"{title(column)} ({unit})" if unit else title(column)


def value_text(value: ColumnValue) -> str:
    if value is None:
        return "none"
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, str):
        return printable(value)
    return "unlimited" if math.isinf(value) else f"{value:,.10g}"


def entry(column: str, value: ColumnValue) -> str:
    """A value in a table, under its column's heading."""
    return NOTHING if value is None and column not in _NONE_IS_A_VALUE else value_text(value)


def setting(column: str, value: ColumnValue) -> str:
    """Such as "RTT 31.2 ms"."""
    if column in _SELF_EVIDENT:
        return "" if value is None else value_text(value)
    if value is None and column not in _NONE_IS_A_VALUE:
        return ""
    if column == "size_bytes" and isinstance(value, int):
        return f"page {size(value)}"
    unit = (
        _COLUMNS.get(column, ("", ""))[1] if isinstance(value, int | float) and math.isfinite(value) else ""
    )
    return f"{title(column)} {value_text(value)} {unit}".rstrip()


def settings(columns: Mapping[str, ColumnValue], names: Iterable[str]) -> str:
    return ", ".join(filter(None, dict.fromkeys(setting(name, columns[name]) for name in names)))


def size(count_bytes: float) -> str:
    for unit, factor in (("MiB", 2**20), ("MB", 10**6), ("KiB", 2**10), ("kB", 10**3)):
        if count_bytes >= factor and count_bytes % factor == 0:
            return f"{count_bytes // factor:,.0f} {unit}"
    return f"{count_bytes:,.0f} B"


def percentile_name(q: float) -> str:
    return "median" if q == 50 else f"p{q:g}"


def number(value: float, *, signed: bool = False) -> str:
    if math.isnan(value):
        return NOTHING
    digits = 2 if abs(value) < 10 else 1 if abs(value) < 1000 else 0
    return f"{value:{'+' if signed else ''},.{digits}f}"


def time(value_ms: float) -> str:
    return OVER_TIMEOUT if math.isinf(value_ms) else number(value_ms)


def milliseconds(value_ms: float) -> str:
    return OVER_TIMEOUT if math.isinf(value_ms) else f"{number(value_ms)} ms"


def interval(estimate: Estimate, unit: str = "", *, signed: bool = False) -> str:
    if math.isnan(estimate.low):
        return "no interval"
    if math.isinf(estimate.low) and math.isinf(estimate.high):
        return "unbounded" if estimate.low < estimate.high else "its whole interval"
    low, high = number(estimate.low, signed=signed), number(estimate.high, signed=signed)
    if math.isinf(estimate.high):
        return f"at least {low} {unit}".rstrip()
    return (f"at most {high} {unit}" if math.isinf(estimate.low) else f"{low} to {high} {unit}").rstrip()


def change(estimate: Estimate, unit: str = "") -> str:
    """A difference with its interval, such as "+3.10 ms (+2.90 to +3.30)"."""
    if math.isnan(estimate.value):
        return NOTHING
    if math.isinf(estimate.value):
        return f"{'baseline ' * (estimate.value < 0)}{OVER_TIMEOUT} ({interval(estimate, unit, signed=True)})"
    value = f"{number(estimate.value, signed=True)} {unit}".rstrip()
    return f"{value} ({interval(estimate, signed=True)})"


def capacity(found: Throughput) -> str:
    repeats = found["repeats_per_s"]
    spread = f" ± {moments.stdev(repeats):,.0f}" if len(repeats) > 1 else ""
    return f"{found['connections_per_s']:,.0f}{spread}"


def capacity_caveat(found: Throughput) -> str:
    """Empty if the figure is the server's capacity as measured."""
    limit = "" if found["limit"] == "server" else f"the {found['limit']} was the limit"
    return "; ".join(filter(None, ["from CPU time" if found["basis"] == "cpu_time" else "", limit]))


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def printable(text: str) -> str:
    """A name may hold anything, but must not steer a terminal or break an SVG file."""
    return "".join(character if character.isprintable() else " " for character in text)
