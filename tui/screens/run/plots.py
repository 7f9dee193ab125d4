"""Panels of plots. They know a History and nothing of runs, so anything that has series can use them."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from rankwatch.metrics.curves import Across, History
from rankwatch.metrics.plots.data import Chart
from rankwatch.snapshots.ranking import choose_by
from rankwatch.tui import keys
from rankwatch.tui.base_app import app_of
from rankwatch.tui.screens.dialogs.export import ask_export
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

    def show(self, history: History, best: str | None = None, only: Plot | None = None) -> None:
        """`best` is the path of the best snapshot. With `only`, the other plot stays as it is."""
        names, tested = history.names, choose_by(history.logs)
        second = [name for name in ("loss", tested) if name in names]
        if second == ["loss", "test_accuracy"]:
            second = ["loss"]  # They share no scale.
        second = second or [name for name in names if name != "speed"][:1]
        self.speed.display, self.loss.display = "speed" in names or not second, bool(second) or not names
        if only is not self.loss:
            self.speed.show(history.chart(["speed"]))
        if only is not self.speed:
            self.loss.show(history.chart(second, best=best))
            self.loss.set_title(second[0].replace("_", " ") if second else "loss")


class PlotsPanel(Horizontal):
    """Any series of one History, by `show`; or of several, overlaid, by `compare`.

    `name` starts an export's name. `read_whole` gives the same histories unthinned, for an export, in a thread.
    """

    DEFAULT_CSS = """
    PlotsPanel Table { width: 24; }
    PlotsPanel Plot { width: 1fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "series(-1)", "previous series", show=False),
        Binding("down", "series(1)", "next series", show=False),
        Binding("space", "overlay", "overlay", tooltip="keep this series in the plot, or stop"),
        Binding("t", "across", "time", tooltip="steps or time on x"),
        keys.action("e", "export", "export", tooltip="export this plot as CSV or SVG"),
    ]

    def __init__(
        self, name: str = "plot", read_whole: Callable[[], Mapping[str, History]] | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self._stem, self._read_whole = name, read_whole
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
        if names := self._chosen():
            self.plot.set_title(", ".join(names))
            self.plot.show(_chart(self._histories, names, self._x, self._best))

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
            app_of(self).notice("These points have no times.")
            return
        self._x = "time" if self._x == "step" else "step"
        self._draw()

    def action_export(self) -> None:
        if names := self._chosen():
            x, read = self._x, self._read_whole
            whole = (lambda: _chart(read(), names, x)) if read else None
            self.run_worker(ask_export(app_of(self), self.plot, ", ".join(names), f"{self._stem}-{names[0]}", whole))


def _chart(histories: Mapping[str, History], names: list[str], x: Across, best: str | None = None) -> Chart:
    if len(histories) == 1:
        return next(iter(histories.values())).chart(names, x, best)
    lines = [
        history.line(name, x, label if len(names) == 1 else f"{label} {name}")
        for label, history in histories.items()
        for name in names
        if name in history.names
    ]
    having = [history for history in histories.values() if names[0] in history.names]
    x_label = " or ".join(dict.fromkeys(history.x_label(x) for history in having))
    unit = " or ".join(dict.fromkeys(filter(None, (history.unit(names[0]) for history in having))))
    return Chart(lines, (), x_label, unit, from_zero=names == ["speed"])
