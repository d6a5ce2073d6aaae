"""One row for each suite: its server's capacity at each page size, its first byte, and its size."""

from collections.abc import Sequence
from dataclasses import replace

from pqtestbed.analysis import wording
from pqtestbed.analysis.report import tables
from pqtestbed.analysis.report.table import Entry, Table, number
from pqtestbed.analysis.stats import axes
from pqtestbed.analysis.stats.results import Result
from pqtestbed.analysis.stats.summary import throughput_columns
from pqtestbed.model import Workload

_NOTE = "Connections a second are the mean ± the standard deviation over the repeats."
_EXACT = {"": "connections_per_s", ", sd": "connections_per_s_sd", ", basis": "basis"}


def server_table(results: Sequence[Result]) -> Table | None:
    """Laid out as Table 5 of the Frodo paper. None without a throughput cell."""
    loaded = [result for result in results if not result.has_times]
    if not loaded:
        return None
    names = [name for name in axes.find_axes(loaded) if name != "size_bytes"] or ["label"]
    groups = list(axes.grouped(loaded, names).values())
    caveats = dict.fromkeys(wording.capacity_caveat(r.throughput) for r in loaded if r.throughput)
    marks = {caveat: f"[{number}]" for number, caveat in enumerate(filter(None, caveats), 1)}
    figures = [_capacities(group, marks) | _first_bytes(group[0], results) | _size(group) for group in groups]
    rows = [group[0] for group in groups]
    notes = [_NOTE, *[f"{mark} {caveat}" for caveat, mark in marks.items()]]
    return tables.of_figures(rows, names, figures, notes, caption=axes.shared_settings(loaded))


def _capacities(group: Sequence[Result], marks: dict[str, str]) -> dict[str, Entry]:
    row = {}
    for result in group:
        entry = number(result.state.upper(), None)
        if result.valid and (found := result.throughput):
            text = f"{wording.capacity(found)} {marks.get(wording.capacity_caveat(found), '')}".rstrip()
            full = throughput_columns(found)
            exact = {ending: full[column] for ending, column in _EXACT.items()}
            entry = Entry(text, exact=exact)
        row[f"connections/s, {wording.size(result.cell.workload.size_bytes)}"] = entry
    return row


def _first_bytes(like: Result, results: Sequence[Result]) -> dict[str, Entry]:
    """From the fetches of the smallest page that were made under the same conditions."""

    def conditions(result: Result) -> object:
        cell = replace(result.cell, workload=Workload(), timeout_ns=0)
        return cell, axes.key_of(result, axes.ORIGIN_COLUMNS)

    fetches = [r for r in results if r.cell.workload.kind == "fetch" and conditions(r) == conditions(like)]
    row: dict[str, Entry] = {}
    for result in sorted(fetches, key=lambda r: (r.cell.workload.load_pct, r.cell.workload.size_bytes)):
        load_pct = result.cell.workload.load_pct
        q, when = (75, f"{load_pct:g} % load") if load_pct else (50, "idle")
        time_ms = result.percentile(q, "first_byte_ms").value
        row.setdefault(
            f"first byte, {when}, {wording.percentile_name(q)} (ms)",
            number(wording.time(time_ms), time_ms) if result.valid else number(result.state.upper(), None),
        )
    return row


def _size(group: Sequence[Result]) -> dict[str, Entry]:
    for result in group:
        sent, received = map(result.gathered.median_count, ("bytes_sent", "bytes_received"))
        if result.valid and sent and received:
            return {"handshake (B)": number(f"{sent + received:,.0f}", sent + received)}
    return {}
