"""A dialog that says what is being done, while the user waits for it."""

import time
from collections.abc import Callable

from rich.text import Text
from textual.app import ComposeResult

from rankwatch.text import duration
from rankwatch.tui.dialogs.base import Dialog
from rankwatch.tui.widgets.text_pane import TextPane

_STEPS_SHOWN = 5


class Working(Dialog[None]):
    """Pass `tell` as a progress callback, and `close` it at the end. With `stop`, escape calls that."""

    DEFAULT_CSS = "Working TextPane { min-height: 5; }"

    def __init__(self, title: str, stop: Callable[[], object] | None = None) -> None:
        super().__init__(title, [("esc stop", "cancel")] if stop else [])
        self._stop, self._began = stop, time.monotonic()
        self._steps: list[str] = []
        self._pane = TextPane()
        self._is_over = False

    def compose_body(self) -> ComposeResult:
        yield self._pane

    def on_mount(self) -> None:
        self.set_interval(0.2, self._draw)
        self._draw()

    def tell(self, step: str) -> None:
        """A step that starts with the same word as the last one replaces it: it is a count going up."""
        if self._steps and self._steps[-1].split()[:1] == step.split()[:1]:
            self._steps.pop()
        self._steps = [*self._steps, step][-_STEPS_SHOWN:]

    def _draw(self) -> None:
        if self._is_over:
            self.close()
        *done, now = self._steps or ["starting"]
        last = Text.assemble(("◔ ", "accent"), now, (f"  {duration(time.monotonic() - self._began)}", "muted"))
        self._pane.show(Text("\n").join([*(Text.assemble((f"✓ {step}", "muted")) for step in done), last]))

    def close(self) -> None:
        """Now, or as soon as a question above it has gone."""
        self._is_over = True
        if self.is_attached and self.app.is_running:
            self.finish(None)

    def action_cancel(self) -> None:
        stop, self._stop = self._stop, None
        if stop:
            self.tell("stopping, and ending what has started")
            stop()
