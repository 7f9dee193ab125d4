"""What the three screens share: following a sweep, steering it, and leaving it."""

import asyncio
from collections.abc import Callable
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch.errors import RankwatchError
from rankwatch.text import duration
from rankwatch.tui.base_app import app_of
from rankwatch.tui.dialogs.confirm import Confirm
from rankwatch.tui.keys import action
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.theme import state_mark
from rankwatch.tui.widgets.bars import Banner, ProgressLine
from rankwatch.tui.widgets.drawn import Words
from rankwatch.tui.widgets.text_pane import TextPane
from rankwatch.workflows.sweeps import wording
from rankwatch.workflows.sweeps.status import UNDER_WAY, PointStatus, SweepStatus
from rankwatch.workflows.sweeps.store import Sweep
from rankwatch.workflows.sweeps.supervising import SweepHandle, resume

_ACTIONS = ("open", "skip", "again", "stop", "resume")
_LOOKS_LIKE = {"paused": "stalled", "stopped": "killed"}


def sweep_mark(state: str) -> Words:
    return state_mark(_LOOKS_LIKE.get(state, state), wording.state_word(state))


class SweepScreen(BaseScreen[None]):
    """Given a sweep it follows that, and controls it when nobody else does. Given a status it only draws."""

    DEFAULT_CSS = "SweepScreen #findings { height: auto; max-height: 20%; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open run", priority=True, tooltip="open the run behind this"),
        action("x", "skip", "skip", tooltip="skip this point"),
        action("r", "again", "run again"),
        action("k", "stop", "stop", tooltip="end the run, and start no more"),
        action("c", "resume", "continue", tooltip="go on after a stop"),
    ]

    def __init__(self, subject: Sweep | SweepStatus) -> None:
        super().__init__()
        self.sweep = subject if isinstance(subject, Sweep) else None
        self.status = subject if isinstance(subject, SweepStatus) else None
        self._handle: SweepHandle | None = None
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
            self._handle = SweepHandle(self.sweep, not self.base_app.read_only, self.base_app.prompter)
            self._follow(self._handle)

    @work
    async def _follow(self, handle: SweepHandle) -> None:
        try:
            while handle.sweep.exists():
                if (status := await handle.next_status()) != self.status:
                    self.show(status)
            self._banner.show("warn", "This sweep has been removed.")
        except (RankwatchError, OSError) as error:
            self._banner.show("bad", f"This screen is out of date. {error}")

    def on_unmount(self) -> None:
        async def leave(handle: SweepHandle) -> str:
            notes = await handle.close()
            return "\n".join(notes or [wording.goes_on(handle.sweep)] * handle.sweep.has_work())

        if self._handle and not self.base_app.read_only:
            self.base_app.carry_out("leaving a sweep", leave(self._handle))

    def show(self, status: SweepStatus) -> None:
        self.status = status
        self.title_bar.show(
            f"{status.kind} {status.name}", sweep_mark(status.state), *self.facts(status), right=status.id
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
        elif status.state == "paused":
            self._banner.show("warn", f"It is unsupervised. {wording.how_to_go_on(status.kind, status.id)}")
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
            "resume": status.state == "stopped",
        }[action]

    def action_open(self) -> None:
        if self.point and self.point.run:
            try:
                app_of(self).open_run(app_of(self).client.run(self.point.run))
            except RankwatchError:
                self.base_app.notice(f"Run {self.point.run} has been removed.", "warn")

    def action_skip(self) -> None:
        if point := self.point:
            ends = f"Its run, {point.run}, is ended. " * (point.state == "running")
            question = Confirm(f"Skip {point.label}?", f"{ends}It stays a gap until you run it again.", "skip it")
            self._ask(question, lambda sweep: sweep.skip(point.label))

    def action_again(self) -> None:
        if point := self.point:
            question = Confirm(f"Run {point.label} again?", "The new result replaces this one.", "run it", danger=False)
            self._ask(question, lambda sweep: sweep.run_again([point.label]))

    def action_stop(self) -> None:
        if status := self.status:
            ends = "".join(f"Run {p.run} ({p.label}) is ended. " for p in status.points if p.state == "running")
            body = f"{ends}The results so far stay, and you can continue later."
            self._ask(Confirm(f"Stop {status.name}?", body, "stop it"), lambda sweep: sweep.mark("stopped"))

    def action_resume(self) -> None:
        self._change(resume)

    def _ask(self, question: Confirm, change: Callable[[Sweep], None]) -> None:
        self.app.push_screen(question, lambda agreed: self._change(change) if agreed else None)

    def _change(self, change: Callable[[Sweep], None]) -> None:
        async def store(sweep: Sweep) -> str:
            await asyncio.to_thread(change, sweep)
            return ""

        if self.sweep:
            self.base_app.carry_out("changing a sweep", store(self.sweep))
