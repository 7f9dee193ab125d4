"""What the five charts show, reduced to a given size. The terminal and the SVG files both draw from this."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from rankwatch.diagnosis.imbalance.figures import PARTS, SYNC, WARM_UP, WORK, Breakdown
from rankwatch.diagnosis.imbalance.report import Imbalance
from rankwatch.hosts.ranges import fold_numbers
from rankwatch.metrics.traces import Array

# How ranks are shown when there are more than fit.
Order = Literal["worst", "host"]
Series = dict[str, list[float]]


class BatchChart(Struct, frozen=True):
    """Milliseconds, at each of `seqnos`. Where a point stands for several batches, it is the slowest of them."""

    seqnos: list[int]
    batches_per_point: int
    lines: Series
    stacked: Series
    tracelen: Series


class Bar(Struct, frozen=True):
    label: str
    parts: dict[str, float]
    is_straggler: bool = False

    @property
    def total(self) -> float:
        return sum(self.parts.values())


class Pair(Struct, frozen=True):
    """One run's Actual bar, and its Best bar unless it has one rank."""

    name: str
    ranks: int
    bars: list[Bar]
    imbalance_pct: float | None


class Comparison(Struct, frozen=True):
    unit: str
    pairs: list[Pair]


class HeatMap(Struct, frozen=True):
    """`cells[row][column]` is work over the batch's median: the mean of a column's batches, for a row's worst rank.

    `seqnos` has each column's first batch.
    """

    labels: list[str]
    is_straggler: list[bool]
    seqnos: list[int]
    cells: list[list[float]]


def batch_times(run: Imbalance, width: int) -> BatchChart:
    """Chart 1. Like all but chart 4, it leaves out the warm-up, and is empty until that is over."""
    shown, per_point = _slowest_batches(run, width)
    work = run.work[:, shown]
    lines = {
        "total": run.table["duration"][:, shown].max(axis=0),
        "max work": work.max(axis=0),
        "mean work": work.mean(axis=0),
        "min sync": run.sync[:, shown].min(axis=0),
    }
    return BatchChart(run.table.seqnos[shown].tolist(), per_point, _in_ms(lines), {}, {})


def rank_bars(run: Imbalance, limit: int, order: Order = "worst") -> list[Bar]:
    """Chart 2: at most `limit` bars of the six phases, in seconds. A bar for several ranks shows the worst of them."""
    phases = {phase: run.table[phase][:, WARM_UP:].sum(axis=1, dtype=float) / 1e6 for phase in (*WORK[::-1], *SYNC)}
    return [
        Bar(label, {phase: float(seconds[worst]) for phase, seconds in phases.items()}, is_straggler)
        for label, worst, is_straggler in _rows(run, limit, order)
    ]


def phase_spreads(run: Imbalance, width: int) -> BatchChart:
    """Chart 3."""
    shown, per_point = _slowest_batches(run, width)
    total = {"total": run.table["duration"][:, shown].max(axis=0)}
    spreads = {phase: np.ptp(run.table[phase][:, shown], axis=0) for phase in WORK[::-1]}
    lengths = run.table["tracelen"][:, shown]
    tracelen = {"largest": lengths.max(axis=0).tolist(), "smallest": lengths.min(axis=0).tolist()}
    return BatchChart(run.table.seqnos[shown].tolist(), per_point, _in_ms(total), _in_ms(spreads), tracelen)


def comparison(runs: Sequence[Imbalance]) -> Comparison:
    """Chart 4. If any run's samples are unknown, all are shown per batch."""
    per_sample = all(run.figures.samples for run in runs)

    def bar(label: str, breakdown: Breakdown, batches: int) -> Bar:
        per_batch = {part: 1000 * seconds / batches for part, seconds in breakdown.seconds.items()}
        values = breakdown.ms_per_sample if per_sample and breakdown.ms_per_sample else per_batch
        return Bar(label, {part: values[part] for part in (*WORK[::-1], PARTS[-1])})

    pairs = []
    for run in runs:
        bars = [bar("Actual", run.figures.actual, run.batches), bar("Best", run.figures.best, run.batches)]
        many = run.ranks > 1
        pairs.append(Pair(run.layout.name, run.ranks, bars[: 1 + many], run.figures.imbalance_pct if many else None))
    return Comparison("ms per sample" if per_sample else "ms per batch", pairs)


