"""Following a job that something else started, through its logs and, for a batch job, through Slurm."""

import asyncio
import contextlib
import glob
import math
import os
import tempfile
import time
from collections.abc import Sequence
from typing import Self

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.backends.protocol.files import Files
from rankwatch.backends.protocol.tailing import Skipped, Tailing, split_poll
from rankwatch.backends.transport import HostError
from rankwatch.diagnosis.of_logs import diagnosis_of_logs
from rankwatch.diagnosis.stalls import SHORTEST_LIMIT_S, StallTimer
from rankwatch.errors import RankwatchError
from rankwatch.external.following import slurm_jobs
from rankwatch.external.following.copies import CopiedLog, PipedInput
from rankwatch.external.following.log import FollowedLog
from rankwatch.external.following.slurm_jobs import SlurmJob
from rankwatch.external.following.sources import PIPED, HostLog, Location
from rankwatch.hosts.host import Host
from rankwatch.metrics.choices import Choices
from rankwatch.metrics.parsing.formats import Formats
from rankwatch.metrics.structured.event_folders import phase_folder
from rankwatch.store.diagnosis import Diagnosis
from rankwatch.store.state import RunState
from rankwatch.waiting import within

_POLL_S, _TICK_S = 0.25, 0.25
_LONGEST_RETRY_S = 15
_REFUSED_RETRY_S = 300  # Many failed logins may lock an account.
_SLURM_SOON_S, _SLURM_RARELY_S = 2, 30  # A cluster's controller serves everyone: it is asked less and less often.
_OUTLIVED_S = 60
_WRITERS_EVERY_S = 10


