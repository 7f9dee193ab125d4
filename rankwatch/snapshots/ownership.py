"""Whether a snapshot's file is still the one that this run wrote. People run a script again in the same folder.

Only file times can tell, and a file server's clock may be off. So a time alone keeps a file from being pruned, but it
takes another run as a witness to strip a snapshot of the result that its log gave it.
"""

from collections.abc import Sequence
from dataclasses import replace

from rankwatch.errors import RankwatchError
from rankwatch.job.job import Job
from rankwatch.metrics.snapshot_names import base_name, is_snapshot_name
from rankwatch.snapshots.ranking import Snapshot
from rankwatch.store.attempt import Attempt
from rankwatch.store.run import StoredRun, all_runs

OLDER = "it is older than this run"
NAMED_BUT_OLDER = "the log names it, but it is older than this run"
REWRITTEN = "a later run has written it"
OUT_OF_TURN = "it changed after later snapshots were saved"
AFTER_THE_END = "it changed after its job had ended"
NOT_OURS, IN_DOUBT = (OLDER, NAMED_BUT_OLDER, REWRITTEN), (OUT_OF_TURN, AFTER_THE_END)
_SLACK_S = 2

Saver = tuple[Attempt, int] | None
"""The attempt and the log that named a snapshot; None for one that was only found in the folder."""


def judged(run: StoredRun, snapshots: Sequence[Snapshot], savers: Sequence[Saver], now: float) -> list[Snapshot]:
    """The snapshots, which are in the order of saving and aged as of `now`, with a note where a time does not fit."""
    result = list(snapshots)
    next_saved: dict[Saver, float] = {}  # going backwards: when the log's next snapshot was written
    attempts, reruns = run.attempts(), None
    for at, (snapshot, saver) in reversed(list(enumerate(zip(snapshots, savers, strict=True)))):
        if snapshot.age_s is None:
            continue
        written = now - snapshot.age_s
        if written < run.record.created - _SLACK_S:
            result[at] = replace(snapshot, note=NAMED_BUT_OLDER) if saver else replace(snapshot, value=None, note=OLDER)
            continue
        is_in_turn = snapshot.step is None or written <= next_saved.get(saver, now) + _SLACK_S
        if saver and snapshot.step is not None and written >= saver[0].record.created:
            next_saved[saver] = min(written, next_saved.get(saver, now))
        begun = (each for each in reversed(attempts) if each.record.created <= written + _SLACK_S)
        is_late = written > _last_chance(run, saver[0] if saver else next(begun, None))
        if snapshot.state == "ok" and (is_late or not is_in_turn):
            reruns = _starts_of_reruns(run) if reruns is None else reruns
            # A folder changes too when an evaluation only adds its results.
            is_file = is_snapshot_name(base_name(snapshot.path), is_folder=False)
            if is_file and any(start < written + _SLACK_S for start in reruns):
                result[at] = replace(snapshot, value=None, note=REWRITTEN)
            else:
                result[at] = replace(snapshot, note=AFTER_THE_END if is_in_turn else OUT_OF_TURN)
    return result


def _last_chance(run: StoredRun, attempt: Attempt | None) -> float:
    """Until when an attempt could write. A job may still save during the grace time."""
    if not (attempt and (end := attempt.end()) and attempt.is_complete()):
        return float("inf")
    return end.at + _SLACK_S + (0 if end.state == "succeeded" else max(run.job.grace, end.grace or 0))


def _starts_of_reruns(run: StoredRun) -> list[float]:
    """When the same script was launched from the same folder, since this run was."""

    def work(job: Job) -> object:
        return job.origin, job.cwd, replace(job, name="").title

    starts = []
    for other in [] if run.job.sync or run.job.own_folder else all_runs():
        try:
            if other.record.created > run.record.created and work(other.job) == work(run.job):
                starts.append(other.record.created)
        except RankwatchError:
            continue
    return starts
