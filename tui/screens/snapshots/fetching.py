"""Fetching a snapshot: the questions, and a line of progress."""

import asyncio

from textual import work

from rankwatch.api.snapshots import Fetch, Snapshot, SnapshotSource, base_name
from rankwatch.text import plural, size
from rankwatch.tui.base_app import app_of
from rankwatch.tui.dialogs.confirm import Confirm
from rankwatch.tui.dialogs.prompt import Prompt
from rankwatch.tui.widgets.bars import ProgressLine


class Fetcher(ProgressLine):
    """It is displayed only while it copies. Closing its screen stops the copy."""

    DEFAULT_CSS = "Fetcher { display: none; }"

    def __init__(self, source: SnapshotSource) -> None:
        super().__init__()
        self._source, self._folder = source, "."

    @work
    async def ask(self, snapshot: Snapshot) -> None:
        app, name = app_of(self), base_name(snapshot.path)
        prompt = Prompt("Fetch", f"Copy {name} ({size(snapshot.size)}) into this folder:", self._folder)
        if not (folder := await app.push_screen_wait(prompt)):
            return
        with app.failure_noticed():
            plan, self._folder = await self._source.plan_fetch(snapshot, folder), folder
            question = await asyncio.to_thread(plan.question)
            if not question or await app.push_screen_wait(Confirm("It is there already", question, "replace")):
                await self._copy(name, plan)

    async def _copy(self, name: str, plan: Fetch) -> None:
        def progress(done: int) -> None:
            self.show(f"fetching {name}", done / max(1, plan.size), f"{size(done)} of {size(plan.size)}")

        app = app_of(self)
        progress(0)
        self._set_busy(True)
        try:
            await self._source.fetch(plan, progress)
            app.notice(f"Fetched {plan.targets[0]}: {plural(len(plan.copies), 'file')}. The checksums match.", "good")
        except asyncio.CancelledError:
            app.report(f"The fetch of {name} was stopped, and left nothing behind.", "warn")
            raise
        finally:
            self._set_busy(False)

    def _set_busy(self, is_busy: bool) -> None:
        if self.is_attached:
            self.display = is_busy
            self.refresh_bindings()

    def stop(self) -> None:
        self.workers.cancel_node(self)
