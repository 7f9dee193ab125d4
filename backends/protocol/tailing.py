"""Following logs that something else writes."""

import json
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from rankwatch.backends.protocol.module import AgentModule, remote
from rankwatch.typed_json import from_json


class Mark(NamedTuple):
    """How far a file was read, with checksums of its first bytes and of those last read."""

    inode: int
    offset: int
    head: int
    tail: int
    mtime: float


class LogReport(Struct, frozen=True):
    path: str
    size: int = 0
    sent: int = 0  # the bytes that come with this report
    left: int = 0
    age_s: float | None = None
    fresh: bool = False  # another file begins with these bytes
    is_at_path: bool = True  # False for a file that was rotated out
    marks: tuple[Mark, ...] = ()


class Skipped(StrEnum):
    FOLDER = "folder"
    UNREADABLE = "unreadable"
    PACKED = "packed"
    TOO_MANY = "too many"


class Poll(Struct, frozen=True):
    logs: list[LogReport]
    skipped: dict[str, Skipped]  # by path


class Tailing(AgentModule):
    name = "tailing"

    @remote
    async def expand(self, pattern: str) -> list[str]:
        """The files that a path, a folder or a glob stands for, in natural order."""

    @remote
    async def start(self, session: str, patterns: Sequence[str], marks: Mapping[str, Sequence[Mark]]) -> None:
        """`marks` are those last reported for each path, when an earlier connection was lost."""

    @remote
    async def poll(self, session: str) -> bytes:
        """Give this to `split_poll`."""


def split_poll(reply: bytes) -> tuple[Poll, list[bytes]]:
    """The reports, and the new bytes of each log."""
    start = reply.index(b"\n") + 1
    poll, pieces = from_json(json.loads(reply[:start]), Poll), []
    for report in poll.logs:
        pieces.append(reply[start : start + report.sent])
        start += report.sent
    return poll, pieces
