"""The sparse benchmark: time per epoch and rank, and its parts side by side."""

from textual.app import ComposeResult
from textual.containers import Horizontal

from rankwatch.api.sweeps import AsyncSweep, PointState, PointStatus, SweepStatus, sparse, wording
from rankwatch.plots.data import Chart, Line
from rankwatch.text import number, plural
from rankwatch.tui.screens.benchmarks.base import SweepScreen
from rankwatch.tui.theme import state_mark
from rankwatch.tui.widgets.plot import Plot
from rankwatch.tui.widgets.stacks import Stack, StackedRows
from rankwatch.tui.widgets.table import Column, Table

_MOST_LINES = 6


class SparseScreen(SweepScreen):
    HELP = (
        "A breakdown times reading, computing and communication alone, and then the whole: the slowest rank's time per "
        "batch. The parts overlap, so they need not add up. Averages leave out epoch 0, unless it is the only one."
    )
    DEFAULT_CSS = """
    SparseScreen #breakdown { height: 7; }
    SparseScreen #parts { width: 32; }
    SparseScreen #breakdown > StackedRows { width: 1fr; }
    SparseScreen #ranks { max-height: 25%; }
    """

    def __init__(self, subject: AsyncSweep | SweepStatus) -> None:
        super().__init__(subject)
        columns: list[Column[PointStatus]] = [
            Column("part", lambda point: point.group, 13),
            Column("state", lambda point: state_mark(point.state), 11),
        ]
        self._parts = Table(columns, lambda point: point.label, title="runs", id="parts")
        self._bars = StackedRows(title="time per batch, of the slowest rank")
        self._breakdown = Horizontal(self._parts, self._bars, id="breakdown")
        self._plot = Plot(title="", empty="No epoch has ended. Enter opens the run and its logs.")
        self._ranks: Table[tuple[int, sparse.SparseLog]] = Table([], lambda row: row[0], title="ranks", id="ranks")

    def compose_results(self) -> ComposeResult:
        yield from (self._breakdown, self._plot, self._ranks)

    @property
    def point(self) -> PointStatus | None:
        return self._parts.current

    def facts(self, status: SweepStatus) -> list[str]:
        return [status.noun if status.device else "", plural(len(status.hosts), "worker")]

    def show_results(self, status: SweepStatus) -> None:
        is_first = not self._parts.rows
        self._parts.show(status.points)
        self._breakdown.display = bool(status.parts)
        if is_first:
            self._parts.move_to(
                next((p for p in status.points if p.state != PointState.SUCCEEDED), status.points[-1]).label
            )
            (self._parts if status.parts else self._ranks).focus()
        names = [part.name for part in status.parts]
        bars = [
            Stack(
                "",
                [part.batch_seconds and 1000 * part.batch_seconds if name == part.name else None for name in names],
                wording.percent(part.share) if part.share else "",
            )
            for part in status.parts
        ]
        self._bars.show(names, bars, "ms")
        self._show_part(status)

    def on_table_highlighted(self) -> None:
        if self.status:
            self._show_part(self.status)

    def _show_part(self, status: SweepStatus) -> None:
        part = (self.point or status.points[-1]).group
        logs = status.sparse_logs.get(part, {})
        timed = [rank for rank, log in logs.items() if log.epoch_seconds]
        slowest = sorted(sorted(timed, key=lambda rank: logs[rank].mean_epoch_seconds or 0)[-_MOST_LINES:])
        lines = [
            Line(f"rank {rank}", range(len(logs[rank].epoch_seconds)), logs[rank].epoch_seconds, dots=True)
            for rank in slowest
        ]
        cut = f", the {_MOST_LINES} slowest ranks" if len(timed) > _MOST_LINES else ""
        self._plot.set_title(f"seconds per epoch: {wording.PART_NAMES[part]}{cut}")
        self._plot.show(Chart(lines, x_label="epoch", unit="s", from_zero=True))
        columns: list[Column[tuple[int, sparse.SparseLog]]] = [
            Column("rank", lambda row: str(row[0]), 4, right=True),
            Column("host", lambda row: status.hosts[row[0]], 16),
            Column("epochs", lambda row: str(len(row[1].epoch_seconds)), 6, right=True),
            Column(
                "s/epoch",
                lambda row: number(row[1].mean_epoch_seconds),
                9,
                True,
                sort=lambda r: r[1].mean_epoch_seconds,
            ),
            Column("accuracy", lambda row: number(row[1].accuracy[-1] if row[1].accuracy else None), 8, right=True),
            Column("total s", lambda row: number(row[1].total_seconds), 9, right=True),
        ]
        self._ranks.styles.height = len(status.hosts) + 3
        self._ranks.show([(rank, logs.get(rank, sparse.SparseLog())) for rank in status.hosts], columns)
