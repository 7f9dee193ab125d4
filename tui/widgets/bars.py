"""The one-line strips around a screen: title, keys, tabs, banner and progress."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

from rich.text import Text
from textual import events
from textual.geometry import Size
from textual.message import Message

from rankwatch.tui.keys import LiveKey, live_keys
from rankwatch.tui.safe_text import Words, safe, spread, wrap
from rankwatch.tui.theme import Severity
from rankwatch.tui.widgets.drawn import Drawn, Options

_SIGNS = {"info": ("•", "accent"), "good": ("✓", "good"), "warn": ("▲", "warn"), "bad": ("✗", "bad")}


def _hint(key: str, words: str) -> Text:
    return Text.assemble(safe(key, "bold accent"), " ", safe(words, "muted"))


class _Clickable(Drawn):
    """A strip in which a click on a hint presses its key."""

    def __init__(self, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self._targets: list[tuple[int, range, str]] = []

    def add_hint(self, line: Text, row: int, hint: Text, key: str) -> None:
        self._targets.append((row, range(line.cell_len, line.cell_len + hint.cell_len), key))
        line.append_text(hint).append("  ")

    def on_click(self, event: events.Click) -> None:
        for row, columns, key in self._targets:
            if event.y == row and event.x in columns:
                self.app.simulate_key(key)


class TitleBar(Drawn):
    """The app's name, then the parts given to `show`. Those that do not fit are dropped from the end."""

    DEFAULT_CSS = "TitleBar { dock: top; height: 1; background: $surface; }"
    _parts: tuple[Sequence[Words], Words] = ((), "")

    def show(self, *parts: Words, right: Words = "") -> None:
        # Text's equality ignores its base style. `assemble` turns that into a span, which is compared.
        wanted = ([Text.assemble(safe(part)) for part in parts if part], Text.assemble(safe(right)))
        if wanted != self._parts:
            self._parts = wanted
            self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        parts, last = self._parts
        right = Text.assemble(" ", safe(last), " " if last else "")
        if getattr(self.app, "read_only", False):
            right.append("read-only ", "warn")
        line = Text.assemble((" rankwatch", "bold accent"))
        for index, part in enumerate(map(safe, parts)):
            if index == 0 and len(parts) > 1:
                part.truncate(max(8, width // 3), overflow="ellipsis")
            if index and line.cell_len + 2 + part.cell_len + right.cell_len > width:
                break
            line.append("  ").append_text(part)
        return [spread(line, right, width)]


class KeyFooter(_Clickable):
    """The shown bindings that are live now. When they do not fit, the focused widget's go first; ? and q never do."""

    DEFAULT_CSS = "KeyFooter { dock: bottom; height: 1; background: $surface; }"

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.redraw())

    def draw(self, width: int, height: int) -> list[Text]:
        def cells(key: LiveKey) -> int:
            return _hint(key.labels[0], key.binding.description).cell_len + 2

        keys = [key for key in live_keys(self.screen) if key.binding.show]
        keys.sort(key=lambda key: (key.binding.key not in ("question_mark", "q"), key.node is self.screen.focused))
        while keys and sum(map(cells, keys)) - 1 > width:
            keys.pop()
        keys.sort(key=lambda key: key.binding.key == "q")
        line, self._targets = Text(" "), []
        for key in keys:
            self.add_hint(line, 0, _hint(key.labels[0], key.binding.description), key.binding.key)
        return [line]


class KeyStrip(_Clickable):
    """Hints, as (key, words), that would find no room in the footer."""

    DEFAULT_CSS = "KeyStrip { height: 1; }"

    def __init__(self, hints: Sequence[tuple[str, str]]) -> None:
        super().__init__()
        self._hints = hints

    def draw(self, width: int, height: int) -> list[Text]:
        line, self._targets = Text(" "), []
        for key, words in self._hints:
            self.add_hint(line, 0, _hint(key, words), key)
        return [line]


class TabBar(Drawn):
    """Numbered tabs. On a `BaseScreen` the digits choose them; so does a click. Handle `TabBar.Changed`."""

    DEFAULT_CSS = "TabBar { height: 1; }"

    @dataclass
    class Changed(Message):
        index: int
        name: str

    def __init__(self, names: Sequence[str], **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.names = list(names)
        self.active = 0
        self._ends: list[int] = []

    def select(self, index: int) -> None:
        if index != self.active and 0 <= index < len(self.names):
            self.active = index
            self.redraw()
            self.post_message(self.Changed(index, self.names[index]))

    def draw(self, width: int, height: int) -> list[Text]:
        line, self._ends = Text(), []
        for index, name in enumerate(self.names):
            if index == self.active:
                line.append_text(safe(f" {index + 1} {name} ", "bold accent cursor"))
            else:
                line.append(f" {index + 1} ", "accent").append_text(safe(f"{name} ", "muted"))
            self._ends.append(line.cell_len)
        return [line]

    def on_click(self, event: events.Click) -> None:
        self.select(sum(event.x >= end for end in self._ends))


class Banner(_Clickable):
    """A sentence that needs attention, wrapped to at most four lines. It takes no room until `show`."""

    DEFAULT_CSS = "Banner { height: auto; display: none; }"
    _shown: tuple[Severity, str, list[tuple[str, str]]] = ("info", "", [])

    def show(self, severity: Severity, sentence: str, hints: Sequence[tuple[str, str]] = ()) -> None:
        """Hints are (key, words), as ("w", "why"). They show while the screen's own key is live, and no panel's."""
        self.display = True
        if (severity, sentence, list(hints)) != self._shown:
            self._shown = (severity, sentence, list(hints))
            self.redraw(layout=True)

    def clear(self) -> None:
        self.display = False

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.redraw(layout=self.display))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self.draw(width, 0))

    def draw(self, width: int, height: int) -> list[Text]:
        severity, sentence, wanted = self._shown
        sign, style = _SIGNS[severity]
        lines = [
            Text.assemble(f" {' ' if row else sign} ", line, style=style)
            for row, line in enumerate(wrap(safe(sentence), width - 4)[:3])
        ]
        live = {
            label: key.binding.key for key in live_keys(self.screen) if key.node is self.screen for label in key.labels
        }
        hints = [(_hint(key, words), live[key]) for key, words in wanted if key in live]
        needed = sum(hint.cell_len + 2 for hint, _ in hints) - 1
        if hints and lines[-1].cell_len + 2 + needed > width:
            lines.append(Text())
        lines[-1].pad_right(max(0, width - needed - lines[-1].cell_len))
        self._targets = []
        for hint, key in hints:
            self.add_hint(lines[-1], len(lines) - 1, hint, key)
        return lines


class ProgressLine(Drawn):
    """A label, a bar, a percentage and a note such as "2m10s left"."""

    DEFAULT_CSS = "ProgressLine { height: 1; }"
    _shown: tuple[str, float | None, str] = ("", None, "")

    def show(self, label: str, fraction: float | None, note: str = "") -> None:
        """`fraction` runs from 0 to 1; None is unknown."""
        known = None if fraction is None or math.isnan(fraction) else min(1.0, max(0.0, fraction))
        if (label, known, note) != self._shown:
            self._shown = (label, known, note)
            self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        label, fraction, note = self._shown
        left = safe(f" {label} " if label else " ")
        right = Text.assemble("" if fraction is None else f" {int(fraction * 100):3}%", safe(f"  {note} ", "muted"))
        left.truncate(max(1, width // 2), overflow="ellipsis")
        cells = max(8, width - left.cell_len - right.cell_len)
        done = int(cells * (fraction or 0))
        full = "█" if self.look.patterns else "━"
        return [Text.assemble(left, (full * done, "accent"), ("─" * (cells - done), "faint"), right)]
