"""A table for a paper. It needs booktabs alone, and is laid out for one column of two."""

import re
import textwrap
from collections.abc import Sequence

from pqtestbed.analysis.report.table import Entry, Table

# In points: the narrowest column of the usual two-column styles, and the space between the table's own.
_COLUMN, _GAP = 226, 6
_NARROWEST_NAME, _WIDEST_NAME = 44, 110
_SCRIPT_SCALE = 0.86
_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "–": "--"},
    **{"±": r"$\pm$", "†": r"\dag{}"},
}
_BREAK = r"\allowbreak{}"
# graphicx, if the document has it, shrinks what is still too wide.
_TEMPLATE = r"""%% Needs \usepackage{booktabs}. \input it within a table.
\begingroup\footnotesize\setlength{\tabcolsep}{%(gap)gpt}\renewcommand{\arraystretch}{1.15}%%
\sbox0{\begin{tabular}{@{}%(columns)s@{}}
\toprule
%(head)s
\midrule
%(body)s
\bottomrule
\end{tabular}}%%
\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi
\noindent\usebox0\par\smallskip
\noindent\parbox{\linewidth}{\scriptsize\raggedright %(notes)s}\par
\endgroup
"""


def latex(table: Table) -> str:
    kept = [
        at
        for at, heading in enumerate(table.headings)
        if at < table.keys or heading in (table.for_paper or [heading])
    ]
    columns = [[row[at] for row in table.rows] for at in kept]
    headings = [table.headings[at] for at in kept]
    widths = [
        max(*map(_points, heading.split()), *map(_points_of, column))
        for heading, column in zip(headings, columns, strict=True)
    ]
    wrapped = _wrapped_widths(widths, table.keys)
    sides = ["l" if at < table.keys else "r" for at in range(len(kept))]
    head = [_stacked(heading, wrapped.get(at, widths[at]), sides[at]) for at, heading in enumerate(headings)]
    body = [
        [
            rf"\raggedright {_breakable(str(each))}" if at in wrapped else _entry(each)
            for at, each in enumerate(row)
        ]
        for row in zip(*columns, strict=True)
    ]
    has_ends = any(each.ends for column in columns for each in column)
    notes = [table.caption, *table.notes, "Small figures are an interval's ends." * has_ends]
    return _TEMPLATE % {
        "gap": _GAP / 2,
        "columns": "".join(
            f"p{{{wrapped[at]:.0f}pt}}" if at in wrapped else side for at, side in enumerate(sides)
        ),
        "head": _row(head),
        "body": "\n".join(map(_row, body)),
        "notes": " ".join(_breakable(note.removesuffix(".") + ".") for note in notes if note),
    }


def _wrapped_widths(widths: Sequence[float], keys: int) -> dict[int, float]:
    """By column: long names share the room that the figures leave."""
    names = [at for at in range(keys) if widths[at] > _NARROWEST_NAME]
    wanted = sum(widths[at] for at in names)
    room = _COLUMN - _GAP * (len(widths) - 1) - (sum(widths) - wanted)
    if room >= wanted:
        return {}
    if room < _NARROWEST_NAME * len(names):
        # It will need both columns of the page.
        return {at: _WIDEST_NAME for at in names if widths[at] > _WIDEST_NAME}
    spare = (room - _NARROWEST_NAME * len(names)) / (wanted - _NARROWEST_NAME * len(names))
    return {at: _NARROWEST_NAME + spare * (widths[at] - _NARROWEST_NAME) for at in names}


def _stacked(heading: str, points: float, side: str) -> str:
    lines = [heading]
    for characters in range(len(heading), 0, -1):
        if max(map(_points, lines)) > points:
            lines = textwrap.wrap(heading, characters, break_long_words=False)
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}" + r"\\".join(map(_escaped, lines)) + r"\end{tabular}"


def _entry(each: Entry) -> str:
    text = _escaped(each.text if each.ends else str(each))
    text = re.sub(r"(^|(?<=\())-(?=\d)", "$-$", text)
    if not each.ends:
        return text
    low, high = (end.replace("∞", r"\infty").replace(",", "{,}") for end in each.ends)
    return rf"{text}$\,^{{{high}}}_{{{low}}}$"


def _row(entries: Sequence[str]) -> str:
    return " & ".join(entries) + r" \tabularnewline"


def _breakable(text: str) -> str:
    """An algorithm's name is one long word to TeX."""
    pieces = re.split(r"(?<=[_+/])(?=\w)|(?<=\d{3})(?=[A-Za-z]{3})", text)
    return _BREAK.join(
        _BREAK.join(map(_escaped, re.split(r"(?<=\w{8})(?=\w{4})(?<!\w{9})", piece))) for piece in pieces
    )


def _escaped(text: str) -> str:
    return "".join(_ESCAPES.get(character, character) for character in text)


def _points_of(each: Entry) -> float:
    if each.ends:
        return _points(each.text) + 2 + _SCRIPT_SCALE * max(map(_points, each.ends))
    return _points(str(each))


def _points(text: str) -> float:
    """About right for Computer Modern at 8 points, which is wider than Times."""
    widths = {**dict.fromkeys(",.:il ", 2.7), **dict.fromkeys("()ftr", 3.4), **dict.fromkeys("+-±%∞mw", 6.9)}
    return sum(widths.get(character, 6.6 if character.isupper() else 4.4) for character in text)
