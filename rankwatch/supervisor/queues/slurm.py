"""`--slurm`: a run as a batch job, in one allocation after another.

Inside an allocation, a supervisor launches and watches the attempts, and gives the nodes back before the time limit.
Between allocations, one on the machine that submitted the job follows the queue. Only Slurm's word, that an allocation
is over, says why it ended and that its processes are gone.
"""

import asyncio
import contextlib
import os
import time

from rankwatch.backends.protocol.facts import ProcessState
from rankwatch.errors import RankwatchError
from rankwatch.execution import killing, slurm
from rankwatch.execution.launch.launcher import Progress
from rankwatch.execution.slurm import BatchJob
from rankwatch.store.attempt import Attempt, Cleanup, End, Interruption
from rankwatch.store.queue import Allocation, Ticket
from rankwatch.store.run import StoredRun
from rankwatch.store.state import RunState
from rankwatch.store.status import RunStatus
from rankwatch.structs import replace
from rankwatch.supervisor.copier import Copier
from rankwatch.supervisor.decide import Authority
from rankwatch.supervisor.queues.queue import KILLED_IN_QUEUE, Queue
from rankwatch.text import duration, printable

_RAREST_LOOK_S = 30
_WIND_UP_S = 30  # beyond --grace: to fetch the logs, look at the snapshots and requeue
_CANCEL_S, _CANCEL_POLL_S = 90, 0.3
_TIME_LIMIT = "It reached Slurm's time limit."
_PREEMPTED = "Slurm pre-empted it."
_TAKEN_BACK = "Slurm took its nodes back."


def is_inside(run: StoredRun) -> bool:
    """Whether this process runs in the run's latest allocation."""
    allocation = run.allocation()
    ours = (os.environ.get("SLURM_JOB_ID"), os.environ.get("SLURM_RESTART_COUNT", "0"))
    return allocation is not None and ours == (allocation.job, str(allocation.restarts))


