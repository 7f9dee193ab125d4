"""A run's series as lines to plot: its ranks combined, and its attempts one after another. No I/O, no clock.

    history = History.of(digest)  # or History([readers of attempt 1, ...]), or History.of_series([series, ...])
    history.chart(["loss", "test_loss"]), history.line("speed", x="time"), history.snapshot_xs()

A History reads its series when it is asked, and keeps what it found: make a new one when they have grown.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rankwatch.analysis.plots.data import Chart, Floats, Line, Marker, Piece, floats
from rankwatch.analysis.snapshots import Log, named_in
from rankwatch.logs.names import COMMON, is_test
from rankwatch.logs.recorder import Mention
from rankwatch.logs.series import Series
from rankwatch.logs.snapshot_names import numbers_in

if TYPE_CHECKING:
    from rankwatch.runs.reading.digest import Digest

Indexes = NDArray[np.intp]
Across = Literal["step", "time"]
_CELLS, _FEWEST_XS = 200_000, 128  # Ranks times points: what combining one series may cost.
_MOST_EXTREMES = 16


class _Bare(NamedTuple):
    series: Mapping[tuple[str, int | None], Series]
    snapshots: Sequence[Mention] = ()


class _Ruler:
    """An attempt's most telling series, by which the others, and its snapshots, find their place on x."""

    def __init__(self, series: Series, earlier: Sequence["_Ruler"]) -> None:
        self.unit = _counted_in(series)
        self.steps, self.times, own = floats(series.steps), floats(series.times), floats(series.xs)
        self.epochs = np.fmax.accumulate(floats(series.epochs))
        self.has_both = self.unit == "step" and not math.isnan(self.epochs[-1])
        self.epochs = np.nan_to_num(self.epochs, nan=-1)
        self.counts_again = self.has_both and bool(own[-1] > self.steps[-1])  # batches, from 0 in each epoch
        self.offset = self._resumed_at(own[0], earlier)
        self.xs = own + self.offset

    def _resumed_at(self, first: float, earlier: Sequence["_Ruler"]) -> float:
        if earlier and self.unit == "point":
            return float(earlier[-1].xs[-1])
        before = next((each for each in reversed(earlier) if each.has_both and each.epochs[0] < self.epochs[0]), None)
        if before is None or not self.has_both:
            return 0
        reached = float(before.xs[np.searchsorted(before.epochs, self.epochs[0]) - 1])
        self.counts_again |= before.counts_again or first < reached
        return reached if self.counts_again else 0

    def _last_of(self, epochs: Floats) -> Indexes:
        return np.maximum(np.searchsorted(self.epochs, epochs, "right") - 1, 0)

    def place(self, ranks: Sequence[Series]) -> Floats:
        """The x of every point of one rank after another."""
        unit = _counted_in(first := ranks[0])
        ends_epoch = unit == "step" and self.counts_again and is_test(first.name) and not math.isnan(first.epochs[0])
        if ends_epoch or (unit == "epoch" and self.has_both):
            return self.xs[self._last_of(_joined(each.epochs for each in ranks))]
        return _joined(each.xs for each in ranks) + (self.offset if unit == self.unit else 0)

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


def _counted_in(series: Series) -> str:
    return "step" if not math.isnan(series.steps[0]) else "point" if math.isnan(series.epochs[0]) else "epoch"


