"""What the tabs of a run screen share: the handle, and what is worked out from it once for all of them."""

import asyncio
import time
from collections.abc import Sequence
from functools import lru_cache

from rankwatch.errors import RankwatchError
from rankwatch.execution.killing import get_ready_to_kill
from rankwatch.metrics.curves import History
from rankwatch.metrics.logs.log_text import FileText, LogText, MergedText
from rankwatch.metrics.series import Series
from rankwatch.snapshots import ranking as analysis
from rankwatch.snapshots.listing import list_snapshots
from rankwatch.snapshots.ranking import Snapshot
from rankwatch.supervisor.handle import RunHandle
from rankwatch.tui.screens.run.ranks import Key, short_name

_FIRST_SCREEN_S, _RELINK_S = 0.5, 15


class Following:
    def __init__(self, handle: RunHandle) -> None:
        self.handle = handle
        self.best: Snapshot | None = None
        self.newest: Snapshot | None = None
        self.log = lru_cache(16)(self._log)  # A log view keeps its place when it is shown the same object again.

    @property
    def revision(self) -> object:
        """Changes whenever a plot may."""
        return self.handle.digest.revision, self.best and self.best.path

    def history(self) -> History:
        return History.of(self.handle.digest)

    def _series(self, name: str, rank: int) -> Series | None:
        readers = attempts[-1].readers if (attempts := self.handle.digest.attempts) else []
        return readers[rank].series.get((name, rank)) if rank < len(readers) else None

    def trend(self, rank: int, count: int) -> Sequence[float]:
        return speed.values[-count:] if (speed := self._series("speed", rank)) else ()

    def _log(self, number: int, key: Key | None) -> LogText:
        """Of one process of an attempt, or of all."""
        attempt = self.handle.run.attempt(number)
        if key:
            return FileText(attempt.folder / f"{key[0]}-{key[1]}.log")
        logs = [(short_name(one.role, one.rank), attempt.log_path(one)) for one in attempt.plan.processes]
        return MergedText(attempt.order_path, logs)

    async def keep_links_open(self) -> None:
        """So that a kill is instant, also when another process is the run's controller."""
        run, fleet = self.handle.run, self.handle.fleet
        while True:
            await asyncio.sleep(_FIRST_SCREEN_S)
            if not self.handle.view.finished and (attempt := run.latest()):
                if not await get_ready_to_kill(attempt, fleet):
                    return  # Trying again would ask the user again.
                await asyncio.sleep(_RELINK_S)

    async def keep_snapshots(self) -> None:
        """Keep `best` and `newest` up to date."""
        seen: object = None
        while True:
            began = time.thread_time()
            revision = self._snapshots_revision()
            cost = time.thread_time() - began
            if revision != seen:
                began = time.monotonic()
                seen = revision if await self._find_snapshots() else None
                await asyncio.sleep(min(_RELINK_S, 10 * (time.monotonic() - began)))
            await asyncio.sleep(max(0.5, 200 * cost))

    def _snapshots_revision(self) -> object:
        """Changes when a snapshot or a test result has come, or the hosts can be asked."""
        readers, view = self.handle.digest.readers, self.handle.view
        saving = [reader for reader in readers if reader.snapshots] or readers[:1]
        by = analysis.choose_by(saving)
        results = sum(len(reader.series.get((by, reader.rank), ())) for reader in saving)
        return sum(len(reader.snapshots) for reader in saving), results, view.state, self._is_linked()

    def _is_linked(self) -> bool:
        hosts = (host for attempt in self.handle.run.attempts() for host in attempt.plan.hosts)
        return all(host.is_local or self.handle.fleet.is_connected(host) for host in hosts)

    async def _find_snapshots(self) -> bool:
        """Hosts are asked only where that needs no login; else the logs are believed. Returns whether that is final."""
        run, fleet, logs = self.handle.run, self.handle.fleet, self.handle.digest.readers
        if not logs or not (run.job.snapshot_dir or any(log.snapshots for log in logs)):
            return True
        by = analysis.choose_by(logs)
        try:
            if self._is_linked():
                found = (await list_snapshots(run, fleet, logs=logs)).of_this_run
            else:
                found = analysis.join(logs, by)
        except (RankwatchError, OSError):
            return True
        self.best = analysis.best(found, by)
        self.newest = next((one for one in reversed(found) if one.state == "ok"), None)
        return not found or found[-1].state != "partial" or self.handle.view.finished
