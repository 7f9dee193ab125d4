"""The snapshots under their plot, and what can be done with one."""

import math
import time
from collections.abc import Awaitable, Callable
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch.api.curves import Curves
from rankwatch.api.snapshots import Snapshot, SnapshotReport, SnapshotSource, SnapshotState, better_of, is_test
from rankwatch.errors import RankwatchError
from rankwatch.text import plural
from rankwatch.tui.base_app import app_of
from rankwatch.tui.dialogs.prompt import Prompt
from rankwatch.tui.keys import action
from rankwatch.tui.screens.snapshots import rows
from rankwatch.tui.screens.snapshots.fetching import Fetcher
from rankwatch.tui.screens.snapshots.pruning import ask_prune
from rankwatch.tui.screens.snapshots.rows import Row
from rankwatch.tui.screens.snapshots.series import SeriesChoice
from rankwatch.tui.widgets.bars import Banner
from rankwatch.tui.widgets.plot import Plot
from rankwatch.tui.widgets.tab_body import TabBody
from rankwatch.tui.widgets.table import Table
from rankwatch.tui.widgets.text_pane import TextPane

_SOON_S, _ANYWAY_S = 1, 5  # between looks, when the logs have grown and when they have not
_REST_FOR_WORK = 5  # A look that is slow, as of thousands of snapshots, comes less often.
_NONE_YET = (
    "No snapshot yet. One is listed when the job is seen to save it, or its log names it. "
    "If they lie in a folder that nothing names, press d to give it."
)


