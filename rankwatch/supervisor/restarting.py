"""Restarting a run by hand."""

import asyncio
import contextlib
import math
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import asdict

from rankwatch.errors import InputError, RankwatchError
from rankwatch.execution.delivery import SnapshotDelivery
from rankwatch.execution.killing import end_attempts
from rankwatch.execution.launch import preflight
from rankwatch.execution.launch.launcher import Progress, launching
from rankwatch.execution.resuming import find_resumption, launch_from, record_origin, set_arguments, wanted_arguments
from rankwatch.job import shell
from rankwatch.metrics.index import MetricsIndex
from rankwatch.metrics.snapshot_names import counts_epochs
from rankwatch.metrics.source import Source
from rankwatch.snapshots.model import Snapshot
from rankwatch.store.attempt import End
from rankwatch.store.run import StoredRun
from rankwatch.store.state import RunState
from rankwatch.store.status import RunStatus, started_status
from rankwatch.structs import replace
from rankwatch.supervisor.loop import Supervisor
from rankwatch.text import plural
from rankwatch.waiting import within

_LAST_LOGS_S = 15
_TURN_S = 0.02


class Resumption(Struct, frozen=True):
    """What a restart goes on from."""

    snapshot: str | None
    """The path in RANKWATCH_SNAPSHOT."""
    resumes: bool | None
    """None where only the job's script knows."""
    steps_lost: int | None
    warning: str = ""
    follows: int = 0
    """The attempt that it ends."""
    was_killed: bool = False

    @property
    def resumed_from(self) -> str | None:
        return self.snapshot if self.resumes else None

    def describe(self) -> str:
        if self.resumes is None:
            return self.warning
        start = f"It resumes from {self.resumed_from}" if self.resumes else "It starts from the beginning"
        return f"{start}{_losing(self.steps_lost)}. {self.warning}".strip()


class Restarted(RunStatus, frozen=True):
    resumed_from: str | None = None
    steps_lost: int | None = None
    resumes: bool | None = None
    snapshot: str | None = None
    description: str = ""

    @property
    def sentence(self) -> str:
        what = "The next attempt is queued" if self.state == RunState.QUEUED else f"Attempt {self.attempt} has started"
        return f"{what}. {self.description}"


async def preview(supervisor: Supervisor, origin: str = "latest", resume_args: list[str] | None = None) -> Resumption:
    """What a restart would do now. Raises if it is plain that it cannot. `origin` is as for `find_resumption`."""
    run, hosts = supervisor.run, supervisor.run.attempt().plan.hosts
    follows, was_killed = run.attempt().number, run.was_killed
    with _nothing_ended(run):
        if (ticket := run.ticket()) and not ticket.end:
            raise RankwatchError("It is queued, and starts when its turn comes.")
        shell.check_reach(run.job.command, resume_args or [])
        preflight.check_room(run)
        await preflight.check_reachable(run.attempt(), supervisor.fleet, hosts)
        if not supervisor.status.caught_up:
            await _await_logs(supervisor, lambda: supervisor.status.caught_up)
        resume = await find_resumption(run, supervisor.fleet, hosts, origin, logs=await _logs_of(supervisor.index))
    outcome = _outcome(supervisor, resume, origin, resume_args)
    return replace(outcome, follows=follows, was_killed=was_killed)


async def restart(
    supervisor: Supervisor,
    origin: str = "latest",
    progress: Progress = lambda _: None,
    resume_args: list[str] | None = None,
    expected: Resumption | None = None,
) -> Restarted:
    """Check, end what is left, and launch the next attempt. `resume_args` replace the job's from now on."""
    run, fleet = supervisor.run, supervisor.fleet
    if expected:  # The user may have taken a while to agree.
        await preview(supervisor, origin, resume_args)
    expected = expected or await preview(supervisor, origin, resume_args)
    old = run.attempt(expected.follows)
    is_queued = supervisor.queue.takes_restart(old)
    async with launching(run):
        if run.attempt().number != old.number:
            raise RankwatchError(f"Someone else has just restarted run {run.id}. `rankwatch watch {run.id}` shows it.")
        if not old.is_confirmed_gone():
            progress("checking that it can start again")
            with _nothing_ended(run):
                await preflight.check_hosts(run, fleet, old.plan.hosts)
        if run.was_killed and not expected.was_killed:
            raise RankwatchError(f"Run {run.id} has just been killed, so it is not restarted.")
        if resume_args is not None:
            set_arguments(run, resume_args)
        progress(f"ending attempt {old.number}")
        run.note("restart", "Restart requested.", old.number)
        run.set_killed(False)
        if problems := await end_attempts(run, fleet, End(RunState.KILLED, "It was ended for a restart."), [old]):
            heading = f"Run {run.id} is not restarted on top of what may be left:"
            raise RankwatchError("\n".join([heading, *problems, "Restart it again once that is gone."]))
        # The last lines may name one more snapshot.
        await _await_logs(supervisor, old.is_complete)
        resume = await find_resumption(run, fleet, old.plan.hosts, origin, logs=await _logs_of(supervisor.index))
        snapshot = resume.snapshot if resume else None
        if expected.snapshot and not snapshot:
            raise RankwatchError(
                f"Attempt {old.number} has ended, and {expected.snapshot} is no longer complete, so nothing was "
                f"started. See `rankwatch snapshots {run.id}`, or start from the beginning with --from none."
            )
        record_origin(run, origin, snapshot)
        if is_queued:
            status = await supervisor.queue.join(progress)
        else:
            await launch_from(run, fleet, old.number + 1, old.plan.hosts, resume, progress=progress)
            status = started_status(run)
    made = _outcome(supervisor, resume, origin, resume_args, old.number)
    return Restarted(
        **asdict(status),
        resumed_from=made.resumed_from,
        steps_lost=made.steps_lost,
        resumes=made.resumes,
        snapshot=made.snapshot,
        description=made.describe(),
    )


