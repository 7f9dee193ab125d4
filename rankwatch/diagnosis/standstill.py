"""A job between two steps, followed from look to look: is it at work, or has it stalled?"""

import math
from collections.abc import Mapping

from msgspec import Struct

from rankwatch.backends.protocol.facts import Sample
from rankwatch.diagnosis import hang_wording
from rankwatch.diagnosis.activity import Activity, Interval
from rankwatch.diagnosis.collectives import JobCalls
from rankwatch.diagnosis.stalls import START_UP_S, StallTimer
from rankwatch.diagnosis.suspects import Finding
from rankwatch.diagnosis.waiting import collective_counts

BRIEF_S = 3  # A rank that does nothing for this long, while others wait, is reported.
_LONG_OPERATION_S = 60
_WINDING_DOWN_S = START_UP_S  # A last save or upload, or Python's exit on a crowded host, keeps no rhythm either.
_KEPT_PLACES = 1000
_LAG_S = 2  # We hear of a step after it was made.


class Look(Struct, frozen=True):
    at: float  # on the monotonic clock
    samples: Mapping[int, Sample]  # by rank
    writes: int = 0  # a count of the job's new lines, and of its files' growth
    counted: JobCalls | None = None  # by NCCL itself
    since_step_s: float = math.inf


class Change(Struct, frozen=True):
    """What happened between two looks."""

    activities: Mapping[int, Activity]  # by rank
    has_communicated: bool  # A collective began or ended.
    shows_life: bool
    moved: frozenset[int]  # the ranks whose stacks changed

    @property
    def is_at_work(self) -> bool:
        return self.has_communicated or Activity.WORKING in self.activities.values()

    @property
    def spins_in_place(self) -> bool:
        """As a rank does that waits inside MPI, where its stack shows only its own line."""
        return any(doing == Activity.SPINNING and rank not in self.moved for rank, doing in self.activities.items())


class Standstill:
    def __init__(self) -> None:
        self.last: Look | None = None
        self._began = -math.inf  # with the last step or collective
        self._visited: set[tuple[int, object]] = set()  # each rank's places since the last step
        self._pauses: dict[str, float] = {}  # by place: how long a rank has kept others waiting there, and then gone on
        self._suspected: dict[str, float] = {}  # the same, for the present wait

    def end(self) -> None:
        """The job has made a step."""
        self.last = None
        self._visited.clear()
        self._remember_pauses()

    def _remember_pauses(self) -> None:
        if len(self._pauses) < _KEPT_PLACES:
            self._pauses |= {
                place: max(seconds, self._pauses.get(place, 0)) for place, seconds in self._suspected.items()
            }
        self._suspected = {}

    def compare(self, look: Look, finding: Finding, gpu_pcts: Mapping[int, float | None]) -> Change | None:
        """None for the first look since a step."""
        last, self.last = self.last, look
        if last is None:
            self._began = look.at - look.since_step_s - _LAG_S
            return None
        seconds, wrote, paused_s = look.at - last.at, look.writes != last.writes, look.at - self._began
        activities, moved, shows_life = {}, set(), False
        has_communicated = bool(look.counted and last.counted and look.counted != last.counted)
        for rank in look.samples.keys() & last.samples.keys():
            before, after = last.samples[rank], look.samples[rank]
            interval = Interval(before, after, seconds, wrote, gpu_pcts.get(rank), paused_s)
            counts = collective_counts(before.stack), collective_counts(after.stack)
            has_communicated |= None not in counts and counts[0] != counts[1]
            self._visited.add((rank, interval.places[0]))
            if interval.has_moved:
                moved.add(rank)
            if interval.has_moved or rank not in finding.waiting:  # What a waiter's other threads do is no work.
                activities[rank] = interval.activity((rank, interval.places[1]) not in self._visited)
                shows_life |= interval.shows_life
        change = Change(activities, has_communicated, shows_life, frozenset(moved))
        if has_communicated:
            self._began = last.at
        if change.is_at_work:
            self._remember_pauses()
        if len(self._visited) > _KEPT_PLACES * len(look.samples):
            self._visited.clear()
        return change

    def is_stalled(self, finding: Finding, change: Change, timer: StallTimer) -> bool:
        if change.is_at_work:
            return False
        if finding.is_deadlock:
            return True
        if finding.is_winding_down and not change.spins_in_place:
            return timer.quiet_s > (timer.stall_after or max(timer.limit_s, _WINDING_DOWN_S))
        # A suspect that has exited shows nothing, so the others then say how long to wait.
        ranks = change.activities if change.activities.keys().isdisjoint(finding.awaited) else finding.awaited
        activities = {change.activities.get(rank, Activity.UNKNOWN) for rank in ranks}
        if finding.suspects_are_in_calls and change.moved.isdisjoint(finding.awaited):
            activities = {Activity.IDLE}  # Under NCCL, a rank spins while it waits.
        if Activity.COMPUTING in activities and not timer.stall_after:
            return timer.quiet_s > max(timer.limit_s, _LONG_OPERATION_S)
        if not (finding.waiting and activities == {Activity.IDLE} and finding.awaited):
            return timer.is_overdue
        self._suspected = dict.fromkeys(finding.awaited.values(), timer.quiet_s)
        known_pause_s = max(self._pauses.get(place, 0) for place in self._suspected)
        return timer.is_overdue or timer.quiet_s >= max(BRIEF_S, 2 * timer.usual_gap_s, 2 * known_pause_s)


def holdup(finding: Finding, change: Change) -> str:
    """A sentence on a rank that others wait for, in a job that has not stalled."""
    busy = (Activity.WORKING, Activity.COMPUTING, Activity.SPINNING)
    working = [rank for rank in finding.awaited if change.activities.get(rank) in busy]
    waiting = waiters(finding, change)
    if not (working and waiting) or (finding.suspects_are_in_calls and not change.is_at_work):
        return ""
    who = hang_wording.name_ranks(working).capitalize()
    verb = "are" if len(working) > 1 else "is"
    return f"{who} {verb} working in {finding.awaited[working[0]]}; {hang_wording.who_waits(waiting)}."


def waiters(finding: Finding, change: Change) -> dict[int, str]:
    """By rank, those that have waited in one place from one look to the next."""
    if change.has_communicated:
        return {}
    return {rank: place for rank, place in finding.waiting.items() if rank not in change.moved}
