"""What the screens that ask hosts have in common."""

import asyncio

from rankwatch.api.hosts import Connections
from rankwatch.job.job import DEFAULT_TRANSPORT
from rankwatch.tui.screens.base import BaseScreen


class SurveyingScreen(BaseScreen[None]):
    """It borrows the connections of the screen below, or else has its own for as long as it is open."""

    def __init__(self, transport: str = DEFAULT_TRANSPORT, connections: Connections | None = None) -> None:
        super().__init__()
        self._transport, self._borrowed = transport, connections
        self._own: Connections | None = None

    @property
    def connections(self) -> Connections:
        if self._borrowed:
            return self._borrowed
        self._own = self._own or Connections(self._transport, self.base_app.prompter)
        return self._own

    async def on_unmount(self) -> None:
        async def close_after(errands: list[asyncio.Task[None]], connections: Connections) -> str:
            await asyncio.wait(errands)
            await connections.close()
            return ""

        self.workers.cancel_node(self)
        if self._own and (errands := list(self.base_app.errands)):  # A kill may still need the connections.
            self.base_app.carry_out("closing the connections", close_after(errands, self._own))
        elif self._own:
            await self._own.close()
