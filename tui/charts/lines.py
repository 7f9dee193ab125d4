"""The picture of a line plot."""

import math
import re
from collections import defaultdict

from rich.text import Text

from rankwatch.plots.axis import round_axis, row_axis
from rankwatch.plots.data import Piece
from rankwatch.plots.layout import Curves, Window
from rankwatch.text import duration, number
from rankwatch.tui.charts import frame
from rankwatch.tui.charts.braille import BLANK, rasterise
from rankwatch.tui.charts.canvas import Canvas
from rankwatch.tui.safe_text import safe
from rankwatch.tui.theme import Look, series

# Later kinds are drawn over earlier ones.
_MARKERS = {"attempt": ("┊", "muted"), "snapshot": ("◇", "text"), "picked": ("◆", "accent"), "best": ("★", "good")}
_MARKERS |= {"infinity": ("∞", "bad"), "NaN": ("✗", "bad")}
_PATTERNS = "+x#%=~&"
_MOST_DOTS = 200
_DASH = 3  # cells
_Overlaps = dict[tuple[int, int, str], list[tuple[str, str]]]  # by cell and dots: each line's pattern and style


def _pattern(index: int, look: Look) -> str:
    """Without colour, every line but the first is drawn with a glyph of its own."""
    return _PATTERNS[(index - 1) % len(_PATTERNS)] if index and not look.colour else ""


