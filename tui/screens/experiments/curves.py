"""The series of experiments' trainings, read a little at a time."""

import asyncio
import contextlib
from collections.abc import Iterable

from rankwatch.errors import RankwatchError
from rankwatch.metrics.history import History
from rankwatch.metrics.index import MetricsIndex
from rankwatch.store.run import find_run
from rankwatch.workflows.experiments.status import ExperimentStatus

_READ_S = 0.02


class Trainings:
    def __init__(self) -> None:
        self._digests: dict[str, MetricsIndex] = {}

    @property
    def revision(self) -> int:
        return sum(digest.revision for digest in self._digests.values())

    async def read(self, statuses: Iterable[ExperimentStatus]) -> None:
        for run_id in (run_id for status in statuses for run_id in status.trainings):
            with contextlib.suppress(RankwatchError, OSError):  # The run may have been removed.
                if run_id not in self._digests:
                    self._digests[run_id] = MetricsIndex(find_run(run_id))
                while not self._digests[run_id].catch_up(_READ_S):
                    await asyncio.sleep(_READ_S / 4)
            await asyncio.sleep(0)

    def history(self, status: ExperimentStatus) -> History:
        """A later training follows an earlier one as a later attempt does."""
        digests = filter(None, map(self._digests.get, status.trainings))
        return History([attempt.ranks for digest in digests for attempt in digest.attempts])
