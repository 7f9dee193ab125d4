"""Colours by meaning, and the marks for states.

Name a meaning wherever Rich takes a style: `Text("slow", "warn")`, `Text("n3", "bold bad")`. Our widgets look it up
when they draw, so text follows the theme. The meanings are text, muted, faint, accent, good, warn, bad, and
`series(n)`. Style sheets have $foreground, $muted, $faint, $primary, $success, $warning and $error.
"""

from functools import cache
from typing import Literal

from msgspec import Struct
from rich.style import Style
from rich.text import Text
from textual.color import Color
from textual.theme import Theme

Severity = Literal["info", "good", "warn", "bad"]
SERIES_COUNT = 8
HEAT_LEVELS = 9

# Hues after Okabe and Ito, moved to read well on each background and to stay apart for the colour-blind.
_DARK = {
    "background": "#14171c", "surface": "#1c2028", "selection": "#2b3a4d",
    "text": "#d8dee6", "muted": "#8993a1", "faint": "#3c4452",
    "accent": "#56b4e9", "good": "#45e0ac", "warn": "#f5c73c", "bad": "#ff7a45",
}  # fmt: skip
_DARK_SERIES = "#56b4e9 #e79c00 #3ae7b1 #c67da4 #f4e84d #fe7a48 #788bf0 #c2cadd"
_DARK_HEAT = "#1d2a44 #3f6f9c #ffd75e"
_LIGHT = {
    "background": "#fbfbf9", "surface": "#eef0f2", "selection": "#d2e4f3",
    "text": "#22272e", "muted": "#626c78", "faint": "#c3c9d1",
    "accent": "#005fb8", "good": "#217a45", "warn": "#a06400", "bad": "#94001c",
}  # fmt: skip
_LIGHT_SERIES = "#0072b2 #cc7705 #0ba276 #bc689b #998a47 #b73907 #4e42b5 #545861"
_LIGHT_HEAT = "#e9f0f6 #7fb0d6 #8a2c00"


def _with_scales(base: dict[str, str], series_colours: str, heat_stops: str) -> dict[str, str]:
    cool, middle, hot = (Color.parse(stop) for stop in heat_stops.split())
    half = HEAT_LEVELS // 2
    heat = [cool.blend(middle, n / half) for n in range(half)] + [middle.blend(hot, n / half) for n in range(half + 1)]
    return (
        base
        | {f"series{n}": colour for n, colour in enumerate(series_colours.split())}
        | {f"heat{n}": colour.hex for n, colour in enumerate(heat)}
    )


_COLOURS = {
    True: _with_scales(_DARK, _DARK_SERIES, _DARK_HEAT),
    False: _with_scales(_LIGHT, _LIGHT_SERIES, _LIGHT_HEAT),
}


class Look(Struct, frozen=True):
    """What the terminal can show, and on which background."""

    dark: bool = True
    colour: bool = True
    unicode: bool = True

    @property
    def colours(self) -> dict[str, str]:
        """Each meaning's colour, as #rrggbb."""
        return _COLOURS[self.dark]

    @property
    def patterns(self) -> bool:
        """Whether charts must tell things apart by glyph."""
        return not (self.colour and self.unicode)

    def style(self, words: str) -> Style:
        """A Rich style in which meanings stand for colours. "cursor" is the highlight, with or without colour."""
        return _style(self, words)


@cache
def _style(look: Look, words: str) -> Style:
    words = words.replace("cursor", "on selection" if look.colour else "reverse")
    return Style.parse(" ".join(look.colours.get(word, word) for word in words.split()))


def series(index: int) -> str:
    """The style of the n-th line or bar of a chart."""
    return f"series{index % SERIES_COUNT}"


def _theme(name: str, dark: bool) -> Theme:
    colours = _COLOURS[dark]
    return Theme(
        name,
        dark=dark,
        primary=colours["accent"],
        secondary=colours["accent"],
        accent=colours["accent"],
        success=colours["good"],
        warning=colours["warn"],
        error=colours["bad"],
        foreground=colours["text"],
        background=colours["background"],
        surface=colours["surface"],
        panel=colours["surface"],
        variables={
            "muted": colours["muted"],
            "faint": colours["faint"],
            "selection": colours["selection"],
            "block-cursor-background": colours["selection"],
            "block-cursor-foreground": colours["text"],
            "scrollbar": colours["faint"],
            "scrollbar-background": colours["background"],
        },
    )


DARK = _theme("rankwatch-dark", True)
LIGHT = _theme("rankwatch-light", False)

# States that can stand side by side differ in glyph, in ASCII too.
STATES = {
    "queued": ("○", "accent"),
    "starting": ("◔", "accent"),
    "running": ("●", "good"),
    "stalled": ("▲", "warn"),
    "waiting": ("○", "accent"),
    "quiet": ("□", "muted"),
    "succeeded": ("✓", "good"),
    "failed": ("✗", "bad"),
    "killed": ("■", "muted"),
    "timed-out": ("◷", "bad"),
    "unknown": ("?", "muted"),
    "stopped": ("‖", "bad"),
    "exited": ("□", "muted"),
    "unreachable": ("⊘", "warn"),
    "ok": ("✓", "good"),
    "partial": ("◐", "warn"),
    "missing": ("✗", "bad"),
    "unchecked": ("?", "muted"),
    "pending": ("○", "muted"),
    "skipped": ("–", "muted"),
}


def state_look(state: str) -> tuple[str, str]:
    """The glyph and style of a state; those of "unknown" for one that we do not know."""
    return STATES.get(state, STATES["unknown"])


def state_mark(state: str, word: str | None = None) -> Text:
    """A state as glyph, word and colour: "● running". `word` replaces the state's name: "stalled 41s"."""
    glyph, style = state_look(state)
    return Text(f"{glyph} {state if word is None else word}", style)
