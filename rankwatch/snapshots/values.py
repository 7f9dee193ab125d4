"""Which test result belongs to a snapshot."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

from rankwatch.metrics.series import Series
from rankwatch.metrics.snapshot_names import numbers_in
from rankwatch.metrics.source import Mention, Source, named_in
from rankwatch.snapshots.claims import Claim
from rankwatch.snapshots.model import Snapshot


class Values:
    """The results of the series `by`. Give the logs oldest attempt first."""

    def __init__(self, logs: Sequence[Source], by: str) -> None:
        self._by = by
        self._results = [[_Results(series) for (name, _), series in log.series.items() if name == by] for log in logs]
        self._newest_first = [result for of_log in reversed(self._results) for result in of_log]
        self._shifts = [_epoch_shift(log.snapshots) for log in logs]

    def of_mention(self, path: str, mention: Mention, log: int) -> float | None:
        """The result of the log that names it comes first."""
        own, shift = [result for result in self._results[log] if result.series.rank == mention.rank], self._shifts[log]
        value = own[0].of(path, mention, shift, mention.points_before.get(self._by, 0)) if own else None
        others = (result.of(path, mention, shift) for result in self._newest_first if result not in own)
        return _first(others) if value is None else value

    def of_claim(self, claim: Claim, name: str) -> float | None:
        return self.of_mention(name, claim.mention, claim.log)

    def of_name(self, path: str) -> float | None:
        return _first(result.of(path, None, None) for result in self._newest_first)

    def at_step(self, step: int, logs: range) -> float | None:
        """In these logs alone: another attempt may have reached the step with another model."""
        return _first(result.at_step(step) for log in logs for result in self._results[log])

    def is_printed(self, log: int) -> bool:
        return any(result.series.source == "log" for result in self._results[log])

    def has(self, value: float, log: int) -> bool:
        return any(value in result.series.values for result in self._results[log])


def named_snapshots(logs: Sequence[Source], by: str) -> list[Snapshot]:
    """What the logs alone say, with no host asked."""
    values = Values(logs, by)
    return [
        Snapshot(mention.step, path, value=values.of_mention(path, mention, log))
        for path, (mention, log) in named_in(logs).items()
    ]


def _first(values: Iterable[float | None]) -> float | None:
    return next((value for value in values if value is not None), None)


def _epoch_shift(mentions: Sequence[Mention]) -> int | None:
    """0 for a log that saves before it prints the epoch: the first save has no epoch above it."""
    return 0 if mentions and mentions[0].at_epoch is None else None


class _Results:
    """One series, looked up by step or by epoch."""

    def __init__(self, series: Series) -> None:
        self.series = series

    @cached_property
    def _by_step(self) -> dict[float, list[int]]:
        return _index(self.series.steps)

    @cached_property
    def _by_epoch(self) -> dict[float, list[int]]:
        return _index(self.series.epochs)

    @cached_property
    def _steps_go_on(self) -> bool:
        """False where steps count the batches of each epoch."""
        epochs = self.series.epochs
        return bool(self._by_step) and not any(epochs[at[0]] < epochs[at[-1]] for at in self._by_step.values())

    def at_step(self, step: int) -> float | None:
        at = self._by_step.get(step)
        return self.series.values[at[-1]] if at and self._steps_go_on else None

    def of(self, path: str, mention: Mention | None, shift: int | None, near: int | None = None) -> float | None:
        """`near` is how many points there were when the snapshot was saved."""
        step, epoch = self._position(path, mention, shift)
        at: list[int] = []
        if step is not None and self._steps_go_on:
            at, counts = self._by_step.get(step, []), self.series.steps
        if not at and epoch is not None:
            at, counts = self._by_epoch.get(epoch, []), self.series.epochs
            if step is not None and self._steps_go_on and at and not math.isnan(self.series.steps[at[-1]]):
                at = []  # the same epoch, at another step
        if not at:
            is_adrift = near and not self._by_step and not self._by_epoch
            return self.series.values[min(near, len(self.series)) - 1] if near and is_adrift else None
        if near is None:
            return self.series.values[at[-1]]
        nearest = min(at, key=lambda index: abs(index - near + 0.6))
        while nearest + 1 in at and counts is self.series.epochs and not self._steps_go_on and step is None:
            nearest += 1  # the epoch's last word
        # A count that falls between the save and the test means that they belong to different runs.
        between = counts[min(nearest, max(near - 1, 0)) : max(nearest + 1, near)]
        is_same_run = not any(later < earlier for earlier, later in pairwise(between))
        return self.series.values[nearest] if is_same_run else None

    def _position(self, path: str, mention: Mention | None, shift: int | None) -> tuple[float | None, float | None]:
        """The step and the epoch, as the log counts them, at which a snapshot was taken."""
        step, epoch, bare = numbers_in(path)
        at_step, at_epoch = (mention.at_step, mention.at_epoch) if mention else (None, None)
        if path.endswith(".params") and bare is not None and at_epoch is None:
            return None, bare - 1  # MXNet saves epoch N as N+1
        if bare is not None and step is None and epoch is None:
            counts_epochs = at_epoch is not None and abs(bare - at_epoch) <= 1 and bare != at_step
            if counts_epochs or (not self._steps_go_on and (at_epoch is None or shift == 0)):
                epoch = bare
            else:
                step = bare
        if step is None and epoch is None:
            return at_step, at_epoch
        if epoch is not None and (at_epoch is None or shift == 0 or step is not None):
            return step, epoch
        return step, at_epoch


def _index(counts: Iterable[float]) -> dict[float, list[int]]:
    places = defaultdict(list)
    for index, count in enumerate(counts):
        if count == count:
            places[count].append(index)
    return places
