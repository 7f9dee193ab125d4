"""Ranking snapshots by their test results."""

import math
from collections.abc import Iterable, Sequence

from rankwatch.metrics.names import better_of
from rankwatch.metrics.series import whole
from rankwatch.metrics.source import Source
from rankwatch.snapshots.model import USABLE, Snapshot, SnapshotState
from rankwatch.text import number


def in_order(snapshots: Iterable[Snapshot]) -> list[Snapshot]:
    return sorted(snapshots, key=lambda snapshot: (snapshot.step is None, snapshot.step or 0))


def rank(snapshots: Iterable[Snapshot], by: str) -> list[Snapshot]:
    """Best first, the earlier on a tie; no value, or NaN, comes last. Lower is better unless known not to be."""
    sign = -1 if better_of(by) == "max" else 1
    return sorted(in_order(snapshots), key=lambda one: sign * (one.value or 0) if has_value(one) else math.inf)


def best(snapshots: Iterable[Snapshot], by: str) -> Snapshot | None:
    return next((one for one in rank(snapshots, by) if one.state in USABLE and has_value(one)), None)


def has_value(snapshot: Snapshot) -> bool:
    return snapshot.value is not None and math.isfinite(snapshot.value)


def remarks(logs: Sequence[Source], snapshots: Sequence[Snapshot], by: str) -> list[str]:
    """Sentences on why the best snapshot is not at the best value that was logged."""
    ranked, winner = rank(snapshots, by), best(snapshots, by)
    said = []
    if ranked and has_value(ranked[0]) and ranked[0] is not winner:
        first = ranked[0]
        said.append(f"{first.path} has {by} {number(first.value)}, but it is {first.state}: {first.note}.")
    if winner and winner.note:
        standing = "unchecked" if winner.state == SnapshotState.UNCHECKED else "in doubt"
        said.append(f"{winner.path} is {standing}: {winner.note}.")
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
