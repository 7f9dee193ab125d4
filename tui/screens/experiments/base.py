"""What the experiments' screens share: keeping up with the store, the banner, and the actions."""

import asyncio
from collections.abc import Sequence
from typing import ClassVar

from textual import work
from textual.binding import BindingType

from rankwatch.api.experiments import AsyncExperiments, ExperimentStatus, StageState, list_experiments
from rankwatch.api.workflows import RESUMABLE, WorkflowState
from rankwatch.errors import RankwatchError
from rankwatch.text import plural
from rankwatch.tui import keys
from rankwatch.tui.dialogs.confirm import Confirm
from rankwatch.tui.screens.experiments.pick import PickScreen
from rankwatch.tui.screens.experiments.rows import short_id
from rankwatch.tui.screens.workflow import WorkflowScreen
from rankwatch.tui.widgets.bars import Banner

_READ_EVERY_S = 0.5


class ExperimentsBase(WorkflowScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        keys.action("p", "pick", "pick", tooltip="pick the snapshot that the later stages get"),
        keys.action("k", "stop", "stop", tooltip="kill the stage that runs, and start no more"),
        keys.action("c", "resume", "continue", tooltip="go on at the first unfinished stage"),
        keys.action("x", "forget", "forget", tooltip="take it off the list"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.banner = Banner()

    def read(self) -> list[ExperimentStatus]:
        """Called in a thread."""
        return list_experiments()

    def show(self, statuses: list[ExperimentStatus]) -> None:
        raise NotImplementedError

    def chosen(self) -> Sequence[ExperimentStatus]:
        """What the actions act on."""
        raise NotImplementedError

    def on_mount(self) -> None:
        self.keep_up(self._look, _READ_EVERY_S)

    async def _look(self) -> None:
        try:
            if self.attached:
                await self.attached.attach()
            self.show(await asyncio.to_thread(self.read))
            self.show_banner()
        except (RankwatchError, OSError) as error:
            self.banner.show("bad", str(error))

    def show_banner(self) -> None:
        """About the one that most needs attention."""
        chosen = self.chosen()
        status = min(
            (status for status in chosen if status.reason),
            key=lambda status: status.state != WorkflowState.PICKING,
            default=None,
        )
        if status is None:
            self.banner.clear()
        else:
            sentence = (f"{short_id(status)}: " if len(chosen) > 1 else "") + status.reason.replace("\n", " ")
            hints = [("p", "pick"), ("c", "continue")]
            self.banner.show(
                "bad" if status.state == WorkflowState.FAILED else "info" if status.finished else "warn",
                sentence,
                hints,
            )
        self.refresh_bindings()

    def _targets(self, action: str) -> list[ExperimentStatus]:
        applies = {
            "pick": lambda status: status.state == WorkflowState.PICKING,
            "stop": lambda status: not status.finished,
            "resume": lambda status: status.state in RESUMABLE,
            "forget": lambda status: status.finished,
        }
        return list(filter(applies[action], self.chosen()))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("pick", "stop", "resume", "forget"):
            return bool(self._targets(action))
        return super().check_action(action, parameters)

    def _open(self, statuses: Sequence[ExperimentStatus]) -> AsyncExperiments:
        return AsyncExperiments([status.key for status in statuses], self.base_app.prompter)

    def action_pick(self) -> None:
        for status in self._targets("pick")[:1]:
            self.app.push_screen(PickScreen(status))

    @work(group="questions")
    async def action_stop(self) -> None:
        statuses = self._targets("stop")
        lines = [f"{status.label}: {_what_ends(status)}" for status in statuses]
        body = "\n".join([*lines, "", "No later stage starts. Logs and snapshots stay, and you can continue later."])
        if await self.app.push_screen_wait(Confirm(f"Stop {_name(statuses)}?", body, yes="stop")):
            with self.base_app.failure_noticed():
                self.stop(self._open(statuses), _name(statuses))

    def action_resume(self) -> None:
        async def resume() -> str:
            experiments = self._open(statuses)
            await asyncio.to_thread(experiments.resume)
            await experiments.leave(log_in=True)
            return f"Resumed {_name(statuses)}."

        statuses = self._targets("resume")
        self.base_app.carry_out(f"resuming {_name(statuses)}", resume())

    @work(group="questions")
    async def action_forget(self) -> None:
        def forget() -> str:
            self._open(statuses).forget()
            return f"Forgot {_name(statuses)}."

        statuses = self._targets("forget")
        lines = [
            "These leave the list:",
            *(status.label for status in statuses),
            "",
            "Their files and their runs stay.",
        ]
        if await self.app.push_screen_wait(Confirm(f"Forget {_name(statuses)}?", "\n".join(lines), yes="forget")):
            self.base_app.carry_out(f"forgetting {_name(statuses)}", asyncio.to_thread(forget))


def _name(statuses: Sequence[ExperimentStatus]) -> str:
    return short_id(statuses[0]) if len(statuses) == 1 else plural(len(statuses), "experiment")


def _what_ends(status: ExperimentStatus) -> str:
    stage = status.current
    return f"the stage {stage.name} is killed" if stage and stage.state == StageState.RUNNING else "no stage is running"
