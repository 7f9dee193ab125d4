"""The first tab of followed logs: the chosen file's speed and loss, the files, and its last lines."""

from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical

from rankwatch.api.followed import FileView, FollowedLogs, FollowedView
from rankwatch.text import duration, number, size
from rankwatch.tui.screens.run.plots import NO_SERIES, SpeedAndLoss
from rankwatch.tui.theme import state_mark
from rankwatch.tui.widgets.log_view import LogView
from rankwatch.tui.widgets.table import Column, Table
from rankwatch.tui.widgets.text_pane import TextPane

_TABLE_FRAME = 3  # two borders and the heading


def _figure(title: str, name: str, width: int, drop: int = 0) -> Column[FileView]:
    def cell(file: FileView) -> Text:
        return Text(number(getattr(file, name)), "" if file.reachable else "muted")

    return Column(title, cell, width, right=True, drop=drop, sort=lambda file: getattr(file, name))


def _name(file: FileView) -> Text:
    trouble = "unreachable" if not file.reachable else "failed" if file.failed else None
    return Text.assemble(state_mark(trouble), " ", file.label) if trouble else Text(file.label)


def _columns(files: Sequence[FileView]) -> list[Column[FileView]]:
    return [
        Column("file", _name, 20, flex=1, sort=lambda file: file.label),
        *([_figure("epoch", "epoch", 5, drop=1)] if any(file.epoch for file in files) else []),
        _figure("step", "step", 9),
        _figure("speed", "speed", 8),
        _figure("loss", "loss", 8),
        _figure("test loss", "test_loss", 9, drop=1),
        Column("silent", lambda file: duration(file.silent_s), 6, right=True, sort=lambda file: file.silent_s),
        Column("size", lambda file: size(file.size), 5, right=True, drop=2, sort=lambda file: file.size),
    ]


class FollowedOverview(Vertical):
    DEFAULT_CSS = """
    FollowedOverview SpeedAndLoss { height: 3fr; }
    FollowedOverview #advice { height: auto; display: none; padding: 0 1; }
    FollowedOverview Table { display: none; }
    FollowedOverview LogView { height: 2fr; }
    """

    def __init__(self, logs: FollowedLogs) -> None:
        super().__init__()
        self._logs = logs
        self._plotted: object = None
        self._has_led = False
        self._plots, self._advice = SpeedAndLoss(), TextPane(Text(NO_SERIES, "muted"), id="advice")
        self._advice.can_focus = False
        self.table = Table(_columns([]), key=lambda file: file.location, search=lambda file: file.label, title="files")
        self._log = LogView(title="log", empty="Nothing has been written yet.")

    def compose(self) -> ComposeResult:
        yield from (self._plots, self._advice, self.table, self._log)

    def focus(self, scroll_visible: bool = True) -> "FollowedOverview":
        (self.table if self.table.display else self._log).focus(scroll_visible)
        return self

    def list_files(self, view: FollowedView) -> None:
        self.table.show(view.files, _columns(view.files))
        if view.read is None and view.leading and not self._has_led:
            self._has_led = True
            self.table.move_to(view.leading.location)

    def show(self, view: FollowedView) -> None:
        if len(view.files) > 1 and not self.table.display:
            self.table.display = True
            if self.has_focus_within:
                self.focus()
        rows = min(len(view.files) + _TABLE_FRAME, max(_TABLE_FRAME + 2, round(self.size.height * 0.3)))
        if self.table.styles.height is None or self.table.styles.height.value != rows:
            self.table.styles.height = rows
        self._show_chosen()

    def _show_chosen(self) -> None:
        if not (file := self.table.current):
            return
        self._log.set_title(f"log: {file.label}")
        self._log.display = not file.is_binary
        self._log.show(self._logs.text(file))
        if self._plotted != (revision := (file.location, file.revision, file.is_read)):
            self._plotted = revision
            self._plots.show(self._logs.curves([file]))
            is_bare = bool(file.revision and file.is_read and not file.has_series)
            self._plots.display, self._advice.display = not is_bare, is_bare

    def on_table_highlighted(self, event: Table.Highlighted) -> None:
        event.stop()
        self._show_chosen()
