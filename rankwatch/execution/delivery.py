"""Giving each host of a new attempt the snapshot's files, and each rank its own shard."""

import asyncio
import posixpath
import time
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct, field

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.protocol.snapshot_files import Found, FoundFile, SnapshotFiles
from rankwatch.execution.launch.launcher import ResumeFrom
from rankwatch.hosts.host import Host
from rankwatch.snapshots.candidate import SAME_TIME_S
from rankwatch.snapshots.companions import ResumeTable, placeholders
from rankwatch.snapshots.disks import Place
from rankwatch.snapshots.model import Part, Snapshot, SnapshotSet
from rankwatch.snapshots.ownership import SLACK_S
from rankwatch.store.attempt import ResumedFrom
from rankwatch.store.run import StoredRun
from rankwatch.text import fill


class SnapshotDelivery(Struct, frozen=True, dict=True):
    run: StoredRun
    fleet: Fleet
    saved: SnapshotSet
    places: dict[str, Place]
    arguments: Sequence[str]  # to add to the command, with their placeholders
    trainer: str | None  # the one that the probe is to make resume
    # One host at a time: of those that share a disk, the second finds the first one's copy.
    _copying: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def snapshot(self) -> Snapshot:
        return self.saved.snapshot

    def record(self) -> ResumedFrom:
        return ResumedFrom(self.snapshot.step, self.snapshot.path, self.snapshot.host)

    def resume_from(self, cwd: str, rank: int | None) -> ResumeFrom:
        """For one process. A launcher has no rank: the probe gives each rank that it starts its own shard."""
        pattern, path, variables = self.saved.shard_pattern, self.snapshot.path, {}
        if pattern and rank is not None and rank in self._shards:
            path = pattern.format(rank)
        source = self.places[self.snapshot.host or ""]
        path = posixpath.join(cwd, source.relative(path))
        if pattern:
            escaped_cwd = cwd.replace("{", "{{").replace("}", "}}")
            variables["RANKWATCH_SHARDS"] = posixpath.join(escaped_cwd, source.relative(pattern))
        if self.trainer:
            variables["RANKWATCH_RESUME"] = self.trainer
        names = placeholders(path, self.snapshot.step)
        drops = ResumeTable.of(self.run.record.resume).drops if self.arguments else ()
        return ResumeFrom(
            variables | {"RANKWATCH_SNAPSHOT": path}, [fill(word, names) for word in self.arguments], drops
        )

    @cached_property
    def _shards(self) -> set[int]:
        source, pattern = self.places[self.snapshot.host or ""], self.saved.shard_pattern or ""
        there = {
            self.places[part.host].relative(path)
            for part in self.saved.parts
            for path in (part.found.path, *map(part.found.path_of, part.found.files))
        }
        return {rank for rank in range(len(there)) if source.relative(pattern.format(rank)) in there}

    async def deliver(self, host: Host, cwd: str, ranks: Sequence[int], workers: int) -> None:
        """Copy what the host lacks. Where each of the `workers` has a shard, it gets only those of its `ranks`."""
        has_own_shards = {part.rank for part in self.saved.parts} - {None} == set(range(workers))
        parts = [part for part in self.saved.parts if not has_own_shards or part.rank in (None, *ranks)]
        if await self._wanted(parts, host, cwd):
            async with self._copying:
                await self._copy(parts, host, cwd)

    async def _wanted(self, parts: Sequence[Part], host: Host, cwd: str) -> list["_Copy"]:
        """A whole file that the job wrote there stays, even if it differs: it may be that host's own shard."""
        targets = [posixpath.join(cwd, self.places[part.host].relative(part.found.path)) for part in parts]
        theirs = await SnapshotFiles(self.fleet, host, None).describe(targets, [])
        copied = self._copied()
        began = theirs.now - (time.time() - self.run.record.created) - SLACK_S
        wanted: dict[str, _Copy] = {}
        for part, there in zip(parts, theirs.found, strict=True):
            present = {file.name: file for file in there.files}
            for file in part.found.files:
                target, found = there.path_of(file), present.get(file.name)
                is_ours = found and abs(copied.get(target, 0) - found.mtime) < SAME_TIME_S
                is_older = bool(found and found.mtime < began and not is_ours)
                is_stale = found and (found.fault or is_older or (is_ours and found.mtime < file.mtime))
                if file.fault or (found and (_are_same(file, found) or not is_stale)):
                    continue
                if target not in wanted or wanted[target].file.mtime < file.mtime:
                    wanted[target] = _Copy(self.places[part.host].host, part.found, file, target, is_older)
        return list(wanted.values())

    def _copied(self) -> dict[str, float]:
        return self.run.read("copied", dict[str, float]) or {}

    async def _copy(self, parts: Sequence[Part], host: Host, cwd: str) -> None:
        files = SnapshotFiles(self.fleet, host)
        for copy in sorted(await self._wanted(parts, host, cwd), key=lambda copy: copy.file.mtime):
            if copy.displaces:
                aside = await files.set_aside(copy.target)
                self.run.note("restart", f"A file from before this run was in the way. It is now {host.label}:{aside}.")
            await self.fleet.write(host, copy.target, self.fleet.read(copy.host, copy.source.path_of(copy.file)))
            # A copy must not look newer than the snapshots that followed it.
            await files.set_time(copy.target, copy.file.mtime)
            self.run.write("copied", self._copied() | {copy.target: copy.file.mtime})


class _Copy(Struct, frozen=True):
    host: Host
    source: Found
    file: FoundFile
    target: str
    displaces: bool  # a file that is not this run's


def _are_same(one: FoundFile, other: FoundFile) -> bool:
    return one.size == other.size and abs(one.mtime - other.mtime) < SAME_TIME_S
