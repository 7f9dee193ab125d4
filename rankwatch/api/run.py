"""One run: how it stands, and what can be done to it."""

import asyncio
import contextlib
import shlex
from collections.abc import AsyncIterator, Sequence
from typing import Self

from rankwatch.api.logs import RunLogs
from rankwatch.api.results import Event, NotConfirmed, RunError, RunStatus, WaitTimeout
from rankwatch.diagnosis.slow.balance import Balance as Balance
from rankwatch.diagnosis.slow.places import Doing as Doing
from rankwatch.diagnosis.slow.report import RankTime as RankTime
from rankwatch.diagnosis.slow.report import SlowReport as SlowReport
from rankwatch.diagnosis.slow.report import TimeIn as TimeIn
from rankwatch.diagnosis.timeline import Activity as Activity
from rankwatch.diagnosis.timeline import Incident as Incident
from rankwatch.diagnosis.timeline import Timeline as Timeline
from rankwatch.errors import RankwatchError
from rankwatch.execution.killing import signal_name as signal_name
from rankwatch.execution.resuming import launch_note
from rankwatch.job.options import check_resume_args, read_options
from rankwatch.job.plan import LaunchPlan, Process
from rankwatch.metrics.curves import Across, Curves
from rankwatch.snapshots.model import Snapshot
from rankwatch.supervisor import requests
from rankwatch.supervisor.channel import Progress
from rankwatch.supervisor.highlights import Highlights as Highlights
from rankwatch.supervisor.link import RunLink
from rankwatch.supervisor.restarting import Restarted as Restarted
from rankwatch.supervisor.restarting import Resumption as Resumption
from rankwatch.supervisor.saving import can_be_asked
from rankwatch.supervisor.why import Why as Why

SLEEP_NOTE = (
    "Restarts, --on-stall and --notify pause while this machine sleeps. For a long job, use --via a login node."
)
_LOGIN_NOTE = (
    "A login needed your answer. If a connection is lost and needs a new one, the job goes on unsupervised until you "
    "attach again. An SSH agent, or --transport ssh with a ControlMaster, avoids that."
)
_AFTER_KILL_S = 3


def _quietly(_: str) -> None:
    pass


