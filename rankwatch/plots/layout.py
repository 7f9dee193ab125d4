"""From a chart to the few points and the axes that a picture of a given size needs."""

import numpy as np

from rankwatch.plots.axis import Axis, round_axis
from rankwatch.plots.data import Chart, Marker, Piece, drawable, floats, pieces, smooth, thin
from rankwatch.structs import replace
from rankwatch.text import number

Window = tuple[float, float]


class Curves:
    """A chart cut into pieces and smoothed, once for any number of pictures. `extent` is None if nothing is left."""

    def __init__(self, chart: Chart) -> None:
        self.chart = chart
        self.raw = [pieces(line, chart.log_x, chart.log_y) for line in chart.lines]
        self.smoothed = [[smooth(piece, chart.smoothing) for piece in line] for line in self.raw]
        xs, ys = floats([marker.x for marker in chart.markers]), floats([marker.y for marker in chart.markers])
        self.markers = [
            marker if has_y else replace(marker, y=None)
            for marker, has_x, has_y in zip(
                chart.markers, drawable(xs, chart.log_x), drawable(ys, chart.log_y), strict=True
            )
            if has_x
        ]
        ends = [float(xs[end]) for line in self.raw for xs, _ in line for end in (0, -1)]
        ends += [marker.x for marker in self.markers if ends]
        # A line that has turned to NaN must be seen to stop short of the edge.
        ends += [float(x) for line in chart.lines if ends for x in line.xs[-1:] if drawable(x, chart.log_x)]
        self.extent: Window | None = (min(ends), max(ends)) if ends else None

    def x_axis(self, window: Window, most: int) -> Axis:
        chart = self.chart
        whole = all(x == round(x) for line in self.raw for xs, _ in line for x in xs[:3].tolist())
        axis = round_axis(*window, most, chart.log_x, chart.x_label == "time", whole)
        chosen = [(x, number(x)) for x in chart.x_ticks if axis.low <= x <= axis.high]
        return replace(axis, ticks=chosen) if chosen else axis

    def markers_on(self, axis: Axis) -> list[Marker]:
        return [marker for marker in self.markers if axis.low <= marker.x <= axis.high]

    def is_crossing(self, x: float, axis: Axis) -> bool:
        """Whether a visible point at x is only where a line leaves the picture, and not a measurement."""
        return x in (axis.low, axis.high) and x not in (self.extent or ())

    def y_range(self, visible: list[list[Piece]], axis: Axis) -> Window:
        values = [float(end) for line in visible for _, ys in line for end in (ys.min(), ys.max())]
        values += [marker.y for marker in self.markers_on(axis) if marker.y is not None]
        if self.chart.from_zero and not self.chart.log_y:
            values.append(0.0)
        return min(values, default=1.0), max(values, default=1.0)

    def visible(self, lines: list[list[Piece]], axis: Axis, columns: int) -> list[list[Piece]]:
        """Lines thinned to this many columns, and cut off where they cross the ends of the axis."""
        edges = axis.edges(columns)
        cut = [[self._with_crossings(piece, thin(piece, edges), axis) for piece in line] for line in lines]
        return [[piece for piece in line if len(piece[0])] for line in cut]

    def _with_crossings(self, whole: Piece, inside: Piece, axis: Axis) -> Piece:
        (all_xs, all_ys), (xs, ys) = whole, inside
        for edge, at_end in ((axis.low, False), (axis.high, True)):
            if all_xs[0] < edge < all_xs[-1] and edge not in xs:
                after = int(np.searchsorted(all_xs, edge))
                along = Axis(all_xs[after - 1], all_xs[after], log=self.chart.log_x).share(edge)
                y = Axis(all_ys[after - 1], all_ys[after], log=self.chart.log_y).value(along)
                at = len(xs) if at_end else 0
                xs, ys = np.insert(xs, at, edge), np.insert(ys, at, y)
        return xs, ys

    def nearest(self, index: int, x: float) -> tuple[float, float] | None:
        """The measured point of a line that is closest to x. Where attempts overlap, the latest wins."""
        points = []
        for xs, ys in reversed(self.raw[index]):
            after = int(np.searchsorted(xs, x))
            points += [(float(xs[at]), float(ys[at])) for at in (after - 1, after) if 0 <= at < len(xs)]
        return min(points, key=lambda point: abs(point[0] - x), default=None)

    def next_x(self, x: float, direction: int) -> float | None:
        """The closest x of any line that is beyond this one, to the right (1) or the left (-1)."""
        found = []
        for xs, _ in (piece for line in self.raw for piece in line):
            at = int(np.searchsorted(xs, x, "right")) if direction > 0 else int(np.searchsorted(xs, x)) - 1
            found += [float(xs[at])] if 0 <= at < len(xs) else []
        return min(found, key=lambda other: other * direction, default=None)
