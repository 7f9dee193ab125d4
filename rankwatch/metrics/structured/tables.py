"""Tables under a header: CSV as trainers and spreadsheets write it, and columns set apart by spaces."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from rankwatch.metrics.structured.common_names import claim_of
from rankwatch.metrics.structured.lines import LineDecoder
from rankwatch.metrics.structured.rows import add_row, fields_of
from rankwatch.metrics.structured.scalars import Scalars

_SEPARATORS = (",", ";", "\t", "|", " ")
_MISSING = frozenset(("", "-", "--", "–", "—", "na", "n/a", "#n/a", "none", "null"))
_WRAPPED = re.compile(r"(?:tensor|np\.float\d+)\(([^,()]+)(?:,.*)?\)|(.*?) ?%")
_DECIMAL_COMMA = re.compile(
    r"[-+]?(?:0,\d+|[\d.]+,(?:\d\d?|\d{4,})|\d{4,},\d+|\d,\d+e[-+]?\d+)(?:e[-+]?\d+)?", re.IGNORECASE
)
_DECIMAL_POINT = re.compile(r"[-+]?(?:0?\.\d+|[\d,]+\.(?:\d\d?|\d{4,}))(?:e[-+]?\d+)?", re.IGNORECASE)
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{mark} '’\xa0\u202f]\d{{3}})+(?:[^{mark}]\d+)?") for mark in ",."
}


class Layout(NamedTuple):
    separator: str
    decimal_comma: bool
    header: int  # which of the lines that are not blank


def find_layout(lines: Sequence[str], is_named_table: bool) -> Layout | None:
    """Of the table that these first lines begin, none of them blank.

    A log may hold a table too. So unless the file's name says that it is one, every line must belong to it.
    """
    for header in range(len(lines) - 1):
        for separator in _SEPARATORS:
            names, *rows = (_split(line, separator) for line in lines[header:])
            rows = [row for row in rows if row != names and not _is_rule(row)]
            if not (rows and _is_header(names) and _is_row(rows[0], names)):
                continue
            if (is_named_table and separator != " ") or (
                _is_of_training(names) and all(_is_row(row, names) and not _has_prose(row) for row in rows)
            ):
                return Layout(separator, _has_decimal_commas(rows, separator), header)
        if not (is_named_table or lines[header].startswith("#")):
            break
    return None


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.removeprefix("#").split()
    cells = line.split(separator)
    if '"' in line and len(line) < csv.field_size_limit():
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _is_header(cells: list[str]) -> bool:
    names = list(filter(None, cells))
    return len(names) > 1 and all(re.search(r"[^\W\d]", name) and to_number(name, False) is None for name in names)


def _is_row(cells: list[str], names: list[str]) -> bool:
    numbers = [cell for cell in cells if to_number(cell, False) is not None or to_number(cell, True) is not None]
    return bool(numbers) and not any(cells[len(names) :]) and (len(cells) >= len(names) or len(numbers) > 1)


def _has_prose(cells: list[str]) -> bool:
    return any(re.search(r"[A-Za-z][:=]? |[A-Za-z]=", cell) for cell in cells)


def _is_rule(cells: list[str]) -> bool:
    return not "".join(cells).strip("-=:+")


def _is_of_training(names: list[str]) -> bool:
    fields = fields_of(tuple(names))
    return bool(fields.step or fields.epoch or any(map(claim_of, names)))


def _has_decimal_commas(rows: list[list[str]], separator: str) -> bool:
    cells = [cell for row in rows for cell in row]
    if any(map(_DECIMAL_COMMA.fullmatch, cells)):
        return True
    return separator == ";" and not any(map(_DECIMAL_POINT.fullmatch, cells)) and any("," in cell for cell in cells)


def to_number(cell: str, decimal_comma: bool) -> float | None:
    if wrapped := cell.endswith((")", "%")) and _WRAPPED.fullmatch(cell):
        cell = wrapped[1] or wrapped[2]
    cell = cell.replace("−", "-")
    thousands = "." if decimal_comma else ","
    if _GROUPED[thousands].fullmatch(cell):
        cell = re.sub(rf"[{thousands} '’\xa0\u202f]", "", cell)
    try:
        return None if "_" in cell else float(cell.replace(",", ".") if decimal_comma else cell)
    except ValueError:
        return None


class TableDecoder(LineDecoder):
    def __init__(self, scalars: Scalars, layout: Layout) -> None:
        super().__init__(scalars)
        self._layout, self._above = layout, layout.header
        self._names: tuple[str, ...] = ()
        self._numeric: set[str] = set()
        self._open_quote = ""

    def read_line(self, line: str, at: float, is_whole: bool) -> None:
        if self._above:
            self._above -= 1
            return
        line, self._open_quote = self._open_quote + line, ""
        if (
            line.count('"') % 2
            and line.count("\n") < 20
            and re.search(rf'(?:^|\{self._layout.separator})"[^"]*$', line)
        ):
            self._open_quote = line + "\n"  # A cell that has several lines.
            return
        cells = _split(line, self._layout.separator)
        if not self._names or self._is_new_header(cells):
            self._names = _distinct(cells)
        elif _is_rule(cells) or line.startswith("#"):
            pass
        elif any(cells[len(self._names) :]) or (len(cells) < len(self._names) and self._layout.separator == " "):
            self.skip(f"has {len(cells)} cells under a header of {len(self._names)}")
        elif is_whole or len(cells) >= len(self._names):
            add_row(self.scalars, self._row(cells), at, self._names)

    def _is_new_header(self, cells: list[str]) -> bool:
        """A restarted job may write its header again, with other columns."""
        return any(cell in self._names for cell in cells if cell) and _is_header(cells)

    def _row(self, cells: list[str]) -> dict[str, float | str]:
        row: dict[str, float | str] = {}
        for name, cell in zip(self._names, cells, strict=False):
            if cell.lower() in _MISSING:
                continue
            if (number := to_number(cell, self._layout.decimal_comma)) is not None:
                self._numeric.add(name)
            elif name in self._numeric or claim_of(name):
                self.skip(f"has {cell[:40]!r} under {name}, which is no number")
            row[name] = cell if number is None else number
        return row


def _distinct(cells: list[str]) -> tuple[str, ...]:
    """A column without a name, such as pandas' index, gets one that `add_row` passes over."""
    names: list[str] = []
    for place, cell in enumerate(cells, 1):
        name = " ".join(cell.removeprefix("#").split()) or "_"
        names.append(f"{name} (column {place})" if name in names else name)
    return tuple(names)
