"""Why a run has stalled or failed: suspects, evidence and stacks."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch.diagnosis.wording import passages
from rankwatch.errors import RankwatchError
from rankwatch.store.diagnosis import Diagnosis, StackGroup
from rankwatch.store.status import RunStatus
from rankwatch.supervisor.why import updated
from rankwatch.tui import keys
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.screens.run.actions import can_be_killed
from rankwatch.tui.screens.run.words import state_of
from rankwatch.tui.widgets.text_pane import TextPane


def _suspects_first(diagnosis: Diagnosis) -> Diagnosis:
    """On a screen, the stack that matters must not be below the fold."""
    suspected = {(each.role, each.rank) for each in diagnosis.suspects}

    def place(group: StackGroup) -> tuple[bool, bool]:
        members = {(role, rank) for role, rank in group.members}
        return not members & suspected, all(role != "worker" for role, _ in members)

    return replace(diagnosis, groups=tuple(sorted(diagnosis.groups, key=place)))


def explanation(view: RunStatus, diagnosis: Diagnosis | None) -> Text:
    view = updated(view, diagnosis)
    told = passages(_suspects_first(diagnosis)) if diagnosis else []
    lines = [] if view.suspects or not view.reason else [Text(view.reason), Text()]
    if not view.reason and not view.suspects:
        verdict = "No stall or failure is seen" if view.warnings else "Nothing is seen to be wrong"
        lines += [
            Text(f"{verdict}: {view.name} {'has ' * view.finished or 'is '}{view.state}."),
            Text(),
        ]
    for index, (heading, body) in enumerate(told + [("Warnings", view.warnings)] * bool(view.warnings)):
        is_verdict = index == 0 and bool(diagnosis and (diagnosis.suspects or diagnosis.failure))
        lines.append(Text.assemble((heading, "bold bad" if is_verdict else "bold accent")))
        lines += [Text(f"  {line}") for line in body] + [Text()]
    return Text("\n").join(lines[:-1])


class WhyScreen(BaseScreen[str | None]):
    """Gives the name of the run screen's action that the user wants next, if any."""

    HELP = "A suspect is the odd one out, never a rank that waits for it. Stacks show the innermost call first."
    AUTO_FOCUS = "TextPane"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("w", "look", "look again"),
        keys.action("r", "then('restart')", "restart"),
        keys.action("k", "then('kill')", "kill"),
    ]

    def __init__(self, view: Callable[[], RunStatus], investigate: Callable[[RunStatus], Awaitable[Diagnosis | None]]):
        super().__init__()
        self._view, self._investigate = view, investigate
        self._pane = TextPane(title="why")

    def compose_body(self) -> ComposeResult:
        yield self._pane

    def on_mount(self) -> None:
        self.action_look()

    def action_look(self) -> None:
        async def look() -> None:
            view = self._view()
            self.title_bar.show(Text(view.name, "bold"), state_of(view), Text(f"attempt {view.attempt}", "muted"))
            self._pane.show(Text("Asking the hosts where the ranks are.", "muted"))
            try:
                self._pane.show(explanation(view, await self._investigate(view)))
            except RankwatchError as error:
                self._pane.show(Text(str(error), "bad"))

        self.run_worker(look(), exclusive=True)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if parameters == ("kill",):
            return can_be_killed(self._view())
        return super().check_action(action, parameters)

    def action_then(self, name: str) -> None:
        self.dismiss(name)
