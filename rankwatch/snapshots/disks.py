"""Looking at folders and files on several hosts, which may or may not share their disks."""

import asyncio
import posixpath
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from msgspec import Struct

from rankwatch.backends.agent import snapshot_files
from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.backends.protocol.snapshot_files import Description, Folder, Found, SnapshotFiles
from rankwatch.errors import RankwatchError
from rankwatch.hosts.host import Host
from rankwatch.typed_json import from_json

T = TypeVar("T")

_LOOK_S, _DESCRIBE_S = 30, 300


class Place(Struct, frozen=True):
    host: Host
    cwd: str = ""

    def relative(self, path: str) -> str:
        """A path in the working folder means the same on a host that works elsewhere."""
        path = posixpath.normpath(path)
        return path.removeprefix(self.cwd.rstrip("/") + "/") if self.cwd else path

    def resolve(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.cwd, path))


class Disks:
    """Hosts go by their labels. One that fails to answer is `lost`, and is not asked again."""

    def __init__(self, fleet: Fleet, places: Mapping[str, Place]) -> None:
        self.places = places
        self.lost: dict[str, RankwatchError] = {}
        self._fleet = fleet
        self._clock_offsets: dict[str, float] = {}

    def our_time(self, label: str, mtime: float) -> float:
        """A file's time on this machine's clock."""
        return mtime + self._clock_offsets[label]

    async def look(self, folders: Sequence[str]) -> dict[str, dict[str, Folder]]:
        """By folder and by host. The entries of a folder that hosts share are read once."""
        is_alone = len(self.places) == 1
        seen = await self._look(dict.fromkeys(self.places, folders), with_entries=is_alone)
        if not is_alone:
            readers = dict[tuple[str, str | None], str]()
            for (label, asked), folder in seen.items():
                readers.setdefault((asked, folder.identity), label)
            wanted: dict[str, list[str]] = {}
            for (asked, identity), label in readers.items():
                if identity:
                    wanted.setdefault(label, []).append(asked)
            read = await self._look(wanted, with_entries=True)
            for (label, asked), folder in seen.items():
                if full := read.get((readers[asked, folder.identity], asked)):
                    seen[label, asked] = Folder(folder.path, folder.key, folder.identity, full.entries, full.pointer)
        result: dict[str, dict[str, Folder]] = {asked: {} for asked in folders}
        for (label, asked), folder in seen.items():
            result[asked][label] = folder
        return result

    async def _look(self, wanted: Mapping[str, Sequence[str]], with_entries: bool) -> dict[tuple[str, str], Folder]:
        async def ask(label: str) -> list[Folder]:
            host, cwd = self.places[label].host, self.places[label].cwd
            if self._needs_no_agent(host):
                return await _here(lambda: snapshot_files.look(list(wanted[label]), cwd, with_entries), list[Folder])
            return await SnapshotFiles(self._fleet, host, _LOOK_S).look(wanted[label], cwd, with_entries)

        labels = [label for label in wanted if wanted[label] and label not in self.lost]
        replies = self._answers(labels, await for_all(labels, ask))
        return {
            (label, asked): folder
            for label, folders in replies.items()
            for asked, folder in zip(wanted[label], folders, strict=True)
        }

    async def describe(
        self, wanted: Mapping[str, Sequence[str]], folders: Sequence[str] = ()
    ) -> dict[tuple[str, str], Found]:
        """By host and path. Links to the paths are also looked for in `folders`."""

        async def ask(label: str) -> Description:
            place, paths = self.places[label], list(wanted[label])
            others = list(map(place.resolve, folders))
            if self._needs_no_agent(place.host):
                reply = await _here(lambda: snapshot_files.describe(paths, others), Description)
            else:
                reply = await SnapshotFiles(self._fleet, place.host, _DESCRIBE_S).describe(paths, others)
            self._clock_offsets[label] = time.time() - reply.now
            return reply

        labels = [label for label in wanted if wanted[label] and label not in self.lost]
        replies = self._answers(labels, await for_all(labels, ask))
        return {(label, found.path): found for label, reply in replies.items() for found in reply.found}

    async def locate(self, label: str, paths: list[str], starts: list[str], folder: str | None) -> list[str | None]:
        """As `SnapshotFiles.locate`. Raises HostError."""
        if self._needs_no_agent(host := self.places[label].host):
            return await asyncio.to_thread(snapshot_files.locate, paths, starts, folder)
        return await SnapshotFiles(self._fleet, host).locate(paths, starts, folder)

    def _needs_no_agent(self, host: Host) -> bool:
        """Starting one would take longer than ranking a log's snapshots does."""
        return self._fleet.is_here(host) and not self._fleet.is_connected(host)

    def _answers(self, labels: Sequence[str], replies: Sequence[T | RankwatchError]) -> dict[str, T]:
        answers = {}
        for label, reply in zip(labels, replies, strict=True):
            if isinstance(reply, RankwatchError):
                self.lost[label] = reply
            else:
                answers[label] = reply
        return answers


async def _here(call: Callable[[], object], kind: type[T]) -> T:
    return from_json(await asyncio.to_thread(call), kind)
