"""A run's logs: as text, and as series."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from rankwatch.api.results import Metric, Point, RunStatus
from rankwatch.job.plan import Process
from rankwatch.metrics.choices import stored_choices, with_choice
from rankwatch.metrics.index import formats_of, read_ranks
from rankwatch.metrics.log_files import LogFile, joined_series
from rankwatch.metrics.logs.log_stream import LogStream as LogStream
from rankwatch.metrics.logs.log_stream import ProcessLog as ProcessLog
from rankwatch.metrics.logs.log_text import FileText, MergedText
from rankwatch.metrics.logs.log_text import LogLine as LogLine
from rankwatch.metrics.logs.log_text import LogText as LogText
from rankwatch.metrics.series import whole
from rankwatch.supervisor.link import RunLink
from rankwatch.supervisor.requests import NextStatus

_FETCH_S = 3600


class RunLogs:
    def __init__(self, link: RunLink) -> None:
        self._link, self._run = link, link.run

    async def fetch(self) -> RunStatus:
        """Bring the stored logs up to date. The status may lack its figures."""
        self._link.wants_logs = True
        return await self._link.refresh(_FETCH_S, logs_only=True)

    async def arrivals(self) -> AsyncIterator[RunStatus]:
        """A status whenever more may have been stored. Unlike `updates`, this starts no supervisor."""
        self._link.wants_logs, at = True, 0.0
        while True:
            status = await self._link.ask(NextStatus(at))
            at = status.at
            yield status

    def stream(
        self, attempt: int | None = None, rank: int | None = None, role: str = "worker", exact: bool = False
    ) -> LogStream:
        """What is stored of one process or of all, to be printed as it grows."""
        found = self._run.attempt(attempt)
        return LogStream(found, None if rank is None else found.plan.find(rank, role), exact)

    def text(self, attempt: int, process: Process | None) -> LogText:
        """What is stored of one process or of all, for a pager."""
        self._link.wants_logs, found = True, self._run.attempt(attempt)
        if process:
            return FileText(found.log_path(process))
        return MergedText(found.order_path, [(one.short_name, found.log_path(one)) for one in found.plan.logs])

    async def read(self, rank: int | None = None, role: str = "worker", attempt: int | None = None) -> list[ProcessLog]:
        """Each process's whole log, or one rank's; by default of the latest attempt."""
        stream = self.stream(attempt, rank, role)
        await self.fetch()
        return await asyncio.to_thread(stream.whole_logs)

    def parse(
        self,
        attempt: int | None = None,
        profile: str | None = None,
        patterns: Sequence[str] = (),
        explains: bool = False,
    ) -> list[LogFile]:
        """Every point that is stored of each worker, the oldest attempt's first. It waits for the disk."""
        formats = formats_of(self._run, profile, patterns)
        attempts = self._run.attempts() if attempt is None else [self._run.attempt(attempt)]
        return [
            LogFile(f"the log of rank {log.rank}", merged, text=log)
            for log, merged in read_ranks(attempts, formats, explains)
        ]

    def choose_series(self, common: str, name: str) -> None:
        """Have the series `name` stand for loss, test_loss or speed from now on. `name` == `common` takes that back."""
        self._run.write("series", with_choice(stored_choices(self._run), common, name))

    async def metrics(self, attempt: int | None = None) -> list[Metric]:
        """Every series of every rank, over all attempts or of one."""
        await self.fetch()
        return [
            Metric(
                series.name,
                series.unit,
                series.rank,
                series.whole_job,
                series.better,
                series.source,
                tuple(map(Point, map(whole, series.steps), map(whole, series.epochs), series.values)),
            )
            for series in joined_series(await asyncio.to_thread(self.parse, attempt))
        ]
