"""Making curves of a run's series. A History keeps what it has found, so make a new one when the series have grown."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from rankwatch.metrics.combining import Ruler, combine, counted_in
from rankwatch.metrics.curves import Across, Curves
from rankwatch.metrics.index import MetricsIndex
from rankwatch.metrics.names import COMMON, is_test
from rankwatch.metrics.series import Series
from rankwatch.metrics.source import Source, choose_by, named_in
from rankwatch.plots.data import Line, Piece, floats


class History:
    """`attempts` are oldest first, each with a source for each rank."""

    def __init__(self, attempts: Sequence[Sequence[Source]], thins: bool = True) -> None:
        self._attempts, self._thins = attempts, thins

    @classmethod
    def of(cls, index: MetricsIndex, thins: bool = True) -> Self:
        return cls([attempt.shown for attempt in index.attempts], thins)

    @cached_property
    def logs(self) -> list[Source]:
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
            has_epochs = not math.isnan(series.epochs[-1])
            return not series.is_counted, unit == "step", not is_test(series.name), has_epochs, series.xs[-1]

        rulers: list[Ruler | None] = []
        for named in self._named:
            best = max((max(ranks, key=len) for ranks in named.values()), key=merit, default=None)
            rulers.append(Ruler(best, list(filter(None, rulers))) if best else None)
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
        units = ("batches" if ruler.counts_again else ruler.unit for ruler in reversed(self._rulers) if ruler)
        return "time" if x == "time" else next(units, "step")

    def line(self, name: str, x: Across = "step", label: str | None = None, rank: int | None = None) -> Line:
        """Speed is summed over the ranks unless it is the whole job's; anything else is their mean. Or one rank's."""
        pieces: list[Piece] = []
        for named, ruler in zip(self._named, self._rulers, strict=True):
            ranks = [series for series in named.get(name, ()) if rank in (None, series.rank)]
            # What one rank gives to a logger and the others print may be counted in different steps.
            ranks = [series for series in ranks if series.source == "probe"] or ranks
            if ruler and ranks:
                xs, ys = combine(ranks, ruler, self._thins)
                if x == "time":
                    longest = max(ranks, key=len)
                    is_own = len(longest) == len(xs)
                    xs = floats(longest.times) if is_own else np.interp(xs, ruler.place([longest]), longest.times[:])
                    xs = xs - self._began
                if pieces:  # A gap, so that no line is drawn across the time that the job was down.
                    pieces.append((xs[:1], floats([math.nan])))
                pieces.append((xs, ys))
        all_xs, all_ys = (np.concatenate([np.empty(0), *(piece[axis] for piece in pieces)]) for axis in (0, 1))
        return Line(label or name.replace("test_", "test ", 1), all_xs, all_ys)

    def attempt_xs(self, x: Across = "step") -> list[float]:
        starts = [ruler.times[0] - self._began if x == "time" else ruler.xs[0] for ruler in self._rulers if ruler]
        return list(map(float, starts[1:]))

    def snapshot_xs(self, x: Across = "step") -> dict[str, float]:
        """Where each snapshot that the logs name belongs, by its path as they give it."""
        rulers = [ruler for ruler, logs in zip(self._rulers, self._attempts, strict=True) for _ in logs]
        places = {}
        for path, (mention, log) in named_in(self.logs).items():
            if (ruler := rulers[log]) and (place := ruler.place_snapshot(mention)) is not None:
                places[path] = float(ruler.time_at(floats([place]))[0] - self._began) if x == "time" else float(place)
        return places

    def _overview_names(self) -> list[str]:
        """The speed, and the series that best show how the model is doing."""
        losses = [name for name in ("loss", choose_by(self.logs)) if name in self.names]
        if losses == ["loss", "test_accuracy"]:
            losses = ["loss"]  # They share no scale.
        return ["speed", *(losses or [name for name in self.names if name != "speed"][:1])]

    def curves(self, names: Sequence[str] | None = None, x: Across = "step") -> Curves:
        """With the points of those of `names` that exist; by default, of an overview's series."""
        wanted = self._overview_names() if names is None else names
        lines = {name: self.line(name, x) for name in wanted if name in self.names}
        points = {name: (line.xs.tobytes(), line.ys.tobytes()) for name, line in lines.items()}
        units = {name: self.unit(name) for name in lines}
        marks = (self.attempt_xs(x), self.snapshot_xs(x))
        is_counted = x == "step" and any(found[0].is_counted for named in self._named if (found := named.get("speed")))
        speed_x_label = "step" if is_counted else self.x_label(x)
        return Curves(self.names, self.x_label(x), self.has_times, points, units, *marks, speed_x_label=speed_x_label)
