"""What the screens that ask hosts have in common."""

from rankwatch.runs.survey.access import Access, Kind
from rankwatch.tui.prompter import AppPrompter
from rankwatch.tui.screens.base import BaseScreen


class SurveyingScreen(BaseScreen[None]):
    """It borrows the connections of the screen below, or else has its own for as long as it is open."""

    def __init__(self, transport: Kind = "asyncssh", access: Access | None = None) -> None:
        super().__init__()
        self._transport, self._borrowed = transport, access
        self._own: Access | None = None

    @property
    def access(self) -> Access:
        if self._borrowed:
            return self._borrowed
        self._own = self._own or Access(self._transport, AppPrompter(self.app))
        return self._own

    async def on_unmount(self) -> None:
        self.workers.cancel_node(self)
        if self._own:
            await self._own.fleet.close()
