"""Gathering what a run's timeline is made of."""

import math

from rankwatch.diagnosis.timeline import AttemptTimes, Stall, Timeline, timeline
from rankwatch.metrics.index import AttemptIndex, MetricsIndex
from rankwatch.metrics.names import is_test
from rankwatch.metrics.series import Series
from rankwatch.store.attempt import Attempt
from rankwatch.store.status import RunStatus
from rankwatch.structs import replace

_RANKS_TRIED = 16


class Timekeeper:
    def __init__(self, index: MetricsIndex) -> None:
        self._index, self._journal_size = index, 0
        self._stalls: dict[int | None, list[Stall]] = {}

    def timeline(self, status: RunStatus) -> Timeline:
        self._read_stalls()
        attempts = [
            AttemptTimes(
                _steps_of(index), attempt.end(), self._stalls.get(attempt.number, []), self._queued_until(attempt)
            )
            for index in self._index.attempts
            for attempt in [index.attempt]
        ]
        return timeline(status.created, attempts, status.ended or status.at)

    def _queued_until(self, attempt: Attempt) -> float | None:
        run = self._index.run
        if not run.job.uses_queue:
            return None
        before = run.attempt(attempt.number - 1) if attempt.number > 1 else None
        has_waited = not before or before.is_released() or ((end := before.end()) and end.interruption)
        return attempt.record.created if has_waited else None

    def with_time(self, status: RunStatus) -> RunStatus:
        if not all(index.is_warm for index in self._index.attempts):
            return status
        spent = self.timeline(status).time
        is_known = spent.training_s is not None and spent.wall_s > 0
        return replace(status, time=spent, goodput=(spent.training_s or 0) / spent.wall_s if is_known else None)

    def _read_stalls(self) -> None:
        if self._journal_size == (size := self._index.run.journal_size()):
            return
        self._journal_size, self._stalls = size, {}
        for event in self._index.run.events():
            stalls = self._stalls.setdefault(event.attempt, [])
            if event.kind == "stalled":
                stalls.append(Stall(event.at, None, event.text))
            elif event.kind == "moving" and stalls:
                stalls[-1] = replace(stalls[-1], over=event.at)


def _steps_of(index: AttemptIndex) -> Series | None:
    """The series that shows best when each step was taken. Often only the first rank or the last logs any."""
    for source in (*index.ranks[:_RANKS_TRIED], *index.ranks[-1:]):
        placed = [
            series for series in source.series.values() if series and _is_placed(series) and not is_test(series.name)
        ]
        if placed:
            return max(placed, key=len)
    return None


def _is_placed(series: Series) -> bool:
    return math.isfinite(series.times[0]) and (math.isfinite(series.steps[0]) or math.isfinite(series.epochs[0]))
