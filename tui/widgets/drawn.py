"""The base of our widgets: they return lines of text, which it sanitises, colours and caches."""

from collections.abc import Sequence
from typing import TypedDict

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.content import Content
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from rankwatch.text import printable
from rankwatch.tui.safe_text import CONSOLE, safe
from rankwatch.tui.theme import Look


def scroll_mark(row: int, rows: int, top: int, total: int) -> Text:
    """One cell of a thin scroll bar for `rows` lines from `top` out of `total`."""
    if total <= rows:
        return Text(" ")
    length = max(1, rows * rows // total)
    start = round((rows - length) * top / (total - rows))
    return Text("┃", "muted") if start <= row < start + length else Text(" ")


class Options(TypedDict, total=False):
    """The keywords that every widget takes. `title` puts it in a rounded panel."""

    title: str | None
    id: str | None
    classes: str | None


class Drawn(Widget):
    """Implement `draw`, and call `redraw` when your data changes; a new size, theme or focus redraws it by itself."""

    ALLOW_SELECT = False

    def __init__(self, title: str | None = None, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._drawn_for: object = None
        self._strips: list[Strip] = []
        self._frame_for: object = None
        self._frame: list[Strip] = []
        self._edges: tuple[list[Segment], list[Segment]] = ([], [])
        self._base = Style()
        self._painted: dict[object, Strip] = {}
        if title is not None:
            self.set_title(title)

    def set_title(self, title: str) -> None:
        self.add_class("panel")
        if title != getattr(self, "_title", None):
            self._title = title
            self.border_title = Content(safe(title).plain)

    @property
    def look(self) -> Look:
        return getattr(self.app, "look", Look()) if self.is_attached else Look()

    def draw(self, width: int, height: int) -> Sequence[Text]:
        """The visible lines, from the top. Missing lines are blank, and long ones are cut."""
        raise NotImplementedError

    def redraw(self, layout: bool = False) -> None:
        self._drawn_for = None
        self.refresh(layout=layout)

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._frame_for = None

    def render_line(self, y: int) -> Strip:
        return Strip.blank(self.size.width, self.rich_style)

    def render_lines(self, crop: Region) -> list[Strip]:
        """Textual is slow to put a border round a line. So it draws the empty frame, once, and we fill that in."""
        size, outer, look = self.size, self.outer_size, self.look
        wanted = (size, outer, look, self.has_focus, self.border_title, self.border_subtitle)
        if wanted != self._frame_for:
            self._frame_for, self._drawn_for, self._painted = wanted, None, {}
            self._base = self.rich_style
            self._frame = super().render_lines(outer.region)
            gutter = self.styles.gutter
            row = self._frame[gutter.top] if gutter.top < len(self._frame) else Strip([])
            self._edges = list(row.crop(0, gutter.left)), list(row.crop(gutter.left + size.width, outer.width))
        if self._drawn_for is None:
            self._drawn_for = wanted
            CONSOLE.look = look
            self._fill(self.draw(*size)[: size.height] if size else [])
        strips = self._strips[crop.y : crop.bottom]
        return strips if crop.width == outer.width else [strip.crop(crop.x, crop.right) for strip in strips]

    def _fill(self, lines: Sequence[Text]) -> None:
        """A line that was in the last picture, in any row, is not painted again."""
        earlier, self._painted = self._painted, {}
        self._strips, (left, right) = list(self._frame), self._edges
        width, outer_width = self.size.width, self.outer_size.width
        for row, line in enumerate(lines, self.styles.gutter.top):
            key = (line.plain, line.style, *line.spans)
            if (strip := earlier.get(key)) is None:
                strip = _paint(line, self._base, width)
                for fallback in getattr(self.app, "fallbacks", ()):
                    strip = strip.apply_filter(fallback, self.background_colors[1])
                strip = Strip([*left, *strip, *right], outer_width)
            self._painted[key] = strip
            self._strips[row : row + 1] = [strip]


def _paint(line: Text, base: Style, width: int) -> Strip:
    # Text.render leaves out the style of a Text that has no spans.
    base += CONSOLE.get_style(line.style)
    plain, segments, at = line.plain, [], 0
    for start, end, style in line.spans:
        if start < at:  # Spans that overlap need Rich, which is slower.
            segments = [Segment(printable(text), base + own) for text, own, _ in line.render(CONSOLE)]
            break
        if start > at:
            segments.append(Segment(printable(plain[at:start]), base))
        segments.append(Segment(printable(plain[start:end]), base + CONSOLE.get_style(style)))
        at = end
    else:
        segments.append(Segment(printable(plain[at:]), base))
    return Strip(segments).adjust_cell_length(width, base)
