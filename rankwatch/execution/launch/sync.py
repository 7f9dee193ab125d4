"""Giving each host the run's copy of `--sync`: once for a run, and once for all the hosts that share a disk."""

import asyncio
from collections.abc import Callable

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.protocol.part import Part
from rankwatch.backends.protocol.starting import Syncing
from rankwatch.execution.launch.sync_pack import Pack
from rankwatch.store.attempt import Attempt
from rankwatch.text import plural, size

_DISK_S = 600


class Sync:
    def __init__(self, pack: Pack, attempt: Attempt, fleet: Fleet, progress: Callable[[str], None]) -> None:
        self._pack, self._attempt, self._fleet, self._progress = pack, attempt, fleet, progress
        self._disks: dict[str, asyncio.Event] = {}
        self._made: set[str] = set()
        self._sent = self._due = 0

    async def deliver(self, index: int) -> str:
        """Returns the copy's folder on the host."""
        host, part = Syncing(self._fleet, self._attempt.plan.hosts[index], _DISK_S), self._attempt.part(index)
        found = await host.locate(part)
        if not found.is_there:
            disk = found.disk
            while disk in self._disks:
                await self._disks[disk].wait()
            if disk in self._made:
                await host.wait(part)
            else:
                self._disks[disk] = asyncio.Event()
                try:
                    await self._send(host, part)
                    self._made.add(disk)
                finally:
                    self._disks.pop(disk).set()
        return found.folder

    def summary(self) -> str | None:
        count = sum(entry.kind != "folder" for entry in self._pack.entries)
        copies = plural(len(self._made), "copy", "copies")
        return (
            f"Made {copies} of {plural(count, 'file')}, sending {plural(self._sent, 'byte')}." if self._made else None
        )

    async def _send(self, host: Syncing, part: Part) -> None:
        missing = await host.begin(part, self._pack.entries)
        self._due += sum(self._pack.places[content][1] for content in missing)
        batches = self._pack.batches(missing)
        while batch := await asyncio.to_thread(next, batches, None):
            await host.put(part, *batch)
            self._sent += len(batch[1])
            self._progress(f"syncing: {size(self._sent)} of {size(self._due)} sent")
        await host.finish(part)
