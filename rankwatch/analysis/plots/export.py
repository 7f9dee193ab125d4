"""A line plot as the text of a CSV or an SVG file."""

import csv
import io
from typing import Any

from rankwatch.analysis.plots.axis import Axis, round_axis
from rankwatch.analysis.plots.data import Chart
from rankwatch.analysis.plots.layout import Curves, Window
from rankwatch.errors import RankwatchError
from rankwatch.text import csv_cell, number, printable

_COLOURS = ("#0072b2", "#cc7705", "#0ba276", "#bc689b", "#998a47", "#b73907", "#4e42b5", "#545861")
_COLUMNS = 600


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


def svg_options(title: str) -> dict[str, Any]:
    """Keywords for any pygal chart: our colours, and nothing to fetch. Pass users' text through `printable`."""
    from pygal.style import Style

    style = Style(
        background="white",
        plot_background="white",
        foreground="#22272e",
        foreground_subtle="#c3c9d1",
        font_family="sans-serif",
        label_font_size=12,
        major_label_font_size=12,
        opacity=1,
        stroke_width=1.6,
        guide_stroke_color="#dde1e6",
        major_guide_stroke_color="#dde1e6",
        colors=_COLOURS,
    )
    return {
        "title": printable(title),
        "style": style,
        "js": [],
        "legend_at_bottom_columns": 4,
        "width": 900,
        "height": 500,
        "legend_at_bottom": True,
        "truncate_legend": 40,
        "truncate_label": -1,
    }


def svg_text(picture: Any) -> str:
    """A pygal chart as SVG, less the script that pygal always adds. Browsers show its <title>s as tooltips."""
    from pygal.etree import etree

    root = picture.render_tree()
    for parent in root.iter("defs"):
        for script in parent.findall("script"):
            parent.remove(script)
    for point in root.iter("g"):
        if (value := point.find("desc[@class='value']")) is not None:
            value.tag = "title"
    return str(etree.tostring(root, encoding="unicode"))


def to_svg(chart: Chart, title: str = "", window: Window | None = None) -> str:
    """A picture that needs no script and no font. `window` is the range of x to show."""
    import pygal

    curves = Curves(chart)
    if curves.extent is None:
        raise RankwatchError("This plot has no point to draw. Choose a series that has values, or export CSV.")
    x_axis = curves.x_axis(window or curves.extent, 10)
    visible = curves.visible(curves.smoothed, x_axis, _COLUMNS)
    y_axis = round_axis(*curves.y_range(visible, x_axis), 8, chart.log_y)
    # pygal gets shares of our axes, since it has no log x and its ticks are not always round.
    picture = pygal.XY(
        **svg_options(title),
        x_title=printable(chart.x_label),
        y_title=printable(chart.unit) or None,
        range=(0, 1),
        xrange=(0, 1),
        x_labels=_labels(x_axis),
        y_labels=_labels(y_axis),
        allow_interruptions=True,
        formatter=lambda at: f"{number(x_axis.value(at[0]))}: {number(y_axis.value(at[1]))}",
    )
    for line, line_pieces in zip(chart.lines, visible, strict=True):
        points: list[tuple[float | None, float | None]] = []
        for xs, ys in line_pieces:
            points += [*zip(x_axis.shares(xs).tolist(), y_axis.shares(ys).tolist(), strict=True), (None, None)]
        picture.add(printable(line.name), points[:-1], show_dots=line.dots or len(points) < 100, dots_size=2)
    markers = curves.markers_on(x_axis)
    for kind in sorted({marker.kind for marker in markers}, reverse=True):
        spots = [(x_axis.share(m.x), 0 if m.y is None else y_axis.share(m.y)) for m in markers if m.kind == kind]
        picture.add(kind, spots, stroke=False, dots_size=4 if kind == "snapshot" else 6)
    return svg_text(picture)


def _labels(axis: Axis) -> list[dict[str, object]]:
    return [{"value": axis.share(value), "label": label} for value, label in axis.ticks]
