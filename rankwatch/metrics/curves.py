"""A run's series as lines to plot: its ranks combined, and its attempts one after another. No I/O, no clock.

    history = History.of(digest)  # or History([readers of attempt 1, ...])
    history.chart(["loss", "test_loss"]), history.line("speed", x="time"), history.snapshot_xs()

A History reads its series when it is asked, and keeps what it found: make a new one when they have grown.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from rankwatch.metrics.combining import Ruler, combine, counted_in
from rankwatch.metrics.names import COMMON, is_test
from rankwatch.metrics.plots.data import Chart, Line, Marker, Piece, floats
from rankwatch.metrics.series import Series
from rankwatch.metrics.source import Log, named_in

if TYPE_CHECKING:
    from rankwatch.metrics.index import MetricsIndex

Across = Literal["step", "time"]


class History:
    """`attempts` are oldest first, each with its logs, such as LogReaders."""

    def __init__(self, attempts: Sequence[Sequence[Log]], thins: bool = True) -> None:
        self._attempts, self._thins = attempts, thins

    @classmethod
    def of(cls, digest: "MetricsIndex") -> Self:
        return cls([attempt.readers for attempt in digest.attempts])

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
    def _rulers(self) -> list[Ruler | None]:
        def merit(series: Series) -> tuple[object, ...]:
            unit = counted_in(series)
            return unit == "step", not is_test(series.name), not math.isnan(series.epochs[-1]), series.xs[-1]

        rulers: list[Ruler | None] = []
        for named in self._named:
            best = max((max(ranks, key=len) for ranks in named.values()), key=merit, default=None)
            rulers.append(Ruler(best, [each for each in rulers if each]) if best else None)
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
                xs, ys = combine(ranks, ruler, self._thins)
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
