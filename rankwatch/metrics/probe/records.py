"""The kinds of record in a ROLE-RANK.probe file. To add one, write its class and name it in KINDS."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Record:
    KEPT: ClassVar[int] = 100
    """How many of a rank's latest records of this kind stay in memory."""

    at: float  # on the node's wall clock
    pid: int


@dataclass(frozen=True)
class Fault(Record):
    """A hook has raised an error, and is now off."""

    hook: str
    error: str


KINDS: dict[str, type[Record]] = {
    "fault": Fault,
}
