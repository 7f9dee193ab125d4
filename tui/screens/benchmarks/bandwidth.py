"""The kvstore's bandwidth: by iteration, by host and by rank, with the error."""

import math
from statistics import median

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal

from rankwatch.api.sweeps import AsyncSweep, SweepStatus, bandwidth, wording
from rankwatch.plots.data import Chart, Line
from rankwatch.text import number, plural
from rankwatch.tui.screens.benchmarks.base import SweepScreen
from rankwatch.tui.widgets.plot import Plot
from rankwatch.tui.widgets.stacks import Stack, StackedRows
from rankwatch.tui.widgets.table import Column, Table

_Row = tuple[bandwidth.Iteration, float | None]  # with its rate over the wire
_MOST_LINES = 6
_WAITING = "No iteration has been reported. Enter opens the run and its logs."


class BandwidthScreen(SweepScreen):
    HELP = (
        "An iteration pushes a gradient for every array from every device, and pulls the result. The rate over the "
        "wire is what a worker sends and receives. The error compares the result with a plain computation on the CPU."
    )
    AUTO_FOCUS = "Table"
    DEFAULT_CSS = """
    BandwidthScreen Horizontal { height: 45%; max-height: 16; }
    BandwidthScreen Horizontal > Table { width: 1fr; min-width: 48; }
    BandwidthScreen Horizontal > StackedRows { width: 1fr; }
    """

    def __init__(self, subject: AsyncSweep | SweepStatus) -> None:
        super().__init__(subject)
        self._plot = Plot(title="", empty=_WAITING)
        self._hosts = StackedRows(title="by host", empty="")
        self._table: Table[_Row] = Table([], lambda row: row[0].iter, "", title="rank 0")

    def compose_results(self) -> ComposeResult:
        yield self._plot
        yield Horizontal(self._table, self._hosts)

    def facts(self, status: SweepStatus) -> list[str]:
        log = status.bandwidth_logs.get(0, bandwidth.BandwidthLog())
        size = f"{plural(log.arrays, 'array')}, {number(log.size_mb)} MB" if log.arrays else ""
        return [status.noun if status.device else "", size, plural(len(status.hosts), "worker")]

    def show_results(self, status: SweepStatus) -> None:
        logs = {rank: log for rank, log in sorted(status.bandwidth_logs.items()) if log.iterations}
        has_wire = any(log.median_wire_rate for log in logs.values())

        def rates(log: bandwidth.BandwidthLog) -> list[float | None]:
            return [log.wire_rate(step.seconds) if has_wire else step.gb_per_s for step in log.iterations]

        def usual(log: bandwidth.BandwidthLog) -> float:
            return median([rate for rate in rates(log) if rate is not None] or [math.inf])

        slowest = sorted(sorted(logs, key=lambda rank: usual(logs[rank]))[:_MOST_LINES])
        lines = [
            Line(f"rank {rank}", [step.iter for step in logs[rank].iterations], rates(logs[rank]), dots=True)
            for rank in slowest
        ]
        title = "GB/s per worker, over the wire" if has_wire else f"GB/s per {status.noun}"
        self._plot.set_title(f"{title}: the {_MOST_LINES} slowest ranks" if len(logs) > _MOST_LINES else title)
        self._plot.show(Chart(lines, x_label="iter", unit="GB/s", from_zero=True))
        if has_wire:
            by_host = sorted(bandwidth.host_rates(logs, status.hosts), key=lambda rate: not rate.slow)
            bars = [
                Stack(rate.host, [rate.wire_gb_per_s], Text("slow" if rate.slow else "", "warn")) for rate in by_host
            ]
        else:
            bars = [Stack(status.hosts.get(rank, ""), [usual(log)]) for rank, log in logs.items()]
        self._hosts.show(["over the wire" if has_wire else f"per {status.noun}"], bars, "GB/s")
        self._show_iterations(status, logs.get(0, bandwidth.BandwidthLog()), has_wire)

    def _show_iterations(self, status: SweepStatus, log: bandwidth.BandwidthLog, has_wire: bool) -> None:
        per_device = f"GB/s/{status.noun}"
        columns: list[Column[_Row]] = [
            Column("iter", lambda row: str(row[0].iter), 4, right=True),
            Column("ms", lambda row: number(1000 * row[0].seconds), 6, right=True),
            Column(per_device, lambda row: number(row[0].gb_per_s), len(per_device), right=True),
            Column("wire", lambda row: number(row[1]), 7, right=True),
            Column("error", lambda row: "-" if row[0].error == -1 else wording.error_text(row[0].error), 8, right=True),
        ]
        rows = [(step, log.wire_rate(step.seconds)) for step in log.iterations]
        self._table.show(rows, [column for column in columns if has_wire or column.title != "wire"])
