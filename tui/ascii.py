"""The ASCII fallback: one filter over everything that is drawn."""

import locale
import os
import sys
import unicodedata
from functools import lru_cache

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

_STAND_INS = {
    "-": "─━–—╌┄╴╶╸╺▔",
    "|": "│┃║┊▏▎▕▌▐▊",
    "+": "╭╮╰╯╔╗╚╝┌┐└┘├┤┬┴┼✓",
    "#": "█▉▋▇■",
    "%": "▓◐",
    "=": "▅▆▒‖═",
    ":": "▃▄▀░◔",
    "_": "▁▂□",
    ".": "·…",
    "*": "●•",
    "o": "○◇",
    "@": "★",
    "&": "◆",
    "x": "✗×",
    "8": "∞",
    "!": "▲",
    "T": "◷",
    "/": "⊘",
    "^": "↑▴",
    "v": "↓▾▼",
    "<": "←‹",
    ">": "→›▸⏎",
}
_TABLE = {glyph: plain for plain, glyphs in _STAND_INS.items() for glyph in glyphs}


def wanted() -> bool:
    """Whether the user asked for ASCII, or has a terminal that may not know UTF-8."""
    if chosen := os.environ.get("RANKWATCH_ASCII"):
        return chosen != "0"
    encodings = (locale.getencoding(), getattr(sys.__stdout__, "encoding", None) or "utf-8")
    return any(name.lower().replace("-", "") != "utf8" for name in encodings)


@lru_cache(4096)
def _stand_in(glyph: str) -> str:
    if glyph in _TABLE:
        return _TABLE[glyph]
    if "⠀" <= glyph <= "⣿":
        upper, lower = ord(glyph) & 0x1B, ord(glyph) & 0xE4
        return ":" if upper and lower else "'" if upper else "." if lower else " "
    base = unicodedata.normalize("NFD", glyph)[0]
    return base if base.isascii() else "?" * cell_len(glyph)


def to_ascii(text: str) -> str:
    """ASCII that fills the same cells."""
    if text.isascii():
        return text
    width = cell_len(text)  # a joined emoji is narrower than its parts
    return "".join(map(_stand_in, text))[:width].ljust(width)


class AsciiFilter(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(to_ascii(text), style) for text, style, _ in segments]
