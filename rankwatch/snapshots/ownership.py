"""Whether a snapshot's files are still what this run wrote. People run a script again in the same folder.

The probe knows each file's size and time as it was saved. Otherwise only the clocks can tell, and a file server's may
be off. So a time alone keeps a file from being pruned, but it takes another run as a witness to strip a snapshot of
its result.
"""

import math
from collections.abc import Sequence
from functools import cached_property

from rankwatch.errors import RankwatchError
from rankwatch.job.job import Job
from rankwatch.metrics.snapshot_names import base_name, is_snapshot_name
from rankwatch.snapshots.folder import snapshot_folder
from rankwatch.snapshots.model import Doubt, Origin, Snapshot, SnapshotSet, SnapshotState
from rankwatch.store.attempt import Attempt
from rankwatch.store.run import StoredRun, all_runs
from rankwatch.structs import replace

SLACK_S = 2


def judged(run: StoredRun, sets: Sequence[SnapshotSet], now: float) -> list[SnapshotSet]:
    """The snapshots, which are in the order of saving and aged as of `now`, each with its doubt."""
    others, result = _OtherRuns(run), list(sets)
    next_saved: dict[int, float] = {}  # by log, going backwards: when its next snapshot was written
    for at, one in reversed(list(enumerate(sets))):
        if one.snapshot.age_s is None:
            continue
        written, is_in_turn = now - one.snapshot.age_s, True
        if one.log is not None and one.snapshot.step is not None:
            is_in_turn = written <= next_saved.get(one.log, now) + SLACK_S
            if written >= run.attempt(one.attempt).record.created:
                next_saved[one.log] = min(written, next_saved.get(one.log, now))
        if doubt := _doubt(run, others, one, written, is_in_turn):
            result[at] = replace(one, snapshot=_doubted(one.snapshot, doubt))
    return result


def _doubt(run: StoredRun, others: "_OtherRuns", one: SnapshotSet, written: float, is_in_turn: bool) -> Doubt | None:
    is_claimed = one.snapshot.source != Origin.FOLDER
    # A folder changes too when an evaluation only adds its results.
    is_file = is_snapshot_name(base_name(one.snapshot.path), is_folder=False)
    if one.is_as_saved and is_file:
        return None
    if written < run.record.created - SLACK_S and not one.is_as_saved:
        return Doubt.NAMED_BUT_OLDER if is_claimed else Doubt.OLDER
    if one.snapshot.doubt:
        return None
    if one.is_as_saved is False:
        return Doubt.REWRITTEN if others.any_live_at(written) else Doubt.CHANGED
    begun = (attempt for attempt in reversed(run.attempts()) if attempt.record.created <= written + SLACK_S)
    is_late = written > _last_chance(run, run.attempt(one.attempt) if is_claimed else next(begun, None))
    if one.snapshot.state == SnapshotState.OK and (is_late or not is_in_turn):
        if is_file and others.any_rerun_before(written):
            return Doubt.REWRITTEN
        return Doubt.AFTER_THE_END if is_in_turn else Doubt.OUT_OF_TURN
    return Doubt.SHARED_FOLDER if not is_claimed and others.any_sharing_at(written) else None


def _doubted(snapshot: Snapshot, doubt: Doubt) -> Snapshot:
    keeps_value = not doubt.disowns or doubt == Doubt.NAMED_BUT_OLDER
    note = doubt.sentence if snapshot.state == SnapshotState.OK or doubt.disowns else snapshot.note
    return replace(snapshot, doubt=doubt, note=note, value=snapshot.value if keeps_value else None)


def _last_chance(run: StoredRun, attempt: Attempt | None) -> float:
    """Until when an attempt could write. A job may still save during the grace time."""
    if not (attempt and (end := attempt.end()) and attempt.is_complete()):
        return math.inf
    return end.at + SLACK_S + (0 if end.state == "succeeded" else max(run.job.grace, end.grace or 0))


class _OtherRuns:
    """Those that were launched from the same folder. They are read only if a snapshot is in doubt."""

    def __init__(self, run: StoredRun) -> None:
        self._run = run

    @cached_property
    def _runs(self) -> list[StoredRun]:
        job, found = self._run.job, []
        for other in [] if job.sync or job.own_folder else all_runs():
            try:
                if other.id != self._run.id and (other.job.origin, other.job.cwd) == (job.origin, job.cwd):
                    found.append(other)
            except RankwatchError:
                continue
        return found

    @cached_property
    def _lives(self) -> list[tuple[StoredRun, float, float]]:
        """Each one's start and end. A run that nobody saw end may have gone on."""
        ends = [latest.end() if (latest := other.latest()) else None for other in self._runs]
        return [
            (other, other.record.created, end.at if end else math.inf)
            for other, end in zip(self._runs, ends, strict=True)
        ]

    def any_live_at(self, moment: float) -> bool:
        return any(start <= moment <= end + SLACK_S for _, start, end in self._lives)

    def any_sharing_at(self, moment: float) -> bool:
        """Whether one was live that was told to save in the same folder."""
        folder = snapshot_folder(self._run)
        return bool(folder) and any(
            start <= moment <= end and snapshot_folder(other) == folder for other, start, end in self._lives
        )

    def any_rerun_before(self, moment: float) -> bool:
        """Whether the same script was launched again, since this run was."""
        script, created = _script(self._run.job), self._run.record.created
        return any(
            created < other.record.created < moment + SLACK_S and _script(other.job) == script for other in self._runs
        )


def _script(job: Job) -> str:
    return replace(job, name="").title