def legend(curves: Curves, cursor: float | None, look: Look, width: int, most_rows: int) -> list[Text]:
    """Each line with its measured value at the cursor, or else its last; then the unit and the markers."""
    chart = curves.chart
    names = [safe(line.name, "muted") for line in chart.lines]
    entries = []
    for index, (line, name) in enumerate(zip(chart.lines, names, strict=True)):
        name.truncate(max(10, width * most_rows // len(names) - 12), overflow="ellipsis")
        style = "muted" if line.guide else series(index)
        entry = Text.assemble((_pattern(index, look) or ("━" if look.colour else "⠶"), style), " ", name)
        entries.append(entry)
        if line.guide and cursor is None:  # Its last value may be at an x that no other line has reached.
            continue
        entry.append(": " if name.plain[-1:].isdigit() else " ", "muted")
        if cursor is None:
            entry.append(number(float(line.ys[-1]) if len(line.ys) else None))
        elif point := curves.nearest(index, cursor):
            entry.append(number(point[1]), "bold")
            entry.append("" if point[0] == cursor else f" @{_format_x(point[0], chart.x_label)}", "muted")
    measured = [entry for entry, line in zip(entries, chart.lines, strict=True) if len(line.ys) and not line.guide]
    (measured or entries)[-1].append_text(safe(f" {chart.unit}" if chart.unit else "", "muted"))
    kinds = {marker.kind for marker in curves.markers}
    marks = [Text.assemble(mark, (f" {kind}", "muted")) for kind, mark in reversed(_MARKERS.items()) if kind in kinds]
    return frame.legend(entries, marks, width, most_rows)


def _format_x(x: float, x_label: str) -> str:
    return duration(x) if x_label == "time" else number(x)


class Picture:
    """The axes, lines and markers on a canvas. Making one is the costly part; the cursor is laid over it."""

    def __init__(self, curves: Curves, window: Window, width: int, height: int, look: Look) -> None:
        chart = curves.chart
        self._canvas, self._rows = Canvas(width, height), frame.data_rows(height)
        self.x_axis = curves.x_axis(window, width // 9)
        self._curves = curves
        visible = curves.visible(curves.smoothed, self.x_axis, 2 * width)
        low, high = curves.y_range(visible, self.x_axis)
        self._y_axis = round_axis(low, high, self._rows // 2, True) if chart.log_y else row_axis(low, high, self._rows)
        labels = {self._row(value): label for value, label in self._y_axis.ticks}
        self.margin = frame.margin_for(labels.values(), chart.x_label)
        self.columns = max(1, width - self.margin - 1)
        frame.draw_y_axis(self._canvas, self.margin, self._rows, labels)
        ticks = frame.tick_columns(self.x_axis, self.columns)
        frame.draw_x_axis(self._canvas, self.margin, self._rows, chart.x_label, ticks)
        markers = curves.markers_on(self.x_axis)
        for column in {self._column(marker.x) for marker in markers if marker.kind == "attempt"}:
            for row in range(self._rows):
                self._canvas.put(column, row, *_MARKERS["attempt"])
        overlaps: _Overlaps = defaultdict(list)
        for index in sorted(range(len(visible)), key=lambda index: not chart.lines[index].guide):
            style, shared = ("muted", defaultdict(list)) if chart.lines[index].guide else (series(index), overlaps)
            self._stroke(visible[index], style, _pattern(index, look), shared)
        for index, line in enumerate(visible):
            self._dot(line, series(index), chart.lines[index].dots)
        for kind in ("snapshot", "picked", "best", "infinity", "NaN"):
            for marker in (marker for marker in markers if marker.kind == kind):
                row = self._rows - 1 if marker.y is None else self._row(marker.y)
                self._canvas.put(self._column(marker.x), row, *_MARKERS[kind])

    def _column(self, x: float) -> int:
        return self.margin + frame.column_of(self.x_axis.share(x), self.columns)

    def _row(self, y: float) -> int:
        return self._rows - 1 - math.floor(self._y_axis.share(y) * (self._rows - 1) + 0.5)

    def _stroke(self, line: list[Piece], style: str, pattern: str, overlaps: _Overlaps) -> None:
        """Lines that coincide take turns, as dashes, so that none hides another."""
        strokes = [(self.x_axis.shares(xs), self._y_axis.shares(ys)) for xs, ys in line]
        for row, glyphs in enumerate(rasterise(strokes, self.columns, self._rows)):
            for column, glyph in enumerate(glyphs, self.margin):
                if glyph != " " and column < self._canvas.width:
                    under = ord(self._canvas.glyphs[row][column] or " ")
                    merged = chr(ord(glyph) | under) if BLANK <= under <= BLANK + 0xFF else glyph
                    (turns := overlaps[column, row, glyph]).append((pattern, style))
                    its_pattern, its_style = turns[column // _DASH % len(turns)]
                    self._canvas.put(column, row, its_pattern or merged, its_style)

    def _dot(self, line: list[Piece], style: str, every_point: bool) -> None:
        """A point that stands alone always gets a dot: one speck of braille is easy to miss."""
        for xs, ys in line:
            if len(xs) == 1 or (every_point and len(xs) <= min(_MOST_DOTS, self.columns // 2)):
                for x, y in zip(xs.tolist(), ys.tolist(), strict=True):
                    if not self._curves.is_crossing(x, self.x_axis):
                        self._canvas.put(self._column(x), self._row(y), "•", style)

    def lines(self, cursor: float | None) -> list[Text]:
        if cursor is None or not self.x_axis.low <= cursor <= self.x_axis.high:
            return self._canvas.lines()
        canvas, column = self._canvas.copy(), min(self._column(cursor), self._canvas.width - 1)
        for row in range(self._rows):
            glyph, style = canvas.glyphs[row][column], canvas.styles[row][column]
            canvas.put(column, row, *(("│", "muted") if glyph == " " else (glyph, f"{style} cursor")))
        label = f" {_format_x(cursor, self._curves.chart.x_label)} "
        start = min(max(column - len(label) // 2, self.margin), canvas.width - len(label))
        for tick in re.finditer(r"\S+", "".join(canvas.glyphs[-1])):
            if tick.start() >= self.margin and tick.start() <= start + len(label) and tick.end() >= start:
                canvas.write(tick.start(), canvas.height - 1, " " * len(tick[0]), "")
        canvas.write(start, canvas.height - 1, label, "bold cursor")
        return canvas.lines()
