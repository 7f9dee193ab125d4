"""The controls of prompts and forms. Each has a `value`, and none lets a control code in."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.widgets import Input, TextArea

from rankwatch.text import printable
from rankwatch.tui.safe_text import safe
from rankwatch.tui.widgets.drawn import Drawn


def _printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.replace("\r\n", "\n").replace("\r", "\n").split("\n")))


class LineInput(Input):
    DEFAULT_CSS = """
    LineInput, LineInput.-textual-compact { width: 1fr; padding: 0 1; background: $surface; }
    LineInput:focus { background: $selection; background-tint: transparent; }
    """

    def __init__(self, value: str, placeholder: str = "", secret: bool = False) -> None:
        super().__init__(value, printable(placeholder), password=secret, compact=True, select_on_focus=False)
        self.cursor_blink = False

    def validate_value(self, value: str) -> str:
        return value if self.password else printable(value)


class LinesInput(TextArea):
    DEFAULT_CSS = """
    LinesInput, LinesInput.-textual-compact { width: 1fr; height: 3; padding: 0 1; background: $surface; }
    LinesInput:focus { background: $selection; }
    """

    def __init__(self, value: str, placeholder: str = "") -> None:
        super().__init__(
            _printable_lines(value), placeholder=printable(placeholder), compact=True, highlight_cursor_line=False
        )
        self.cursor_blink = False

    @property
    def value(self) -> str:
        return self.text

    def on_paste(self, event: events.Paste) -> None:
        event.text = _printable_lines(event.text)


class Picker(Drawn, can_focus=True):
    """One of a few words, side by side; where they do not fit, only the chosen one."""

    DEFAULT_CSS = "Picker { width: 1fr; height: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("left", "step(-1)"), Binding("right,space", "step(1)")]

    def __init__(self, choices: Sequence[str], value: str) -> None:
        super().__init__()
        self._choices = list(choices) or [""]
        self._index = self._choices.index(value) if value in self._choices else 0
        self._ends: list[int] = []

    @property
    def value(self) -> str:
        return self._choices[self._index]

    def action_step(self, by: int) -> None:
        self._index = (self._index + by) % len(self._choices)
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        clicked = sum(event.x >= end for end in self._ends)
        self.action_step(min(clicked, len(self._ends) - 1) - self._index if self._ends else 1)

    def draw(self, width: int, height: int) -> list[Text]:
        chosen = "accent cursor" if self.has_focus else "text"
        line, self._ends = Text(), []
        for index, choice in enumerate(self._choices):
            line.append_text(safe(f" ● {choice} ", chosen) if index == self._index else safe(f" ○ {choice} ", "muted"))
            self._ends.append(line.cell_len)
        if line.cell_len <= width:
            return [line]
        self._ends = []
        return [
            Text.assemble(safe(f" ‹ {self.value} › ", chosen), (f" {self._index + 1} of {len(self._choices)}", "muted"))
        ]
