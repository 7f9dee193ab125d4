"""The series of a file whose values all have names."""

import math
from array import array

from rankwatch.metrics.names import COMMON, better_of, counts_steps, is_test
from rankwatch.metrics.series import Series
from rankwatch.metrics.source import Mention, SeriesKey
from rankwatch.metrics.structured.common_names import claim_of, common_names

MOST_SERIES = 1000
_LONGEST_SAMPLE = 300
_DISPLACED = {"test_loss": "test_set_loss", "test_accuracy": "test_set_accuracy"}


class Scalars:
    """A Source. Names are settled among all that it has, so files that belong together share one.

    `is_one_of_many`: other ranks exist, so a speed in samples might be this rank's or the job's, and keeps its name.
    """

    def __init__(self, name: str, rank: int | None = None, is_one_of_many: bool = False) -> None:
        self.name, self.rank, self._is_one_of_many = name, rank, is_one_of_many
        self.snapshots: list[Mention] = []
        self.total_steps: float | None = None
        self.progress = 0  # grows with each point
        self.line: str | None = None  # the one being read
        self.problem = ""  # the first thing that could not be read
        self._logged: dict[SeriesKey, Series] = {}
        self._named: dict[SeriesKey, Series] | None = None
        self._latest: Series | None = None

    @property
    def series(self) -> dict[SeriesKey, Series]:
        if self._named is None:
            self._named = self._name_all()
        return self._named

    @property
    def step(self) -> float | None:
        """Tags may count in other things, such as samples, so the loss's count is preferred."""
        series = self.series.get(("loss", self.rank)) or self._latest
        return series.steps[-1] if series and math.isfinite(series.steps[-1]) else None

    def add(self, name: str, value: float, step: float, epoch: float, at: float, rank: int | None = None) -> None:
        key = (name, self.rank if rank is None else rank)
        if (series := self._logged.get(key)) is None:
            if len(self._logged) >= MOST_SERIES and not claim_of(name):
                self.complain(f"has over {MOST_SERIES:,} series. The later ones were left out.")
                return
            series = self._logged[key] = Series(name, None, key[1], source=self.name, logged_as=name, goes_back=True)
            series.sample = self.line and self.line[:_LONGEST_SAMPLE].strip()
            self._named = None
        elif series.values[-1] == value and _is_at(series, step, epoch):
            return  # Several processes may write each line.
        series.append(value, step, epoch, at)
        self.progress += 1
        if not (self._latest and is_test(name)):
            self._latest = series

    def extend(self, name: str, values: bytes, steps: bytes, times: bytes) -> None:
        """Add columns of doubles, with no repeats, to a series that `add` has begun."""
        if (series := self._logged.get((name, self.rank))) is None:
            return
        count = len(values) // series.values.itemsize
        series.steps.frombytes(steps)
        series.epochs.extend(array("d", [math.nan]) * count)
        series.times.frombytes(times)
        series.values.frombytes(values)
        self.progress += count
        if not (self._latest and is_test(name)):
            self._latest = series

    def drop_from(self, step: float) -> None:
        """Forget the points that a restart will do again."""
        for series in self._logged.values():
            count = len(series)
            while count and series.steps[count - 1] >= step:
                count -= 1
            series.truncate(count)
        self._logged, self._named = {key: series for key, series in self._logged.items() if series}, None

    def complain(self, problem: str) -> None:
        self.problem = self.problem or f"{self.name} {problem}"

    def _name_all(self) -> dict[SeriesKey, Series]:
        claims, named = common_names({name for name, _ in self._logged}), {}
        for (name, rank), series in self._logged.items():
            claim = claims.get(name)
            if claim and claim.common == "speed" and self._is_one_of_many and not counts_steps(claim.unit):
                claim = None
            if claim:
                series.name, series.unit = claim.common, claim.unit
            else:
                series.name, series.unit = _DISPLACED.get(name, f"logged_{name}") if name in COMMON else name, None
            series.source, series.better, series.whole_job = (
                self.name,
                better_of(series.name),
                counts_steps(series.unit),
            )
            named[series.name, rank] = series
        return named


def _is_at(series: Series, step: float, epoch: float) -> bool:
    if math.isnan(step):
        return series.epochs[-1] == epoch and math.isnan(series.steps[-1])
    return series.steps[-1] == step and (math.isnan(epoch) or series.epochs[-1] == epoch)
