"""Stacked bars: one row for each rank, one column for each batch, and groups side by side."""

from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar, Unpack

import numpy as np
from msgspec import Struct
from rich.cells import cell_len
from rich.text import Text
from textual.binding import Binding, BindingType

from rankwatch.plots.axis import row_axis
from rankwatch.plots.data import Floats, Numbers, drawable, floats
from rankwatch.text import number
from rankwatch.tui.charts import frame
from rankwatch.tui.charts.canvas import Canvas
from rankwatch.tui.safe_text import Words, centred, fit, safe
from rankwatch.tui.theme import Look, series
from rankwatch.tui.widgets.drawn import Drawn, Options, scroll_mark
from rankwatch.tui.widgets.text_pane import Scrolling

_PATTERNS = "█░▓+▒xo/"


class Stack(Struct, frozen=True):
    """One bar: a value for each part. What is unknown or below 0 takes no room."""

    label: str
    values: Numbers
    note: Words = ""  # after a row's total


class Group(Struct, frozen=True):
    label: str
    stacks: Sequence[Stack]
    note: str = ""  # under the label


def _sizes(values: Floats) -> Floats:
    return np.where(drawable(values, log=True), values, 0.0)


def _total(stack: Stack) -> float:
    return float(_sizes(floats(stack.values)).sum())


def _printed_total(stack: Stack) -> str:
    return number(_total(stack) if drawable(floats(stack.values)).any() else None)


def _spans(values: Numbers, cells_per_unit: float) -> list[range]:
    """The cells of each part. Rounding the running sum keeps the length of the whole bar true."""
    ends = np.rint(np.cumsum(_sizes(floats(values))) * cells_per_unit).astype(int).tolist()
    return [range(start, end) for start, end in pairwise([0, *ends])]


def _fill(part: int, look: Look, solid: str = "█") -> str:
    return _PATTERNS[part % len(_PATTERNS)] if look.patterns else solid


def _legend(parts: Sequence[str], extras: Sequence[Words], look: Look, width: int) -> list[Text]:
    entries = [
        Text.assemble((_fill(n, look, "■"), series(n)), " ", safe(name, "muted")) for n, name in enumerate(parts)
    ]
    return frame.legend(entries, extras, width, 3)


def _draw_upright(canvas: Canvas, columns: range, foot: int, spans: list[range], look: Look, lift: int = 0) -> None:
    """A bar that starts `lift` half cells above the bottom of the row `foot`. Its spans count half cells too."""
    halves: list[int | None] = [None] * lift
    halves += [part for part, span in enumerate(spans) for _ in span]
    for up, (lower, upper) in enumerate(zip(halves[::2], [*halves[1::2], None], strict=False)):
        for column in columns:
            if not look.patterns:
                canvas.put_halves(column, foot - up, *("" if half is None else series(half) for half in (upper, lower)))
            elif (part := upper if lower is None else lower) is not None:
                canvas.put(column, foot - up, _fill(part, look), series(part))


