"""Files on a host. A path may start with `~`; a relative one starts at `cwd` where that is given."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from rankwatch.backends.protocol.module import AgentModule, remote


class Entry(NamedTuple):
    name: str
    is_dir: bool


class FolderListing(Struct, frozen=True):
    folder: str  # absolute
    entries: tuple[Entry, ...]  # none where the folder does not exist


class FileState(StrEnum):
    OK = "ok"
    MISSING = "missing"


class FileReport(Struct, frozen=True):
    path: str  # absolute
    state: FileState
    size: int | None = None
    open: bool = False  # a process holds it open for writing


class Files(AgentModule):
    name = "files"

    @remote
    async def read(self, path: str, offset: int, count: int) -> bytes:
        """A negative offset counts from the end. `Fleet.read` copies a whole file."""

    @remote
    async def write(self, path: str, offset: int, data: bytes = b"") -> None:
        """Write a piece of a draft, which `commit` puts in place. `Fleet.write` does both."""

    @remote
    async def commit(self, path: str, sha256: str) -> None:
        """Put the draft in place, if it has this checksum."""

    @remote
    async def checksum(self, path: str) -> str:
        """The SHA-256, in hex."""

    @remote
    async def walk(self, path: str) -> dict[str, int]:
        """The size of each file in a folder, by its path from there. A plain file is listed as ""."""

    @remote
    async def glob(self, patterns: Sequence[str], cwd: str | None = None) -> list[str]:
        """Absolute paths, sorted. `cwd` is not a pattern."""

    @remote
    async def listing(self, folder: str, cwd: str | None = None) -> FolderListing:
        """A folder's entries, sorted."""

    @remote
    async def inspect(self, paths: Sequence[str], cwd: str | None = None) -> list[FileReport]:
        """One report for each path, in order."""

    @remote
    async def delete(self, paths: Sequence[str]) -> None:
        """Delete files and whole folders."""

    @remote
    async def forget(self, root: str | None, run: str, work: bool = False) -> str | None:
        """Remove a run's attempts, and with `work` its own working folder. Returns that folder if it stays."""
