"""The limits and ticks of an axis."""

import math
from collections.abc import Iterable, Sequence

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, Locator, LogLocator, MaxNLocator, NullLocator

# A logarithmic axis is used from this ratio of largest to smallest value.
_LOG_RATIO = 8


def needs_log(values: Iterable[float]) -> bool:
    finite = [value for value in values if math.isfinite(value)]
    return bool(finite) and 0 < _LOG_RATIO * min(finite) < max(finite)


def fit_axis(
    panel: Axes, which: str, values: Sequence[float], *, signed: bool = False, log: bool = False
) -> tuple[float, float]:
    """Scale "x" or "y" to the finite values and give the limits. A `signed` axis is linear and shows zero."""
    finite = [value for value in values if math.isfinite(value)]
    low, high = min(finite, default=0.0), max(finite, default=1.0)
    axis: Axis = panel.xaxis if which == "x" else panel.yaxis
    locator: Locator = MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3)
    if not signed and 0 < low < high and (log or needs_log(finite)):
        margin = (high / low) ** 0.08
        limits = (low / margin, high * margin)
        panel.set(**{f"{which}scale": "log"})
        if high / low > 5:
            locator = LogLocator(subs=(1,) if high / low > 1000 else (1, 3) if high / low > 40 else (1, 2, 5))
    else:
        low, high = (min(low, 0.0), max(high, 0.0)) if signed else (low, high)
        margin = 0.08 * (high - low) or 0.05 * abs(high) or 1.0
        limits = (low - margin, high + margin)
    axis.set_major_locator(locator if finite else NullLocator())
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(value, 9) + 0:,.7g}"))
    panel.set(**{f"{which}lim": limits})
    return limits
