"""Snapshots: finding them, joining test results to them, and ranking them."""

import math
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

from rankwatch.metrics.names import better_of
from rankwatch.metrics.series import Series, whole
from rankwatch.metrics.snapshot_names import base_name, is_snapshot_name, numbers_in
from rankwatch.metrics.source import Mention, Source, named_in
from rankwatch.text import number

USABLE = ("ok", "unchecked")


@dataclass(frozen=True)
class Snapshot:
    step: int | None
    path: str
    state: str = "unchecked"  # ok, missing, partial or unchecked
    value: float | None = None
    size: int | None = None
    age_s: float | None = None
    host: str | None = None
    note: str | None = None


def in_listing(folder: str, entries: Iterable[tuple[str, bool]]) -> list[Snapshot]:
    """The snapshots among a folder's (name, is a folder) entries, by step."""
    names = [name for name, is_folder in entries if is_snapshot_name(name, is_folder)]
    return in_order(Snapshot(numbers_in(name).shown, posixpath.join(folder, name)) for name in names)


def in_order(snapshots: Iterable[Snapshot]) -> list[Snapshot]:
    return sorted(snapshots, key=lambda snapshot: (snapshot.step is None, snapshot.step or 0))


def join(logs: Sequence[Source], by: str, listed: Iterable[Snapshot] = ()) -> list[Snapshot]:
    """The snapshots that the logs name, unchecked, and then the others of `listed`, each with its value of `by`.

    Give the logs oldest attempt first. A listed snapshot with the name of one in the logs counts as that one.
    """
    results = [[_Results(series) for (name, _), series in log.series.items() if name == by] for log in logs]
    newest_first = [result for of_log in reversed(results) for result in of_log]
    named = named_in(logs)
    shifts = [_epoch_shift(log.snapshots) for log in logs]
    snapshots = []
    for path, (mention, log) in named.items():
        own = [result for result in results[log] if result.series.rank == mention.rank]
        found = [result.of(path, mention, shifts[log], mention.points_before.get(by, 0)) for result in own]
        others = (result.of(path, mention, shifts[log]) for result in newest_first if result not in own)
        value = found[0] if found and found[0] is not None else _first(others)
        snapshots.append(Snapshot(mention.step, path, value=value))
    known = {base_name(path) for path in named}
    for snapshot in listed:
        if base_name(snapshot.path) not in known:
            value = _first(result.of(snapshot.path, None, None) for result in newest_first)
            snapshots.append(replace(snapshot, value=value))
    return snapshots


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


def checked(snapshot: Snapshot, report: Mapping[str, Any], host: str | None = None) -> Snapshot:
    """The snapshot with what `integrity.inspect` found."""
    note = report["note"] or ("the log names it, but it is not there" if report["state"] == "missing" else None)
    return replace(snapshot, state=report["state"], size=report["size"], age_s=report["age_s"], note=note, host=host)


def rank(snapshots: Iterable[Snapshot], by: str) -> list[Snapshot]:
    """Best first, the earlier on a tie; no value, or NaN, comes last. Lower is better unless known not to be."""
    sign = -1 if better_of(by) == "max" else 1
    return sorted(in_order(snapshots), key=lambda each: sign * (each.value or 0) if _has_value(each) else math.inf)


def best(snapshots: Iterable[Snapshot], by: str) -> Snapshot | None:
    return next((each for each in rank(snapshots, by) if each.state in USABLE and _has_value(each)), None)


def _has_value(snapshot: Snapshot) -> bool:
    return snapshot.value is not None and math.isfinite(snapshot.value)


def remarks(logs: Sequence[Source], snapshots: Sequence[Snapshot], by: str) -> list[str]:
    """Sentences on why the best snapshot is not at the best value that was logged."""
    ranked, winner = rank(snapshots, by), best(snapshots, by)
    said = []
    if ranked and _has_value(ranked[0]) and ranked[0] is not winner:
        first = ranked[0]
        said.append(f"{first.path} has {by} {number(first.value)}, but it is {first.state}: {first.note}.")
    if winner and winner.note:
        said.append(f"{winner.path} is {'unchecked' if winner.state == 'unchecked' else 'in doubt'}: {winner.note}.")
    is_max = better_of(by) == "max"
    sign = -1 if is_max else 1
    points = (
        (sign * value, index, series)
        for log in logs
        for (name, _), series in log.series.items()
        if name == by
        for index, value in enumerate(series.values)
        if math.isfinite(value)
    )
    top = min(points, key=lambda point: point[0], default=None)
    if winner and winner.value is not None and top and top[0] < sign * (ranked[0].value or 0):
        value, series = sign * top[0], top[2]
        step, epoch = whole(series.steps[top[1]]), whole(series.epochs[top[1]])
        place = ", ".join(f"{word} {n}" for word, n in (("epoch", epoch), ("step", step)) if n is not None)
        said.append(
            f"The {'highest' if is_max else 'lowest'} {by}, {number(value)}{' at ' + place if place else ''}, "
            f"has no snapshot. The best snapshot is {number(abs(winner.value - value))} worse."
        )
    return said
