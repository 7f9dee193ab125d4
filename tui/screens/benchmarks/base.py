"""What the three screens share: following a sweep, steering it, and leaving it."""

import asyncio
from collections.abc import Callable
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch.api.sweeps import UNDER_WAY, AsyncSweep, PointState, PointStatus, SweepStatus, how_to_go_on, wording
from rankwatch.api.workflows import WorkflowState
from rankwatch.errors import RankwatchError
from rankwatch.text import duration
from rankwatch.tui.base_app import app_of
from rankwatch.tui.dialogs.confirm import Confirm
from rankwatch.tui.keys import action
from rankwatch.tui.screens.workflow import WorkflowScreen, workflow_mark
from rankwatch.tui.widgets.bars import Banner, ProgressLine
from rankwatch.tui.widgets.text_pane import TextPane

_ACTIONS = ("open", "skip", "again", "stop", "resume")


class SweepScreen(WorkflowScreen):
    """Given a sweep it follows that. Given a status it only draws."""

    DEFAULT_CSS = "SweepScreen #findings { height: auto; max-height: 20%; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open run", priority=True, tooltip="open the run behind this"),
        action("x", "skip", "skip", tooltip="skip this point"),
        action("r", "again", "run again"),
        action("k", "stop", "stop", tooltip="end the run, and start no more"),
        action("c", "resume", "continue", tooltip="go on after a stop"),
    ]

    def __init__(self, subject: AsyncSweep | SweepStatus) -> None:
        super().__init__()
        self.sweep = self.attached = subject if isinstance(subject, AsyncSweep) else None
        self.status = subject if isinstance(subject, SweepStatus) else None
        self._banner, self._progress = Banner(), ProgressLine()
        self._findings = TextPane(id="findings")
        self._live_actions: object = None

    def compose_results(self) -> ComposeResult:
        raise NotImplementedError

    def show_results(self, status: SweepStatus) -> None:
        raise NotImplementedError

    def facts(self, status: SweepStatus) -> list[str]:
        """For the title bar."""
        raise NotImplementedError

    @property
    def point(self) -> PointStatus | None:
        """What the keys act on."""
        return self.status.points[0] if self.status else None

    def compose_body(self) -> ComposeResult:
        yield self._banner
        yield from self.compose_results()
        yield from (self._findings, self._progress)

    def on_mount(self) -> None:
        self._progress.display = self._findings.display = False
        if self.status:
            self.show(self.status)
        elif self.sweep:
            self._follow(self.sweep)

    @work
    async def _follow(self, sweep: AsyncSweep) -> None:
        try:
            while True:
                if (status := await sweep.next_status()) != self.status:
                    self.show(status)
        except (RankwatchError, OSError) as error:
            self._banner.show("bad", f"This screen is out of date. {error}")

    def show(self, status: SweepStatus) -> None:
        self.status = status
        self.title_bar.show(
            f"{status.kind} {status.name}", workflow_mark(status.state), *self.facts(status), right=status.id
        )
        self.show_results(status)
        self._show_banner(status)
        findings = wording.findings(status)
        self._findings.show("\n".join(findings))
        self._findings.display = bool(findings)
        self._findings.can_focus = len(findings) > 3
        self._progress.display = not status.finished and len(status.points) > 1
        over = sum(point.state not in UNDER_WAY for point in status.points)
        left = f"about {duration(status.left_s)} left" if status.left_s else ""
        self._progress.show(f"{over} of {len(status.points)}", status.done, left)
        self._update_keys()

    def _show_banner(self, status: SweepStatus) -> None:
        point = self.point
        if status.problem:
            self._banner.show("warn", status.problem)
        elif status.state == WorkflowState.PAUSED:
            self._banner.show("warn", f"It is unsupervised. {how_to_go_on(status.kind, status.id)}")
        elif point and point.cause:
            self._banner.show("bad", wording.point_line(status, point), [("enter", "open run"), ("r", "run again")])
        elif status.note:
            self._banner.show("info", status.note)
        else:
            self._banner.clear()

    def on_table_highlighted(self) -> None:
        if self.status:
            self._show_banner(self.status)
            self._update_keys()

    def on_table_selected(self) -> None:
        if self.check_action("open", ()):
            self.action_open()

    def _update_keys(self) -> None:
        live = [self.check_action(name, ()) for name in _ACTIONS]
        if live != self._live_actions:
            self._live_actions = live
            self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        status, point = self.status, self.point
        if action not in _ACTIONS:
            return super().check_action(action, parameters)
        if not (status and point and (self.sweep or action == "open")):
            return False
        return {
            "open": bool(point.run),
            "skip": point.state in UNDER_WAY and len(status.points) > 1,
            "again": point.state not in UNDER_WAY,
            "stop": not status.finished,
            "resume": status.state == WorkflowState.STOPPED,
        }[action]

    def action_open(self) -> None:
        if self.point and self.point.run:
            try:
                app_of(self).open_run(app_of(self).client.run(self.point.run))
            except RankwatchError:
                self.base_app.notice(f"Run {self.point.run} has been removed.", "warn")

    def action_skip(self) -> None:
        if point := self.point:
            ends = f"Its run, {point.run}, is ended. " if point.state == PointState.RUNNING else ""
            question = Confirm(f"Skip {point.label}?", f"{ends}It stays a gap until you run it again.", "skip it")
            self._ask(question, lambda sweep: sweep.change(skip=[point.label]))

    def action_again(self) -> None:
        if point := self.point:
            question = Confirm(f"Run {point.label} again?", "The new result replaces this one.", "run it", danger=False)
            self._ask(question, lambda sweep: sweep.change(again=[point.label]))

    def action_stop(self) -> None:
        if (status := self.status) and (sweep := self.sweep):
            ends = "".join(
                f"Run {p.run} ({p.label}) is ended. " for p in status.points if p.state == PointState.RUNNING
            )
            body = f"{ends}The results so far stay, and you can continue later."
            question = Confirm(f"Stop {status.name}?", body, "stop it")
            self.app.push_screen(question, lambda agreed: self.stop(sweep, status.name) if agreed else None)

    def action_resume(self) -> None:
        self._change(AsyncSweep.resume)

    def _ask(self, question: Confirm, change: Callable[[AsyncSweep], None]) -> None:
        self.app.push_screen(question, lambda agreed: self._change(change) if agreed else None)

    def _change(self, change: Callable[[AsyncSweep], None]) -> None:
        async def store(sweep: AsyncSweep) -> str:
            await asyncio.to_thread(change, sweep)
            return ""

        if self.sweep:
            self.base_app.carry_out("changing a sweep", store(self.sweep))
