"""One rank's steps and values, as sources of series."""

import math
from collections.abc import Sequence

from rankwatch.metrics.names import is_test
from rankwatch.metrics.probe.records import Step, Values
from rankwatch.metrics.series import Series
from rankwatch.metrics.source import Mention, SeriesKey, Source
from rankwatch.metrics.structured.scalars import Scalars

SOURCE = "probe"


class ProbeSource:
    """A Source: the trainer's own steps and their pace, and the values that the job has logged."""

    snapshots: Sequence[Mention] = ()

    def __init__(self, rank: int) -> None:
        self.step: float | None = None
        self.total_steps: float | None = None
        self.speed = Series("speed", "it/s", rank, whole_job=True, better="max", source=SOURCE)
        self.values = Scalars(SOURCE, rank, is_one_of_many=True)
        self.log: Source | None = None  # the same rank's

    @property
    def series(self) -> dict[SeriesKey, Series]:
        speed = {("speed", self.speed.rank): self.speed} if self.speed else {}
        found = speed | self.values.series | speed  # first in order, and in place of a logged one
        if self.step is None and self.log and self.log.snapshots:
            # A logger's step may count anything. Only the log's own test results can be matched to its snapshots.
            return {key: series for key, series in found.items() if not (is_test(key[0]) and key in self.log.series)}
        return found

    def take_step(self, record: Step) -> None:
        self.step, self.total_steps = record.step, record.total
        if record.pace is not None:
            self.speed.append(record.pace, record.step, at=record.at)

    def take_values(self, record: Values) -> None:
        step, epoch = (math.nan if count is None else count for count in (record.step, record.epoch))
        for name, value in record.values.items():
            self.values.add(name, value, step, epoch, record.at)


class CountedPace:
    """A Source with only a speed: that of the optimizer's steps, which we count where no trainer numbers them.

    The job may number its steps otherwise, as after a resume, so this count is for display and decides nothing.
    """

    snapshots: Sequence[Mention] = ()
    step = total_steps = None

    def __init__(self, rank: int) -> None:
        self.speed = Series("speed", "it/s", rank, whole_job=True, better="max", source=SOURCE, is_counted=True)
        self.is_wanted = True  # A speed that the job gives says more, and one run has one unit.

    @property
    def series(self) -> dict[SeriesKey, Series]:
        return {("speed", self.speed.rank): self.speed} if self.speed and self.is_wanted else {}

    def take_step(self, record: Step) -> None:
        if record.pace is not None:
            self.speed.append(record.pace, record.step, at=record.at)
