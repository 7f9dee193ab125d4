"""Curves to plot, from logs that are already stored."""

import math
import threading
from collections.abc import Sequence

from rankwatch.api.client import AsyncClient
from rankwatch.metrics.curves import Across as Across
from rankwatch.metrics.curves import Curves as Curves
from rankwatch.metrics.index import MetricsIndex
from rankwatch.store.run import StoredRun, runs_folder


class StoredCurves:
    """The curves of stored logs, with no host asked. Later runs follow earlier ones, as attempts do."""

    def __init__(self, run_ids: Sequence[str], thins: bool = True, client: AsyncClient | None = None) -> None:
        """`client` is needed for runs that another machine may keep."""
        self._run_ids, self._client, self._indexes = run_ids, client, dict[str, MetricsIndex]()
        self._thins, self._lock = thins, threading.Lock()
        self._made: tuple[object, Curves] = (None, Curves())
        self.is_read = False

    def read(self, names: list[str], x: Across = "step", seconds: float = math.inf) -> Curves:
        """It parses each run's logs for up to `seconds`, so it belongs in a thread."""
        from rankwatch.metrics.history import History

        with self._lock:
            for run_id in self._run_ids:
                run = self._client.with_logs(run_id) if self._client else StoredRun(runs_folder() / run_id)
                self._indexes.setdefault(run_id, MetricsIndex(run, self._thins))
            indexes = [index for index in self._indexes.values() if index.run.exists()]
            self.is_read = True
            for index in indexes:
                self.is_read &= index.catch_up(seconds)
            if self._made[0] != (wanted := (names, x, [index.revision for index in indexes])):
                attempts = [attempt.shown for index in indexes for attempt in index.attempts]
                self._made = (wanted, History(attempts, self._thins).curves(names, x))
            return self._made[1]
