"""Latency against throughput as the load rises, and each suite's capacity."""

import math

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pqtestbed.analysis import wording
from pqtestbed.analysis.figures.canvas import Legend
from pqtestbed.analysis.figures.scales import fit_axis
from pqtestbed.analysis.figures.style import GREY
from pqtestbed.analysis.figures.view import View


def load_curves(view: View) -> Figure:
    view = view.with_x_as_panels()
    legend: Legend = [
        (name + _caveats(line), handle)
        for line, (name, handle) in zip(view.lines(), view.legend(), strict=True)
    ]
    if any(r.valid and r.throughput and not wording.capacity_caveat(r.throughput) for r in view.results):
        mark = Line2D([], [], color=GREY, marker="|", ms=12, mew=2, ls="")
        legend.append(("the server's capacity, measured", mark))
    note = "Latency counts from each connection's scheduled start"
    canvas = view.canvas(view.heading("Latency against throughput", note), view.frame.across(2, 2.4), legend)
    for part, panel in zip(view.panels(), canvas.panels, strict=True):
        measured = [
            (line, r.throughput) for line in part.lines() for r in line.results if r.valid and r.throughput
        ]
        steps = [step for _, found in measured for step in found["curve"]]
        bottom, top = fit_axis(panel, "y", [step["p50_ms"] or math.inf for step in steps])
        rates = [step["achieved_per_s"] for step in steps]
        for line, found in measured:
            look, curve = line.line_style(), sorted(found["curve"], key=lambda step: step["offered_per_s"])
            latencies = [top if step["p50_ms"] is None else step["p50_ms"] for step in curve]
            panel.plot([step["achieved_per_s"] for step in curve], latencies, **look._asdict())
            failed = [step["achieved_per_s"] for step in curve if step["p50_ms"] is None]
            panel.plot(failed, [top] * len(failed), "^", color=look.color, markersize=7, clip_on=False)
            if not wording.capacity_caveat(found):
                rates.append(found["connections_per_s"])
                panel.plot(rates[-1], bottom, "|", color=look.color, markersize=14, mew=2, clip_on=False)
        fit_axis(panel, "x", rates, signed=True)
        panel.set(xlabel="connections a second", ylabel="median latency (ms)")
    return canvas.finish()


def _caveats(line: View) -> str:
    """Say in the legend when a curve's end is not the server's limit."""
    notes = [
        result.state
        if not (result.valid and result.throughput)
        else f"limited by the {result.throughput['limit']}"
        for result in line.results
        if not (result.valid and result.throughput and result.throughput["limit"] == "server")
    ]
    some = "" if len(notes) == len(line.results) else "in part "
    return f" ({some}{' or '.join(dict.fromkeys(notes))})" if notes else ""
