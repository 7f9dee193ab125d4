"""The run screen's Events tab: where the time went, and the run's journal, newest first."""

import asyncio
import shlex
import time

from rich.text import Text
from textual.app import ComposeResult

from rankwatch.api.results import Event, RunStatus
from rankwatch.api.run import AsyncRun
from rankwatch.text import duration
from rankwatch.tui.screens.run.timeline import TimelinePanel
from rankwatch.tui.theme import STATES, state_mark
from rankwatch.tui.widgets.tab_body import TabBody
from rankwatch.tui.widgets.table import Column, Table
from rankwatch.tui.widgets.text_pane import TextPane

_LOOKS = {"started": "running", "moving": "running", "resumed": "running", "kill": "killed", "host": "unreachable"}
_LOOKS |= {"slowdown": "stalled", "recovered": "running"}


def _kind(event: Event) -> Text:
    state = _LOOKS.get(event.kind, event.kind)
    return state_mark(state if state in STATES else "pending", event.kind)


class EventsTab(TabBody):
    DEFAULT_CSS = """
    EventsTab Table { height: 1fr; }
    EventsTab TextPane { height: 20%; min-height: 5; max-height: 10; }
    """

    def __init__(self, run: AsyncRun) -> None:
        super().__init__()
        self._run = run
        self._size_read = -1
        self._warnings: list[str] = []
        created = run.created
        columns: list[Column[Event]] = [
            Column(
                "when",
                lambda event: Text(time.strftime("%b %d %H:%M:%S", time.localtime(event.at)), "muted"),
                15,
                drop=2,
            ),
            Column("after", lambda event: duration(event.at - created), 6, right=True),
            Column("attempt", lambda event: str(event.attempt or "-"), 7, right=True, drop=1),
            Column("event", _kind, 11),
            Column("what", lambda event: event.text, 44, flex=1),
        ]
        self.main = self._table = Table(
            columns,
            key=lambda event: event,
            empty="Nothing has happened yet.",
            search=lambda event: f"{event.kind} {event.text}",
            stay_on_top=True,
            title="events",
        )
        self._timeline = TimelinePanel(title="time")
        self._details = TextPane(title="in full")

    def compose(self) -> ComposeResult:
        yield from (self._timeline, self._table, self._details)

    async def plot(self) -> None:
        self._timeline.show(await self._run.timeline())

    def show(self, status: RunStatus) -> None:
        async def read() -> None:
            self._table.show((await asyncio.to_thread(self._run.events))[::-1])

        if self._size_read != (size := self._run.events_revision()):
            self._size_read = size
            self.run_worker(read(), exclusive=True)
        self._warnings = status.warnings
        self._explain()

    def on_table_highlighted(self) -> None:
        self._explain()

    def _explain(self) -> None:
        job, event = self._run.job, self._table.current
        lines = [Text(f"{time.strftime('%b %d %H:%M:%S', time.localtime(event.at))}  {event.text}")] if event else []
        lines += [Text.assemble((f"▲ {warning}", "warn")) for warning in self._warnings]
        command = shlex.join([*filter(None, [job.workload]), *job.command])
        self._details.show(Text("\n").join([*lines, Text.assemble((f"Run {self._run.id}: {command}", "muted"))]))
