"""Series as a table, as CSV, or as JSON; and where they came from."""

import csv
import json
import math
import shlex
import sys
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rankwatch.api.series import Columns, Explanation, Series, SeriesOrigin, SeriesSet, whole
from rankwatch.cli import output
from rankwatch.text import csv_cell, number, plural
from rankwatch.typed_json import Document, to_json

_POINTS_AT_ONCE = 8192
_KEYS = ("name", "unit", "rank", "whole_job", "better", "source", "logged_as")


def print_summary(sets: Sequence[SeriesSet]) -> None:
    """Runs and sources get a column where there are several."""
    header = ["SERIES", "RANK", "POINTS", "STEP", "EPOCH", "LAST", "MIN", "MAX", "UNIT", *map(str.upper, _extra(sets))]
    rows = [[*_row(series), *cells] for series, cells in _with_extra(sets)]
    if rows:
        output.show_table(header, rows)
    for found in sets:
        if found.total_steps:
            whose = f"Run {found.run}" if found.run and len(sets) > 1 else "It"
            output.say(f"{whose} is planned for {plural(int(found.total_steps), 'step')}.")


def _extra(sets: Sequence[SeriesSet]) -> list[str]:
    has_sources = len({series.source for found in sets for series in found.series}) > 1
    has_several = len(sets) > 1 or any(file.stands_alone for found in sets for file in found.files)
    return [name for name, is_needed in (("run", len(sets) > 1), ("source", has_sources and has_several)) if is_needed]


def _with_extra(sets: Sequence[SeriesSet]) -> Iterator[tuple[Series, list[str | None]]]:
    names = _extra(sets)
    for found in sets:
        for series in found.series:
            yield series, [found.run if name == "run" else series.source for name in names]


def print_explanation(explanation: Explanation) -> None:
    """Ranks print alike, so each series is shown once."""
    shown: dict[tuple[str, str], SeriesOrigin] = {}
    for origin in explanation.origins:
        shown.setdefault((origin.name, origin.source), origin)
    for origin in shown.values():
        words = [f"{origin.name}: from {'the ' if origin.source in ('log', 'probe') else ''}{origin.source}"]
        if origin.logged_as:
            words.append(f"where it is {origin.logged_as}")
        if origin.profile:
            words.append("by your pattern" if origin.profile == "pattern" else f"by the profile {origin.profile}")
        output.show(", ".join(words) + (f"\n  | {origin.sample}" if origin.sample else ""))
    for line in explanation.unread:
        output.show(f"\nNothing read {line.count:,} lines like this:\n  | {line.sample}")
        output.show(f"  Try --pattern {shlex.quote(line.pattern)}")


def _row(series: Series) -> Sequence[object]:
    count, extremes = 0, list[float]()
    for values, _, _ in series.pieces(_POINTS_AT_ONCE):
        count += len(values)
        if finite := values if math.isfinite(sum(values)) else list(filter(math.isfinite, values)):
            extremes += min(finite), max(finite)
    figures = map(number, (series.values[-1], min(extremes, default=None), max(extremes, default=None)))
    position = whole(series.steps[-1]), whole(series.epochs[-1])
    return series.name, series.rank, f"{count:,}", *position, *figures, series.unit


def print_csv(sets: Sequence[SeriesSet]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(("series", "unit", "rank", "step", "epoch", "value", *_extra(sets)))
    for series, cells in _with_extra(sets):
        head, tail = (
            (csv_cell(series.name), csv_cell(series.unit or ""), series.rank),
            tuple(csv_cell(cell or "") for cell in cells),
        )
        for values, steps, epochs in series.pieces(_POINTS_AT_ONCE):
            points = zip(map(whole, steps), map(whole, epochs), values, strict=True)
            writer.writerows(head + point + tail for point in points)


def print_json(sets: Sequence[SeriesSet], explains: bool) -> None:
    totals = {found.total_steps for found in sets}
    document: Document = {"total_steps": totals.pop() if len(totals) == 1 else None}
    if len(sets) > 1:
        document["runs"] = [{"run": found.run, "total_steps": found.total_steps} for found in sets]
    if explains:
        document["unread"] = [to_json(line) for found in sets for line in found.explain().unread]
    sys.stdout.write(json.dumps(document)[:-1] + ', "series": [')
    separator = ""
    for found in sets:
        origins = found.explain().origins if explains else []
        for series, origin in zip_longest(found.series, origins):
            head = {name: getattr(series, name) for name in _KEYS} | {"run": found.run}
            sys.stdout.write(separator + json.dumps(head | (to_json(origin) or {}))[:-1] + ', "points": [')
            # In pieces: a million points as dictionaries would take several times the time and the memory.
            for place, columns in enumerate(series.pieces(_POINTS_AT_ONCE)):
                sys.stdout.write((", " if place else "") + _json_points(columns))
            sys.stdout.write("]}")
            separator = ", "
    sys.stdout.write("]}\n")


def _json_points(columns: Columns) -> str:
    values, steps, epochs = columns
    pieces = ["}, "] * (4 * len(values))
    pieces[0::4] = _formatted('{"step": %s', steps)
    pieces[1::4] = _formatted(', "epoch": %s, "value": ', epochs)
    pieces[2::4] = (
        map(repr, values) if math.isfinite(sum(values)) else [repr(v) if math.isfinite(v) else "null" for v in values]
    )
    return "".join(pieces)[:-2]


def _formatted(template: str, counts: Sequence[float]) -> list[str]:
    texts = {
        count: template % (int(count) if count.is_integer() else count) for count in set(filter(math.isfinite, counts))
    }
    unknown = template % "null"
    return [texts.get(count, unknown) for count in counts]
