"""What a client can ask of a run's supervisor, or of a stand-in for it."""

import asyncio
import contextlib
import time
from typing import TypeVar

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.protocol.facts import ProcessState
from rankwatch.diagnosis.slow.balance import Balance, balance
from rankwatch.diagnosis.slow.report import SlowReport
from rankwatch.diagnosis.timeline import Timeline
from rankwatch.execution import killing
from rankwatch.job.plan import Process
from rankwatch.metrics.curves import Across, Curves
from rankwatch.metrics.index import formats_of
from rankwatch.snapshots.listing import Listing, list_snapshots
from rankwatch.snapshots.model import Snapshot
from rankwatch.snapshots.pruning import Pruned, Pruning, prune
from rankwatch.store.run import StoredRun
from rankwatch.store.state import RunState
from rankwatch.store.status import FRESH_S, RunStatus
from rankwatch.structs import replace
from rankwatch.supervisor import restarting, slow_ranks
from rankwatch.supervisor.channel import Declined, Progress, Request
from rankwatch.supervisor.decide import Authority
from rankwatch.supervisor.highlights import Highlights
from rankwatch.supervisor.loop import Supervisor
from rankwatch.supervisor.pace_monitor import hosts_by_rank, work_records
from rankwatch.supervisor.restarting import Restarted, Resumption
from rankwatch.supervisor.saving import snapshot_now
from rankwatch.supervisor.why import Why, investigate
from rankwatch.waiting import within

Result = TypeVar("Result")
RunRequest = Request[Supervisor, Result]
_TREND_POINTS = 20
_HANDOVER_S = 15


def _if_logged_in(supervisor: Supervisor) -> Supervisor:
    """A supervisor that cannot log in leaves work on the hosts to the client, which may."""
    if supervisor.authority == Authority.ENFORCE and supervisor.status.locked_out:
        raise Declined("It cannot reach the hosts.")
    return supervisor


class NextStatus(RunRequest[RunStatus], frozen=True):
    after: float  # the time of the last one that the client has

    async def perform(self, target: Supervisor, progress: Progress) -> RunStatus:
        return target.status if target.has_status and target.status.at > self.after else await target.next_status()


class Refresh(RunRequest[RunStatus | None], frozen=True):
    """The run as it is now, with its logs so far stored. None if only the client's own look at the hosts can tell."""

    patience_s: float  # after which the best status so far will do
    logs_only: bool = False  # The status may then lack its figures and its verdict.
    exited: Process | None = None  # one that has just been killed; a host's last report may be from before that

    async def perform(self, target: Supervisor, progress: Progress) -> RunStatus | None:
        asked = time.time()

        def is_current(status: RunStatus) -> bool:
            killed = (seen for seen in status.processes if self.exited and seen[:2] == self.exited[:2])
            is_fetched = target.has_control and not target.is_fetching
            is_enough = self.logs_only and is_fetched and status.state == RunState.RUNNING and not status.reason
            has_heard = all(seen.state == ProcessState.EXITED for seen in killed)
            return status.at >= asked and has_heard and (status.caught_up or is_enough)

        def is_deserted(status: RunStatus) -> bool:
            return not target.has_control and time.time() - max(asked - FRESH_S / 2, status.at) > FRESH_S

        target.hurry()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self.patience_s):
                await target.until(lambda status: is_current(status) or is_deserted(status))
        is_own_look = target.has_control and target.authority < Authority.ENFORCE
        is_known = (target.has_control or target.status.at >= asked) and not target.status.locked_out
        return target.status if is_own_look or is_known else None


class AwaitNotices(RunRequest[None], frozen=True):
    async def perform(self, target: Supervisor, progress: Progress) -> None:
        await target.notifier.await_first_tries()


class Launch(RunRequest[RunStatus], frozen=True):
    is_repeatable = False

    async def perform(self, target: Supervisor, progress: Progress) -> RunStatus:
        status = await target.queue.launch(progress)
        target.hurry()
        return replace(status, needed_a_person=target.fleet.needed_a_person)


class GetReadyToKill(RunRequest[bool], frozen=True):
    """Answers whether asking again is harmless: a login that needs a person would ask again."""

    async def perform(self, target: Supervisor, progress: Progress) -> bool:
        return bool(target.run.ticket()) or await killing.get_ready_to_kill(target.run.attempt(), target.fleet)


class Kill(RunRequest[list[str]], frozen=True):
    """Answers with what survives or could not be reached."""

    grace: float | None
    process: Process | None = None
    assume_gone: tuple[str, ...] = ()

    async def perform(self, target: Supervisor, progress: Progress) -> list[str]:
        run, fleet = _if_logged_in(target).run, target.fleet
        for label in self.assume_gone:
            killing.assume_gone(run, label)
        if self.process:
            return await killing.kill_process(run, fleet, self.process, self.grace)
        problems = await target.queue.kill(self.grace)
        if run.job.uses_queue and not problems:  # The run may be passing from one supervisor to another.
            with contextlib.suppress(TimeoutError):
                await within(target.until(lambda status: status.finished), _HANDOVER_S)
        return problems