class SlurmQueue(Queue):
    _job: BatchJob | None = None
    _asked_at = 0.0
    _is_ending = False  # The allocation that we are in is being taken back.

    async def _enter(self, ticket: Ticket, progress: Progress) -> None:
        progress("asking Slurm")
        submitting = asyncio.ensure_future(self._submit())
        try:
            await asyncio.shield(submitting)
        except asyncio.CancelledError:
            with contextlib.suppress(RankwatchError):
                await slurm.cancel(await submitting)
            raise

    async def _submit(self) -> str:
        job_id = await slurm.submit(self.run)
        self.run.write("slurm-job", job_id)
        self.run.note("queued", f"It was submitted as Slurm job {job_id}.")
        self._began, self._job = time.monotonic(), None
        self._wait_because(f"Slurm job {job_id} has been submitted.")
        return job_id

    async def kill(self, grace: float | None) -> list[str]:
        run = self.run
        if run.is_closed():
            return []
        run.set_killed(True)
        if run.has_nodes():  # The ranks get their grace time. What that cannot confirm, Slurm does.
            await killing.kill_run(run, self.fleet, grace)
        return await self._cancel()

    async def _cancel(self) -> list[str]:
        """Cancel the job, and see it over. Returns what stands in the way."""
        run = self.run
        try:
            async with asyncio.timeout(_CANCEL_S):
                while not (job := await self._ask(afresh=True)).is_over:
                    if job.state != "COMPLETING":
                        await slurm.cancel(job.id)
                    await asyncio.sleep(_CANCEL_POLL_S)
        except TimeoutError:
            return [f"Slurm job {run.slurm_job()} is cancelled, but has not ended in {_CANCEL_S} s"]
        except RankwatchError as error:
            return [f"Slurm job {run.slurm_job()} may go on: {error}"]
        return []

    def shown(self, status: RunStatus) -> RunStatus:
        status, latest = super().shown(status), self.run.latest()
        if status.state == RunState.QUEUED and self.run.has_nodes() and not self._is_ending:
            allocation, ticket = self.run.allocation(), self.run.ticket()
            if allocation and ticket and allocation.first_attempt == ticket.attempt:
                return replace(status, state=RunState.STARTING, reason="Slurm has given it its nodes.")
        if latest and not self.can_monitor(latest):
            return replace(status, state=RunState.UNKNOWN, reason=self._reason, caught_up=False)
        return status

    def can_monitor(self, attempt: Attempt) -> bool:
        allocation = self.run.allocation()
        is_in_it = allocation is not None and attempt.number >= allocation.first_attempt and self.run.has_nodes()
        return is_in_it or attempt.is_complete() or attempt.is_released()

    def takes_restart(self, after: Attempt) -> bool:
        end = after.end()
        return bool(end and end.interruption) or after.is_released() or not self.run.has_nodes()

    async def is_ending_it(self) -> bool:
        if not self._is_ending and (allocation := self.run.allocation()):
            with contextlib.suppress(RankwatchError):
                self._judge(await self._ask(afresh=True), allocation)
        return self._is_ending or bool(self.run.attempt().end())

    def must_make_way(self, status: RunStatus) -> bool:
        if not is_inside(self.run):
            return self.run.has_nodes()
        has_ranks = any(process.state != ProcessState.EXITED for process in status.processes)
        return status.is_final or (self._is_ending and not has_ranks)

    async def close(self) -> None:
        """Slurm requeues a pre-empted job by itself, even if the run then cannot go on."""
        end = latest.end() if (latest := self.run.latest()) else None
        may_be_requeued = (end and end.interruption == Interruption.TAKEN_BACK) or (self._job and self._job.is_waiting)
        if may_be_requeued and self.run.is_closed():
            await self._cancel()

    async def _ask(self, afresh: bool = False) -> BatchJob:
        """Slurm's controller serves the whole cluster, so it is asked seldom."""
        if not (job_id := self.run.slurm_job()):
            return BatchJob("", slurm.FORGOTTEN)
        is_soon_over = self.run.was_killed or (self._job and self._job.state == "COMPLETING")
        pause_s = _CANCEL_POLL_S if is_soon_over else self._pause_s(_RAREST_LOOK_S)
        if afresh or not self._job or self._job.id != job_id or time.monotonic() > self._asked_at + pause_s:
            self._asked_at = time.monotonic()
            self._job = await slurm.look_up(self.run, job_id)
        return self._job

    async def _look(self) -> None:
        if self.authority < Authority.TIDY:
            if not self.run.is_closed():
                self._wait_because(_sentence(await self._ask()))
        elif self.authority == Authority.ENFORCE and is_inside(self.run) and (allocation := self.run.allocation()):
            await self._look_from_inside(allocation)
        elif not (self.run.has_nodes() or self.run.is_closed()):
            await self._look_from_outside()

    async def _look_from_inside(self, allocation: Allocation) -> None:
        run = self.run
        for attempt in run.attempts()[: allocation.first_attempt - 1]:
            self._release(attempt, End(RunState.KILLED, _TAKEN_BACK, True, interruption=Interruption.TAKEN_BACK))
        if self._is_ending:
            return
        job = await self._ask()
        if self._is_out_of_time(job):  # An administrator may have given it more.
            job = await self._ask(afresh=not (run.latest() and run.attempt().end()))
        self._judge(job, allocation)
        if self._is_ending or not (ticket := run.ticket()) or ticket.end:
            return
        if run.was_killed:
            await self._leave(End(RunState.KILLED, KILLED_IN_QUEUE))
        elif ticket.attempt == allocation.first_attempt:
            self._wait_because("Slurm has given it its nodes.")
            await self._start_unattended(ticket, allocation.hosts)
        else:
            await self._give_back(job)

    def _is_out_of_time(self, job: BatchJob) -> bool:
        if not (job.starts and job.ends):
            return False
        return time.time() > job.ends - min(self.run.job.grace + _WIND_UP_S, (job.ends - job.starts) / 2)

    def _judge(self, job: BatchJob, allocation: Allocation) -> None:
        """End the attempt while there is time for that, or see that Slurm is ending it."""
        latest, end = self.run.latest(), None
        if job.is_preempted:
            end = End(RunState.KILLED, _PREEMPTED, True, interruption=Interruption.TAKEN_BACK)
        elif job.state == "RUNNING" and self._is_out_of_time(job):
            end = End(RunState.TIMED_OUT, _TIME_LIMIT, True, interruption=Interruption.TIME_LIMIT)
        is_ours = job.state in ("RUNNING", "SUSPENDED", "CONFIGURING") and job.restarts == allocation.restarts
        self._is_ending = (job.id, is_ours) != (allocation.job, True)
        if end and not self._is_ending and latest and latest.number >= allocation.first_attempt:
            self._conclude(latest, end)

    async def _give_back(self, job: BatchJob) -> None:
        self._wait_because(f"Slurm job {job.id} is going back into the queue.")
        try:
            await slurm.requeue(job.id)
            self.run.note("queued", f"Slurm job {job.id} is back in the queue.")
        except RankwatchError:  # The site, or --no-requeue, forbids it.
            await self._submit_again()
            await slurm.cancel(job.id)
        self._is_ending = True

    async def _submit_again(self) -> None:
        try:
            await self._submit()
        except RankwatchError as error:
            await self._leave(End(RunState.FAILED, f"It could not be queued again: {error}"))

    async def _look_from_outside(self) -> None:
        run, job, allocation = self.run, await self._ask(), self.run.allocation()
        if run.has_nodes() or run.lock("launch").is_held() or job.id != (run.slurm_job() or ""):
            return  # That happened while Slurm was asked.
        was_used = allocation is not None and allocation.job == job.id
        if job.is_over or job.is_waiting or (allocation and (not was_used or job.restarts > allocation.restarts)):
            for attempt in run.attempts():
                self._release(attempt, _end_of(job))
        self._wait_because(_sentence(job))
        if not (ticket := run.ticket()) or ticket.end:
            return
        if not job.is_over:
            if run.was_killed and job.state != "COMPLETING":
                await slurm.cancel(job.id)
        elif run.was_killed:
            await self._leave(End(RunState.KILLED, KILLED_IN_QUEUE))
        elif job.state == "CANCELLED":
            await self._leave(_end_of(job))
        elif not (was_used and ticket.automatic):
            await self._leave(End(RunState.FAILED, self._why_it_never_began(job)))
        elif self.authority == Authority.ENFORCE:
            await self._submit_again()

    def _why_it_never_began(self, job: BatchJob) -> str:
        if not job.id:
            return "It was never submitted."
        said = ""
        with contextlib.suppress(OSError):
            said = printable(" ".join(slurm.log_path(self.run).read_text(errors="replace").splitlines()[-2:])[-300:])
        advice = f"Its nodes must see {self.run.folder}, and this Python." if job.state == "FAILED" else ""
        return " ".join(filter(None, [f"{_sentence(job)} rankwatch never began in it.", advice, said]))

    def _conclude(self, attempt: Attempt, end: End) -> None:
        if not attempt.end() and attempt.conclude(end):
            self.run.note(end.state, end.reason, attempt.number)
            self._changed()

    def _release(self, attempt: Attempt, end: End) -> None:
        """Close an attempt whose allocation is over. No host can be asked any more, and none needs to be."""
        if attempt.is_complete() or attempt.is_released():
            return
        for index in range(len(attempt.places)):
            Copier(attempt, index, self.fleet, True, self._changed).copy_from_shared_disk()
        self._conclude(attempt, End(RunState.KILLED, "It was killed on request.") if self.run.was_killed else end)
        earlier = attempt.cleanup()
        attempt.write("cleanup", Cleanup(earlier.facts if earlier else [None] * len(attempt.plan.hosts)))
        attempt.write("doubted", [])
        attempt.set_released()
        self._changed()


