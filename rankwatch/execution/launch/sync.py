"""Giving each host the run's copy of `--sync`: once for a run, and once for all the hosts that share a disk."""

import asyncio
from collections.abc import Callable
from typing import Any

from rankwatch.backends.fleet import Fleet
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
        found = await self._call(index, "locate")
        if not found["is_there"]:
            disk = found["disk"]
            while disk in self._disks:
                await self._disks[disk].wait()
            if disk in self._made:
                await self._call(index, "wait")
            else:
                self._disks[disk] = asyncio.Event()
                try:
                    await self._send(index)
                    self._made.add(disk)
                finally:
                    self._disks.pop(disk).set()
        return str(found["folder"])

    def summary(self) -> str | None:
        count = sum(kind != "folder" for _, kind, *_ in self._pack.entries)
        copies = plural(len(self._made), "copy", "copies")
        return (
            f"Made {copies} of {plural(count, 'file')}, sending {plural(self._sent, 'byte')}." if self._made else None
        )

    async def _send(self, index: int) -> None:
        missing = await self._call(index, "begin", entries=self._pack.entries)
        self._due += sum(self._pack.places[content][1] for content in missing)
        batches = self._pack.batches(missing)
        while batch := await asyncio.to_thread(next, batches, None):
            await self._call(index, "put", batch[1], pieces=batch[0])
            self._sent += len(batch[1])
            self._progress(f"syncing: {size(self._sent)} of {size(self._due)} sent")
        await self._call(index, "finish")

    async def _call(self, index: int, name: str, data: bytes = b"", **arguments: Any) -> Any:
        host, part = self._attempt.plan.hosts[index], self._attempt.part(index)
        return await self._fleet.call(host, f"syncing.{name}", data, wait_s=_DISK_S, part=part, **arguments)
