"""Following a job that something else started, through its logs and, for a batch job, through Slurm."""

import asyncio
import contextlib
import glob
import json
import math
import os
import time
from collections.abc import Sequence
from typing import Any, Self

from rankwatch.analysis.health.stalls import Pulse
from rankwatch.backends.fleet import Fleet, each
from rankwatch.backends.transport import HostError
from rankwatch.errors import InputError, RankwatchError
from rankwatch.hosts.host import Host
from rankwatch.logs.formats import Formats
from rankwatch.runs.actions.why import diagnosis_of_logs
from rankwatch.runs.control.diagnosis import Diagnosis
from rankwatch.runs.following import slurm_jobs
from rankwatch.runs.following.log import FollowedLog
from rankwatch.runs.following.slurm_jobs import SlurmJob
from rankwatch.runs.following.sources import HostLog, Source
from rankwatch.waiting import within

_POLL_S, _TICK_S = 0.25, 0.25
_LONGEST_RETRY_S = 15
_REFUSED_RETRY_S = 300  # Many failed logins may lock an account.
_SLURM_SOON_S, _SLURM_RARELY_S = 2, 30  # A cluster's controller serves everyone: it is asked less and less often.
_OUTLIVED_S = 60


class Follower:
    """Inside `async with`, `logs` keep up with their files. `followed_view.view_of` says what they show."""

    def __init__(
        self,
        fleet: Fleet,
        sources: Sequence[Source],
        formats: Formats,
        stall_after: float | None = None,
        job: SlurmJob | None = None,
    ) -> None:
        self.fleet, self.sources, self.job = fleet, list(sources), job
        self.logs: dict[tuple[Host, str], FollowedLog] = {}
        self.pulse = Pulse(stall_after)
        self.problems: dict[Host, str] = {}  # the hosts that cannot be asked now
        self.slurm_problem = ""
        self.skipped: dict[Host, dict[str, str]] = {}
        self.diagnosis: Diagnosis | None = None  # of a log that ends in a failure
        self.is_warm = self.is_finished = False
        self._formats = formats
        self._hosts = list(dict.fromkeys(source.host for source in sources))
        self._looked: dict[Host, float] = {}  # when the last look that left nothing unread began
        self._ended_at = time.monotonic()
        self._ticked = asyncio.Event()

    async def __aenter__(self) -> Self:
        work = [self._keep_time(), self._ask_slurm(), *map(self._follow, self._hosts)]
        self._tasks = [asyncio.create_task(each) for each in work]
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def changed(self) -> None:
        """Wait a moment. Raises what a fault of ours would otherwise hide."""
        with contextlib.suppress(TimeoutError):
            await within(self._ticked.wait(), 4 * _TICK_S)
        for task in (task for task in self._tasks if task.done()):
            task.result()

    @property
    def revision(self) -> int:
        return len(self.logs) + sum(log.read for log in self.logs.values())

    def host_logs(self) -> list[HostLog]:
        return [HostLog(*log.source, log.reader) for log in self.logs.values()]

    async def _follow(self, host: Host) -> None:
        session, pause = os.urandom(8).hex(), _POLL_S
        while self.job and not self.job.has_started:  # A file of that name would be an earlier job's.
            self._looked[host] = -math.inf
            await asyncio.sleep(_POLL_S)
        if self.job:  # A name may hold what is known only now, such as the number of an array's task.
            self.sources = self.job.sources()
        patterns = [source.path for source in self.sources if source.host == host]
        while True:
            try:
                marks = {path: log.marks for (own, path), log in self.logs.items() if own == host}
                await self.fleet.call(host, "tailing.start", session=session, patterns=patterns, marks=marks)
                link = await self.fleet.link(host)
                while True:
                    began = time.monotonic()
                    is_behind = self._take(host, await link.call("tailing.poll", session=session))
                    self.problems.pop(host, None)
                    if not is_behind:
                        self._looked[host], pause = began, _POLL_S
                        await asyncio.sleep(_POLL_S)
            except RankwatchError as error:
                self.problems[host] = str(error)
                is_refused = isinstance(error, HostError) and error.cause != "unreachable"
                await asyncio.sleep(_REFUSED_RETRY_S if is_refused else (pause := min(_LONGEST_RETRY_S, 2 * pause)))

    def _take(self, host: Host, reply: bytes) -> bool:
        """Returns whether more is waiting."""
        at = reply.index(b"\n") + 1
        told = json.loads(reply[:at])
        self.skipped[host] = told["skipped"]
        cwd = next(source.cwd for source in self.sources if source.host == host)
        is_behind = False
        for report in told["logs"]:
            if (key := (host, report["path"])) not in self.logs:
                self.logs[key] = FollowedLog(Source(*key, cwd), self._formats, self.fleet)
                self.logs = dict(sorted(self.logs.items(), key=lambda item: self._hosts.index(item[0][0])))
            self.logs[key].take(report, reply[at : (at := at + report["count"])], 1 / len(self.logs))
            is_behind |= self.logs[key].is_behind
        return is_behind

    async def _ask_slurm(self) -> None:
        pause: float = _SLURM_SOON_S
        while self.job and not self.job.end:
            await asyncio.sleep(pause)
            pause = min(_SLURM_RARELY_S, pause * 1.15)
            try:
                self.job, self.slurm_problem = await slurm_jobs.find_job(self.fleet, self.job.login, self.job.id), ""
            except RankwatchError as error:
                self.slurm_problem = str(error)
            self._ended_at = time.monotonic()

    async def _keep_time(self) -> None:
        before, counts = time.monotonic(), (0, 0)
        while True:
            await asyncio.sleep(_TICK_S if self.is_warm else _TICK_S / 5)
            now, earlier = time.monotonic(), counts
            counts = sum(log.steps for log in self.logs.values()), sum(log.stirs for log in self.logs.values())
            is_warm = all(host in self._looked or host in self.problems for host in self._hosts)
            if not self.is_warm:
                grown = [log.grew_at for log in self.logs.values() if log.grew_at is not None]
                self.pulse.quiet_s = now - max(grown, default=now)
            elif self.logs and not self.problems and not (self.job and not self.job.has_started):
                self.pulse.tick(now - before, counts[0] != earlier[0], counts[1] != earlier[1])
            before = now
            has_all = all(self._looked.get(host, 0) > self._ended_at for host in self._hosts)
            is_finished = bool(self.job and self.job.end and has_all)
            for log in self.logs.values() if is_finished else ():
                log.reader.finish()
            await self._explain(now)
            self.is_warm, self.is_finished = is_warm, is_finished
            ticked, self._ticked = self._ticked, asyncio.Event()
            ticked.set()

    async def _explain(self, now: float) -> None:
        """From the files' ends, so that it need not wait for a long backlog."""
        has_failed = bool(self.job and self.job.end not in (None, "succeeded"))
        reachable = [log for log in self.logs.values() if log.source.host not in self.problems]
        await asyncio.gather(*(log.explain(has_failed, now) for log in reachable))
        # Where another file has gone on since, the job has outlived the failure, or a new one has begun.
        latest = max((log.stepped_at for log in self.logs.values()), default=-math.inf)
        recent = (log for log in self.logs.values() if has_failed or (log.grew_at or 0) + _OUTLIVED_S > latest)
        found = diagnosis_of_logs({log.source.name: log.failures for log in recent})
        self.diagnosis = found if found["failure"] else None


async def check_sources(fleet: Fleet, sources: Sequence[Source]) -> None:
    """Raises for a mistyped name, and when no host can be reached. A glob's files may come later."""

    async def look(source: Source) -> Any:
        if source.host.is_local:
            return os.path.lexists(os.path.expanduser(source.path))
        return await fleet.call(source.host, "tailing.expand", pattern=source.path)

    if any(source.path == "-" for source in sources):
        raise InputError("Standard input cannot be followed. Send it to a file with `tee`, and watch that.")
    replies = await each(sources, look)
    if replies and all(isinstance(reply, RankwatchError) for reply in replies):
        raise replies[0]
    for source, reply in zip(sources, replies, strict=True):
        if not reply and not glob.has_magic(source.path):
            raise InputError(f"There is no file {source.name}. To wait for it, give a glob: '{source.name}*'.")
