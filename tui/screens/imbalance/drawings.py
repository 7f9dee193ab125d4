"""Traces, reduced to what the chart widgets take. It reads every row, so it belongs in a worker."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from rich.text import Text

from rankwatch.api.traces import SYNC, Imbalance, Order, charts
from rankwatch.plots.data import Chart, Floats, Line
from rankwatch.tui.widgets.stacks import Group, Stack

_POINTS, _HEAT_COLUMNS = 2000, 60
_IN_RANK_ORDER = 8  # more bars than this may not fit, so the worst go first
_HEAT_STEP = 0.25


class Heat(Struct, frozen=True):
    values: Floats
    ranks: list[int]
    seqnos: list[int]
    hottest: float


class Drawing(Struct, frozen=True):
    """All that is shown of one trace. `bars` has "host" only where ranks share hosts."""

    run: Imbalance
    figures: Text
    times: Chart
    phases: list[str]
    bars: dict[Order, list[Stack]]
    spreads: charts.BatchChart
    lengths: Chart
    heat: Heat


class Drawings(Struct, frozen=True):
    traces: list[Drawing]
    parts: list[str]
    groups: list[Group]
    unit: str


def prepare(runs: Sequence[Imbalance]) -> Drawings:
    comparison = charts.comparison(runs)
    groups = [
        Group(
            pair.name,
            [Stack(bar.label, list(bar.parts.values())) for bar in pair.bars],
            "" if pair.imbalance_pct is None else f"imbalance {pair.imbalance_pct:.1f}%",
        )
        for pair in comparison.pairs
    ]
    return Drawings([_drawing(run) for run in runs], list(comparison.pairs[0].bars[0].parts), groups, comparison.unit)


def _drawing(run: Imbalance) -> Drawing:
    times, spreads = charts.batch_times(run, _POINTS), charts.phase_spreads(run, _POINTS)
    by_rank = charts.rank_bars(run, run.ranks)
    bars: dict[Order, list[Stack]] = {"worst": _stacks(by_rank)}
    hosts = {run.layout.node_of(rank) for rank in run.table.ranks.tolist()}
    if None not in hosts and 1 < len(hosts) < run.ranks:
        bars["host"] = _stacks(charts.rank_bars(run, len(hosts), "host"))
    return Drawing(
        run=run,
        figures=_figures(run),
        times=_chart(times.seqnos, times.lines, "ms"),
        phases=list(by_rank[0].parts),
        bars=bars,
        spreads=spreads,
        lengths=_chart(spreads.seqnos, spreads.tracelen, "values"),
        heat=_heat(run),
    )


def _chart(seqnos: list[int], series: charts.Series, unit: str) -> Chart:
    lines = [Line(name, seqnos, values) for name, values in series.items()]
    return Chart(lines, x_label="batch", unit=unit, from_zero=unit == "ms")


def _stacks(bars: list[charts.Bar]) -> list[Stack]:
    def badness(bar: charts.Bar) -> tuple[bool, float]:
        return bar.is_straggler, bar.total - sum(bar.parts[phase] for phase in SYNC)

    if len(bars) > _IN_RANK_ORDER:
        bars = sorted(bars, key=badness, reverse=True)
    slow = Text("‹ slow", "warn")
    return [Stack(bar.label, list(bar.parts.values()), slow if bar.is_straggler else "") for bar in bars if bar.total]


def _heat(run: Imbalance) -> Heat:
    # A wide screen's worth at most: a mean over batches calms the noise that the widget's maximum would pick out.
    chart = charts.heat_map(run, _HEAT_COLUMNS * (3 if run.ranks <= _IN_RANK_ORDER else 1), run.ranks)
    values = np.array(chart.cells, float)
    top = max(values.mean(axis=1).max(), np.quantile(values, 0.95)) if values.size else 1
    hottest = max(1 + _HEAT_STEP, math.ceil(top / _HEAT_STEP) * _HEAT_STEP)
    return Heat(values, run.table.ranks.tolist(), chart.seqnos, hottest)


def _figures(run: Imbalance) -> Text:
    # On its side, the table fits a narrow panel.
    heading, *rows = zip(*run.breakdown_table(), strict=True)
    lines = [Text(_row(heading), "muted"), *(Text(_row(row)) for row in rows), Text(), *map(Text, run.totals)]
    rest = [*run.sentences[1:], *run.notes]
    return Text("\n").join([*lines, Text(), *map(Text, rest)] if rest else lines)


def _row(cells: Sequence[str]) -> str:
    return f"{cells[0]:<10}" + "".join(f"{cell:>11}" for cell in cells[1:])
