"""Rows and numbers of a CSV file, as a program or a spreadsheet in any locale saved it."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path

from pqtestbed.errors import InputError
from pqtestbed.system.textfile import read_text

FILE_BYTES = 32 * 1024 * 1024


def _number_pattern(mark: str, separator: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{separator} '\u2019\u00a0\u202f][0-9]{{3}})+"
    return re.compile(rf"\+?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]{{1,2}})?")


# By decimal mark. The other mark may separate thousands.
_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_LONGEST_NUMBER = 40


@dataclass(frozen=True)
class Row:
    place: str
    fields: list[str]


@dataclass(frozen=True)
class Sheet:
    rows: list[Row]
    decimal_mark: str

    def number(self, row: Row, column: int, unit: str) -> float:
        field = row.fields[column] if column < len(row.fields) else ""
        text = field.lower().removesuffix(unit).rstrip()
        if len(text) > _LONGEST_NUMBER or not _NUMBERS[self.decimal_mark].fullmatch(text):
            if any(pattern.fullmatch(text) for pattern in _NUMBERS.values()):
                cause = f"doesn't use the decimal mark {self.decimal_mark!r}, as other numbers here do"
            else:
                cause = f"is not a number of 0 {unit} or more; fix it, or remove the row"
            raise InputError(f"{row.place}: column {column + 1}: {field[:_LONGEST_NUMBER]!r} {cause}")
        return float(re.sub(rf"[^0-9e+\-{self.decimal_mark}]", "", text).replace(",", "."))


def is_number(field: str) -> bool:
    text = field.lower().removesuffix("ms").removesuffix("%").rstrip()
    return any(pattern.fullmatch(text) for pattern in _NUMBERS.values())


def read_table(path: Path, rtt_ms: float) -> Sheet:
    """Blank rows and the empty columns that a spreadsheet adds at either side are left out."""
    text = re.sub(r"(?im)^\"?sep=.\"?$", "", read_text(path, FILE_BYTES))
    delimiter = _delimiter(text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for written in reader:
            fields = [field.strip() for field in written]
            while fields and not fields[-1]:
                fields.pop()
            if fields:
                rows.append(Row(f"{path}:{reader.line_num}", fields))
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: this is not CSV: {error}") from None
    if not rows:
        raise InputError(f"{path}:1: the file holds no rows")
    margin = min(next(index for index, field in enumerate(row.fields) if field) for row in rows)
    rows = [Row(row.place, row.fields[margin:]) for row in rows]
    return Sheet(rows, _decimal_mark(rows, delimiter, rtt_ms))


def _delimiter(text: str) -> str:
    """Judged at the start of the first row of numbers, since a title may hold any punctuation."""
    first = re.search(r"(?m)^[ \t\",;|]*[0-9][0-9.,% \"]*[;\t|,][ \"]*[0-9].{0,200}", text)
    start = first[0].strip() if first else text[:1000]
    return next((delimiter for delimiter in ";|" if delimiter in start), None) or (
        "\t" if re.search(r"[^,\s] *\t *[^,\s]", start) else ","
    )


def _decimal_mark(rows: list[Row], delimiter: str, rtt_ms: float) -> str:
    """63,451 alone could be either, so the first number that only one mark can read decides."""
    commas = False
    for row in rows:
        for field in row.fields:
            marks = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(field.rstrip("%ms "))]
            if len(marks) == 1:
                return marks[0]
            commas |= bool(marks) and "," in field
    dots = any("." in field and is_number(field) for row in rows for field in row.fields)
    if commas and dots:
        raise InputError(
            f"{rows[0].place}: either '.' or ',' could be the decimal mark; use no thousands separator"
        )
    # Dots between commas are what the harness writes, so only the file's other times cast doubt on them.
    _refuse_thousands(rows, rtt_ms if commas or delimiter != "," else 0)
    return "," if commas else "."


def _refuse_thousands(rows: list[Row], rtt_ms: float) -> None:
    """Where no number decides the mark, 1,064 is no decimal if that would be too fast for a handshake."""
    times = [(row, field.rstrip("ms ")) for row in rows for field in row.fields[1:]]
    whole_ms = [float(text) for _, text in times if re.fullmatch("[0-9]+", text)]
    least_ms = max(rtt_ms, 0.8 * min(whole_ms, default=0))
    for row, text in times:
        if re.fullmatch("[0-9]+[.,][0-9]{3}", text) and float(text.replace(",", ".")) < least_ms:
            raise InputError(
                f"{row.place}: {text} could mean {re.sub('[.,]', '', text)} ms or "
                f"{text.replace(',', '.')} ms; save the file with no thousands separator"
            )