class Follower:
    """Inside `async with`, `logs` keep up with their files. `view.view_of` says what they show."""

    def __init__(
        self,
        fleet: Fleet,
        locations: Sequence[Location],
        formats: Formats,
        stall_after: float | None = None,
        job: SlurmJob | None = None,
        piped: PipedInput | None = None,
    ) -> None:
        self.fleet, self.locations, self.job = fleet, list(locations), job
        self.logs: dict[Location, FollowedLog] = {}
        self.timer = StallTimer(stall_after)
        self.problems: dict[Host, str] = {}  # the hosts that cannot be asked now
        self.slurm_problem = ""
        self.choices: Choices = {}
        self.skipped: dict[Host, dict[Location, Skipped]] = {}
        self.diagnosis: Diagnosis | None = None  # of a log that ends in a failure
        self.is_warm = self.is_finished = False
        self.has_writer = False  # whether a process had a log open for writing, when the logs were last quiet
        self._formats, self._piped = formats, piped
        self._hosts = list(dict.fromkeys(location.host for location in locations))
        self._writers_seen_at = -math.inf
        self._looked: dict[Host, float] = {}  # when the last look that left nothing unread began
        self._ended_at = time.monotonic()
        self._ticked = asyncio.Event()

    async def __aenter__(self) -> Self:
        work = [self._keep_time(), self._ask_slurm(), *map(self._follow, self._hosts)]
        self._tasks = [asyncio.create_task(task) for task in work]
        self._folder = tempfile.TemporaryDirectory(prefix="rankwatch-")
        if self._piped:
            self._copy(PIPED, self._piped)
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._folder.cleanup()

    async def changed(self) -> None:
        """Wait a moment. Raises what a fault of ours would otherwise hide."""
        with contextlib.suppress(TimeoutError):
            await within(self._ticked.wait(), 4 * _TICK_S)
        for task in (task for task in self._tasks if task.done()):
            task.result()

    @property
    def has_moved(self) -> bool:
        """Whether the job was seen to make progress since we came."""
        return bool(self.timer.steps or self.timer.gaps)

    @property
    def is_quiet(self) -> bool:
        """Whether the job may have ended or hung. Of one never seen to move, nothing longer is expected."""
        is_unseen = not (self.has_moved or self.timer.stall_after)
        return self.timer.is_overdue or (is_unseen and self.timer.quiet_s > SHORTEST_LIMIT_S)

    @property
    def is_unreadable(self) -> bool:
        """Whether there are files, and none of them can be read."""
        failed = [log for log in self.logs.values() if log.reader.refusal or (log.problem and not log.read)]
        return len(failed) == len(self.logs) and bool(failed or any(self.skipped.values()))

    def choose(self, choices: Choices) -> None:
        self.choices = choices
        for log in self.logs.values():
            log.choices, log.revision = choices, log.revision + 1

    def host_logs(self) -> list[HostLog]:
        return [HostLog(*log.location, log.metrics) for log in self.logs.values()]

    async def _follow(self, host: Host) -> None:
        tailing, session, pause = Tailing(self.fleet, host), os.urandom(8).hex(), _POLL_S
        while self.job and not self.job.has_started:  # A file of that name would be an earlier job's.
            self._looked[host] = -math.inf
            await asyncio.sleep(_POLL_S)
        if self.job:  # A name may hold what is known only now, such as the number of an array's task.
            self.locations = self.job.outputs()
        patterns = [location.path for location in self.locations if location.host == host and location != PIPED]
        while True:
            try:
                marks = {log.location.path: log.marks for log in self._in_place(host)}
                await tailing.start(session, patterns, marks)
                while True:
                    began = time.monotonic()
                    is_behind = self._take(host, await tailing.poll(session))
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
        poll, pieces = split_poll(reply)
        cwd = next(location.cwd for location in self.locations if location.host == host)
        skipped = {Location(host, path, cwd): why for path, why in poll.skipped.items()}
        for location, why in skipped.items():
            # One that appears later may be a log that we have read, packed away.
            if why == Skipped.PACKED and host not in self._looked and location not in self.logs:
                self._copy(location)
        self.skipped[host] = {location: why for location, why in skipped.items() if location not in self.logs}
        is_behind, paths = False, [report.path for report in poll.logs]
        for report, data in zip(poll.logs, pieces, strict=True):
            if (location := Location(host, report.path, cwd)) not in self.logs:
                self._add(FollowedLog(location, self._formats, self.fleet, phase_folder(report.path, paths)))
            self.logs[location].take(report, data, 1 / len(self.logs))
            is_behind |= self.logs[location].is_behind
        return is_behind

    def _add(self, log: FollowedLog) -> None:
        log.choices = self.choices
        logs = self.logs | {log.location: log}
        self.logs = dict(sorted(logs.items(), key=lambda item: self._hosts.index(item[0].host)))

    def _copy(self, location: Location, piped: PipedInput | None = None) -> None:
        self._add(log := CopiedLog(location, self._formats, self.fleet, self._folder.name, piped))
        self._tasks.append(asyncio.create_task(log.follow(lambda: 1 / len(self.logs))))

    def _growing(self) -> list[FollowedLog]:
        """A copy's date says nothing of the job."""
        return [log for log in self.logs.values() if not log.has_ended]

    def _in_place(self, host: Host) -> list[FollowedLog]:
        return [log for log in self.logs.values() if log.location.host == host and not isinstance(log, CopiedLog)]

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
            counts = sum(log.steps for log in self.logs.values()), sum(log.signs_of_life for log in self.logs.values())
            is_warm = all(host in self._looked or host in self.problems for host in self._hosts)
            is_warm &= all(log.is_warm for log in self.logs.values() if isinstance(log, CopiedLog))
            if not self.is_warm:
                grown = [log.grew_at for log in self._growing() if log.grew_at is not None]
                self.timer.quiet_s = now - max(grown, default=now)
            elif self.logs and not self.problems and not (self.job and not self.job.has_started):
                self.timer.tick(now - before, counts[0] != earlier[0], counts[1] != earlier[1])
            before = now
            has_all = all(self._looked.get(host, 0) > self._ended_at for host in self._hosts)
            is_finished = bool(self.job and self.job.end and has_all)
            for log in self.logs.values() if is_finished else ():
                log.reader.finish()
            is_finished |= is_warm and not self.job and self._has_read_all()
            await self._explain(now)
            if is_warm and self.is_quiet and not self.job and now - self._writers_seen_at > _WRITERS_EVERY_S:
                self.has_writer, self._writers_seen_at = await self._find_writer(), now
            self.is_warm, self.is_finished = is_warm, is_finished
            ticked, self._ticked = self._ticked, asyncio.Event()
            ticked.set()

    def _has_read_all(self) -> bool:
        """Beside packed files, a glob may find new ones."""
        has_glob = any(
            glob.has_magic(location.path) and not location.path.endswith(".gz") for location in self.locations
        )
        return bool(self.logs) and not (has_glob or self._growing())

    async def _find_writer(self) -> bool:
        async def on(host: Host) -> bool:
            paths = [log.location.path for log in self._in_place(host)]
            reports = await Files(self.fleet, host).inspect(paths) if paths else []
            return any(report.open for report in reports)

        answers = await for_all([host for host in self._hosts if host not in self.problems], on)
        return bool(self._piped and self._piped.is_open) or True in answers

    async def _explain(self, now: float) -> None:
        """From the files' ends, so that it need not wait for a long backlog."""
        has_failed = bool(self.job and self.job.end not in (None, RunState.SUCCEEDED))
        reachable = [log for log in self.logs.values() if log.location.host not in self.problems]
        await asyncio.gather(*(log.explain(has_failed, now) for log in reachable))
        # Where another file has gone on since, the job has outlived the failure, or a new one has begun.
        latest = max((log.stepped_at for log in self._growing()), default=-math.inf)
        recent = (log for log in self.logs.values() if has_failed or (log.grew_at or 0) + _OUTLIVED_S > latest)
        found = diagnosis_of_logs({log.location.name: log.failures for log in recent})
        self.diagnosis = found if found.failure else None