def heat_map(run: Imbalance, width: int, height: int, order: Order = "worst") -> HeatMap:
    """Chart 5."""
    work, starts = run.work[:, WARM_UP:], _starts(run, width)
    median = np.median(work, axis=0) if len(starts) else np.ones(0)
    ratios = np.where(work == median, 1, work / np.maximum(median, 1))
    means = np.add.reduceat(ratios, starts, axis=1) / np.diff(starts, append=work.shape[1])
    rows = _rows(run, height, order)
    return HeatMap(
        labels=[label for label, _, _ in rows],
        is_straggler=[is_straggler for _, _, is_straggler in rows],
        seqnos=run.table.seqnos[WARM_UP:][starts].tolist(),
        cells=[means[worst].tolist() for _, worst, _ in rows],
    )


def _in_ms(series: dict[str, Array]) -> Series:
    return {name: (values / 1000).tolist() for name, values in series.items()}


def _starts(run: Imbalance, width: int) -> Array:
    """Where each column starts, among the batches after the warm-up."""
    batches = max(0, run.batches - WARM_UP)
    columns = min(batches, max(1, width))
    return np.arange(columns) * batches // max(1, columns)


def _slowest_batches(run: Imbalance, width: int) -> tuple[Array, int]:
    totals, starts = run.table["duration"][:, WARM_UP:].max(axis=0), _starts(run, width)
    columns = np.split(totals, starts[1:])
    shown = [WARM_UP + start + column.argmax() for start, column in zip(starts, columns, strict=False)]
    return np.array(shown, int), max(map(len, columns))


def _rows(run: Imbalance, limit: int, order: Order) -> list[tuple[str, int, bool]]:
    """Each row's label, the index of its worst rank, and whether that is a straggler."""
    ranks: list[int] = run.table.ranks.tolist()
    slow = {straggler.rank for straggler in run.verdict.stragglers}
    work = run.work[:, WARM_UP:].sum(axis=1)
    limit = max(1, limit)

    def worst_first(indexes: Sequence[int]) -> list[int]:
        return sorted(indexes, key=lambda index: (ranks[index] not in slow, -work[index]))

    def single(index: int) -> tuple[str, list[int]]:
        return f"{ranks[index]} {run.layout.hosts.get(ranks[index], '')}".rstrip(), [index]

    if run.ranks <= limit:
        groups = [single(index) for index in range(run.ranks)]
    elif order == "worst":
        worst = worst_first(range(run.ranks))
        groups = [*map(single, worst[: limit - 1]), (f"{run.ranks - limit + 1:,} others", worst[limit - 1 :])]
    else:
        groups = [(label, worst_first(members)) for label, members in _by_host(run, limit)]
    rows = []
    for label, (index, *rest) in groups:
        is_straggler = ranks[index] in slow
        rows.append((f"{ranks[index]} in {label}" if is_straggler and rest else label, index, is_straggler))
    return rows


def _by_host(run: Imbalance, limit: int) -> list[tuple[str, list[int]]]:
    """Where hosts are unknown or too many, neighbours share a row."""
    hosts: dict[str, list[int]] = defaultdict(list)
    for index, rank in enumerate(run.table.ranks.tolist()):
        hosts[run.layout.node_of(rank) or str(rank)].append(index)
    if len(hosts) <= limit:
        return list(hosts.items())
    each, step = list(hosts.values()), -(-len(hosts) // limit)
    merged = [[index for host in each[start : start + step] for index in host] for start in range(0, len(each), step)]
    return [(fold_numbers(run.table.ranks[members].tolist()), members) for members in merged]
