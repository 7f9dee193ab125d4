"""A grid of cells to draw on."""

from itertools import groupby

from rich.cells import cell_len
from rich.text import Span, Text

from rankwatch.text import printable


class Canvas:
    """Cells with a glyph and a style. What falls outside is left out."""

    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self.glyphs = [[" "] * width for _ in range(height)]
        self.styles = [[""] * width for _ in range(height)]

    def copy(self) -> "Canvas":
        duplicate = Canvas(self.width, self.height)
        duplicate.glyphs, duplicate.styles = [row[:] for row in self.glyphs], [row[:] for row in self.styles]
        return duplicate

    def put(self, x: int, y: int, glyph: str, style: str) -> None:
        if 0 <= x < self.width and 0 <= y < self.height:
            self.glyphs[y][x], self.styles[y][x] = glyph, style

    def write(self, x: int, y: int, text: str, style: str) -> None:
        for glyph in printable(text[: 4 * self.width]):
            if cells := cell_len(glyph):
                self.put(x, y, glyph, style)
                if cells == 2:
                    self.put(x + 1, y, "", style)
                x += cells

    def put_halves(self, x: int, y: int, upper: str, lower: str) -> None:
        """Two square pixels in one cell, each a style or empty."""
        if upper and lower:
            self.put(x, y, *(("█", upper) if upper == lower else ("▄", f"{lower} on {upper}")))
        elif upper or lower:
            self.put(x, y, "▀" if upper else "▄", upper or lower)

    def lines(self) -> list[Text]:
        return [_line(glyphs, styles) for glyphs, styles in zip(self.glyphs, self.styles, strict=True)]


def _line(glyphs: list[str], styles: list[str]) -> Text:
    spans, column, offset = [], 0, 0
    for style, run in groupby(styles):
        cells = len(list(run))
        length = cells - glyphs[column : column + cells].count("")
        if style:
            spans.append(Span(offset, offset + length, style))
        column, offset = column + cells, offset + length
    return Text("".join(glyphs), spans=spans)
