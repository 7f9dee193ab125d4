"""Fitting text to a space on the screen, with nothing left in it that a terminal would act on."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.style import Style
from rich.text import Span, Text

from rankwatch.text import printable
from rankwatch.tui.theme import Look

Words = str | Text
"""Plain text, never markup, or Rich text whose styles may be meanings (see theme.py)."""

_LONGEST = 4096


class _ThemedConsole(Console):
    """Rich asks its console what a style's name means."""

    look = Look()

    def get_style(self, name: str | Style, *, default: Style | str | None = None) -> Style:
        return self.look.style(name) if isinstance(name, str) else name


CONSOLE = _ThemedConsole()


def safe(words: Words, style: str = "") -> Text:
    """A new one-line Text with nothing in it that a terminal would act on. `style` is for plain text."""
    if isinstance(words, str):
        return Text(printable(words[:_LONGEST]), style)
    text = words[:_LONGEST] if len(words) > _LONGEST else words.copy()
    if text.plain.isprintable():
        return text
    edges = sorted({edge for span in text.spans for edge in span[:2]})
    pieces = text.divide(edges)
    for piece in pieces:
        piece.plain = printable(piece.plain)
    return Text().join(pieces)


def fit(words: Words, width: int, right: bool = False) -> Text:
    """Safe text of exactly this many cells, padded or cut with an ellipsis."""
    if width <= 0:
        return Text()
    text = safe(words)
    text.truncate(width, overflow="ellipsis")
    text.align("right" if right else "left", width)
    return text


def cells(parts: Iterable[tuple[Words, int, bool]], gap: int) -> Text:
    """Each part as `fit` would give it, side by side. Several times faster, for the rows of tables."""
    pieces: list[str] = []
    spans: list[Span] = []
    at = 0
    for words, width, right in parts:
        plain, style = (words, "") if isinstance(words, str) else (words.plain, words.style)
        if len(plain) <= width and plain.isprintable() and (room := width - cell_len(plain)) >= 0:
            text, start = words, at + room if right else at
            pieces.append(" " * room + plain if right else plain + " " * room)
        else:
            text, start = fit(words, width, right), at
            pieces.append(plain := text.plain)
            style = text.style
        if style:
            spans.append(Span(start, start + len(plain), style))
        if isinstance(text, Text):
            spans += [span.move(start) for span in text.spans]
        at += len(pieces[-1]) + gap
    return Text((" " * gap).join(pieces), spans=spans)


def spread(left: Text, right: Text, width: int) -> Text:
    """One line with text at both ends; the left one is cut first."""
    return Text.assemble(fit(left, width - right.cell_len), right)


def wrap(words: Words, width: int) -> list[Text]:
    """Safe lines of at most this many cells. An indented paragraph stays indented."""
    paragraphs: Sequence[Words] = words.split("\n") if isinstance(words, str) else list(words.split(allow_blank=True))
    lines: list[Text] = []
    for text in map(safe, paragraphs):
        if text.cell_len <= width:
            lines.append(text)
        elif 0 < (indent := len(text) - len(text.plain.lstrip(" "))) < width // 4:
            body = Text.assemble(text)[indent:]
            lines += [Text.assemble(" " * indent, line) for line in body.wrap(CONSOLE, width - indent)]
        else:
            lines += text.wrap(CONSOLE, max(2, width))
    return lines


def centred(words: Words, width: int, height: int) -> list[Text]:
    """A quiet message in the middle of an empty space."""
    lines = wrap(words, min(width - 2, 72))
    rows = [Text.assemble(" " * ((width - line.cell_len) // 2), line, style="muted") for line in lines]
    return [Text()] * ((height - len(rows)) // 2) + rows