class History:
    """`attempts` are oldest first, each with its logs, such as LogReaders."""

    def __init__(self, attempts: Sequence[Sequence[Log]], thins: bool = True) -> None:
        self._attempts, self._thins = attempts, thins

    @classmethod
    def of(cls, digest: "Digest") -> Self:
        return cls([attempt.readers for attempt in digest.attempts])

    @classmethod
    def of_series(cls, attempts: Iterable[Iterable[Series]]) -> Self:
        return cls([[_Bare({(each.name, each.rank): each}) for each in attempt] for attempt in attempts])

    @cached_property
    def logs(self) -> list[Log]:
        return [log for attempt in self._attempts for log in attempt]

    @cached_property
    def _named(self) -> list[dict[str, list[Series]]]:
        named: list[dict[str, list[Series]]] = [defaultdict(list) for _ in self._attempts]
        for found, logs in zip(named, self._attempts, strict=True):
            for log in logs:
                for series in log.series.values():
                    if series.values:
                        found[series.name].append(series)
        return named

    @cached_property
    def _rulers(self) -> list[_Ruler | None]:
        def merit(series: Series) -> tuple[object, ...]:
            unit = _counted_in(series)
            return unit == "step", not is_test(series.name), not math.isnan(series.epochs[-1]), series.xs[-1]

        rulers: list[_Ruler | None] = []
        for named in self._named:
            best = max((max(ranks, key=len) for ranks in named.values()), key=merit, default=None)
            rulers.append(_Ruler(best, [each for each in rulers if each]) if best else None)
        return rulers

    @cached_property
    def names(self) -> list[str]:
        """Of all series, the common ones first."""
        found = dict.fromkeys(name for named in self._named for name in named)
        return [*(name for name in COMMON if name in found), *(name for name in found if name not in COMMON)]

    @cached_property
    def _began(self) -> float:
        times = (ranks[0].times[0] for named in self._named for ranks in named.values())
        return min((at for at in times if not math.isnan(at)), default=math.nan)

    @property
    def has_times(self) -> bool:
        return not math.isnan(self._began)

    def unit(self, name: str) -> str:
        return next((named[name][0].unit or "" for named in reversed(self._named) if name in named), "")

    def x_label(self, x: Across = "step") -> str:
        """What x counts: time, step, epoch or point; or batches, added up where steps count from 0 in each epoch."""
        units = ("batches" if each.counts_again else each.unit for each in reversed(self._rulers) if each)
        return "time" if x == "time" else next(units, "step")

    def line(self, name: str, x: Across = "step", label: str | None = None, rank: int | None = None) -> Line:
        """Speed is summed over the ranks unless it is the whole job's; anything else is their mean. Or one rank's."""
        pieces: list[Piece] = []
        for named, ruler in zip(self._named, self._rulers, strict=True):
            ranks = [each for each in named.get(name, ()) if rank in (None, each.rank)]
            if ruler and ranks:
                xs, ys = _combine(ranks, ruler, self._thins)
                if x == "time":
                    longest = max(ranks, key=len)
                    is_own = len(longest) == len(xs)
                    xs = floats(longest.times) if is_own else np.interp(xs, ruler.place([longest]), longest.times[:])
                    xs = xs - self._began
                # A gap, so that no line is drawn across the time that the job was down.
                pieces += [(xs[:1], floats([math.nan]))] * bool(pieces) + [(xs, ys)]
        all_xs, all_ys = (np.concatenate([np.empty(0), *(piece[axis] for piece in pieces)]) for axis in (0, 1))
        return Line(label or name.replace("test_", "test ", 1), all_xs, all_ys)

    def attempt_markers(self, x: Across = "step") -> list[Marker]:
        starts = [each.times[0] - self._began if x == "time" else each.xs[0] for each in self._rulers if each]
        return [Marker("attempt", float(start)) for start in starts[1:]]

    def snapshot_xs(self, x: Across = "step") -> dict[str, float]:
        """Where each snapshot that the logs name belongs, by its path as they give it."""
        rulers = [ruler for ruler, logs in zip(self._rulers, self._attempts, strict=True) for _ in logs]
        places = {}
        for path, (mention, log) in named_in(self.logs).items():
            if (ruler := rulers[log]) and (place := ruler.place_snapshot(mention)) is not None:
                places[path] = float(ruler.time_at(floats([place]))[0] - self._began) if x == "time" else float(place)
        return places

    def chart(self, names: Sequence[str], x: Across = "step", best: str | None = None) -> Chart:
        """Those of the series that exist. Snapshots are marked on a test series; `best` is the best one's path."""
        names = [name for name in names if name in self.names]
        lines, markers = [self.line(name, x) for name in names], self.attempt_markers(x)
        tested = next((line for name, line in zip(names, lines, strict=True) if is_test(name)), None)
        for path, place in self.snapshot_xs(x).items() if tested or "loss" in names else ():
            is_best = best is not None and (best == path or best.endswith("/" + path.removeprefix("./")))
            markers.append(
                Marker("best" if is_best else "snapshot", place, _value_near(tested, place) if tested else None)
            )
        unit = self.unit(names[0]) if names else ""
        return Chart(lines, markers, self.x_label(x), unit, from_zero=names == ["speed"])


def _value_near(line: Line, x: float) -> float | None:
    """Of the latest attempt that came as near."""
    distances = np.where(np.isfinite(line.ys) & np.isfinite(line.xs), np.abs(line.xs - x), np.inf)[::-1]
    return float(line.ys[::-1][distances.argmin()]) if np.isfinite(distances).any() else None


def _combine(ranks: Sequence[Series], ruler: _Ruler, thins: bool) -> tuple[Floats, Floats]:
    """Ranks need not log the same steps: each is read off at the steps of all."""
    adds_up = ranks[0].name == "speed"
    if adds_up:
        ranks = [max(ranks, key=len)] if ranks[0].whole_job else [each for each in ranks if each.unit == ranks[0].unit]
    xs, ys = ruler.place(ranks), _joined(each.values for each in ranks)
    if len(ranks) == 1:
        return xs, ys
    sizes = np.array([len(each.values) for each in ranks])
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
