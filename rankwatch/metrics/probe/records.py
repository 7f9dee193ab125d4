"""The kinds of record in a ROLE-RANK.probe file. To add one, write its class and name it in KINDS."""

from typing import ClassVar

from msgspec import Struct


class Record(Struct, frozen=True):
    KEPT: ClassVar[int] = 100
    """How many of a rank's latest records of this kind stay in memory."""

    at: float  # on the node's wall clock
    pid: int


class Fault(Record, frozen=True):
    """A hook has raised an error, and is now off."""

    hook: str
    error: str


class Step(Record, frozen=True):
    """The latest step, when the record was written. `at` and `clock` are that step's."""

    KEPT = 1

    clock: float  # monotonic
    step: int
    pace: float | None = None  # steps a second since the record before
    total: int | None = None
    counted: bool = False  # by the probe, from the optimizer. Otherwise it is the trainer's own number.


class Batch(Record, frozen=True):
    """Batches were read well after the latest step, as in an evaluation."""

    KEPT = 1

    clock: float


class Work(Record, frozen=True):
    """How the time since the last such record was spent. What is neither waiting nor aside was work."""

    KEPT = 120

    step: int
    step_s: float
    samples: int  # none under --no-stacks
    seconds: float
    wait_s: float  # for other ranks, or for its GPU
    aside_s: float  # in an evaluation or a save


class Values(Record, frozen=True):
    KEPT = 1

    via: str  # trainer, tensorboard or wandb
    values: dict[str, float]
    step: float | None = None
    epoch: float | None = None


class SaveBegun(Record, frozen=True):
    path: str
    step: int | None = None  # as the trainer counts, or as the saved state itself says
    updates: int = 0  # the optimizer steps of this process so far
    trainer: str | None = None  # "trainer" (Hugging Face) or "lightning"
    resumable: bool = False  # whether the probe can make that trainer resume from it
    log_from: int | None = None  # where the rank's log stood at the last optimizer step
    log_at: int | None = None  # and where it stands now


class SaveEnded(Record, frozen=True):
    """The inode finds it after a rename. The size and the time, which a folder lacks, show if it is written again."""

    path: str
    inode: int | None = None
    size: int | None = None
    mtime: float | None = None


class TrainedOn(Record, frozen=True):
    """The first optimizer step after a save."""

    log_at: int | None = None


class Load(Record, frozen=True):
    path: str


KINDS: dict[str, type[Record]] = {
    "step": Step,
    "batch": Batch,
    "work": Work,
    "values": Values,
    "fault": Fault,
    "save_begun": SaveBegun,
    "save_ended": SaveEnded,
    "trained_on": TrainedOn,
    "load": Load,
}
