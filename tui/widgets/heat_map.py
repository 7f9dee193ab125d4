"""A heat map of ranks against batches."""

from collections.abc import Collection, Sequence
from typing import Unpack

import numpy as np
from rich.text import Text

from rankwatch.plots.data import Floats, Numbers, drawable, floats
from rankwatch.text import number
from rankwatch.tui.charts import frame
from rankwatch.tui.charts.canvas import Canvas
from rankwatch.tui.safe_text import centred
from rankwatch.tui.theme import HEAT_LEVELS
from rankwatch.tui.widgets.drawn import Drawn, Options

_PATTERNS = "··░░▒▒▓▓█"
_TALLEST_RANK = 3  # rows
_NOTE = 11  # columns


class HeatMap(Drawn):
    """Where a cell stands for several values it shows the highest, so that one slow rank in a thousand stays visible.

    A row is named at the right by its hottest rank, if that rank's mean is in the upper half of the scale.
    """

    DEFAULT_CSS = "HeatMap { height: 1fr; }"

    def __init__(self, empty: str = "Nothing measured yet.", **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.empty = empty
        self.show(np.empty((0, 0)), (), ())

    def show(
        self,
        values: Floats,
        ranks: Sequence[int],
        xs: Numbers,
        scale: tuple[float, float] = (1.0, 2.0),
        unit: str = "",
        x_label: str = "batch",
        marked: Collection[int] | None = None,
    ) -> None:
        """`values` has a row for each rank and a column for each x; NaN is blank. `scale` is (coolest, hottest).

        With `marked`, just those ranks are named at the right.
        """
        self._values, self._ranks, self._xs = floats(values), ranks, floats(xs)
        self._scale, self._unit, self._x_label, self._marked = scale, unit, x_label, marked
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        if not self._values.size:
            return centred(self.empty, width, height)
        values = np.where(drawable(self._values), self._values, np.nan)
        count = len(values)
        margin = frame.margin_for(map(str, self._ranks), self._x_label)
        legend = self._legend(width, count > height or len(self._xs) > width - margin - _NOTE)
        room, columns = height - len(legend) - 1, width - margin - _NOTE
        if room < 1 or columns < 4:
            return centred(frame.TOO_SMALL, width, height)
        per_row = 1 if self.look.patterns or count <= room else 2
        # A power of two of ranks in each pixel gives round labels, and keeps a host's ranks together.
        per_pixel = 1 << (-(-count // (room * per_row)) - 1).bit_length()
        starts = np.arange(0, count, per_pixel).repeat(min(_TALLEST_RANK, room // count) or 1)
        firsts = starts[::per_row].tolist()
        rows = len(firsts)
        if columns > len(self._xs):
            columns -= columns % len(self._xs)
        canvas = Canvas(width, rows + 1)
        by_column = np.fmax.reduceat(values, np.arange(columns) * len(self._xs) // columns, axis=1)
        blank = np.full((len(starts) % per_row, columns), np.nan)
        self._paint(canvas, margin, np.vstack((np.fmax.reduceat(by_column, starts), blank)), per_row)
        named = {row: first for row, first in enumerate(firsts) if not row or first != firsts[row - 1]}
        frame.draw_y_axis(canvas, margin, rows, {row: str(self._ranks[first]) for row, first in named.items()})
        frame.draw_x_axis(canvas, margin, rows, self._x_label, frame.index_ticks(self._xs, columns))
        means = np.nansum(values, axis=1) / np.maximum(1, np.isfinite(values).sum(axis=1))
        if self._marked is not None:
            means = np.where(np.isin(self._ranks, list(self._marked)), self._scale[1], self._scale[0])
        for (row, first), end in zip(named.items(), [*list(named.values())[1:], count], strict=True):
            hottest = first + int(means[first:end].argmax())
            if means[hottest] >= sum(self._scale) / 2:
                canvas.write(margin + columns, row, f"‹ rank {self._ranks[hottest]}", "warn")
        return legend + canvas.lines()

    def _paint(self, canvas: Canvas, margin: int, cells: Floats, per_row: int) -> None:
        low, high = self._scale
        levels = np.clip((cells - low) / ((high - low) or 1) * HEAT_LEVELS, 0, HEAT_LEVELS - 1)
        pixels = np.nan_to_num(levels, nan=-1).astype(int).tolist()
        styles = [*(f"heat{level}" for level in range(HEAT_LEVELS)), ""]
        for row, (uppers, lowers) in enumerate(zip(pixels[::per_row], pixels[per_row - 1 :: per_row], strict=True)):
            for column, (upper, lower) in enumerate(zip(uppers, lowers, strict=True), margin):
                if not self.look.patterns:
                    canvas.put_halves(column, row, styles[upper], styles[lower])
                elif upper >= 0:
                    canvas.put(column, row, _PATTERNS[upper], styles[max(upper, HEAT_LEVELS // 2)])

    def _legend(self, width: int, is_reduced: bool) -> list[Text]:
        ramp = [(_PATTERNS[level] if self.look.patterns else "█", f"heat{level}") for level in range(HEAT_LEVELS)]
        low, high = map(number, self._scale)
        if not self._unit.startswith("%"):  # A share has nothing beyond its scale.
            low, high = f"{low} or less", f"{high} or more"
        scale = Text.assemble((f"{low} ", "muted"), *ramp, (f" {high}", "muted"))
        return frame.legend([scale], [self._unit, "highest of each cell" if is_reduced else ""], width, 2)
