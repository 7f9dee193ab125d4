"""A sweep's NAME.csv, in the old script's format."""

import csv
import math
from itertools import dropwhile

from rankwatch.errors import InputError
from rankwatch.workflows.benchmarks.scaling import Curve, Result
from rankwatch.workflows.states import PointState

HEADER = ["num_gpus", "img_processed_per_sec"]
MOST_DEVICES, MOST_LINES = 10**7, 1000


def to_csv(curve: Curve) -> str:
    rows = [f"{result.devices},{result.speed:.10g}" for result in curve.results if result.speed]
    return "\n".join([",".join(HEADER), *rows, ""])


def from_csv(name: str, text: str, place: str) -> Curve:
    """`place` names the file in errors. The old script wrote 0 for a point that failed: that is a gap."""
    if len(every := text.splitlines()) > MOST_LINES:
        raise InputError(f"{place} has over {MOST_LINES:,} lines, too many for a sweep's table. Move it elsewhere.")
    lines = [(number, line) for number, line in enumerate(every, 1) if line.strip(' \t,;"')]
    lines = [(number, line) for number, line in lines if not line.lower().startswith(("#", "sep="))]
    lines = list(dropwhile(lambda line: HEADER[0] not in line[1].lower(), lines))  # A title may stand above it.
    first = lines[0][1] if lines else ""
    delimiter = next((mark for mark in ";\t" if mark in first), ",")
    header = [cell.lower() for cell in _cells(first, delimiter)]
    if not set(HEADER) <= set(header):
        raise InputError(f"{place} is no sweep's table. Its first line must be {','.join(HEADER)}.")
    results: dict[int, Result] = {}
    for number, line in lines[1:]:
        cells = _cells(line, delimiter)
        try:
            if any(cells[len(header) :]):
                raise ValueError
            row = dict(zip(header, cells, strict=False))
            result = _result(*(_decimal(row.get(column, ""), delimiter) for column in HEADER))
        except ValueError:
            raise InputError(
                f"{place}, line {number}: {line[:60]!r} is not a number of devices and a speed. Write it as 4,1514.8."
            ) from None
        if results.setdefault(result.devices, result) != result:
            raise InputError(f"{place}, line {number}: there is a row for {result.devices} already. Keep one.")
    return Curve(name, tuple(results[devices] for devices in sorted(results)))


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:
        return []


def _decimal(cell: str, delimiter: str) -> float:
    """Spreadsheets that put semicolons between cells write 1.514,8; the others write 1,514.8."""
    cell = cell.replace("\xa0", "").replace("\u202f", "")  # between thousands
    if delimiter != "," and cell.rfind(",") > cell.rfind("."):
        cell = cell.replace(".", "").replace(",", ".")
    return float(cell.replace(",", "") or 0)


def _result(devices: float, speed: float) -> Result:
    if not (devices.is_integer() and 1 <= devices <= MOST_DEVICES):
        raise ValueError
    if speed == 0 or math.isnan(speed):
        return Result(int(devices), None, PointState.FAILED, cause="the table has no speed for it")
    if not 1e-15 < speed < 1e15:
        raise ValueError
    return Result(int(devices), None, PointState.SUCCEEDED, speed)
