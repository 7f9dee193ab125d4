"""A snapshot is all the files of one saved state, on whichever hosts they lie."""

from enum import StrEnum

from msgspec import Struct

from rankwatch.backends.protocol.snapshot_files import Found, FoundFile


class SnapshotState(StrEnum):
    OK = "ok"
    MISSING = "missing"
    PARTIAL = "partial"
    UNCHECKED = "unchecked"


USABLE = (SnapshotState.OK, SnapshotState.UNCHECKED)


class Origin(StrEnum):
    """How a snapshot is known. Only the first two prove that the run wrote it."""

    PROBE = "probe"
    LOG = "log"
    FOLDER = "folder"


class Doubt(StrEnum):
    """Why a snapshot may not be what this run saved."""

    OLDER = "older"
    NAMED_BUT_OLDER = "named-but-older"
    REWRITTEN = "rewritten"
    OTHER_NAME = "other-name"
    SHARED_FOLDER = "shared-folder"
    OUT_OF_TURN = "out-of-turn"
    AFTER_THE_END = "after-the-end"
    CHANGED = "changed"

    @property
    def sentence(self) -> str:
        return _SENTENCES[self]

    @property
    def disowns(self) -> bool:
        """Whether the snapshot does not count as the run's. Otherwise it is only never deleted."""
        return self not in (Doubt.OUT_OF_TURN, Doubt.AFTER_THE_END, Doubt.CHANGED)


_SENTENCES = {
    Doubt.OLDER: "it is older than this run",
    Doubt.NAMED_BUT_OLDER: "the log names it, but it is older than this run",
    Doubt.REWRITTEN: "a later run has written it",
    Doubt.OTHER_NAME: "it is not named like this run's snapshots",
    Doubt.SHARED_FOLDER: "another run was live in this folder, and nothing says which of them wrote it",
    Doubt.OUT_OF_TURN: "it changed after later snapshots were saved",
    Doubt.AFTER_THE_END: "it changed after its job had ended",
    Doubt.CHANGED: "it changed after the job had saved it",
}


class SnapshotFile(Struct, frozen=True):
    host: str | None
    path: str
    bytes: int


class Snapshot(Struct, frozen=True):
    step: int | None
    path: str
    """What a script loads. Of a snapshot in shards, the first rank's."""
    state: SnapshotState = SnapshotState.UNCHECKED
    value: float | None = None
    size: int | None = None
    age_s: float | None = None
    host: str | None = None
    note: str | None = None
    source: Origin = Origin.LOG
    doubt: Doubt | None = None
    files: tuple[SnapshotFile, ...] = ()

    @property
    def is_ours(self) -> bool:
        return not (self.doubt and self.doubt.disowns)


class Role(StrEnum):
    MAIN = "main"  # what a script loads, or a shard of that
    EXTRA = "extra"  # saved with it under another name, as the optimizer's state may be
    COMPANION = "companion"  # named by a profile, such as Caffe's solver state; it may serve several snapshots


class Part(Struct, frozen=True):
    """One file or folder of a snapshot, on one disk."""

    host: str  # a label; "" is this machine, for logs that belong to no run
    key: str  # its path from the job's working folder, if it lies there: the same on every host
    role: Role
    rank: int | None  # whose shard it is
    found: Found
    proven: tuple[str, ...] = ()  # the files in it that this run is proven to have written

    def key_of(self, file: FoundFile) -> str:
        return f"{self.key}/{file.name}" if file.name else self.key


class SnapshotSet(Struct, frozen=True):
    """A snapshot, with what acting on it needs."""

    snapshot: Snapshot
    parts: tuple[Part, ...] = ()
    attempt: int | None = None  # that saved it
    log: int | None = None  # which log, or which rank's probe, told of it
    is_numbered: bool = False  # Its name holds its step, so the job does not write it again.
    is_being_written: bool = False
    was_whole: bool = False  # The probe saw it saved to the end, and it has gone since.
    is_as_saved: bool | None = None  # whether its files still are what the probe saw; None without the probe
    shard_pattern: str | None = None  # its path, with a field for the rank
    trainer: str | None = None  # the trainer that saved it, if the probe can make that resume from it
    moment: str | None = None  # the same for snapshots that were saved with no training between them
