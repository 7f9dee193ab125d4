"""Panels of plots. They know Curves and nothing of runs, so anything that has series can use them."""

from collections.abc import Awaitable, Callable, Mapping
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from rankwatch.api.curves import Across, Curves
from rankwatch.plots.data import Chart, non_finite
from rankwatch.tui import keys
from rankwatch.tui.base_app import app_of
from rankwatch.tui.dialogs.confirm import Choice
from rankwatch.tui.screens.export import ask_export
from rankwatch.tui.widgets.plot import Plot
from rankwatch.tui.widgets.table import Column, Table

NO_SERIES = (
    "No speed or loss is recognised in the log yet. `rankwatch metrics --explain` suggests patterns, such as "
    "--pattern 'cost (?P<loss>\\S+)'; docs/log-formats.md has more."
)
_MOST_NAMES = 500
_USES = {"l": "loss", "t": "test_loss", "s": "speed"}


class SpeedAndLoss(Horizontal):
    """The two plots of an overview. One that has nothing to show gives its room to the other."""

    DEFAULT_CSS = "SpeedAndLoss Plot { width: 1fr; }"

    def __init__(self) -> None:
        super().__init__()
        self.speed, self.loss = Plot(title="speed"), Plot(title="loss")

    def compose(self) -> ComposeResult:
        yield from (self.speed, self.loss)

    def show(self, curves: Curves, best: str | None = None) -> None:
        """The curves are those of an overview. `best` is the path of the best snapshot."""
        losses = [name for name in curves.points if name != "speed"]
        self.speed.display, self.loss.display = "speed" in curves.names or not losses, bool(losses) or not curves.names
        self.speed.show(curves.chart(["speed"]))
        self.loss.show(curves.chart(losses, best))
        self.loss.set_title(losses[0].replace("_", " ") if losses else "loss")


class PlotsPanel(Horizontal):
    """Any series of one run or log, or of several overlaid. Await `look` whenever they may have grown.

    `read` gives the curves of some names, by what the legend calls them. `read_whole` gives them unthinned for an
    export, in a thread. `name` starts an export's name. `choose` is told a common name and the series for it.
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
        keys.action("u", "use", "use as", tooltip="use this series as the loss, the test loss or the speed"),
        keys.action("e", "export", "export", tooltip="export this plot as CSV or SVG"),
    ]

    def __init__(
        self,
        name: str,
        read: Callable[[list[str], Across], Awaitable[Mapping[str, Curves]]],
        read_whole: Callable[[list[str], Across], Mapping[str, Curves]] | None = None,
        choose: Callable[[str, str], None] | None = None,
    ) -> None:
        super().__init__()
        self._choose = choose
        self._stem, self._read, self._read_whole = name, read, read_whole
        self._curves: Mapping[str, Curves] = {}
        self.best: str | None = None  # the best snapshot's path
        self._x: Across = "step"
        self.plot = Plot(NO_SERIES, title="plot")
        columns: list[Column[str]] = [Column("↑↓ choose", lambda name: name, 8, flex=1)]
        self.series = Table(columns, key=lambda name: name, empty="None yet.", multi=True, title="series")
        self.series.can_focus = False

    def compose(self) -> ComposeResult:
        yield from (self.series, self.plot)

    def focus(self, scroll_visible: bool = True) -> "PlotsPanel":
        self.plot.focus(scroll_visible)
        return self

    async def look(self) -> None:
        asked = (self._chosen(), self._x)
        curves, is_first = await self._read(*asked), not self.series.rows
        self.series.show(list(dict.fromkeys(name for some in curves.values() for name in some.names))[:_MOST_NAMES])
        if is_first:
            self.series.move_to("loss")
        if asked != (self._chosen(), self._x):
            await self.look()
        elif names := self._chosen():
            self._curves = curves
            self.plot.set_title(", ".join(names))
            self.plot.show(_chart(curves, names, self.best))

    def _chosen(self) -> list[str]:
        return list(dict.fromkeys([*self.series.marked, *filter(None, [self.series.current])]))

    @work(exclusive=True)
    async def _draw(self) -> None:
        with app_of(self).failure_noticed():
            await self.look()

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
        if self._x == "step" and not any(curves.has_times for curves in self._curves.values()):
            app_of(self).notice("These points have no times.")
            return
        self._x = "time" if self._x == "step" else "step"
        self._draw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "use" or self._choose is not None

    @work(group="use")
    async def action_use(self) -> None:
        if not (self._choose and (name := self.series.current)):
            return
        answers = [(key, common.replace("_", " ")) for key, common in _USES.items()]
        question = Choice(f"Use {name} as", "Figures, plots and the ranking of snapshots follow this choice.", answers)
        if key := await self.app.push_screen_wait(question):
            with app_of(self).failure_noticed():
                if name != _USES[key]:
                    self._choose(_USES[key], name)
                app_of(self).notice(f"{name} is the {dict(answers)[key]} now.")

    def action_export(self) -> None:
        if names := self._chosen():
            x, read = self._x, self._read_whole
            whole = (lambda: _chart(read(names, x), names)) if read else None
            self.run_worker(ask_export(app_of(self), self.plot, ", ".join(names), f"{self._stem}-{names[0]}", whole))


def _chart(labelled: Mapping[str, Curves], names: list[str], best: str | None = None) -> Chart:
    if len(labelled) == 1:
        return next(iter(labelled.values())).chart(names, best)
    lines = [
        curves.line(name, label if len(names) == 1 else f"{label} {name}")
        for label, curves in labelled.items()
        for name in names
        if name in curves.points
    ]
    having = [curves for curves in labelled.values() if names[0] in curves.points]
    x_label = " or ".join(dict.fromkeys(curves.x_label for curves in having))
    unit = " or ".join(dict.fromkeys(filter(None, (curves.units[names[0]] for curves in having))))
    return Chart(
        lines, [marker for line in lines for marker in non_finite(line)], x_label, unit, from_zero=names == ["speed"]
    )
