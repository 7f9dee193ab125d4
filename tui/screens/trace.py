"""The charts of `rankwatch trace`, which follow their folders as they grow."""

import asyncio
from collections.abc import Callable, Sequence

from textual import work
from textual.app import ComposeResult

from rankwatch.api.traces import Imbalance, Order
from rankwatch.errors import RankwatchError
from rankwatch.tui.base_app import BaseApp
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.screens.imbalance.panel import ImbalancePanel
from rankwatch.tui.screens.imbalance.reading import Reading
from rankwatch.tui.widgets.bars import Banner

Analyse = Callable[[], Sequence[Imbalance]]


class TraceScreen(BaseScreen[None]):
    HELP = "In synchronous training every rank waits for the slowest. These charts show which that is, and why."

    def __init__(self, analyse: Analyse, order: Order = "worst") -> None:
        super().__init__()
        self._reading = Reading(analyse)
        self._problem, self._panel = Banner(), ImbalancePanel(order=order)

    def compose_body(self) -> ComposeResult:
        yield from (self._problem, self._panel)

    def on_mount(self) -> None:
        self._panel.focus()
        self._look()
        self.set_interval(0.25, self._look)

    def _look(self) -> None:
        if self._reading.begin():
            self._read()

    @work
    async def _read(self) -> None:
        try:
            drawings = await asyncio.to_thread(self._reading.read)
        except (RankwatchError, OSError) as error:
            self._problem.show("bad", f"The charts are out of date. {error}")
            return
        self._problem.clear()
        self.title_bar.show("trace", *(drawing.run.layout.name for drawing in drawings.traces))
        self._panel.show(drawings)


class TraceApp(BaseApp[None]):
    def __init__(self, analyse: Analyse, order: Order, read_only: bool) -> None:
        super().__init__(read_only)
        self._first = TraceScreen(analyse, order)

    def on_mount(self) -> None:
        self.push_screen(self._first)