@contextlib.contextmanager
def _nothing_ended(run: StoredRun) -> Iterator[None]:
    try:
        yield
    except RankwatchError as error:
        kind = InputError if isinstance(error, InputError) else RankwatchError
        raise kind(f"Run {run.id} is not restarted, and nothing was ended:\n{error}") from None


async def _await_logs(supervisor: Supervisor, are_in: Callable[[], bool]) -> None:
    with contextlib.suppress(TimeoutError):
        await within(supervisor.until(lambda _: are_in() or supervisor.is_deserted), _LAST_LOGS_S)


async def _logs_of(index: MetricsIndex) -> Sequence[Source] | None:
    """What has been read already, and the rest. None behind a flood: then only snapshots and results are read anew."""
    deadline = time.monotonic() + _LAST_LOGS_S
    while not index.catch_up(_TURN_S):
        if time.monotonic() > deadline:
            return None
        await asyncio.sleep(0)
    return index.sources


def _outcome(
    supervisor: Supervisor,
    resume: SnapshotDelivery | None,
    origin: str,
    resume_args: list[str] | None,
    up_to: int | None = None,
) -> Resumption:
    snapshot = resume.snapshot if resume else None
    job, lost = supervisor.run.job, _steps_lost(supervisor.index, snapshot, up_to)
    words = wanted_arguments(supervisor.run) if resume_args is None else resume_args
    swallower = shell.swallowing_shell(job.command, words)
    if not snapshot and job.resumes_itself:
        return Resumption(
            None, None, None, "It is given no snapshot: it starts from the beginning unless it finds its own."
        )
    if not snapshot:
        return Resumption(None, False, lost)
    if (words and not swallower) or (resume and resume.trainer):
        return Resumption(snapshot.path, True, lost)
    if job.resumes_itself:
        caveat = "That holds if the script reads RANKWATCH_SNAPSHOT. One that finds its own snapshot may take another."
        return Resumption(snapshot.path, True, lost, "" if origin == "latest" else caveat)
    advice = "Say how it resumes, as in `rankwatch restart RUN --resume-args '--resume {snapshot}'`."
    if keeper := swallower or shell.swallowing_shell(job.command, ["--resume"]):
        advice = f"`{keeper} -c` keeps any arguments from the program. {shell.remedy(keeper)}"
    warning = (
        "Warning: unless the script finds its own snapshot or reads RANKWATCH_SNAPSHOT, it starts from the beginning "
        f"and may overwrite its snapshots{_losing(_steps_lost(supervisor.index, None, up_to))}. "
        f"That variable names {snapshot.path}. {advice}"
    )
    return Resumption(snapshot.path, None, None, warning)


def _losing(steps: int | None) -> str:
    return "" if steps is None else f": {plural(steps, 'step')} {'is' if steps == 1 else 'are'} lost"


def _steps_lost(index: MetricsIndex, snapshot: Snapshot | None, up_to: int | None) -> int | None:
    # A trainer may log its loss only every 50 steps, but the probe knows each one.
    probes = (probe for attempt in reversed(index.attempts[:up_to]) for probe in attempt.probes)
    reached = next((probe.source.step for probe in probes if probe.source.step is not None), None)
    if reached is not None and snapshot and snapshot.step is not None and not counts_epochs(snapshot.path):
        return max(0, int(reached) - snapshot.step)
    found = (
        series
        for attempt in reversed(index.attempts[:up_to])
        for name in ("loss", "speed")
        for series in attempt.series(name)
    )
    series = next((series for series in found if math.isfinite(series.steps[-1])), None)
    if series is None or (snapshot and snapshot.step is None):
        return None
    if snapshot is None or snapshot.step is None:
        return int(series.xs[-1])
    if counts_epochs(snapshot.path) and math.isfinite(series.epochs[-1]):
        kept = bisect_left(series.epochs, snapshot.step)
        return int(series.xs[-1] - (series.xs[kept - 1] if kept else 0))
    return max(0, int(series.steps[-1]) - snapshot.step)
