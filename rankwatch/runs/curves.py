"""A run's series as lines to plot: its ranks combined, and its attempts one after another. No I/O, no clock.

    history = History.of(digest)  # or History([readers of attempt 1, ...]), or History.of_series([series, ...])
    history.chart(["loss", "test_loss"]), history.line("speed", x="time"), history.snapshot_xs()

A History reads its series when it is asked, and keeps what it found: make a new one when they have grown.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np

from rankwatch.analysis.plot_data import Chart, Floats, Line, Marker, floats
from rankwatch.analysis.snapshots import Log, named_in
from rankwatch.logs.names import COMMON, is_test
from rankwatch.logs.recorder import Mention
from rankwatch.logs.series import Series
from rankwatch.logs.snapshot_names import numbers_in

if TYPE_CHECKING:
    from rankwatch.runs.digest import Digest

Across = Literal["step", "time"]
_CELLS, _FEWEST_XS = 400_000, 256  # Ranks times points: what combining one series may cost.
_NUDGE = 1e-6  # keeps apart the values that one rank logged for one step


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

    def _last_of(self, epochs: Floats) -> "np.ndarray[tuple[int], np.dtype[np.intp]]":
        return np.maximum(np.searchsorted(self.epochs, epochs, "right") - 1, 0)

    def place(self, series: Series) -> Floats:
        unit = _counted_in(series)
        if unit == "epoch" and self.has_both:
            return np.maximum.accumulate(self.xs[self._last_of(floats(series.epochs))])
        if unit == "step" and self.counts_again and is_test(series.name) and not math.isnan(series.epochs[0]):
            return np.maximum.accumulate(self.xs[self._last_of(floats(series.epochs))])
        return floats(series.xs) + (self.offset if unit == self.unit else 0)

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


def _counted_in(series: Series) -> str:
    return "step" if not math.isnan(series.steps[0]) else "point" if math.isnan(series.epochs[0]) else "epoch"


class History:
    """`attempts` are oldest first, each with its logs, such as LogReaders."""

    def __init__(self, attempts: Sequence[Sequence[Log]]) -> None:
        self._attempts = attempts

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
            rulers.append(best and _Ruler(best, [each for each in rulers if each]))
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
        """What x counts: time, step, epoch or point."""
        return "time" if x == "time" else next((each.unit for each in reversed(self._rulers) if each), "step")

    def line(self, name: str, x: Across = "step", label: str | None = None, rank: int | None = None) -> Line:
        """Speed is summed over the ranks unless it is the whole job's; anything else is their mean. Or one rank's."""
        pieces = []
        for named, ruler in zip(self._named, self._rulers, strict=True):
            ranks = [each for each in named.get(name, ()) if rank in (None, each.rank)]
            if ruler and ranks:
                xs, ys = _combine(ranks, ruler)
                if x == "time":
                    longest = max(ranks, key=len)
                    is_own = len(longest) == len(xs)
                    xs = floats(longest.times) if is_own else np.interp(xs, ruler.place(longest), longest.times[:])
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
            markers.append(Marker("best" if is_best else "snapshot", place, tested and _value_near(tested, place)))
        unit = self.unit(names[0]) if names else ""
        return Chart(lines, markers, self.x_label(x), unit, from_zero=names == ["speed"])


def _value_near(line: Line, x: float) -> float | None:
    """Of the latest attempt that came as near."""
    distances = np.where(np.isfinite(line.ys) & np.isfinite(line.xs), np.abs(line.xs - x), np.inf)[::-1]
    return float(line.ys[::-1][distances.argmin()]) if np.isfinite(distances).any() else None


def _combine(ranks: Sequence[Series], ruler: _Ruler) -> tuple[Floats, Floats]:
    """Ranks need not log the same steps: each is read off at the steps of all."""
    adds_up = ranks[0].name == "speed"
    if adds_up:
        ranks = [max(ranks, key=len)] if ranks[0].whole_job else [each for each in ranks if each.unit == ranks[0].unit]
    if len(ranks) == 1:
        return ruler.place(ranks[0]), floats(ranks[0].values)
    curves = [(_apart(ruler.place(each)), floats(each.values)) for each in ranks]
    grid = _grid(curves)
    total, count = np.zeros(len(grid)), np.zeros(len(grid))
    with np.errstate(all="ignore"):
        for xs, ys in curves:
            # A rank that is a line behind still adds its last speed: leaving it out would draw a fall.
            start, end = (0, len(grid)) if adds_up else (grid.searchsorted(xs[0]), grid.searchsorted(xs[-1], "right"))
            total[start:end] += np.interp(grid[start:end], xs, ys)
            count[start:end] += 1
        return np.round(grid, 3) if ruler.unit == "step" else grid, total if adds_up else total / count


def _apart(xs: Floats) -> Floats:
    if not (xs[1:] == xs[:-1]).any():
        return xs
    return xs + _NUDGE * (np.arange(len(xs)) - np.searchsorted(xs, xs))


def _grid(curves: Sequence[tuple[Floats, Floats]]) -> Floats:
    """Every x that a rank logged. Of too many: an even choice, and where each rank was lowest and highest."""
    grid = np.unique(np.concatenate([xs for xs, _ in curves]))
    most = max(_FEWEST_XS, _CELLS // len(curves))
    if len(grid) <= most:
        return grid
    extremes = [xs[index] for xs, ys in curves for index in (np.fmin(ys, np.inf).argmin(), ys.argmax())]
    return np.union1d(grid[np.linspace(0, len(grid) - 1, most).astype(int)], extremes)
