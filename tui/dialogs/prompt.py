"""Asking for one line."""

from textual.app import ComposeResult
from textual.widgets import Input

from rankwatch.tui.dialogs.base import Dialog
from rankwatch.tui.dialogs.inputs import LineInput
from rankwatch.tui.widgets.text_pane import TextPane


class Prompt(Dialog[str | None]):
    """`Prompt("Fetch", "Save to:", value="./best.params")` gives the text, or None. `secret` hides what is typed."""

    AUTO_FOCUS = "Input"
    DEFAULT_CSS = "Prompt LineInput { margin: 0 1; }"

    def __init__(self, title: str, question: str, value: str = "", secret: bool = False) -> None:
        super().__init__(title, [("enter ok", "submit"), ("esc cancel", "cancel")])
        self._question = question
        self._input = LineInput(value, secret=secret)

    def compose_body(self) -> ComposeResult:
        yield TextPane(self._question)
        yield self._input

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.action_submit()

    def action_submit(self) -> None:
        self.finish(self._input.value)
