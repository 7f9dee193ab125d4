"""A scaling sweep: the plot, growing point by point, over the table of its points."""

from collections.abc import Callable

from rich.text import Text
from textual.app import ComposeResult

from rankwatch.api.sweeps import AsyncSweep, PointState, PointStatus, SweepStatus, scaling, wording
from rankwatch.plots.data import Chart, Line
from rankwatch.text import number, plural
from rankwatch.tui.screens.benchmarks.base import SweepScreen
from rankwatch.tui.theme import series, state_mark
from rankwatch.tui.widgets.bars import TabBar
from rankwatch.tui.widgets.plot import Plot
from rankwatch.tui.widgets.table import Column, Table

_PLOTS = ("Speedup", "Efficiency", "Speed")


class ScaleScreen(SweepScreen):
    HELP = (
        "Each point is a run, stopped once its speed is steady. Speedup is its speed over that of one device, and "
        "efficiency is the speedup over the number of devices. Spread is (largest - smallest) / median, over repeats."
    )
    AUTO_FOCUS = "Table"
    DEFAULT_CSS = "ScaleScreen Table { max-height: 33%; }"

    def __init__(self, subject: AsyncSweep | SweepStatus) -> None:
        super().__init__(subject)
        self._followed: str | None = None
        self._tabs = TabBar(_PLOTS)
        self._plot = Plot(title="", empty="The plot starts with the first point that has a speed.")
        self._table: Table[PointStatus] = Table([], key=lambda point: point.label, title="points")

    def compose_results(self) -> ComposeResult:
        yield from (self._tabs, self._plot, self._table)

    @property
    def point(self) -> PointStatus | None:
        return self._table.current

    def facts(self, status: SweepStatus) -> list[str]:
        most = max((result.devices for curve in status.curves for result in curve.results), default=0)
        return [
            f"up to {plural(most, status.noun)}",
            plural(len(status.gaps), "gap") if status.gaps else "",
            status.out or "",
        ]

    def show_results(self, status: SweepStatus) -> None:
        self._table.styles.height = len(status.points) + 3
        self._table.show(status.points, _columns(status))
        self._keep_up_with(status)
        kind = _PLOTS[self._tabs.active]
        titles = {"Speedup": f"speedup over one {status.noun}, log-log", "Efficiency": "efficiency", "Speed": "speed"}
        self._plot.set_title(titles[kind])
        self._plot.show(_chart(status, kind))

    def _keep_up_with(self, status: SweepStatus) -> None:
        """The cursor goes along with the running point, until the user moves it away."""
        running = next((point.label for point in status.points if point.state == PointState.RUNNING), None)
        if running and running != self._followed:
            if self.point and self._followed in (None, self.point.label):
                self._table.move_to(running)
            self._followed = running

    def on_tab_bar_changed(self) -> None:
        if self.status:
            self.show_results(self.status)


def _chart(status: SweepStatus, kind: str) -> Chart:
    def value(curve: scaling.Curve, result: scaling.Result) -> float | None:
        if kind == "Efficiency":
            return (efficiency := curve.efficiency(result)) and 100 * efficiency
        return result.speed if kind == "Speed" else curve.speedup(result)

    counts = sorted({result.devices for curve in status.curves for result in curve.results})
    lines = []
    for curve in status.curves:
        values = [value(curve, result) for result in curve.results]
        while values and values[-1] is None:  # The legend gives a line's last value.
            values.pop()
        lines.append(Line(curve.name, [result.devices for result in curve.results], values, dots=True))
    if kind != "Speed":
        lines.append(Line("ideal", counts, counts if kind == "Speedup" else [100] * len(counts), guide=True))
    unit = {"Speedup": "", "Efficiency": "%", "Speed": status.unit}[kind]
    return Chart(lines, (), f"{status.noun}s", unit, True, kind != "Efficiency", from_zero=True, x_ticks=counts)


def _columns(status: SweepStatus) -> list[Column[PointStatus]]:
    names = [curve.name for curve in status.curves]

    def of_result(cell: Callable[[scaling.Result], str]) -> Callable[[PointStatus], str]:
        return lambda point: cell(point.result) if point.result else ""

    def speed(point: PointStatus) -> Text:
        if point.so_far and point.so_far.speed:
            return Text(f"~{number(point.so_far.speed)}", "muted")
        return Text(number(point.result.speed if point.result else None))

    def efficiency(point: PointStatus) -> Text:
        share = wording.gains(status, point)[1]
        return Text(wording.percent(share), "warn" if share and share < scaling.GOOD_EFFICIENCY else "")

    is_repeated = any(point.result and point.result.spread is not None for point in status.points)
    width = min(16, max(7, *map(len, names)))
    return [
        Column("network", lambda point: Text(point.group, series(names.index(point.group))), width),
        Column(f"{status.noun}s", of_result(lambda result: str(result.devices)), len(status.noun) + 1, right=True),
        Column("hosts", of_result(lambda result: number(result.nodes)), 5, right=True, drop=3),
        Column(status.unit, speed, min(12, max(9, len(status.unit))), right=True),
        Column("speedup", lambda point: number(wording.gains(status, point)[0]), 7, right=True),
        Column("effic.", efficiency, 6, right=True),
        Column(
            "spread", of_result(lambda result: wording.percent(result.spread)), 6, True, drop=1 if is_repeated else 4
        ),
        Column("state", lambda point: state_mark(point.state), 11),
        Column("", lambda point: Text(wording.remark(point), "muted"), 11, flex=1, drop=2),
    ]