class SnapshotsPanel(TabBody):
    """Call `keep_up` often while it is visible: it looks at the snapshots only then."""

    DEFAULT_CSS = """
    SnapshotsPanel Table { height: 1fr; }
    SnapshotsPanel #detail { height: auto; max-height: 2; padding: 0 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        action("p", "pick", "pick", tooltip="pick this snapshot, or take the pick back"),
        action("f", "fetch", "fetch", tooltip="fetch this snapshot to this machine"),
        Binding("f", "stop_fetching", "stop fetching"),
        Binding("c", "copy", "copy", show=False, tooltip="copy this snapshot's path"),
        Binding("b", "rank_by", "rank by", tooltip="rank by another series"),
        action("d", "folder", "folder", tooltip="look for snapshots in a folder"),
        action("x", "prune", "prune", tooltip="delete all but the best snapshots and the newest"),
    ]

    def __init__(
        self,
        source: SnapshotSource,
        curves: Callable[[list[str]], Awaitable[Curves]],
        by: str | None = None,
    ) -> None:
        super().__init__()
        self.source, self._read_curves, self._by = source, curves, by
        self._curves = Curves()
        self.report: SnapshotReport | None = None
        self._revision: object = None
        self._is_looking, self._looked_at, self._took = False, -math.inf, 0.0
        self._remarks, self._fetcher, self._detail = Banner(), Fetcher(source), TextPane("", id="detail")
        self._detail.can_focus = False
        self.plot = Plot("", title="test loss")
        self.table: Table[Row] = Table(
            [],
            key=lambda row: row.key,
            empty="Looking for snapshots.",
            search=lambda row: f"{row.snapshot.path} {row.snapshot.host or ''} {row.snapshot.state}",
            title="snapshots",
        )
        self.main = self.table

    def compose(self) -> ComposeResult:
        yield from (self._remarks, self.plot, self.table, self._detail, self._fetcher)

    @property
    def current(self) -> Snapshot | None:
        return row.snapshot if (row := self.table.current) else None

    def keep_up(self, revision: object) -> None:
        """`revision` changes when the logs have grown. What was missing is looked for again either way."""
        rest = max(_SOON_S if revision != self._revision else _ANYWAY_S, _REST_FOR_WORK * min(self._took, _ANYWAY_S))
        if self.is_mounted and self.is_running and not self._is_looking and time.monotonic() - self._looked_at >= rest:
            self._revision, self._is_looking = revision, True
            self._look()

    def look_again(self) -> None:
        self._looked_at = -math.inf
        self.keep_up(self._revision)

    @work
    async def _look(self) -> None:
        began = self._looked_at = time.monotonic()
        try:
            await self._look_by(self._by)
        except (RankwatchError, OSError) as error:
            self._remarks.show("bad", str(error))
        finally:
            self._is_looking, self._took = False, time.monotonic() - began

    async def _look_by(self, by: str | None) -> None:
        report = await self.source.look(by)
        self._curves = await self._read_curves([report.by, "loss"])
        self._draw(report)

    def _draw(self, report: SnapshotReport) -> None:
        self.report, had_best = report, any(row.is_best for row in self.table.rows)
        shown, chart = rows.rows_and_chart(report.snapshots, report.by, self._curves, report.picked)
        self.plot.empty = "No test result yet."
        self.plot.show(chart)
        self.plot.set_title(chart.lines[0].name)
        self.table.empty = _NONE_YET
        order = "highest" if better_of(report.by) == "max" else "lowest"
        self.table.set_title(f"{plural(len(shown), 'snapshot')}, {order} {report.by} first" if shown else "snapshots")
        self.table.show(shown, rows.columns(report.by, shown))
        if not had_best and not self.table.needle and (best := next((row for row in shown if row.is_best), None)):
            self.table.move_to(best.key)
        if self.source.findings:
            self._remarks.show("warn", " ".join(self.source.findings))
        else:
            self._remarks.clear()
        self._detail.show(rows.detail(self.table.current))
        self.refresh_bindings()

    def on_table_highlighted(self, event: Table.Highlighted) -> None:
        event.stop()
        self._detail.show(rows.detail(self.table.current))
        if not self.plot.has_focus:
            self.plot.cursor = event.item.x

    def on_table_selected(self, event: Table.Selected) -> None:
        event.stop()

    def on_plot_cursor_moved(self, event: Plot.CursorMoved) -> None:
        event.stop()
        if placed := [row for row in self.table.rows if row.x is not None]:
            self.table.move_to(min(placed, key=lambda row: abs((row.x or 0) - event.x)).key)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("fetch", "stop_fetching") and self._fetcher.display:
            return action == "stop_fetching"
        if action == "stop_fetching" or (action == "pick" and not self.source.is_run):
            return False
        return self.current is not None if action in ("pick", "fetch", "copy", "prune", "rank_by") else True

    def action_copy(self) -> None:
        if (snapshot := self.current) and snapshot.state == SnapshotState.MISSING:
            app_of(self).notice(f"Nothing was copied: {snapshot.path} is missing.", "bad")
        elif snapshot:
            self.app.copy_to_clipboard(snapshot.path)
            app_of(self).notice(f"Copied, if the terminal allows it: {snapshot.path}")

    def action_pick(self) -> None:
        if (row := self.table.current) and self.report:
            with app_of(self).failure_noticed():
                self.source.pick(None if row.is_picked else row.snapshot)
            self._draw(self.source.report())

    @work(group="snapshot actions")
    async def action_rank_by(self) -> None:
        names = sorted(self._curves.names, key=lambda name: not is_test(name))
        if name := await self.app.push_screen_wait(SeriesChoice(names, self.report.by if self.report else None)):
            with app_of(self).failure_noticed():
                await self._look_by(name)
                self._by = name
                self.table.move(-len(self.table.rows))

    @work(group="snapshot actions")
    async def action_folder(self) -> None:
        kept = " The run remembers it, and its restarts look there too." if self.source.is_run else ""
        question = f"Where on its hosts does the job save?{kept}"
        folder = await self.app.push_screen_wait(Prompt("Snapshot folder", question, self.source.folder or ""))
        if folder is not None:
            with app_of(self).failure_noticed():
                self.source.set_folder(folder.strip())
                await self._look_by(self._by)

    def action_fetch(self) -> None:
        if snapshot := self.current:
            self._fetcher.ask(snapshot)

    def action_stop_fetching(self) -> None:
        self._fetcher.stop()

    @work(group="snapshot actions")
    async def action_prune(self) -> None:
        await ask_prune(app_of(self), self.source, self._by)
        self.look_again()
