"""The five charts as SVG documents."""

from collections.abc import Iterable, Sequence

import numpy as np

from rankwatch.diagnosis.imbalance import charts
from rankwatch.diagnosis.imbalance.charts import Bar, BatchChart, Order, Series
from rankwatch.diagnosis.imbalance.report import Imbalance
from rankwatch.plots.axis import Axis, round_axis
from rankwatch.plots.svg import CHARACTER_WIDTH, FAINT, INK, LEFT, WIDTH, Picture, Scale, shorten
from rankwatch.text import number, plural

# Work is in colours that colour-blind people can tell apart; waiting is grey.
_COLOURS = {
    "batch_read": "#e69f00",
    "forward": "#56b4e9",
    "backward": "#3cb894",
    "optimizer": "#d98fb8",
    "loss_allreduce": "#9aa1ab",
    "gradient_allreduce": "#cdd2d8",
    "sync": "#cdd2d8",
    "total": INK,
    "max work": "#d55e00",
    "mean work": "#0072b2",
    "min sync": "#9aa1ab",
    "largest": "#d55e00",
    "smallest": "#0072b2",
}
_HEAT = {0.5: (33, 102, 172), 1.0: (244, 244, 244), 1.25: (253, 184, 99), 1.5: (214, 72, 40), 2.0: (103, 0, 31)}
_POINTS, _COLUMNS, _ROWS = 220, 110, 32
_TOP, _BARS_END = 100, WIDTH - 80


def of_run(run: Imbalance, order: Order = "worst") -> dict[str, str]:
    """The four charts of a single run, by name."""
    return {
        "batches": _batch_times(run),
        "ranks": _rank_bars(run, order),
        "spread": _phase_spreads(run),
        "heatmap": _heat_map(run, order),
    }


def of_comparison(runs: Sequence[Imbalance]) -> str:
    """Actual beside Best, for each run."""
    chart = charts.comparison(runs)
    picture = Picture("Actual and Best", "Best is the same run with its work spread evenly over the ranks")
    picture.legend(74, _colours(chart.pairs[0].bars[0].parts))
    bottom = _TOP + sum(34 + 26 * len(pair.bars) for pair in chart.pairs)
    largest = max(bar.total for pair in chart.pairs for bar in pair.bars)
    x = picture.x_axis(_from_zero(largest), chart.unit, _TOP, bottom, right=_BARS_END)
    y = _TOP
    for pair in chart.pairs:
        picture.text(20, y + 18, f"{shorten(pair.name, 70)} ({plural(pair.ranks, 'rank')})", font_weight="bold")
        if pair.imbalance_pct is not None:
            picture.text(WIDTH - 20, y + 18, f"imbalance {pair.imbalance_pct:.1f}%", "end", font_weight="bold")
        y += 26
        for bar in pair.bars:
            picture.text(LEFT - 8, y + 15, bar.label, "end")
            _stacked_bar(picture, bar, x, y, 22)
            y += 26
        y += 8
    return picture.finish(bottom + 50)


def _batch_times(run: Imbalance) -> str:
    chart = charts.batch_times(run, _POINTS)
    picture = Picture(f"Time per batch: {run.layout.name}", _batches_shown(run, chart))
    picture.legend(74, _colours(chart.lines))
    x = _batch_axis(picture, chart.seqnos, LEFT, 420)
    _lines(picture, chart.lines, x, picture.y_axis(_from_zero(_largest(chart.lines)), "ms", 110, 420))
    return picture.finish(470)


def _phase_spreads(run: Imbalance) -> str:
    chart = charts.phase_spreads(run, _POINTS)
    picture = Picture(f"Slowest minus fastest rank, by phase: {run.layout.name}", _batches_shown(run, chart))
    x = _batch_axis(picture, chart.seqnos, LEFT, 540)
    picture.legend(74, _colours(chart.tracelen))
    _lines(picture, chart.tracelen, x, picture.y_axis(_from_zero(_largest(chart.tracelen), 3), "tracelen", 110, 210))
    picture.legend(244, _colours(chart.stacked | chart.lines))
    tops = np.cumsum(list(chart.stacked.values()), axis=0)
    y = picture.y_axis(_from_zero(max(_largest(chart.lines), tops.max(initial=0))), "ms", 280, 540)
    for (phase, spreads), own_tops in zip(chart.stacked.items(), tops, strict=True):
        for index, (spread, top) in enumerate(zip(spreads, own_tops, strict=True)):
            picture.box(x(index), y(top), x(1) - x(0) + 0.1, y(0) - y(spread) + 0.1, _COLOURS[phase])
    _lines(picture, chart.lines, x, y)
    return picture.finish(590)


