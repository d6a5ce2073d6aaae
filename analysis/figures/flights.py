"""A ladder diagram of each suite's handshake: every round trip, with its bytes, packets and compute time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pqtestbed.analysis import wording
from pqtestbed.analysis.figures.canvas import Canvas, Frame, Heading, in_rows, type_scale
from pqtestbed.analysis.figures.style import COLOURS, GREY
from pqtestbed.analysis.stats import axes
from pqtestbed.analysis.stats.causes import amplification_cost
from pqtestbed.analysis.stats.results import Result
from pqtestbed.flights import model_of
from pqtestbed.model import Workload

_COLUMNS = (
    *axes.SUITE_COLUMNS,
    *("protocol", "mtu", "initcwnd", "initcwnd_client", "initcwnd_server", "initrwnd", "datagram", "retry"),
    *("server_name", "run"),
)
_RUNG_INCHES = 0.46
_NOTE = (
    "Bytes are recorded alone. Packets (with data) and round trips are a model's, without loss or a rate; "
    "past 30 kB a real flight can differ slightly. Compute is the sender's CPU time, not slowed down"
)


class _Rung(NamedTuple):
    """One crossing of the link. Without packets, it is the acknowledgement that a sender waits for."""

    is_upwards: bool
    text: str
    packets: int = 0
    has_data: bool = True


class _Ladder(NamedTuple):
    rungs: list[_Rung]
    conclusion: str


def one_for_each_suite(results: Sequence[Result]) -> list[Result]:
    recorded = [
        result for result in results if model_of(result.cell, result.recording) and result.has_figures
    ]
    return [group[0] for group in axes.grouped(recorded, _COLUMNS).values()]


def flights(results: Sequence[Result], frame: Frame) -> Figure:
    names = ["label", *[name for name in axes.find_axes(results) if name in _COLUMNS and name != "label"]]
    ladders = [_ladder(result) for result in results]
    height = max(len(ladder.rungs) + 0.8 + 0.3 * ladder.conclusion.count("\n") for ladder in ladders)
    canvas = Canvas(
        frame,
        Heading("Flights of the handshake", _NOTE),
        in_rows([wording.settings(result.columns, names) for result in results], frame.across(3, 2.4)),
        height_inches=_RUNG_INCHES * type_scale() * height,
    )
    for ladder, panel in zip(ladders, canvas.panels, strict=True):
        panel.set(xlim=(-0.06, 1.06), ylim=(height, 0), yticks=[])
        panel.set_xticks([0, 1], ["client", "server"])
        panel.grid(color=GREY, linewidth=1.2)
        for place, rung in enumerate(ladder.rungs):
            _draw(panel, place, rung)
        _write(panel, len(ladder.rungs) + 0.2, ladder.conclusion, va="top", weight="bold")
    return canvas.finish_lettered(0.87)


def _ladder(result: Result) -> _Ladder:
    whole = model_of(replace(result.cell, workload=Workload()), result.recording)
    assert whole
    model = whole.on_long_link()
    lines = [f"model: {wording.count(model.round_trips(), 'round trip')}"]
    if round_trips := model.amplification_round_trips():
        lines.append(amplification_cost(round_trips).replace(" costs", "\ncosts"))
    if model.window_binds():
        lines.append("the receive window binds: a larger\ninitcwnd changes nothing")

    def rungs() -> Iterator[_Rung]:
        for sender, number, packets, note in model.bursts():
            is_upwards, count = sender == "client", wording.count(packets, "packet")
            if number is None:
                yield _Rung(is_upwards, f"{note}, {count}" if packets > 1 else note, packets, has_data=False)
            elif note:
                yield _Rung(not is_upwards, f"waits: {note.replace(' of slow start', '')}", has_data=False)
                yield _Rung(is_upwards, f"{count} more", packets)
            else:
                flight = model.recording["flights"][number]
                compute = f"{wording.number(flight['compute_ms'])} ms of compute"
                yield _Rung(is_upwards, f"{flight['bytes']:,} B, after {compute}\n{count}", packets)

    return _Ladder(list(rungs()), "\n".join(lines))


def _draw(panel: Axes, place: int, rung: _Rung) -> None:
    start = 0 if rung.is_upwards else 1
    colour = COLOURS[start] if rung.has_data else GREY
    width = min(0.4 + 0.3 * rung.packets, 6)
    arrow = {"width": width, "headwidth": 6 + width, "headlength": 7, "linewidth": 0, "color": colour}
    panel.annotate("", (1 - start, place + 0.92), (start, place + 0.8), arrowprops=arrow)
    _write(panel, place + 0.74, rung.text, va="bottom", color=None if rung.has_data else GREY)


def _write(panel: Axes, height: float, text: str, **look: Any) -> None:
    panel.text(0.5, height, text, ha="center", size="small", **look)