class AsyncRun:
    """Use it in `async with`. Leaving never ends the job."""

    def __init__(self, link: RunLink) -> None:
        stored = link.run
        self.id, self.name, self.created, self.job = stored.id, stored.record.name, stored.record.created, stored.job
        self.stored, self.link = stored, link
        """For the other modules of the API."""
        self.logs = RunLogs(self.link)
        self._is_in_our_care = self._needed_a_person = False
        self._seen_at = 0.0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """A run that we followed or acted on is left with a supervisor, if it needs one."""
        await self.link.close(hands_over=self._is_in_our_care)

    def exists(self) -> bool:
        return self.stored.exists()

    def is_over(self) -> bool:
        """Whether every attempt is seen to be gone, and none is to follow."""
        return not self.exists() or self.stored.is_closed()

    def was_killed(self) -> bool:
        return self.stored.was_killed

    def parting_notes(self) -> list[str]:
        """What a user who leaves the run going should know."""
        name = f"{self.id} --via {shlex.quote(self.link.via)}" if self.link.via else self.id
        notes = [f"Run {self.id} goes on. `rankwatch watch {name}` returns to it, and `rankwatch kill {name}` ends it."]
        if self.link.read_only:
            return notes
        if not self.stored.is_supervised():
            return [*notes, "No supervisor could be started, so nothing acts on a stall or a failure until you attach."]
        if self._needed_a_person:
            notes.append(_LOGIN_NOTE)
        return [*notes, SLEEP_NOTE] if self.pauses_in_sleep else notes

    @property
    def pauses_in_sleep(self) -> bool:
        """Whether it has a policy that needs this machine to be awake."""
        return self.job.has_policy and not self.link.via and self.job.slurm is None

    def plan(self, attempt: int | None = None) -> LaunchPlan:
        """The hosts and processes of that attempt; by default the latest's."""
        return self.stored.attempt(attempt).plan

    def count_attempts(self) -> int:
        return len(self.stored.attempts())

    def launch_warnings(self) -> list[str]:
        warnings = list(latest.launch_warnings) if (latest := self.stored.latest()) else []
        if self.job.spare and self.job.on_stall != "restart":
            warnings.append(
                "A lost host often stalls the job, and --spare then needs --on-stall restart to replace it."
            )
        if note := launch_note(self.stored):
            warnings.append(note)
        return warnings

    def leftovers(self) -> list[str]:
        """What the latest kill or clean-up could not confirm."""
        cleanup = (latest := self.stored.latest()) and latest.cleanup()
        return cleanup.problems() if cleanup else []

    def assumed_gone(self) -> list[str]:
        return sorted({label for attempt in self.stored.attempts() for label in attempt.assumed_gone()})

    def events(self) -> list[Event]:
        return self.stored.events()

    def ends(self) -> dict[int, str]:
        """Why each attempt that is over has ended, by its number."""
        return {attempt.number: end.reason or end.state for attempt in self.stored.attempts() if (end := attempt.end())}

    def events_revision(self) -> int:
        """Cheap, and different whenever there are new events."""
        return self.stored.journal_size()

    def last_known(self) -> RunStatus:
        """With no host asked."""
        return self.link.last_known()

    async def launch(self, progress: Progress = _quietly) -> RunStatus:
        """Start or queue a run that has just been created. If that fails or is cancelled, what had started is ended."""
        self._is_in_our_care = True
        try:
            return self._seen(await self.link.ask(requests.Launch(), progress, starts=True))
        except RankwatchError as error:
            if not self.exists():  # It never reached the machine of --via.
                raise
            status, message = self.last_known(), str(error)
            if self.link.via and status.suspects:
                message += f"\n{self.link.via} must reach the hosts by itself, with its own ssh config and keys."
            raise RunError(message, status) from None

    def _seen(self, status: RunStatus) -> RunStatus:
        self._needed_a_person, self._seen_at = status.needed_a_person, status.at
        return status

    async def status(self) -> RunStatus:
        """The run as it is now."""
        return await self.link.refresh()

    async def next_status(self) -> RunStatus:
        """A few come each second while the run is live, and one a second afterwards."""
        self._is_in_our_care = True
        return self._seen(await self.link.next_status(self._seen_at))

    async def updates(self) -> AsyncIterator[RunStatus]:
        """Each new status, until the run has finished. The last one is final."""
        while not (status := await self.next_status()).is_final:
            yield status
        await self.link.ask(requests.AwaitNotices())
        yield status

    async def wait(self, timeout: float | None = None) -> RunStatus:
        """The final status, however the run has ended. Raises WaitTimeout after `timeout` seconds."""
        status = self.last_known()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if status.finished else timeout):
                async for status in self.updates():
                    if status.is_final:
                        return status
        raise WaitTimeout(f"Run {self.id} has not finished within {timeout:g} s. It goes on.", status)

    async def why(self, status: RunStatus | None = None) -> Why:
        """The suspects, the first failure and the ranks' stacks. A `status` that is at hand spares a new one."""
        return await self.link.ask(requests.Investigate(status or await self.status()))

    async def slow(self, seconds: float | None = None) -> SlowReport:
        """Sample every rank's stacks, by default for 5 seconds or six steps, and say who is slow, where and why."""
        return await self.link.ask(requests.SampleRanks(seconds))

    async def balance(self) -> Balance:
        """Each rank's share of work and of waiting, as its probe has reported it. No host is asked."""
        return await self.link.ask(requests.GetBalance())

    async def start_trace(self) -> None:
        """Have every rank time its phases from its next step on, which slows it somewhat."""
        await self.link.ask(requests.SetTracing(True))

    async def stop_trace(self) -> None:
        await self.link.ask(requests.SetTracing(False))

    def is_tracing(self) -> bool:
        return self.stored.is_tracing(self.count_attempts())

    async def kill(
        self, grace: float | None = None, rank: int | None = None, role: str = "worker", assume_gone: Sequence[str] = ()
    ) -> RunStatus:
        """End the run, or one rank and so its attempt. Raises NotConfirmed unless the processes are seen to be gone."""
        process = None if rank is None else self.plan().find(rank, role)
        problems = await self.end_processes(grace, process, assume_gone)
        status = await self.link.refresh(_AFTER_KILL_S, exited=None if problems else process)
        if problems:
            raise NotConfirmed(problems, status)
        return status

    async def end_processes(
        self, grace: float | None = None, process: Process | None = None, assume_gone: Sequence[str] = ()
    ) -> list[str]:
        """The kill alone, without the status after it. Returns what survives or could not be reached."""
        self._is_in_our_care = True
        return await self.link.ask(requests.Kill(grace, process, tuple(assume_gone)))

    async def signal(self, name: str, rank: int | None = None, role: str = "worker") -> None:
        """Send a signal, such as USR1, to one rank or to every worker. Raises NotConfirmed if one did not get it."""
        processes = self.plan().workers if rank is None else [self.plan().find(rank, role)]
        if problems := await self.link.ask(requests.Signal(signal_name(name), processes)):
            raise NotConfirmed(problems, await self.link.refresh(_AFTER_KILL_S))

    async def preview_restart(
        self, origin: str | int = "latest", resume_args: str | list[str] | None = None
    ) -> Resumption:
        """What `restart` would do now. Raises if it is plain that it cannot."""
        return await self._restarting(requests.PreviewRestart(str(origin), _resume_words(resume_args)))

    async def restart(
        self,
        origin: str | int = "latest",
        resume_args: str | list[str] | None = None,
        expected: Resumption | None = None,
        progress: Progress = _quietly,
    ) -> Restarted:
        """End what is left, and start the next attempt from `origin`: latest, best, none, a step or a path.

        `expected` is a preview that the user has agreed to. If the run was restarted or killed since, nothing is done.
        """
        request = requests.Restart(str(origin), _resume_words(resume_args), expected)
        restarted = await self._restarting(request, progress)
        self._seen_at = restarted.at
        return restarted

    async def _restarting(
        self, request: requests.RunRequest[requests.Result], progress: Progress = _quietly
    ) -> requests.Result:
        self._is_in_our_care = True
        # For a run that is not over, a new supervisor might make a restart of its own first.
        return await self.link.ask(request, progress, starts=self.stored.is_closed())

    @property
    def can_save_on_request(self) -> bool:
        return can_be_asked(self.stored)

    async def save_snapshot(self) -> Snapshot:
        """Have the job save one, by the signal that its profile names. Returns once that is complete."""
        return await self.link.ask(requests.SaveSnapshot())

    async def remove(self, force: bool = False, outputs: bool = False) -> list[str]:
        """Forget an ended run, here and on its hosts. Returns remarks on what stays."""
        return await self.link.remove(force, outputs)

    async def get_ready_to_kill(self) -> bool:
        """Load the hosts' agents, so that a kill is instant. False if a login needs a person."""
        return await self.link.ask(requests.GetReadyToKill())

    async def timeline(self) -> Timeline:
        return await self.link.ask(requests.GetTimeline())

    async def highlights(self) -> Highlights:
        return await self.link.ask(requests.GetHighlights())

    async def curves(self, names: list[str] | None, x: Across = "step", known: int | None = None) -> Curves | None:
        """Thinned, for a screen; without `names`, those of an overview. None if still at the revision `known`."""
        return await self.link.ask(requests.GetCurves(names, x, known))

    async def trends(self, ranks: list[int]) -> dict[int, list[float]]:
        """The latest speeds of these ranks."""
        return dict(zip(ranks, await self.link.ask(requests.GetTrends(ranks)), strict=True))


def _resume_words(given: str | list[str] | None) -> list[str] | None:
    if given is None:
        return None
    words: list[str] = read_options({"resume_args": given})["resume_args"]
    check_resume_args(words)
    return words
