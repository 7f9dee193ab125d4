"""What is known of a job's processes, and what is concluded from it."""

from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Evidence:
    """One process. None is unknown."""

    role: str
    rank: int
    host: str
    state: str  # running, stopped, exited or unreachable
    exit_code: int | None = None
    os_state: str | None = None
    stopped_child: int | None = None
    cpu_pct: float | None = None
    wchan: str | None = None
    io_rate: float | None = None
    silent_s: float | None = None
    step: int | None = None
    has_printed: bool = False
    tail: str = ""
    stack: str = ""  # a dump by faulthandler or py-spy
    ended_ago: float | None = None


@dataclass(frozen=True)
class Suspect:
    role: str  # "host" for a whole host, which has no rank
    rank: int | None
    host: str
    reason: str


@dataclass(frozen=True)
class StackGroup:
    where: str
    members: tuple[tuple[str, int], ...]  # role and rank
    frames: tuple[str, ...]  # innermost first


@dataclass(frozen=True)
class Verdict:
    suspects: tuple[Suspect, ...]  # most likely first
    groups: tuple[StackGroup, ...]  # largest first
    summary: str

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        groups = (
            StackGroup(group["where"], tuple((role, rank) for role, rank in group["members"]), tuple(group["frames"]))
            for group in document["groups"]
        )
        return cls(tuple(Suspect(**suspect) for suspect in document["suspects"]), tuple(groups), document["summary"])
