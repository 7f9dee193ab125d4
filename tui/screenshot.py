"""A screen as plain text, or as an SVG that needs no particular font: lines, blocks and braille become shapes."""

import re
from collections import defaultdict
from html import escape

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.app import App

from rankwatch.text import printable

_WIDE, _TALL, _PAD = 9, 18, 12
_FONTS = "'DejaVu Sans Mono',Menlo,Consolas,'Liberation Mono',monospace"
_RUNS = re.compile(r"[!-~]+|[^ ]")
# Paths start from the centre of a cell.
_LINES = {
    "─": "m-4.5 0h9", "│": "m0-9v18", "┤": "m0-9v18m0-9h-4.5", "┬": "m-4.5 0h9m-4.5 0v9", "┊": "m0-7v4m0 5v4",
    "├": "m0-9v18m0-9h4.5", "└": "m0-9v9h4.5",
    "╭": "m0 9v-4.5q0-4.5 4.5-4.5", "╮": "m0 9v-4.5q0-4.5-4.5-4.5",
    "╰": "m0-9v4.5q0 4.5 4.5 4.5", "╯": "m0-9v4.5q0 4.5-4.5 4.5",
}  # fmt: skip
# Left, top, width and height, in eighths of a cell.
_BLOCKS = (
    {chr(0x2580 + n): (0, 8 - n, 8, n) for n in range(1, 9)}
    | {chr(0x2590 - n): (0, 0, n, 8) for n in range(1, 8)}
    | {"▀": (0, 0, 8, 4), "▔": (0, 0, 8, 1), "▐": (4, 0, 4, 8), "━": (0, 3.4, 8, 1.2), "┃": (3, 0, 2, 8)}
)
_BRAILLE = ((0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3))
_LAYERS = {
    "back": 'fill="{}" shape-rendering="crispEdges"',
    "block": 'fill="{}" shape-rendering="crispEdges"',
    "line": 'stroke="{}" fill="none"',
    "dot": 'stroke="{}" stroke-width="3" stroke-linecap="round"',
}


def _rows(app: App[object]) -> list[list[Segment]]:
    # Textual's own export goes the same way; it has no public call that gives the cells.
    update = app.screen._compositor.render_update(full=True, screen_stack=app._background_screens)
    options = app.console.options.update_dimensions(*app.size)
    rows = app.console.render_lines(update or "", options)
    return [[segment for segment in row if not segment.control] for row in rows]


def screen_text(app: App[object]) -> str:
    return "".join("".join(segment.text for segment in row).rstrip() + "\n" for row in _rows(app))


def screen_svg(app: App[object], title: str = "rankwatch") -> str:
    theme = app.current_theme
    ink, paper = theme.foreground or "#ffffff", theme.background or "#000000"
    paths: dict[tuple[str, str], list[str]] = defaultdict(list)
    texts = []
    for row, segments in enumerate(_rows(app)):
        left, top = 0, row * _TALL
        for text, style, _ in segments:
            style = style or Style()
            colour, back = _colours(style, ink, paper)
            if back != paper.lower():
                paths["back", back].append(_box(left, top, cell_len(text) * _WIDE, _TALL))
            for run in _RUNS.finditer(text):
                x = left + cell_len(text[: run.start()]) * _WIDE
                if shape := _shape(run[0], x, top):
                    paths[shape[0], colour].append(shape[1])
                else:
                    texts.append(_text(run[0], x, top, colour, style))
            left += cell_len(text) * _WIDE
    width, height = app.size.width * _WIDE + 2 * _PAD, app.size.height * _TALL + 2 * _PAD
    shapes = [
        f'<path {attributes.format(colour)} d="{"".join(parts)}"/>'
        for layer, attributes in _LAYERS.items()
        for (kind, colour), parts in paths.items()
        if kind == layer
    ]
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">'
        f'<title>{escape(printable(title))}</title><rect width="{width}" height="{height}" rx="8" fill="{paper}"/>'
        f'<g transform="translate({_PAD} {_PAD})" font-family="{_FONTS}" font-size="15">'
    )
    return "\n".join([head, *shapes, *texts, "</g></svg>\n"])


def _colours(style: Style, ink: str, paper: str) -> tuple[str, str]:
    colour, back = (
        default.lower() if given is None or given.is_default else given.get_truecolor().hex
        for given, default in ((style.color, ink), (style.bgcolor, paper))
    )
    return (back, colour) if style.reverse else (colour, back)


def _box(x: float, y: float, width: float, height: float) -> str:
    return f"M{x:g} {y:g}h{width:g}v{height:g}h{-width:g}z"


def _shape(glyph: str, x: int, y: int) -> tuple[str, str] | None:
    if glyph in _LINES:
        return "line", f"M{x + _WIDE / 2:g} {y + _TALL / 2 + 0.5:g}{_LINES[glyph]}"
    if glyph in _BLOCKS:
        left, top, width, height = _BLOCKS[glyph]
        return "block", _box(x + left * _WIDE / 8, y + top * _TALL / 8, width * _WIDE / 8, height * _TALL / 8)
    if "⠀" <= glyph <= "⣿":
        dots = [dot for bit, dot in enumerate(_BRAILLE) if ord(glyph) >> bit & 1]
        return "dot", "".join(f"M{x + (a + 0.5) * _WIDE / 2:g} {y + (b + 0.5) * _TALL / 4:g}h.01" for a, b in dots)
    return None


def _text(word: str, x: int, y: int, colour: str, style: Style) -> str:
    """Each word is placed and sized by itself, so that a font of another width cannot shift a column."""
    width = cell_len(word) * _WIDE
    place = f'x="{x}" textLength="{width}"' if len(word) > 1 else f'x="{x + width / 2:g}" text-anchor="middle"'
    face = (' font-weight="bold"' if style.bold else "") + (' font-style="italic"' if style.italic else "")
    return f'<text {place} y="{y + 14}" fill="{colour}"{face}>{escape(printable(word))}</text>'
