"""The states of a run."""

from enum import StrEnum


class RunState(StrEnum):
    QUEUED = "queued"
    STARTING = "starting"
    RUNNING = "running"
    STALLED = "stalled"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    KILLED = "killed"
    TIMED_OUT = "timed-out"
    UNKNOWN = "unknown"  # no host can be asked, or nobody has asked lately


class Resume(StrEnum):
    """Whether a restarted job took its snapshot."""

    CONFIRMED = "confirmed"  # It loaded the snapshot, or its steps go on from there.
    IGNORED = "ignored"
    UNKNOWN = "unknown"
    NONE = "none"  # It was given none.
