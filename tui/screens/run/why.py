"""Why a run has stalled or failed: suspects, evidence and stacks."""

from collections.abc import Awaitable, Callable
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch.api.results import RunStatus
from rankwatch.api.run import Why
from rankwatch.api.why import passages
from rankwatch.errors import RankwatchError
from rankwatch.tui import keys
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.screens.run.words import state_of
from rankwatch.tui.widgets.text_pane import TextPane


def explanation(status: RunStatus) -> Text:
    diagnosis = status.diagnosis
    told = passages(diagnosis) if diagnosis else []
    lines = [] if status.suspects or not status.reason else [Text(status.reason), Text()]
    if not status.reason and not status.suspects:
        verdict = "No stall or failure is seen" if status.warnings else "Nothing is seen to be wrong"
        lines += [
            Text(f"{verdict}: {status.name} {'has' if status.finished else 'is'} {status.state}."),
            Text(),
        ]
    if status.warnings:
        told.append(("Warnings", status.warnings))
    for index, (heading, body) in enumerate(told):
        is_verdict = index == 0 and bool(diagnosis and (diagnosis.suspects or diagnosis.failure))
        lines.append(Text.assemble((heading, "bold bad" if is_verdict else "bold accent")))
        lines += [Text(f"  {line}") for line in body] + [Text()]
    return Text("\n").join(lines[:-1])


class WhyScreen(BaseScreen[str | None]):
    """Gives the name of the run screen's action that the user wants next, if any."""

    HELP = "A suspect is a rank that the others wait for. Stacks show the innermost call first."
    AUTO_FOCUS = "TextPane"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("w", "look", "look again"),
        keys.action("r", "then('restart')", "restart"),
        keys.action("k", "then('kill')", "kill"),
    ]

    def __init__(self, status: Callable[[], RunStatus], investigate: Callable[[RunStatus], Awaitable[Why]]):
        super().__init__()
        self._status, self._investigate = status, investigate
        self._pane = TextPane(title="why")

    def compose_body(self) -> ComposeResult:
        yield self._pane

    def on_mount(self) -> None:
        self.action_look()

    def action_look(self) -> None:
        async def look() -> None:
            status = self._status()
            self.title_bar.show(Text(status.name, "bold"), state_of(status), Text(f"attempt {status.attempt}", "muted"))
            self._pane.show(Text("Asking the hosts where the ranks are.", "muted"))
            try:
                self._pane.show(explanation(await self._investigate(status)))
            except RankwatchError as error:
                self._pane.show(Text(str(error), "bad"))

        self.run_worker(look(), exclusive=True)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if parameters == ("kill",):
            return self._status().can_be_killed
        return super().check_action(action, parameters)

    def action_then(self, name: str) -> None:
        self.dismiss(name)
