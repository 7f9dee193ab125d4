"""Copying the files in which a job writes its metrics, such as TensorBoard's, into the attempt's folder."""

import asyncio
import contextlib
import os
import time
from collections.abc import Collection

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.protocol.files import Files
from rankwatch.backends.protocol.own_metrics import FoundFile, OwnMetrics
from rankwatch.errors import RankwatchError
from rankwatch.execution.mirroring import copy_the_rest, is_continued
from rankwatch.store.attempt import Attempt, MetricsFile

_EVERY_S, _RAREST_SEARCH_S = 1, 60
_ANSWER_S = 15


class MetricsCopier:
    """It asks the first and the last host alone: trainers log from rank 0, and Megatron from the last rank."""

    def __init__(self, attempt: Attempt, named: list[str], fleet: Fleet) -> None:
        self._attempt, self._named, self._fleet = attempt, named, fleet
        self._parts = sorted({0, len(attempt.plan.hosts) - 1})
        self._files = {file.path: file for file in attempt.metrics_files()}
        self._copied: dict[str, FoundFile] = {}
        self._turn = asyncio.Lock()

    async def run(self) -> None:
        """A search reads many folders, perhaps on a shared disk, so searches get rarer as the job ages."""
        began = search_at = time.monotonic()
        while True:
            if searches := (now := time.monotonic()) >= search_at:
                search_at = now + min(_RAREST_SEARCH_S, (now - began) / 4)
            await self.look(searches)
            await asyncio.sleep(_EVERY_S)

    async def look(self, searches: bool = True, lost: Collection[str] = ()) -> None:
        """A host that cannot be asked, or a full disk, is tried again next time. The logs' copier reports both."""
        async with self._turn:
            for part in self._parts:
                if self._fleet.is_connected(host := self._attempt.plan.hosts[part]) and host.label not in lost:
                    known = {file.path: file.rank for file in self._files.values() if file.part == part}
                    with contextlib.suppress(RankwatchError):
                        agent = OwnMetrics(self._fleet, host, _ANSWER_S)
                        for found in await agent.look(self._attempt.part(part), self._named, known, searches):
                            with contextlib.suppress(OSError, RankwatchError):
                                await self._copy(found, part, Files(self._fleet, host, _ANSWER_S))

    async def _copy(self, found: FoundFile, part: int, files: Files) -> None:
        """A file that was written anew gets a new copy, so that copies only ever grow."""
        earlier = self._files.get(found.path)
        if found == self._copied.get(found.path) or (earlier and earlier.part != part):  # Hosts may share the disk.
            return
        if earlier and await is_continued(files, found.path, copy := self._attempt.metrics_path(earlier)):
            await copy_the_rest(files, found.path, copy)
        else:
            file = MetricsFile(found.path, part, found.rank, os.urandom(6).hex())
            (copy := self._attempt.metrics_path(file)).parent.mkdir(exist_ok=True)
            try:
                await copy_the_rest(files, found.path, copy)
                self._attempt.write("metrics", list((self._files | {file.path: file}).values()), durable=False)
            except BaseException:
                copy.unlink(missing_ok=True)
                raise
            self._files[file.path] = file
            if earlier:
                self._attempt.metrics_path(earlier).unlink(missing_ok=True)
        self._copied[found.path] = found
