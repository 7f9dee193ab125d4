"""Snapshots' files on a host."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from rankwatch.backends.protocol.module import AgentModule, remote


class FolderEntry(NamedTuple):
    name: str
    is_dir: bool
    inode: int


class Pointer(Struct, frozen=True):
    """The file in which DeepSpeed or Megatron names its newest whole snapshot."""

    step: int | None
    mtime: float


class Folder(Struct, frozen=True):
    path: str
    key: str  # its real path, from the working folder if it lies there: the same on every host
    identity: str | None = None  # the same on hosts that share it; None where it is not there
    entries: tuple[FolderEntry, ...] = ()
    pointer: Pointer | None = None
    problem: str | None = None


class FoundFile(Struct, frozen=True):
    name: str  # inside its folder; "" for a plain file
    size: int
    mtime: float
    is_behind_link: bool = False
    is_checked: bool = False  # Its format is known, and its structure was followed to the end.
    fault: str | None = None


class Found(Struct, frozen=True):
    """A file, or a folder with all that is in it."""

    path: str
    place: str | None = None  # where it really is; None if it is not there
    is_dir: bool = False
    mtime: float = 0
    files: tuple[FoundFile, ...] = ()
    fault: str | None = None
    is_open: bool = False  # A process holds it, or a file in it, open for writing.
    targets: tuple[str, ...] = ()  # what it leads to through links
    linked_by: str | None = None  # the name of a link that points to it, or into it

    def path_of(self, file: FoundFile) -> str:
        return f"{self.path}/{file.name}" if file.name else self.path


class Description(Struct, frozen=True):
    found: tuple[Found, ...]
    now: float  # on the host's clock


class SnapshotFiles(AgentModule):
    name = "snapshot_files"

    @remote
    async def look(self, folders: Sequence[str], cwd: str, with_entries: bool) -> list[Folder]:
        """One for each folder, in order."""

    @remote
    async def describe(self, paths: Sequence[str], folders: Sequence[str]) -> Description:
        """Links that point to one of `paths` are looked for beside them, and in `folders`."""

    @remote
    async def delete(self, path: str, names: Sequence[str]) -> None:
        """Delete some files of a folder, and the folders that this leaves empty."""

    @remote
    async def set_time(self, path: str, mtime: float) -> None:
        """Give a file this time of last change."""

    @remote
    async def set_aside(self, path: str) -> str:
        """Rename a file that is in the way. Returns its new path."""

    @remote
    async def locate(self, paths: Sequence[str], starts: Sequence[str], folder: str | None) -> list[str | None]:
        """Where each path that a log names is: in `folder`, else from one of `starts`. None if not at hand."""
