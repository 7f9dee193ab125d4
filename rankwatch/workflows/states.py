"""The states of a workflow, and of its points or stages."""

from enum import StrEnum


class WorkflowState(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    PICKING = "picking"
    PAUSED = "paused"  # a sweep that has work left and no supervisor
    INTERRUPTED = "interrupted"  # the same, in an experiment's JSON
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"


class PointState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed-out"
    KILLED = "killed"
    SKIPPED = "skipped"


class StageState(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"
    SKIPPED = "skipped"  # not chosen, or after one that failed; never stored


UNSUPERVISED = (WorkflowState.PAUSED, WorkflowState.INTERRUPTED)
CUT_SHORT = (WorkflowState.FAILED, WorkflowState.STOPPED)
RESUMABLE = (*CUT_SHORT, *UNSUPERVISED)
FINISHED = (WorkflowState.SUCCEEDED, *CUT_SHORT)
UNDER_WAY = (PointState.PENDING, PointState.RUNNING)


def state_word(state: str) -> str:
    """People read the same word as for a run."""
    return "unsupervised" if state in UNSUPERVISED else state
