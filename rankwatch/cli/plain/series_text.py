"""Series as a table, as CSV, or as JSON."""

import csv
import json
import math
import sys
from collections.abc import Iterable, Iterator, Sequence

from rankwatch.api.logs import Series, whole
from rankwatch.cli import output
from rankwatch.text import csv_cell, number

_POINTS_AT_ONCE = 8192


def print_series(series: Iterable[Series], as_json: bool, as_csv: bool) -> None:
    common = ("speed", "loss", "test_loss", "test_accuracy")
    ordered = sorted(
        series,
        key=lambda one: (
            common.index(one.name) if one.name in common else len(common),
            one.name,
            -1 if one.rank is None else one.rank,
        ),
    )
    if as_json:
        sys.stdout.writelines(_json_text(ordered))
    elif as_csv:
        _print_csv(ordered)
    elif ordered:
        output.show_table(
            ("SERIES", "RANK", "POINTS", "STEP", "EPOCH", "LAST", "MIN", "MAX", "UNIT"), map(_row, ordered)
        )


def _row(series: Series) -> Sequence[object]:
    values: Sequence[float] = series.values
    if not math.isfinite(sum(values)):
        values = list(filter(math.isfinite, values))
    figures = map(number, (series.values[-1], min(values, default=None), max(values, default=None)))
    position = whole(series.steps[-1]), whole(series.epochs[-1])
    return series.name, series.rank, f"{len(series):,}", *position, *figures, series.unit


def _print_csv(ordered: Sequence[Series]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(("series", "unit", "rank", "step", "epoch", "value"))
    for series in ordered:
        head = csv_cell(series.name), csv_cell(series.unit or ""), series.rank
        points = zip(map(whole, series.steps), map(whole, series.epochs), series.values, strict=True)
        writer.writerows(head + point for point in points)


def _json_text(ordered: Sequence[Series]) -> Iterator[str]:
    """In pieces: a million points as dictionaries would take several times the time and the memory."""
    yield '{"series": ['
    for index, series in enumerate(ordered):
        head = {"name": series.name, "unit": series.unit, "rank": series.rank}
        head |= {"whole_job": series.whole_job, "better": series.better}
        yield ", " * bool(index) + json.dumps(head)[:-1] + ', "points": ['
        for start in range(0, len(series), _POINTS_AT_ONCE):
            yield ", " * bool(start) + _json_points(series, slice(start, start + _POINTS_AT_ONCE))
        yield "]}"
    yield "]}\n"


def _json_points(series: Series, part: slice) -> str:
    values = series.values[part]
    pieces = ["}, "] * (4 * len(values))
    pieces[0::4] = _formatted('{"step": %s', series.steps[part])
    pieces[1::4] = _formatted(', "epoch": %s, "value": ', series.epochs[part])
    pieces[2::4] = (
        map(repr, values) if math.isfinite(sum(values)) else [repr(v) if math.isfinite(v) else "null" for v in values]
    )
    return "".join(pieces)[:-2]


def _formatted(template: str, counts: Sequence[float]) -> list[str]:
    texts = {count: template % whole(count) for count in set(filter(math.isfinite, counts))}
    unknown = template % "null"
    return [texts.get(count, unknown) for count in counts]
