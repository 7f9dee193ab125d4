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
from rankwatch.workflows.sweeps.control import SweepHandle, resume
from rankwatch.workflows.sweeps.store import Sweep
from rankwatch.workflows.sweeps.view import UNDER_WAY, PointView, SweepView

_ACTIONS = ("open", "skip", "again", "stop", "resume")
_LOOKS_LIKE = {"paused": "stalled", "stopped": "killed"}


def sweep_mark(state: str) -> Words:
    return state_mark(_LOOKS_LIKE.get(state, state), wording.state_word(state))


class SweepScreen(BaseScreen[None]):
    """Given a sweep it follows that, and controls it when nobody else does. Given a view it only draws."""

    DEFAULT_CSS = "SweepScreen #findings { height: auto; max-height: 20%; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open run", priority=True, tooltip="open the run behind this"),
        action("x", "skip", "skip", tooltip="skip this point"),
        action("r", "again", "run again"),
        action("k", "stop", "stop", tooltip="end the run, and start no more"),
        action("c", "resume", "continue", tooltip="go on after a stop"),
    ]

    def __init__(self, subject: Sweep | SweepView) -> None:
        super().__init__()
        self.sweep = subject if isinstance(subject, Sweep) else None
        self.view = subject if isinstance(subject, SweepView) else None
        self._handle: SweepHandle | None = None
        self._banner, self._progress = Banner(), ProgressLine()
        self._findings = TextPane(id="findings")
        self._live_actions: object = None

    def compose_results(self) -> ComposeResult:
        raise NotImplementedError

    def show_results(self, view: SweepView) -> None:
        raise NotImplementedError

    def facts(self, view: SweepView) -> list[str]:
        """For the title bar."""
        raise NotImplementedError

    @property
    def point(self) -> PointView | None:
        """What the keys act on."""
        return self.view.points[0] if self.view else None

    def compose_body(self) -> ComposeResult:
        yield self._banner
        yield from self.compose_results()
        yield from (self._findings, self._progress)

    def on_mount(self) -> None:
        self._progress.display = self._findings.display = False
        if self.view:
            self.show(self.view)
        elif self.sweep:
            self._handle = SweepHandle(self.sweep, not self.base_app.read_only, self.base_app.prompter)
            self._follow(self._handle)

    @work
    async def _follow(self, handle: SweepHandle) -> None:
        try:
            while handle.sweep.exists():
                if (view := await handle.next_view()) != self.view:
                    self.show(view)
            self._banner.show("warn", "This sweep has been removed.")
        except (RankwatchError, OSError) as error:
            self._banner.show("bad", f"This screen is out of date. {error}")

    def on_unmount(self) -> None:
        async def leave(handle: SweepHandle) -> str:
            notes = await handle.close()
            return "\n".join(notes or [wording.goes_on(handle.sweep)] * handle.sweep.has_work())

        if self._handle and not self.base_app.read_only:
            self.base_app.carry_out("leaving a sweep", leave(self._handle))

    def show(self, view: SweepView) -> None:
        self.view = view
        self.title_bar.show(f"{view.kind} {view.name}", sweep_mark(view.state), *self.facts(view), right=view.id)
        self.show_results(view)
        self._show_banner(view)
        findings = wording.findings(view)
        self._findings.show("\n".join(findings))
        self._findings.display = bool(findings)
        self._findings.can_focus = len(findings) > 3
        self._progress.display = not view.finished and len(view.points) > 1
        over = sum(point.state not in UNDER_WAY for point in view.points)
        left = f"about {duration(view.left_s)} left" if view.left_s else ""
        self._progress.show(f"{over} of {len(view.points)}", view.done, left)
        self._update_keys()

    def _show_banner(self, view: SweepView) -> None:
        point = self.point
        if view.problem:
            self._banner.show("warn", view.problem)
        elif view.state == "paused":
            self._banner.show("warn", f"It is unsupervised. {wording.how_to_go_on(view.kind, view.id)}")
        elif point and point.cause:
            self._banner.show("bad", wording.point_line(view, point), [("enter", "open run"), ("r", "run again")])
        elif view.note:
            self._banner.show("info", view.note)
        else:
            self._banner.clear()

    def on_table_highlighted(self) -> None:
        if self.view:
            self._show_banner(self.view)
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
        view, point = self.view, self.point
        if action not in _ACTIONS:
            return super().check_action(action, parameters)
        if not (view and point and (self.sweep or action == "open")):
            return False
        return {
            "open": bool(point.run),
            "skip": point.state in UNDER_WAY and len(view.points) > 1,
            "again": point.state not in UNDER_WAY,
            "stop": not view.finished,
            "resume": view.state == "stopped",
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
        if view := self.view:
            ends = "".join(f"Run {p.run} ({p.label}) is ended. " for p in view.points if p.state == "running")
            body = f"{ends}The results so far stay, and you can continue later."
            self._ask(Confirm(f"Stop {view.name}?", body, "stop it"), lambda sweep: sweep.mark("stopped"))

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
