"""Panels of plots. They know a History and nothing of runs, so anything that has series can use them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, cast

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from rankwatch import files
from rankwatch.analysis.plots.data import Chart
from rankwatch.analysis.plots.export import to_csv, to_svg
from rankwatch.analysis.plots.layout import Window
from rankwatch.analysis.snapshots import choose_by
from rankwatch.errors import RankwatchError
from rankwatch.runs.reading.curves import Across, History
from rankwatch.tui.base_app import BaseApp
from rankwatch.tui.screens.dialogs.confirm import Confirm
from rankwatch.tui.screens.dialogs.prompt import Prompt
from rankwatch.tui.widgets.plot import Plot
from rankwatch.tui.widgets.table import Column, Table

NO_SERIES = (
    "No speed or loss is recognised in the log yet. To read your own, give a pattern such as "
    "--pattern 'cost (?P<loss>\\S+)'; docs/log-formats.md has more."
)
_MOST_NAMES = 500


class SpeedAndLoss(Horizontal):
    """The two plots of an overview. One that has nothing to show gives its room to the other."""

    DEFAULT_CSS = "SpeedAndLoss Plot { width: 1fr; }"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.speed, self.loss = Plot(title="speed"), Plot(title="loss")

    def compose(self) -> ComposeResult:
        yield from (self.speed, self.loss)

    def show(self, history: History, best: str | None = None) -> None:
        """`best` is the path of the best snapshot."""
        names, tested = history.names, choose_by(history.logs)
        second = [name for name in ("loss", tested) if name in names]
        if second == ["loss", "test_accuracy"]:
            second = ["loss"]  # They share no scale.
        second = second or [name for name in names if name != "speed"][:1]
        self.speed.display, self.loss.display = "speed" in names or not second, bool(second) or not names
        self.speed.show(history.chart(["speed"]))
        self.loss.show(history.chart(second, best=best))
        self.loss.set_title(second[0].replace("_", " ") if second else "loss")


class PlotsPanel(Horizontal):
    """Any series of one History, by `show`; or of several, overlaid, by `compare`. `name` starts an export's name."""

    DEFAULT_CSS = """
    PlotsPanel Table { width: 24; }
    PlotsPanel Plot { width: 1fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "series(-1)", "previous series", show=False),
        Binding("down", "series(1)", "next series", show=False),
        Binding("space", "overlay", "overlay", tooltip="keep this series in the plot, or stop"),
        Binding("t", "across", "time", tooltip="steps or time on x"),
        Binding("e", "export", "export", tooltip="export this plot as CSV or SVG"),
    ]

    def __init__(self, name: str = "plot", **options: Any) -> None:
        super().__init__(**options)
        self._stem = "".join(letter if letter.isalnum() else "-" for letter in name)
        self._histories: Mapping[str, History] = {}
        self._best: str | None = None
        self._x: Across = "step"
        self.plot = Plot(NO_SERIES, title="plot")
        columns: list[Column[str]] = [Column("↑↓ choose", lambda each: each, 8, flex=1)]
        self.series = Table(columns, key=lambda each: each, empty="None yet.", multi=True, title="series")
        self.series.can_focus = False

    def compose(self) -> ComposeResult:
        yield from (self.series, self.plot)

    def focus(self, scroll_visible: bool = True) -> "PlotsPanel":
        self.plot.focus(scroll_visible)
        return self

    def show(self, history: History, best: str | None = None) -> None:
        self._best = best
        self.compare({"": history})

    def compare(self, histories: Mapping[str, History]) -> None:
        """Each is named in the legend by its key."""
        self._histories, is_first = histories, not self.series.rows
        names = dict.fromkeys(name for history in histories.values() for name in history.names)
        self.series.show(list(names)[:_MOST_NAMES])
        if is_first:
            self.series.move_to("loss")
        self._draw()

    def _chosen(self) -> list[str]:
        return list(dict.fromkeys([*self.series.marked, *filter(None, [self.series.current])]))

    def _draw(self) -> None:
        names, histories = self._chosen(), list(self._histories.values())
        if not names:
            return
        self.plot.set_title(", ".join(names))
        if len(histories) == 1:
            self.plot.show(histories[0].chart(names, self._x, self._best))
            return
        lines = [
            history.line(name, self._x, label if len(names) == 1 else f"{label} {name}")
            for label, history in self._histories.items()
            for name in names
            if name in history.names
        ]
        having = [history for history in histories if names[0] in history.names]
        x_label = " or ".join(dict.fromkeys(history.x_label(self._x) for history in having))
        unit = " or ".join(dict.fromkeys(filter(None, (history.unit(names[0]) for history in having))))
        self.plot.show(Chart(lines, (), x_label, unit, from_zero=names == ["speed"]))

    def on_table_highlighted(self, event: Table.Highlighted) -> None:
        event.stop()
        self._draw()

    def on_table_selected(self, event: Table.Selected) -> None:
        event.stop()
        self.action_overlay()

    def action_series(self, by: int) -> None:
        self.series.move(by)

    def action_overlay(self) -> None:
        self.series.action_mark()
        self._draw()

    def action_across(self) -> None:
        if self._x == "step" and not any(history.has_times for history in self._histories.values()):
            self._app.notice("These points have no times.")
            return
        self._x = "time" if self._x == "step" else "step"
        self._draw()

    @property
    def _app(self) -> BaseApp[object]:
        return cast(BaseApp[object], self.app)

    def action_export(self) -> None:
        if names := self._chosen():
            value = f"{self._stem}-{''.join(letter if letter.isalnum() else '_' for letter in names[0])}.svg"
            question = "A name that ends in .svg gives the picture, and one in .csv its points."
            self.app.push_screen(Prompt("Export", question, value), self._export_to)

    def _export_to(self, name: str | None) -> None:
        if not name:
            return
        path, title = Path(os.path.abspath(os.path.expanduser(name))), ", ".join(self._chosen())
        app, chart, window = self._app, self.plot.chart, self.plot.window

        def write(agreed: bool | None = True) -> None:
            if agreed:
                app.run_worker(lambda: _export(app, path, chart, title, window), thread=True)

        if path.suffix.lower() not in (".svg", ".csv"):
            app.notice(f"Nothing was written: end the name in .svg or .csv, not {path.suffix or 'nothing'}.", "bad")
        elif os.path.exists(path):
            app.push_screen(Confirm("Replace the file?", f"{path} exists.", yes="replace"), write)
        else:
            write()


def _export(app: BaseApp[object], path: Path, chart: Chart, title: str, window: Window | None) -> None:
    try:
        files.write_atomically(path, to_csv(chart) if path.suffix.lower() == ".csv" else to_svg(chart, title, window))
        app.notice(f"Wrote {path}.", "good")
    except RankwatchError as error:
        app.notice(str(error), "bad")
    except OSError as error:
        app.notice(f"{path} cannot be written: {error.strerror}. Choose another place.", "bad")
