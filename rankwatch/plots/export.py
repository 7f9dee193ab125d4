"""A line plot as the text of a CSV or an SVG file."""

import csv
import io
from collections.abc import Callable

from rankwatch.errors import RankwatchError
from rankwatch.plots.axis import Axis, round_axis
from rankwatch.plots.data import Chart
from rankwatch.plots.layout import Curves, Window
from rankwatch.plots.svg import FAINT, INK, Picture
from rankwatch.text import csv_cell, number

_COLOURS = ("#0072b2", "#cc7705", "#0ba276", "#bc689b", "#998a47", "#b73907", "#4e42b5", "#545861")
# The colour and radius of each kind. Later kinds are drawn over earlier ones.
_MARKERS = {"attempt": ("#9aa1ab", 6), "snapshot": (INK, 4), "picked": ("#56b4e9", 7), "best": ("#217a45", 5.5)}
_MARKERS |= {"infinity": ("#7b2d8e", 3.5), "NaN": ("#d11a2a", 3.5)}
_COLUMNS, _FEW_POINTS = 600, 100


def to_csv(chart: Chart) -> str:
    """Every measured point, one a row, neither thinned nor smoothed."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["series", csv_cell(chart.x_label), "value"])
    for line in chart.lines:
        name = csv_cell(line.name)
        points = zip(line.xs.tolist(), line.ys.tolist(), strict=True)
        writer.writerows((name, repr(x).removesuffix(".0"), repr(y)) for x, y in points)
    return text.getvalue()


def _coordinates(index: int, x: float, y: float) -> str:
    return f"{number(x)}: {number(y)}"


def to_svg(
    chart: Chart,
    title: str = "",
    window: Window | None = None,
    y_axis: Axis | None = None,
    tooltip: Callable[[int, float, float], str] = _coordinates,
) -> str:
    """`window` is the range of x to show. `tooltip` is given the index of a line, and a point of it."""
    curves = Curves(chart)
    if curves.extent is None:
        raise RankwatchError("This plot has no point to draw. Choose a series that has values, or export CSV.")
    x_axis = curves.x_axis(window or curves.extent, 10)
    visible = curves.visible(curves.smoothed, x_axis, _COLUMNS)
    markers = curves.markers_on(x_axis)
    colours = [FAINT if line.guide else _COLOURS[index % len(_COLOURS)] for index, line in enumerate(chart.lines)]
    legend = [(line.name, colour) for line, colour in zip(chart.lines, colours, strict=True)]
    legend += [(kind, colour) for kind, (colour, _) in _MARKERS.items() if any(m.kind == kind for m in markers)]

    picture = Picture(title)
    top = picture.legend(56, legend) + 40
    bottom = top + 400
    x_at = picture.x_axis(x_axis, chart.x_label, top, bottom)
    y_axis = y_axis or round_axis(*curves.y_range(visible, x_axis), 8, chart.log_y)
    y_at = picture.y_axis(y_axis, chart.unit, top, bottom)
    for index, line in sorted(enumerate(chart.lines), key=lambda pair: not pair[1].guide):
        has_dots = not line.guide and (line.dots or sum(len(xs) for xs, _ in visible[index]) < _FEW_POINTS)
        for xs, ys in visible[index]:
            points = list(zip(xs.tolist(), ys.tolist(), strict=True))
            picture.line([(x_at(x), y_at(y)) for x, y in points], colours[index], dashes="6 5" if line.guide else "0")
            for x, y in points:
                if has_dots and not curves.is_crossing(x, x_axis):
                    picture.dot(x_at(x), y_at(y), 3.5 if line.dots else 2, colours[index], tooltip(index, x, y))
    for kind, (colour, radius) in _MARKERS.items():
        for marker in (marker for marker in markers if marker.kind == kind):
            y, value = (bottom, "") if marker.y is None else (y_at(marker.y), f": {number(marker.y)}")
            picture.dot(x_at(marker.x), y, radius, colour, f"{kind} at {number(marker.x)}{value}")
    return picture.finish(bottom + 50)
