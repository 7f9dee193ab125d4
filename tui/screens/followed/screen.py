"""Logs that something else writes, live."""

from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.widget import Widget

from rankwatch.api.curves import Across, Curves
from rankwatch.api.followed import FileView, FollowedLogs, FollowedState, FollowedView, passages
from rankwatch.errors import RankwatchError
from rankwatch.structs import replace
from rankwatch.text import duration, number, plural, step_word, time_left
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.screens.followed.overview import FollowedOverview
from rankwatch.tui.screens.run.plots import PlotsPanel
from rankwatch.tui.screens.snapshots.panel import SnapshotsPanel
from rankwatch.tui.theme import Severity, state_mark
from rankwatch.tui.widgets.bars import Banner, ProgressLine, TabBar
from rankwatch.tui.widgets.log_view import LogView
from rankwatch.tui.widgets.table import Table
from rankwatch.tui.widgets.text_pane import TextPane

_SEVERITIES: dict[FollowedState, Severity] = {
    FollowedState.FAILED: "bad",
    FollowedState.TIMED_OUT: "bad",
    FollowedState.SUCCEEDED: "good",
    FollowedState.STALLED: "warn",
    FollowedState.UNKNOWN: "warn",
}
_ALARMING = (FollowedState.STALLED, FollowedState.FAILED, FollowedState.TIMED_OUT)
_MOST_OVERLAID = 8
_NO_FAILURE = "No failure is recognised at the end of the log. For a job that hangs, try `rankwatch why --match`."