def _end_of(job: BatchJob) -> End:
    if job.state == "CANCELLED":
        return End(RunState.KILLED, f"Slurm job {job.id} was cancelled.")
    if job.state == "TIMEOUT":
        return End(RunState.TIMED_OUT, _TIME_LIMIT, True, interruption=Interruption.TIME_LIMIT)
    if job.is_over and job.state not in ("PREEMPTED", "NODE_FAIL"):
        return End(RunState.FAILED, _sentence(job), may_retry=job.state != slurm.FORGOTTEN)
    reason = {"PREEMPTED": _PREEMPTED, "NODE_FAIL": "One of its nodes failed."}.get(job.state, _TAKEN_BACK)
    return End(RunState.KILLED, reason, True, interruption=Interruption.TAKEN_BACK)


def _sentence(job: BatchJob) -> str:
    if job.state == slurm.FORGOTTEN:
        return f"Slurm job {job.id} has ended, and Slurm no longer knows why."
    if job.is_over:
        return f"Slurm job {job.id} has ended as {job.state}."
    if not job.is_waiting:
        return f"Slurm job {job.id} is {job.state.lower()}."
    wait_s = (job.starts or 0) - time.time()
    expected = f" Slurm expects to start it in about {duration(wait_s // 60 * 60)}." if wait_s >= 60 else ""
    return f"Slurm job {job.id} is pending{f': {job.reason}' if job.reason else ''}.{expected}"