class StackedRows(Scrolling):
    """A horizontal bar for each stack, with its total, in the order given. It scrolls."""

    DEFAULT_CSS = "StackedRows { height: 1fr; }"

    def __init__(self, empty: str = "Nothing measured yet.", totals: bool = True, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.empty, self._top, self._totals = empty, 0, totals
        self.show((), ())

    def show(self, parts: Sequence[str], stacks: Sequence[Stack], unit: str = "") -> None:
        self._parts, self._stacks, self._unit = parts, stacks, unit
        self._longest: float | None = None
        self.redraw()

    def move(self, lines: int) -> None:
        self._top += lines
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        if not self._stacks:
            return centred(self.empty, width, height)
        if self._longest is None:
            self._longest = float(_sizes(np.array([stack.values for stack in self._stacks], float)).sum(1).max()) or 1
        lines = _legend(self._parts, [], self.look, width)
        room = max(1, height - len(lines))
        top = self._top = max(0, min(self._top, len(self._stacks) - room))
        shown = self._stacks[top : top + room]
        left = min(width // 4, max(cell_len(stack.label) for stack in shown))
        notes = min(width // 4, max(safe(stack.note).cell_len for stack in shown))
        figures = max(7, *(len(_printed_total(stack)) + 1 for stack in shown)) if self._totals else 0
        cells = max(1, width - left - notes - cell_len(self._unit) - figures - 5)
        for row, stack in enumerate(shown):
            line = Text.assemble(" ", fit(safe(stack.label, "muted"), left, right=True), " ")
            for part, span in enumerate(_spans(stack.values, cells / self._longest)):
                line.append(_fill(part, self.look, "▇") * len(span), series(part))
            line.append(f" {_printed_total(stack)} " if self._totals else " ").append_text(
                safe(f"{self._unit} ", "muted")
            )
            line.append_text(safe(stack.note, "muted"))
            lines.append(Text.assemble(fit(line, width - 1), scroll_mark(row, room, top, len(self._stacks))))
        return lines


class StackedColumns(Drawn):
    """An upright bar for each x. Where several must share a column, it shows the tallest of them."""

    DEFAULT_CSS = "StackedColumns { height: 1fr; }"

    def __init__(self, empty: str = "Nothing measured yet.", **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.empty = empty
        self.show((), (), np.empty((0, 0)))

    def show(
        self,
        parts: Sequence[str],
        xs: Numbers,
        values: Floats,
        unit: str = "",
        x_label: str = "batch",
        over: tuple[str, Numbers] | None = None,
    ) -> None:
        """`values` has a row for each x and a column for each part. `over` names a level drawn over each bar."""
        self._parts, self._xs, self._values = parts, floats(xs), _sizes(floats(values))
        self._unit, self._x_label = unit, x_label
        self._over = (over[0], _sizes(floats(over[1]))) if over else None
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        count, totals = len(self._xs), self._values.sum(axis=-1)
        if not count:
            return centred(self.empty, width, height)
        extras: list[Words] = [Text.assemble("─ ", safe(self._over[0], "muted"))] if self._over else []
        extras += [self._unit, "tallest of each column" if count > width - 8 else ""]
        legend = _legend(self._parts, extras, self.look, width)
        canvas = Canvas(width, height - len(legend))
        if (rows := frame.data_rows(canvas.height)) < 2 or width < 20:
            return centred(frame.TOO_SMALL, width, height)
        axis = row_axis(0, max(totals.max(), self._over[1].max() if self._over else 0), rows)
        labels = {rows - 1 - round(axis.share(value) * (rows - 1)): label for value, label in axis.ticks}
        margin = frame.margin_for(labels.values(), self._x_label)
        columns, scale = max(1, width - margin - 1), (rows - 1) / axis.high
        pitch, bars = max(1, min(8, columns // count)), min(count, columns)
        for bar, (start, end) in enumerate(pairwise(n * count // bars for n in range(bars + 1))):
            index = start + int(totals[start:end].argmax())
            across = range(margin + bar * pitch, margin + (bar + 1) * pitch - (pitch > 2))
            if self._over and (level := self._over[1][start:end].max()):
                for column in across:
                    canvas.put(column, rows - 1 - round(level * scale), "─", "text")
            _draw_upright(canvas, across, rows - 1, _spans(self._values[index], 2 * scale), self.look, lift=1)
        frame.draw_y_axis(canvas, margin, rows, labels)
        frame.draw_x_axis(canvas, margin, rows, self._x_label, frame.index_ticks(self._xs, bars * pitch))
        return legend + canvas.lines()


class StackedGroups(Drawn, can_focus=True):
    """Groups of upright bars on one scale, with their values printed. Left and right reach those that do not fit."""

    DEFAULT_CSS = "StackedGroups { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "step(-1)", "scroll left", show=False),
        Binding("right", "step(1)", "scroll right", show=False),
    ]

    def __init__(self, empty: str = "Nothing measured yet.", **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.empty, self._first = empty, 0
        self.show((), ())

    def show(self, parts: Sequence[str], groups: Sequence[Group], unit: str = "") -> None:
        self._parts, self._groups, self._unit = parts, [group for group in groups if group.stacks], unit
        self.redraw()

    def action_step(self, by: int) -> None:
        self._first += by
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        if not (groups := self._groups):
            return centred(self.empty, width, height)
        bars = max(len(group.stacks) for group in groups)
        pitch = max(8, min(12, (width // len(groups) - 2) // bars))
        fitting = min(len(groups), max(1, width // (bars * pitch + 2)))
        first = self._first = max(0, min(self._first, len(groups) - fitting))
        more = f"← {first + 1}-{first + fitting} of {len(groups)} →" if fitting < len(groups) else ""
        legend = _legend(self._parts, [self._unit, more], self.look, width)
        canvas = Canvas(width, height - len(legend))
        if (rows := canvas.height - 4) < 2:
            return centred(frame.TOO_SMALL, width, height)
        scale = 2 * rows / (max(_total(stack) for group in groups for stack in group.stacks) or 1)
        room = min(width // fitting, bars * pitch + 12)
        for place, group in enumerate(groups[first : first + fitting]):
            left = (width - room * fitting) // 2 + place * room
            start = left + (room - len(group.stacks) * pitch + 1) // 2
            for index, stack in enumerate(group.stacks):
                self._draw_bar(
                    canvas, range(start + index * pitch, start + (index + 1) * pitch - 1), rows, stack, scale
                )
            _write_centred(canvas, range(left, left + room), rows + 2, group.label, "bold")
            _write_centred(canvas, range(left, left + room), rows + 3, group.note, "accent")
        return legend + canvas.lines()

    def _draw_bar(self, canvas: Canvas, across: range, foot: int, stack: Stack, scale: float) -> None:
        spans = _spans(stack.values, scale)
        _draw_upright(canvas, across, foot, spans, self.look)
        for part, (span, value) in enumerate(zip(spans, floats(stack.values).tolist(), strict=True)):
            if whole_rows := range((span.start + 1) // 2, span.stop // 2):
                row = foot - whole_rows[len(whole_rows) // 2]
                _write_centred(canvas, across, row, number(value), f"background on {series(part)}")
        top = foot - (sum(map(len, spans)) + 1) // 2
        _write_centred(canvas, across, top, _printed_total(stack), "bold")
        _write_centred(canvas, across, foot + 1, stack.label, "muted")


def _write_centred(canvas: Canvas, across: range, row: int, words: str, style: str) -> None:
    text = safe(words)
    text.truncate(len(across), overflow="ellipsis")
    canvas.write(across.start + (len(across) - text.cell_len) // 2, row, text.plain, style)
