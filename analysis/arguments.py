"""The Python API's arguments, as people write them: one value or any iterable, text or a dict."""

import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, cast

from pqtestbed.analysis.stats import axes
from pqtestbed.analysis.stats.intervals import check_percentiles
from pqtestbed.errors import InputError

if TYPE_CHECKING:
    from pqtestbed.analysis.figures.canvas import Frame

Settings = str | Iterable[str] | Mapping[str, object] | None


def several(given: object) -> list[object]:
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping):
        return list(given)
    return [] if given is None else [given]


def percentiles(given: object) -> list[float]:
    wanted: list[float] = []
    for q in several(given):
        if not isinstance(q, numbers.Real) or isinstance(q, bool):
            raise InputError(f"percentiles: {q!r} is not a number; write 95, or [50, 95]")
        wanted.append(int(float(q)) if float(q).is_integer() else float(q))
    check_percentiles(wanted)
    return list(dict.fromkeys(wanted))


def check_choice(argument: str, given: object, choices: Sequence[str]) -> None:
    if given is not None and given not in choices:
        raise InputError(f"{argument}: {given!r} is none of {', '.join(choices)}")


def axis_names(argument: str, given: object) -> list[str]:
    names = []
    for name in several(given):
        if not isinstance(name, str):
            raise InputError(f'{argument}: {name!r} is not the name of an axis, such as "rtt"')
        names.append(name)
    return names


def settings(argument: str, given: object) -> dict[str, object]:
    """From a dict, or from text such as "rtt=31.2, loss=1%". Several values of one axis become a list."""
    found: dict[str, list[object]] = {}
    if isinstance(given, Mapping):
        for name, values in zip(axis_names(argument, given.keys()), given.values(), strict=True):
            found[name] = [None] if values is None else several(values)
    else:
        for text in several(given):
            for part in re.split(r",(?=[\w .-]+=)", str(text)):
                name, equals, value = (word.strip() for word in part.partition("="))
                if not (isinstance(text, str) and equals):
                    raise InputError(f"{argument}: {text!r} gives no axis a value, as rtt=31.2 does")
                found.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in found.items()}


def baseline(given: object) -> str | dict[str, object] | None:
    if given is None:
        return None
    if isinstance(given, str) and not ("=" in given and axes.is_axis(given.partition("=")[0])):
        return given
    if not isinstance(given, str | Mapping):
        raise InputError(f'baseline: {given!r} is neither a name nor values such as {{"initcwnd": 10}}')
    return settings("baseline", given)


def frame(width: object, title: object, ax: object) -> "Frame":
    from matplotlib.axes import Axes

    from pqtestbed.analysis.figures.canvas import Frame

    if isinstance(width, bool) or not isinstance(width, numbers.Real | None):
        raise InputError(f"width: {width!r} is not a number of inches, such as 3.3")
    if not isinstance(title, str | bool | None):
        raise InputError(f"title: {title!r} is neither text nor False")
    given = [each for row in several(ax) for each in several(row)]
    if not all(isinstance(each, Axes) for each in given):
        raise InputError("ax: takes matplotlib axes, one or several")
    if given and width is not None:
        raise InputError("width: with `ax`, the size is your figure's; leave one of them out")
    return Frame(
        None if width is None else float(width), True if title is None else title, cast(list[Axes], given)
    )
