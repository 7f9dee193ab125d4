"""Placing the points of many ranks and attempts on one x axis, and making one line of them."""

import math
from array import array
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from rankwatch.metrics.names import is_test
from rankwatch.metrics.series import Series
from rankwatch.metrics.snapshot_names import numbers_in
from rankwatch.metrics.source import Mention
from rankwatch.plots.data import Floats, floats

Indexes = NDArray[np.intp]
_CELLS, _FEWEST_XS = 200_000, 128  # Ranks times points: what combining one series may cost.
_MOST_EXTREMES = 16


class Ruler:
    """An attempt's most telling series, by which the others, and its snapshots, find their place on x."""

    def __init__(self, series: Series, earlier: Sequence["Ruler"]) -> None:
        self.unit = counted_in(series)
        self.steps, self.times, own = floats(series.steps), floats(series.times), floats(series.xs)
        self.epochs = np.fmax.accumulate(floats(series.epochs))
        self.has_both = self.unit == "step" and not math.isnan(self.epochs[-1])
        self.epochs = np.nan_to_num(self.epochs, nan=-1)
        self.counts_again = self.has_both and bool(own[-1] > self.steps[-1])  # batches, from 0 in each epoch
        self.offset = self._resumed_at(own[0], earlier)
        self.xs = own + self.offset

    def _resumed_at(self, first: float, earlier: Sequence["Ruler"]) -> float:
        if earlier and self.unit == "point":
            return float(earlier[-1].xs[-1])
        before = next((old for old in reversed(earlier) if old.has_both and old.epochs[0] < self.epochs[0]), None)
        if before is None or not self.has_both:
            return 0
        reached = float(before.xs[np.searchsorted(before.epochs, self.epochs[0]) - 1])
        self.counts_again |= before.counts_again or first < reached
        return reached if self.counts_again else 0

    def _last_of(self, epochs: Floats) -> Indexes:
        return np.maximum(np.searchsorted(self.epochs, epochs, "right") - 1, 0)

    def place(self, ranks: Sequence[Series]) -> Floats:
        """The x of every point of one rank after another."""
        unit = counted_in(first := ranks[0])
        ends_epoch = unit == "step" and self.counts_again and is_test(first.name) and not math.isnan(first.epochs[0])
        if ends_epoch or (unit == "epoch" and self.has_both):
            return self.xs[self._last_of(_joined(series.epochs for series in ranks))]
        return _joined(series.xs for series in ranks) + (self.offset if unit == self.unit else 0)

    def place_snapshot(self, mention: Mention) -> float | None:
        if self.unit != "step":
            return mention.at_epoch if self.unit == "epoch" else None
        step = mention.at_step
        if not self.counts_again:
            named = numbers_in(mention.path).step
            step = step if named is None else named
        if mention.at_epoch is None or not self.has_both or (step is not None and not self.counts_again):
            return step
        last = self._last_of(floats([mention.at_epoch]))[0]
        return float(self.xs[last] - (max(0, self.steps[last] - step) if step is not None else 0))

    def time_at(self, xs: Floats) -> Floats:
        return np.asarray(np.interp(xs, self.xs, self.times))


def _joined(columns: Iterable["array[float]"]) -> Floats:
    return np.frombuffer(b"".join(columns), np.float64)


def counted_in(series: Series) -> str:
    return "step" if not math.isnan(series.steps[0]) else "point" if math.isnan(series.epochs[0]) else "epoch"


def combine(ranks: Sequence[Series], ruler: Ruler, thins: bool) -> tuple[Floats, Floats]:
    """Ranks need not log the same steps: each is read off at the steps of all."""
    adds_up = ranks[0].name == "speed"
    if adds_up:
        ranks = (
            [max(ranks, key=len)]
            if ranks[0].whole_job
            else [series for series in ranks if series.unit == ranks[0].unit]
        )
    xs, ys = ruler.place(ranks), _joined(series.values for series in ranks)
    if len(ranks) == 1:
        return xs, ys
    sizes = np.array([len(series.values) for series in ranks])
    ends = np.cumsum(sizes)
    starts = ends - sizes
    # The ranks are laid end to end on one long axis, so that one call reads them all off.
    shifts = np.arange(len(ranks)) * (2 * np.ptp(xs) + 1e4)
    xs = _apart(xs, starts, 1e-3 if ruler.unit == "step" else 1e-6)
    grid = _grid(xs, ys, starts) if thins else np.unique(xs)
    within = np.clip(grid, xs[starts, None], xs[ends - 1, None])
    with np.errstate(all="ignore"):
        values = np.interp(within + shifts[:, None], np.maximum.accumulate(xs + np.repeat(shifts, sizes)), ys)
        # A rank that is a line behind still adds its last speed: leaving it out would draw a fall.
        combined = values.sum(axis=0) if adds_up else values.mean(axis=0, where=within == grid)
    return np.round(grid, 1) if ruler.unit == "step" else grid, combined


def _apart(xs: Floats, starts: Indexes, nudge: float) -> Floats:
    """Keeps apart the values that one rank logged for one step."""
    is_new = np.diff(xs, prepend=math.nan) != 0
    is_new[starts] = True
    if is_new.all():
        return xs
    places = np.arange(len(xs))
    return floats(xs + nudge * (places - np.maximum.accumulate(places * is_new)))


def _grid(xs: Floats, ys: Floats, starts: Indexes) -> Floats:
    """Every x that a rank logged. Of too many: an even choice, and where ranks were lowest, highest or NaN."""
    grid = np.unique(xs)
    most = max(_FEWEST_XS, _CELLS // len(starts))
    if len(grid) <= most:
        return grid
    kept = [grid[np.linspace(0, len(grid) - 1, most).astype(int)], xs[np.isnan(ys)][:_MOST_EXTREMES]]
    for signed in (ys, -ys):
        for extreme in np.unique(np.fmin.reduceat(signed, starts))[:_MOST_EXTREMES]:
            kept.append(xs[signed == extreme][:1])
    return floats(np.unique(np.concatenate(kept)))
