"""Timings as a chart: a row for each algorithm, with its times on the left and its sizes on the right."""

import io
import itertools
import math
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from pqtestbed.clients.primitives.timings import TimedAlgorithm, Timings

# Okabe and Ito's colours. Marker and height set each series apart without them too.
_SERIES = [("#0072B2", "o"), ("#D55E00", "s"), ("#009E73", "^"), ("#CC79A7", "D")]
_OPERATIONS = {"kex": ["keygen", "encapsulate", "decapsulate", "derive"], "sig": ["keygen", "sign", "verify"]}
_TITLES = {"kex": "Key exchange", "sig": "Signatures"}
_OUTPUTS = {"kex": "ciphertext or reply", "sig": "signature"}
_ROW_INCHES = 0.42
_PANEL_FRAME_INCHES = 1.1


def draw_chart(timings: Timings, image_format: str) -> bytes:
    groups = {kind: [timed for timed in timings.algorithms if timed.kind == kind] for kind in _TITLES}
    groups = {kind: group for kind, group in groups.items() if group}
    heights = [_ROW_INCHES * len(group) for group in groups.values()]
    figure = Figure(
        figsize=(11, sum(heights) + _PANEL_FRAME_INCHES * len(groups) + 0.4), layout="constrained"
    )
    figure.suptitle(f"{timings.cpu}, OpenSSL {timings.openssl}", parse_math=False)
    panels = figure.subplots(
        len(groups), 2, squeeze=False, sharey="row", height_ratios=heights, width_ratios=[3, 2]
    )
    for (times, sizes), (kind, group) in zip(panels, groups.items(), strict=True):
        medians = {name: [_median_us(timed, name) for timed in group] for name in _OPERATIONS[kind]}
        _draw_dots(times, medians, f"{_TITLES[kind]}: median time (µs, log scale)")
        lengths: dict[str, Sequence[float | None]] = {
            "public key": [timed.public_key_bytes for timed in group],
            _OUTPUTS[kind]: [timed.output_bytes for timed in group],
        }
        _draw_dots(sizes, lengths, "Size (bytes, log scale)")
        for axes, row in itertools.product((times, sizes), range(0, len(group), 2)):
            axes.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
        times.set_yticks(range(len(group)), [timed.name for timed in group], parse_math=False)
        times.set_ylim(len(group) - 0.5, -0.5)
    image = io.BytesIO()
    figure.savefig(image, format=image_format, dpi=120)
    return image.getvalue()


def _median_us(timed: TimedAlgorithm, operation: str) -> float | None:
    return timed.operations[operation].median_us if operation in timed.operations else None


def _draw_dots(axes: Axes, series: Mapping[str, Sequence[float | None]], label: str) -> None:
    """Dots, not bars: on a logarithmic axis a bar's length means nothing."""
    for number, (name, values) in enumerate(series.items()):
        offset = (number - (len(series) - 1) / 2) * 0.2
        points = [(value, row + offset) for row, value in enumerate(values) if value]
        if points:
            colour, marker = _SERIES[number]
            across, down = zip(*points, strict=True)
            axes.scatter(across, down, color=colour, marker=marker, s=28, label=name, zorder=3)
    shown = [value for values in series.values() for value in values if value] or [1]
    axes.set_xscale("log")
    axes.set_xlim(
        10 ** math.floor(math.log10(min(shown) / 1.1)), 10 ** math.ceil(math.log10(max(shown) * 1.1))
    )
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel(label)
    axes.grid(axis="x", color="0.8")
    axes.tick_params(axis="y", length=0)
    axes.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=4,
        frameon=False,
        borderpad=0,
        handletextpad=0,
        columnspacing=1,
    )
