"""Help, made from the keys that are live on a screen."""

from inspect import cleandoc
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from rankwatch.tui.dialogs.base import Dialog
from rankwatch.tui.keys import live_keys
from rankwatch.tui.safe_text import fit
from rankwatch.tui.widgets.text_pane import TextPane

_COLUMN = 35
_NAVIGATION = ("back", "escape", "tab", "app.focus_next")
# These actions' keys share a line.
_SHARED_LINES = {"tab": "choose a tab", "move(-1)": "up, down", "move(1)": "up, down", "move": "first, last"}
_SHARED_LINES |= {"page": "a page up, down"}


def _describe(screen: Screen[object]) -> Text:
    keys: dict[tuple[str, str], list[str]] = {}  # by group and words
    for node, binding, labels in live_keys(screen):
        group = "Everywhere" if node is screen.app else "This panel" if node is screen.focused else "This screen"
        words, name = binding.tooltip or binding.description, binding.action.partition("(")[0]
        words = _SHARED_LINES.get(binding.action) or _SHARED_LINES.get(name, words)
        keys.setdefault(("Everywhere" if name in _NAVIGATION else group, words), []).extend(labels)
    groups: dict[str, list[Text]] = {"This screen": [], "This panel": [], "Everywhere": []}
    for (group, words), labels in keys.items():
        shown = f"{labels[0]}-{labels[-1]}" if words == _SHARED_LINES["tab"] else " ".join(labels)
        groups[group].append(Text.assemble((f"{shown:>9}  ", "bold accent"), words))
    lines = [Text(cleandoc(screen.HELP)), Text()] if screen.HELP else []
    for title, entries in groups.items():
        if entries:
            lines += [Text(title, "muted"), *_in_columns(entries), Text()]
    return Text("\n").join(lines[:-1])


def _in_columns(entries: list[Text]) -> list[Text]:
    short = [entry for entry in entries if entry.cell_len < _COLUMN]
    pairs = [Text.assemble(fit(short[n], _COLUMN), *short[n + 1 : n + 2]) for n in range(0, len(short), 2)]
    return pairs + [entry for entry in entries if entry.cell_len >= _COLUMN]


class HelpScreen(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,question_mark", "cancel")]

    def __init__(self, about: Screen[object]) -> None:
        super().__init__("Help", [("esc close", "cancel")])
        self._text = _describe(about)

    def compose_body(self) -> ComposeResult:
        yield TextPane(self._text)
