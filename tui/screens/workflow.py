"""What the screens of sweeps and of experiments share: how states look, stopping, and leaving."""

from rich.text import Text

from rankwatch.api.workflows import AsyncWorkflow, state_word
from rankwatch.errors import RankwatchError
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.theme import state_mark

LOOKS_LIKE = {
    "waiting": "pending",
    "picking": "stalled",
    "paused": "stalled",
    "interrupted": "unreachable",
    "stopped": "killed",
}


def workflow_mark(state: str, word: str | None = None) -> Text:
    return state_mark(LOOKS_LIKE.get(state, state), word or state_word(state))


class WorkflowScreen(BaseScreen[None]):
    """`attached` is what this screen keeps a supervisor for, and answers logins for, while it is open."""

    attached: AsyncWorkflow | None = None

    def on_unmount(self) -> None:
        async def leave(workflow: AsyncWorkflow) -> str:
            return "\n".join(await workflow.leave())

        if self.attached and not self.base_app.read_only:
            self.base_app.carry_out(f"leaving {self.attached.title}", leave(self.attached))

    def stop(self, workflow: AsyncWorkflow, name: str) -> None:
        async def errand() -> str:
            if problems := await workflow.stop():
                raise RankwatchError("\n".join(["The stop is not confirmed:", *problems]))
            return f"Stopped {name}."

        self.base_app.carry_out(f"stopping {name}", errand())