class Signal(RunRequest[list[str]], frozen=True):
    """Answers with a line for each process that did not get it."""

    name: str
    processes: list[Process]
    is_repeatable = False

    async def perform(self, target: Supervisor, progress: Progress) -> list[str]:
        return await killing.send_signal(_if_logged_in(target).run, target.fleet, self.name, self.processes)


class Investigate(RunRequest[Why], frozen=True):
    status: RunStatus

    async def perform(self, target: Supervisor, progress: Progress) -> Why:
        return await investigate(_if_logged_in(target).run, target.fleet, self.status)


class SampleRanks(RunRequest[SlowReport], frozen=True):
    seconds: float | None

    async def perform(self, target: Supervisor, progress: Progress) -> SlowReport:
        return await slow_ranks.sample(_if_logged_in(target), self.seconds)


class SetTracing(RunRequest[None], frozen=True):
    is_on: bool

    async def perform(self, target: Supervisor, progress: Progress) -> None:
        await slow_ranks.set_tracing(_if_logged_in(target), self.is_on)


class GetBalance(RunRequest[Balance], frozen=True):
    async def perform(self, target: Supervisor, progress: Progress) -> Balance:
        if not target.index.attempts:
            return Balance()
        index = target.index.attempts[-1]
        return balance(work_records(index), hosts_by_rank(index.attempt))


class PreviewRestart(RunRequest[Resumption], frozen=True):
    origin: str
    resume_args: list[str] | None

    async def perform(self, target: Supervisor, progress: Progress) -> Resumption:
        return await restarting.preview(_if_logged_in(target), self.origin, self.resume_args)


class Restart(RunRequest[Restarted], frozen=True):
    origin: str
    resume_args: list[str] | None
    expected: Resumption | None
    is_repeatable = False

    async def perform(self, target: Supervisor, progress: Progress) -> Restarted:
        return await restarting.restart(_if_logged_in(target), self.origin, progress, self.resume_args, self.expected)


class SaveSnapshot(RunRequest[Snapshot], frozen=True):
    is_repeatable = False

    async def perform(self, target: Supervisor, progress: Progress) -> Snapshot:
        return await snapshot_now(_if_logged_in(target))


class ListSnapshots(RunRequest[Listing], frozen=True):
    by: str | None

    async def perform(self, target: Supervisor, progress: Progress) -> Listing:
        return await list_snapshots(target.run, target.fleet, self.by, logs=target.index.sources)


class ListSnapshotsExactly(RunRequest[Listing], frozen=True):
    """By every point of the logs, which are read anew."""

    by: str | None
    folder: str | None
    profile: str | None
    patterns: list[str]

    async def perform(self, target: Supervisor, progress: Progress) -> Listing:
        return await self.list_here(_if_logged_in(target).run, target.fleet)

    async def list_here(self, run: StoredRun, fleet: Fleet) -> Listing:
        formats = formats_of(run, self.profile, self.patterns)
        return await list_snapshots(run, fleet, self.by, self.folder, formats=formats)


class PruneSnapshots(RunRequest[Pruned], frozen=True):
    plan: Pruning
    is_repeatable = False

    async def perform(self, target: Supervisor, progress: Progress) -> Pruned:
        return await prune(_if_logged_in(target).run, target.fleet, self.plan)


class GetHighlights(RunRequest[Highlights], frozen=True):
    async def perform(self, target: Supervisor, progress: Progress) -> Highlights:
        return await target.highlighter.look(target.status)


class GetCurves(RunRequest[Curves | None], frozen=True):
    """None while the logs are as they were at `known`, which is the `revision` of earlier curves."""

    names: list[str] | None
    x: Across
    known: int | None = None

    async def perform(self, target: Supervisor, progress: Progress) -> Curves | None:
        from rankwatch.metrics.history import History  # It needs NumPy, which only a screen should wait for.

        revision = target.index.revision
        if revision == self.known:
            return None
        has_output = any(any(attempt.offsets) for attempt in target.index.attempts)
        return replace(History.of(target.index).curves(self.names, self.x), has_output=has_output, revision=revision)


class GetTrends(RunRequest[list[list[float]]], frozen=True):
    """The latest speeds of each of these ranks."""

    ranks: list[int]

    async def perform(self, target: Supervisor, progress: Progress) -> list[list[float]]:
        sources = target.index.attempts[-1].shown if target.index.attempts else []
        found = (sources[rank].series.get(("speed", rank)) if rank < len(sources) else None for rank in self.ranks)
        return [series.values[-_TREND_POINTS:].tolist() if series else [] for series in found]


class GetTimeline(RunRequest[Timeline], frozen=True):
    async def perform(self, target: Supervisor, progress: Progress) -> Timeline:
        return target.timekeeper.timeline(target.status)
