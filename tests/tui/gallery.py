"""Two screens of made-up data that use every widget: the toolkit's tests drive them, and they show how it is used."""

from typing import NamedTuple

import numpy as np
from rich.text import Text
from textual.binding import Binding
from textual.containers import Grid as Tiles
from textual.containers import Horizontal

from rankwatch.metrics.logs.log_text import FileText
from rankwatch.plots.data import Chart, Line, Marker
from rankwatch.text import number
from rankwatch.tui import keys
from rankwatch.tui.charts.sparkline import sparkline
from rankwatch.tui.dialogs.confirm import Confirm
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.theme import state_mark
from rankwatch.tui.widgets.bars import Banner, TabBar
from rankwatch.tui.widgets.grid import Grid
from rankwatch.tui.widgets.heat_map import HeatMap
from rankwatch.tui.widgets.log_view import LogView
from rankwatch.tui.widgets.plot import Plot
from rankwatch.tui.widgets.stacks import Group, Stack, StackedColumns, StackedGroups, StackedRows
from rankwatch.tui.widgets.table import Column, Table


class Rank(NamedTuple):
    rank: int
    host: str
    state: str
    speed: float | None


COLUMNS = [
    Column("rank", lambda r: str(r.rank), 4, right=True, sort=lambda r: r.rank),
    Column("host", lambda r: r.host, 8),
    Column("state", lambda r: state_mark(r.state), 13),
    Column("speed", lambda r: number(r.speed), 7, right=True, sort=lambda r: r.speed),
    Column("trend", lambda r: Text(sparkline([230, 200, 228, 231, 90, r.speed], 6), "accent"), 6, drop=1),
]


def ranks(count, host="n"):
    rows = [Rank(n, f"{host}{n // 2 + 1}", "running", 230.0 - n % 7) for n in range(count)]
    return [rows.pop(1)._replace(state="stopped", speed=None), *rows]


class RunScreen(BaseScreen):
    HELP = "A run, live."
    AUTO_FOCUS = "Table"
    DEFAULT_CSS = """
    RunScreen > Horizontal { height: 3fr; }
    RunScreen Plot, RunScreen Table, RunScreen Grid { width: 1fr; }
    RunScreen #ranks, RunScreen LogView { height: 2fr; }
    RunScreen Table { min-width: 52; }
    """
    BINDINGS = (keys.action("k", "kill", "kill"), Binding("w", "app.help", "why"))

    def __init__(self, log, name="resnet-50", count=8):
        super().__init__()
        self.path, self.words, self.count, self.killed = log, name, count, False

    def compose_body(self):
        yield Banner()
        yield TabBar(["Overview", "Logs", "Imbalance", "Snapshots", "Hosts", "Events"])
        yield Horizontal(Plot(title="speed", id="speed"), Plot(title=f"loss of {self.words}", id="loss"))
        table = Table(COLUMNS, key=lambda r: r.rank, search=lambda r: f"{r.host} {r.state}", title="ranks")
        yield Horizontal(table, Grid(title="states"), id="ranks")
        yield LogView(FileText(self.path), title="log: rank 1")

    def on_mount(self):
        self.title_bar.show(self.words, state_mark("stalled", "STALLED 41s"), "attempt 2", "step 1,240", right="12m04s")
        self.query_one(Banner).show("warn", f"Rank 1 of {self.words} is stopped.", [("w", "why"), ("k", "kill")])
        rows = ranks(self.count, self.words[:3])
        self.query_one(Table).show(rows)
        self.query_one(Grid).show([row.state for row in sorted(rows)])
        steps, tests = np.arange(1241.0), np.arange(0, 1241, 200)
        noise = np.sin(steps**1.5)
        speed = np.where(abs(steps - 720) < 20, np.nan, 1840 + 30 * noise - 900 * (steps == 400))
        restart = Marker("attempt", 740)
        self.query_one("#speed").show(Chart([Line("speed", steps, speed)], [restart], unit="samples/s", from_zero=True))
        tested = [2.4, 1.3, 0.85, 0.66, 0.6, 0.55, 0.7]
        marks = [Marker("best" if y == 0.55 else "snapshot", x, y) for x, y in zip(tests, tested, strict=True) if x]
        loss = Line("loss", steps, 0.3 + 2 * np.exp(-steps / 220) + 0.03 * noise)
        self.query_one("#loss").show(Chart([loss, Line("test", tests, tested)], marks))

    def action_kill(self):
        question = Confirm(f"Kill {self.words}?", f"{self.count} processes of {self.words} will end.", yes="kill")
        self.app.push_screen(question, lambda yes: setattr(self, "killed", yes))


class ChartsScreen(BaseScreen):
    DEFAULT_CSS = "ChartsScreen > Grid { grid-size: 2; }"

    def __init__(self, count=8, name="load"):
        super().__init__()
        self.count, self.words = count, name

    def compose_body(self):
        yield Tiles(
            StackedRows(title="per rank"),
            StackedColumns(title="per batch"),
            StackedGroups(title="actual and best"),
            HeatMap(title="work"),
        )

    def on_mount(self):
        parts, batches = [self.words, "forward", "backward", "sync"], np.arange(2, 202)
        work = 1 + 0.2 * np.sin(np.outer(np.arange(self.count) + 3, batches) ** 1.3) ** 8
        work[self.count * 2 // 3, 40:] += 0.8
        stacks = [Stack(f"rank {n}", [9 * w**3, 20, 35, 50 - 9 * w**3]) for n, w in enumerate(work.mean(axis=1))]
        self.query_one(StackedRows).show(parts, stacks, "s")
        spreads = np.outer(work.max(axis=0), [30, 8, 12])
        self.query_one(StackedColumns).show(parts[:3], batches, spreads, "ms", over=("total", 90 * work.max(axis=0)))
        groups = [Group("1 rank", [Stack("Actual", [1, 2, 3.5, 0])])] + [
            Group(
                f"{n} ranks", [Stack("Actual", [n / 4, 2, 3.5, 1.5]), Stack("Best", [1, 2, 3.5, 1])], f"{n * 2}% lost"
            )
            for n in (8, 16)
        ]
        self.query_one(StackedGroups).show(parts, groups, "ms per sample")
        self.query_one(HeatMap).show(work, range(self.count), batches, unit="× median")
