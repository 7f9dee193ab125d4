"""Dividing a run's time into starting, training, stalls, restarts and work that was done twice."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum

from msgspec import Struct

from rankwatch.metrics.series import Series
from rankwatch.store.attempt import End
from rankwatch.store.state import RunState
from rankwatch.store.time_spent import TimeSpent
from rankwatch.text import duration

_RECURRING = 3
_WORTH_SAVING = 0.02  # of the wall time
_ASSUMED_SAVE_S = 30


class Activity(StrEnum):
    QUEUED = "queued"
    STARTING = "starting"
    TRAINING = "training"
    STALLED = "stalled"
    RESTARTING = "restarting"
    REDONE = "redone"


_BETWEEN_ATTEMPTS = (Activity.QUEUED, Activity.RESTARTING)


class Stall(Struct, frozen=True):
    noticed: float
    over: float | None  # None if it has not moved since
    cause: str


class AttemptTimes(Struct, frozen=True):
    steps: Series | None  # one with a point for each step that was logged
    end: End | None = None
    stalls: Sequence[Stall] = ()
    queued_until: float | None = None


class Span(Struct, frozen=True):
    activity: Activity
    start: float
    end: float


class Incident(Struct, frozen=True):
    at: float
    attempt: int
    cause: str
    cost_s: float  # the stall, the restart that followed, and the work that it threw away


class Timeline(Struct, frozen=True):
    spans: list[Span]
    incidents: list[Incident]
    time: TimeSpent
    advice: str = ""


def timeline(created: float, attempts: Sequence[AttemptTimes], now: float) -> Timeline:
    if not any(attempt.steps for attempt in attempts):
        return Timeline([], [], TimeSpent(max(0, now - created)))
    spans, incidents, at = list[Span](), list[Incident](), created
    costs, resumed_at = defaultdict[int, float](float), _resumptions(attempts)
    for index, attempt in enumerate(attempts):
        is_last = index == len(attempts) - 1
        over = max(at, now if is_last or not attempt.end else min(now, attempt.end.at))
        for activity, until in _activities(attempt, resumed_at[index], is_first=not index):
            if (until := min(over, until)) > at:
                spans.append(Span(activity, at, until))
                stall = next((stall for stall in attempt.stalls if stall.over and at <= stall.noticed <= until), None)
                if activity == Activity.STALLED and stall:
                    incidents.append(Incident(at, index + 1, stall.cause, until - at))
                elif activity not in (Activity.STARTING, Activity.TRAINING) and len(spans) > 1:
                    is_of_earlier = activity in _BETWEEN_ATTEMPTS and index and not _has_trained(attempt, at)
                    costs[index - 1 if is_of_earlier else index] += until - at
                at = until
    for index, attempt in enumerate(attempts):
        if attempt.end and (
            index < len(attempts) - 1 or attempt.end.state == RunState.FAILED or attempt.end.after_stall
        ):
            incidents.append(Incident(attempt.end.at, index + 1, _cause(attempt, attempt.end), costs[index]))
    spent = _spent(spans, at - created)
    failures = sum(bool(attempt.end and attempt.end.state == RunState.FAILED) for attempt in attempts)
    return Timeline(spans, sorted(incidents, key=lambda incident: incident.at), spent, _advice(spent, failures))


def _cause(attempt: AttemptTimes, end: End) -> str:
    """A restart by hand is put down to the stall that it ended."""
    reason = end.reason or "It was restarted."
    stall = next((stall for stall in attempt.stalls if not stall.over), None)
    return f"{stall.cause} {reason}" if stall and end.state == RunState.KILLED and not end.after_stall else reason


def _spent(spans: Sequence[Span], wall_s: float) -> TimeSpent:
    """A wait in a queue is part of the start or the restart that it delays."""
    seconds = defaultdict[Activity, float](float)
    for index, span in enumerate(spans):
        delayed = Activity.RESTARTING if index else Activity.STARTING
        seconds[delayed if span.activity == Activity.QUEUED else span.activity] += span.end - span.start
    return TimeSpent(wall_s, *(seconds[activity] for activity in Activity if activity != Activity.QUEUED))


def _has_trained(attempt: AttemptTimes, at: float) -> bool:
    return bool(attempt.steps and at >= attempt.steps.times[0])


Place = tuple[float, float]


def _place(steps: Series, index: int) -> Place:
    """An epoch and a step, either of which may be unknown."""
    epoch, step = steps.epochs[index], steps.steps[index]
    return (-1 if math.isnan(epoch) else epoch), (-1 if math.isnan(step) else step)


def _resumptions(attempts: Sequence[AttemptTimes]) -> list[Place | None]:
    """For each attempt, the earliest place from which a later one went on."""
    earliest, found = None, list[Place | None]()
    for attempt in reversed(attempts):
        found.append(earliest)
        if attempt.steps:
            earliest = min(filter(None, [earliest, _place(attempt.steps, 0)]))
    return found[::-1]


def _activities(attempt: AttemptTimes, resumed_at: Place | None, is_first: bool) -> Iterator[tuple[Activity, float]]:
    """What the attempt did, in order, each with the time until which it did that."""
    steps, end = attempt.steps, attempt.end
    if attempt.queued_until:
        yield Activity.QUEUED, attempt.queued_until
    yield (Activity.STARTING if is_first else Activity.RESTARTING), steps.times[0] if steps else math.inf
    if not steps:
        return
    kept_until = math.inf
    if resumed_at and (kept := bisect_left(range(len(steps)), resumed_at, key=lambda at: _place(steps, at))) < len(
        steps
    ):
        kept_until = steps.times[max(0, kept - 1)]

    def working(until: float) -> Iterator[tuple[Activity, float]]:
        yield Activity.TRAINING, min(until, kept_until)
        yield Activity.REDONE, until

    for stall in attempt.stalls:
        yield from working(steps.times[max(0, bisect_right(steps.times, stall.noticed) - 1)])
        yield Activity.STALLED, stall.over or (end.at if end else math.inf)
    has_failed = end and end.state == RunState.FAILED
    yield from working(steps.times[-1] if has_failed else end.at if end else math.inf)
    yield (Activity.QUEUED if end and end.interruption else Activity.RESTARTING), math.inf


def _advice(spent: TimeSpent, failures: int) -> str:
    """Young's rule: the best time between saves is the root of twice a save's time by the time between failures."""
    if failures < _RECURRING or not spent.redone_s or spent.redone_s < _WORTH_SAVING * spent.wall_s:
        return ""
    between_s, lost_s = ((spent.training_s or 0) + spent.redone_s) / failures, spent.redone_s / failures
    save_s = min(_ASSUMED_SAVE_S, max(1, between_s // 100))
    if (best_s := math.sqrt(2 * save_s * between_s)) >= 2 * lost_s:  # It saves that often already.
        return ""
    return (
        f"If a save takes {duration(save_s)}, save about every {duration(best_s)}. "
        f"It fails about every {duration(between_s)}, and loses {duration(lost_s)} of work each time."
    )