def _rank_bars(run: Imbalance, order: Order) -> str:
    bars = charts.rank_bars(run, _ROWS, order)
    picture = Picture(f"Time per rank: {run.layout.name}", run.sentences[0])
    picture.legend(74, _colours(bars[0].parts))
    left, step = _row_labels(picture, [bar.label for bar in bars], [bar.is_straggler for bar in bars])
    bottom = _TOP + step * len(bars)
    unit = f"seconds, without the warm-up{_ranks_shown(run, order)}"
    x = picture.x_axis(_from_zero(max(bar.total for bar in bars)), unit, _TOP, bottom, left, _BARS_END)
    for index, bar in enumerate(bars):
        _stacked_bar(picture, bar, x, _TOP + index * step + 1, step - 3)
    return picture.finish(bottom + 50)


def _heat_map(run: Imbalance, order: Order) -> str:
    chart = charts.heat_map(run, _COLUMNS, _ROWS, order)
    subtitle = f"{plural(run.ranks, 'rank')}, without the warm-up{_ranks_shown(run, order)}"
    picture = Picture(f"Work over the batch's median: {run.layout.name}", subtitle)
    picture.legend(74, [(f"{ratio:g}x", _heat(ratio)) for ratio in (0.5, 0.75, 1, 1.1, 1.25, 1.5, 2)])
    left, step = _row_labels(picture, chart.labels, chart.is_straggler)
    bottom = _TOP + step * len(chart.labels)
    x = _batch_axis(picture, chart.seqnos, left, bottom)
    width = x(1) - x(0) + 0.2
    for row, cells in enumerate(chart.cells):
        for column, ratio in enumerate(cells):
            picture.box(x(column), _TOP + row * step, width, step - 1, _heat(ratio))
    return picture.finish(bottom + 50)


def _from_zero(largest: float, ticks: int = 8) -> Axis:
    return round_axis(0, 1.05 * largest, ticks)


def _batch_axis(picture: Picture, seqnos: list[int], left: float, bottom: float) -> Scale:
    """The scale takes a column's index to its left edge."""
    ticks = [(index + 0.5, f"{seqnos[index]:,}") for index in range(0, len(seqnos), len(seqnos) // 10 + 1)]
    name = "batch" if seqnos else "no batch after the warm-up yet"
    return picture.x_axis(Axis(0, max(1, len(seqnos)), ticks), name, bottom, bottom, left)


def _row_labels(picture: Picture, labels: list[str], stragglers: list[bool]) -> tuple[float, int]:
    """Returns where the rows start, and their height."""
    labels = [("slow: " if slow else "") + shorten(label, 24) for label, slow in zip(labels, stragglers, strict=True)]
    left, step = max(LEFT, 30 + 1.15 * CHARACTER_WIDTH * max(map(len, labels))), 36 if len(labels) <= 8 else 18
    picture.text(left - 8, _TOP - 4, "rank", "end", FAINT)
    for index, (label, slow) in enumerate(zip(labels, stragglers, strict=True)):
        picture.text(left - 8, _TOP + (index + 0.5) * step + 4, label, "end", font_weight="bold" if slow else "normal")
    return left, step


def _stacked_bar(picture: Picture, bar: Bar, x: Scale, y: float, height: float) -> None:
    start, baseline = 0.0, y + height / 2 + 4
    for part, value in bar.parts.items():
        width, text = x(value) - x(0), number(value)
        picture.box(x(start), y, width + 0.1, height, _COLOURS[part], f"{bar.label}: {part} {text}")
        if width > CHARACTER_WIDTH * len(text):
            picture.text(x(start + value / 2), baseline, text, "middle", font_size=11)
        start += value
    picture.text(x(start) + 6, baseline, number(start))


def _lines(picture: Picture, series: Series, x: Scale, y: Scale) -> None:
    for name, values in reversed(series.items()):
        picture.line([(x(index + 0.5), y(value)) for index, value in enumerate(values)], _COLOURS[name])


def _largest(series: Series) -> float:
    return max(max(values, default=0) for values in series.values())


def _colours(names: Iterable[str]) -> list[tuple[str, str]]:
    return [(name, _COLOURS[name]) for name in names]


def _heat(ratio: float) -> str:
    channels = zip(*_HEAT.values(), strict=True)
    return "#" + "".join(f"{round(float(np.interp(ratio, list(_HEAT), channel))):02x}" for channel in channels)


def _batches_shown(run: Imbalance, chart: BatchChart) -> str:
    many = f"; each point is the slowest of up to {chart.batches_per_point:,} batches"
    return f"{plural(run.ranks, 'rank')}, without the warm-up{many if chart.batches_per_point > 1 else ''}"


def _ranks_shown(run: Imbalance, order: Order) -> str:
    if run.ranks <= _ROWS:
        return ""
    return f"; {'worst first' if order == 'worst' else 'by host'}, and a row of several ranks shows the worst of them"