class FollowedScreen(BaseScreen[None]):
    HELP = "Something else runs this job: leaving does nothing to it. Each file has its own figures and plots."
    DEFAULT_CSS = """
    FollowedScreen #tabs { height: 1fr; }
    FollowedScreen #backlog, FollowedScreen #progress { display: none; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q", "back", "leave"),
        Binding("w", "why", "why", tooltip="why it stalled or failed"),
        Binding("right_square_bracket", "file(1)", "next file"),
        Binding("left_square_bracket", "file(-1)", "previous file", show=False),
    ]

    def __init__(self, logs: FollowedLogs, folder: str | None = None, by: str | None = None) -> None:
        """`folder` and `by` are for the snapshots."""
        super().__init__()
        self._logs, self._view = logs, logs.view()
        self._overview, self._log = FollowedOverview(logs), LogView(title="log", empty="There is no text to show.")
        self._plots = PlotsPanel(self._view.name, self._curves, choose=logs.choose_series)
        self._snapshots = SnapshotsPanel(logs.snapshots(folder), self._curves_of_snapshots, by)
        self._why = TextPane(title="why")
        self._tabs: dict[str, Widget] = {"Overview": self._overview, "Logs": self._log, "Plots": self._plots}
        self._tabs |= {"Snapshots": self._snapshots, "Why": self._why}
        self._tab: Widget = self._overview
        self._banner, self._bar, self._backlog = Banner(), TabBar(list(self._tabs)), ProgressLine(id="backlog")
        self._progress = ProgressLine(id="progress")
        self._explained: object = None
        self._plotted: object = None

    def compose_body(self) -> ComposeResult:
        yield from (self._progress, self._banner, self._bar, Vertical(self._overview, id="tabs"), self._backlog)

    def on_mount(self) -> None:
        self._overview.focus()
        self._show(self._logs.view())
        self._follow()

    @work
    async def _follow(self) -> None:
        while True:
            self._show(await self._logs.next_view())

    def _show(self, view: FollowedView) -> None:
        earlier, self._view = self._view, view
        if len(earlier.files) != len(view.files):
            self.refresh_bindings()
        fell_quiet = view.state == FollowedState.QUIET and view.has_moved and not view.finished
        if earlier.state == FollowedState.RUNNING and (view.state in _ALARMING or fell_quiet) and earlier.read is None:
            self.app.bell()
        self._overview.list_files(view)
        self.title_bar.show(*_title(view, file := self._overview.table.current))
        self._progress.display = bool(file and file.progress is not None)
        if file:
            self._progress.show(
                f"{number(file.step)} / {number(file.total_steps)}", file.progress, time_left(file.eta_s)
            )
        if sentence := " ".join([*view.warnings, view.reason] if view.state == FollowedState.UNKNOWN else _said(view)):
            severity = _SEVERITIES.get(view.state, "warn" if view.warnings or view.diagnosis or fell_quiet else "info")
            has_why = view.diagnosis or view.state == FollowedState.STALLED
            self._banner.show(severity, sentence, [("w", "why")] if has_why else [])
        else:
            self._banner.clear()
        self._backlog.display = view.read is not None and bool(view.files)
        self._backlog.show("reading", view.read, "the plots fill in meanwhile")
        self._show_tab(view)

    def _show_tab(self, view: FollowedView) -> None:
        file = self._overview.table.current
        if self._tab is self._overview:
            self._overview.show(view)
        elif self._tab is self._log and file:
            self._log.set_title(f"log: {file.label}")
            self._log.show(self._logs.text(file))
        elif self._tab is self._plots and self._plotted != (revision := (view.revision, file and file.location)):
            self._plotted = revision
            self.run_worker(self._plots.look(), group="plots")
        elif self._tab is self._snapshots:
            self._snapshots.keep_up(view.revision)
        elif self._tab is self._why and self._explained != (explained := (view.state, view.diagnosis)):
            self._explained = explained
            self._explain(view)

    async def _curves(self, names: list[str], x: Across) -> dict[str, Curves]:
        """Of the chosen file, and as many others as can be told apart."""
        valued = [file for file in self._view.files if file.has_series]
        kept = sorted(valued, key=lambda file: file != self._overview.table.current)[:_MOST_OVERLAID]
        return {file.label: self._logs.curves([file], names, x) for file in valued if file in kept}

    async def _curves_of_snapshots(self, names: list[str]) -> Curves:
        valued = [file for file in self._view.files if file.has_series]
        return self._logs.curves([file for file in valued if file.names_snapshots] or valued[:1], names)

    @work(exclusive=True, group="why")
    async def _explain(self, view: FollowedView) -> None:
        told = passages(replace(view.diagnosis, suspects=())) if view.diagnosis else []
        if (job := view.slurm) and job.is_running:
            self._why.show(Text("Asking the job's nodes where the ranks are.", "muted"))
            try:
                told += passages(await self._logs.ask_nodes())
            except RankwatchError as error:
                told.append(("Its nodes cannot be asked", [str(error)]))
        lines = [Text(job.sentence()), Text()] if job else []
        for heading, body in told:
            lines += [Text.assemble((heading, "bold accent")), *(Text(f"  {line}") for line in body), Text()]
        self._why.show(Text("\n").join(lines or [Text(_NO_FAILURE, "muted")]))

    async def on_tab_bar_changed(self, event: TabBar.Changed) -> None:
        event.stop()
        with self.app.batch_update():
            if not (tab := self._tabs[event.name]).is_mounted:
                await self.query_one("#tabs").mount(tab)
            self._tab, self._explained = tab, None
            for widget in self._tabs.values():
                widget.display = widget is tab
            self._show_tab(self._view)
            tab.focus()

    def on_table_selected(self, event: Table.Selected) -> None:
        if event.table is self._overview.table:
            self._bar.select(self._bar.names.index("Logs"))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return len(self._view.files) > 1 if action == "file" else super().check_action(action, parameters)

    def action_file(self, by: int) -> None:
        self._overview.table.move(by)
        self._show(self._logs.view())

    def action_why(self) -> None:
        self._explained = None
        self._bar.select(self._bar.names.index("Why"))


def _said(view: FollowedView) -> list[str]:
    return list(filter(None, [view.reason, *view.warnings]))


def _title(view: FollowedView, file: FileView | None) -> list[Text]:
    is_quiet = view.state in (FollowedState.STALLED, FollowedState.QUIET) and not view.finished
    word = view.state.upper() if view.state in _ALARMING else view.state
    state = state_mark(view.state, f"{word} {duration(view.quiet_s)}" if is_quiet else word)
    state.stylize("bold")
    parts = [Text(view.name, "bold"), state]
    if file:
        unit = f" {file.speed_unit or 'a second'}"
        place = ("epoch ", file.epoch, ""), (f"{step_word(file.epoch)} ", file.step, "")
        for before, value, after in (*place, ("", file.speed, unit), ("loss ", file.loss, "")):
            if value is not None:
                figure = (number(value), "" if file.reachable else "muted")
                parts.append(Text.assemble((before, "muted"), figure, (after, "muted")))
    return [*parts, Text(plural(len(view.files), "file"), "muted")] if len(view.files) > 1 else parts
