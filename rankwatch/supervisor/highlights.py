"""A run's best and newest snapshots, for a screen that asks often. They are looked for only when the logs have news."""

from msgspec import Struct

from rankwatch.backends.fleet import Fleet
from rankwatch.errors import RankwatchError
from rankwatch.execution.resuming import newest_resumable
from rankwatch.metrics.index import MetricsIndex
from rankwatch.metrics.probe.records import SaveEnded
from rankwatch.metrics.source import choose_by
from rankwatch.snapshots import ranking
from rankwatch.snapshots.folder import snapshot_folder
from rankwatch.snapshots.listing import list_snapshots
from rankwatch.snapshots.model import Snapshot, SnapshotState
from rankwatch.snapshots.values import named_snapshots
from rankwatch.store.status import RunStatus


class Highlights(Struct, frozen=True):
    best: Snapshot | None = None
    newest: Snapshot | None = None  # that is whole


class Highlighter:
    def __init__(self, index: MetricsIndex, fleet: Fleet) -> None:
        self._index, self._fleet = index, fleet
        self._found = Highlights()
        self._seen: object = None

    async def look(self, status: RunStatus) -> Highlights:
        """Hosts are asked only where that needs no login; otherwise the logs are believed."""
        run, logs = self._index.run, self._index.sources
        saving = [log for log in logs if log.snapshots]
        probes = (probe for attempt in self._index.attempts for probe in attempt.probes)
        last_save = max((ended.at for probe in probes if (ended := probe.latest(SaveEnded))), default=None)
        folder = snapshot_folder(run)
        if not logs or not (saving or last_save or folder):
            return self._found
        hosts = (host for attempt in run.attempts() for host in attempt.plan.hosts)
        is_linked = all(host.is_local or self._fleet.is_connected(host) for host in hosts)
        by = choose_by(saving or logs[:1])
        results = sum(len(log.series.get((by, log.rank), ())) for log in saving or logs[:1])
        news = (sum(len(log.snapshots) for log in saving), last_save, folder, results, status.state, is_linked)
        if news == self._seen:
            return self._found
        self._seen, by = news, choose_by(logs)
        try:
            listing = await list_snapshots(run, self._fleet, logs=logs) if is_linked else None
        except (RankwatchError, OSError):
            return self._found
        found = listing.of_this_run if listing else named_snapshots(logs, by)
        if found and found[-1].state == SnapshotState.PARTIAL and not status.finished:
            self._seen = None  # It is still being written.
        newest = newest_resumable(run, listing) if listing else None
        self._found = Highlights(ranking.best(found, by), newest)
        return self._found
