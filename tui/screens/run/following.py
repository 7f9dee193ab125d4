"""What the tabs of a run screen share: the handle, and what is worked out from it once for all of them."""

from collections.abc import Sequence
from functools import lru_cache

from rankwatch.analysis import snapshots as analysis
from rankwatch.analysis.snapshots import Snapshot
from rankwatch.errors import RankwatchError
from rankwatch.runs.curves import History
from rankwatch.runs.handle import RunHandle
from rankwatch.runs.log_text import FileText, LogText, MergedText
from rankwatch.runs.snapshots import list_snapshots
from rankwatch.tui.screens.run.ranks import TREND_CELLS, Key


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

    def trend(self, rank: int) -> Sequence[float]:
        readers = attempts[-1].readers if (attempts := self.handle.digest.attempts) else []
        speed = readers[rank].series.get(("speed", rank)) if rank < len(readers) else None
        return speed.values[-TREND_CELLS:] if speed else ()

    def _log(self, number: int, key: Key | None) -> LogText:
        """Of one process of an attempt, or of all."""
        attempt = self.handle.run.attempt(number)
        if key:
            return FileText(attempt.folder / f"{key[0]}-{key[1]}.log")
        logs = [
            (str(each.rank) if each.role == "worker" else f"{each.role[:3]}{each.rank}", attempt.log_path(each))
            for each in attempt.plan.processes
        ]
        return MergedText(attempt.order_path, logs)

    def snapshots_revision(self) -> object:
        """Changes when a snapshot or a test result has come."""
        readers = self.handle.digest.readers
        saving = [reader for reader in readers if reader.snapshots] or readers[:1]
        by = analysis.choose_by(saving)
        results = sum(len(reader.series.get((by, reader.rank), ())) for reader in saving)
        return sum(len(reader.snapshots) for reader in saving), results, self.handle.view.finished

    async def find_snapshots(self) -> bool:
        """Hosts are asked only where a link is open; else the logs are believed. Returns whether that is final."""
        run, fleet, logs = self.handle.run, self.handle.fleet, self.handle.digest.readers
        latest = run.latest()
        if not latest or not (run.job.snapshot_dir or any(log.snapshots for log in logs)):
            return True
        by = analysis.choose_by(logs)
        try:
            if all(host.is_local or fleet.is_connected(host) for each in run.attempts() for host in each.plan.hosts):
                found = (await list_snapshots(run, fleet, logs=logs)).of_this_run
            else:
                found = analysis.join(logs, by)
        except RankwatchError:
            return True
        self.best = analysis.best(found, by)
        self.newest = next((each for each in reversed(found) if each.state == "ok"), None)
        return not found or found[-1].state != "partial"
