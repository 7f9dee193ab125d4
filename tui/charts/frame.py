"""What all charts have around their data: a legend above it, and axes."""

from collections.abc import Iterable, Sequence

import numpy as np
from rich.cells import cell_len
from rich.text import Text

from rankwatch.plots.axis import Axis, round_axis
from rankwatch.plots.data import Floats
from rankwatch.tui.charts.canvas import Canvas
from rankwatch.tui.safe_text import Words, safe

TOO_SMALL = "Too small to draw."


def legend(entries: Sequence[Words], extras: Sequence[Words], width: int, most_rows: int) -> list[Text]:
    """Entries side by side. Those that do not fit are counted, and extras are dropped."""
    rows = [Text()]
    for index, text in enumerate(safe(entry, "muted") for entry in [*entries, *filter(None, extras)]):
        is_last_row = len(rows) >= most_rows
        kept_free = 4 if is_last_row and index < len(entries) - 1 else 0
        if rows[-1] and rows[-1].cell_len + 1 + text.cell_len + kept_free > width:
            if is_last_row:
                if index < len(entries):
                    rows[-1].append(f" +{len(entries) - index}", "muted")
                break
            rows.append(Text())
        rows[-1].append(" ").append_text(text).append(" ")
    return rows


def margin_for(labels: Iterable[str], x_label: str) -> int:
    """The columns left of the data. The last of them holds the y axis."""
    # A label of the x axis may widen it, up to the longest that a sweep has.
    return max([min(cell_len(x_label), len("devices")), *map(len, labels)]) + 2


def draw_y_axis(canvas: Canvas, margin: int, rows: int, labels: dict[int, str]) -> None:
    for row in range(rows):
        canvas.put(margin - 1, row, "┤" if row in labels else "│", "faint")
        canvas.write(0, row, labels.get(row, "").rjust(margin - 1), "muted")


def tick_columns(axis: Axis, columns: int) -> list[tuple[int, str]]:
    return [(column_of(axis.share(value), columns), label) for value, label in axis.ticks]


def index_ticks(xs: Floats, columns: int) -> list[tuple[int, str]]:
    """Round ticks for rising xs that share the columns equally."""
    axis = round_axis(xs[0], xs[-1], columns // 9, whole=True)
    found = [(int(np.searchsorted(xs, value)), label) for value, label in axis.ticks if xs[0] <= value <= xs[-1]]
    return [(int((index + 0.5) * columns / len(xs)), label) for index, label in found]


def column_of(share: float, columns: int) -> int:
    return round(share * (2 * columns - 1)) // 2


def draw_x_axis(canvas: Canvas, margin: int, rows: int, name: str, ticks: Sequence[tuple[int, str]]) -> None:
    """Under `rows` of data: a rule if there is a row to spare, then the name and the labels that do not collide."""
    has_rule = canvas.height - rows > 1
    if has_rule:
        canvas.write(margin - 1, rows, "╰" + "─" * (canvas.width - margin - 1), "faint")
    canvas.write(max(1, margin - 1 - cell_len(name)), canvas.height - 1, name, "muted italic")
    free = max(margin, cell_len(name) + 2)
    for column, label in ticks:
        centred = margin + column - (len(label) - 1) // 2
        start = min(max(centred, margin), canvas.width - len(label))
        if start >= free:
            canvas.write(start, canvas.height - 1, label, "muted")
            free = start + len(label) + 1
            if has_rule:
                canvas.put(margin + column, rows, "┬", "faint")


def data_rows(height: int) -> int:
    """The rows left for data over the x axis."""
    return height - (2 if height >= 10 else 1)
