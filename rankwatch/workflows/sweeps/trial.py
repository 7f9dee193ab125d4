"""Running one trial, from its launch until nothing is left of it. It may be taken up again at any instant."""

import asyncio
import os
import re
import time
from pathlib import Path

from rankwatch import files
from rankwatch.backends.fleet import Fleet
from rankwatch.errors import InputError, RankwatchError
from rankwatch.execution.killing import end_attempts, kill_run
from rankwatch.execution.launch.launcher import launch_first
from rankwatch.store.attempt import Attempt, End
from rankwatch.store.run import StoredRun, create_run
from rankwatch.store.state import RunState
from rankwatch.store.status import RunStatus
from rankwatch.structs import replace
from rankwatch.supervisor.link import ensure_supervisor
from rankwatch.supervisor.loop import Supervisor
from rankwatch.supervisor.supervising import supervising
from rankwatch.text import duration, plural
from rankwatch.workflows.benchmarks import sparse
from rankwatch.workflows.benchmarks.device import device_in
from rankwatch.workflows.benchmarks.scaling_speed import Measurement, measure
from rankwatch.workflows.states import PointState
from rankwatch.workflows.sweeps.store import Claim, Mark, Outcome, Sweep, SweepKind

_CONFIRM_S = 1.5  # A program that prints its speeds in a burst and then crashes or hangs must be seen to.
_REFUSAL = re.compile(r"^Error: (.+)", re.MULTILINE)


class TrialRunner:
    def __init__(self, sweep: Sweep, index: int, fleet: Fleet) -> None:
        self.sweep, self.index, self.fleet = sweep, index, fleet
        self._measures = sweep.plan.kind == SweepKind.SCALE
        self._is_adopted = False
        self._first_enough: tuple[float, int] | None = None  # when, and with how many samples

    async def run(self) -> None:
        """Leaves an outcome, unless the sweep was stopped or the run was never really started."""
        claim, run = self.sweep.claim(self.index), self.sweep.run_of(self.index)
        self._is_adopted = bool(claim and claim.is_open)
        try:
            if not self._is_adopted:
                run = await self._launch()
            elif run and not ((attempt := run.latest()) and attempt.has_started()):
                await kill_run(run, self.fleet, grace=1)  # The last supervisor died while it was launching this.
            if run and run.latest():
                await self._follow(run)
        except RankwatchError as error:
            self.sweep.conclude(self.index, Outcome(PointState.FAILED, _one_line(str(error))))
        if run:
            ensure_supervisor(run, self.fleet)

    def _is_called_off(self) -> bool:
        return self.sweep.is_marked(Mark.STOPPED) or self.sweep.outcome(self.index) is not None

    async def _launch(self) -> StoredRun:
        await self._clear_the_hosts()
        run = create_run(self.sweep.job_of(self.index))
        self.sweep.set_claim(self.index, Claim(run.id, time.time()))
        launching = asyncio.create_task(launch_first(run, self.fleet))
        try:
            while not launching.done():
                await asyncio.wait([launching], timeout=0.1)
                if self._is_called_off():
                    run.set_killed(True)
            launching.result()
        except RankwatchError as error:
            if not self._is_called_off():
                cause = str(error).replace(f"Run {run.id} did not", "it did not")
                state = PointState.KILLED if run.was_killed else PointState.FAILED
                self.sweep.conclude(self.index, Outcome(state, _one_line(cause)))
        finally:
            launching.cancel()
            await asyncio.gather(launching, return_exceptions=True)
        return run

    async def _clear_the_hosts(self) -> None:
        """What an earlier trial left behind a lost connection would share the devices with this one."""
        labels = [host.label for host in self.sweep.job_of(self.index).hosts]
        for index in range(len(self.sweep.plan.trials)):
            run = self.sweep.run_of(index)
            if not (run and (attempt := run.latest()) and (end := attempt.end()) and (left := attempt.cleanup())):
                continue
            if not all(map(left.has_confirmed, labels)):
                problems = await end_attempts(run, self.fleet, end, [attempt])
                if not all(map((attempt.cleanup() or left).has_confirmed, labels)):
                    raise RankwatchError(
                        f"it was not started, since run {run.id} is not seen to be gone: {problems[0]}"
                    )

    async def _follow(self, run: StoredRun) -> None:
        async with supervising(run, self.fleet) as supervisor:
            while not ((status := await supervisor.next_status()).finished and status.caught_up):
                if run.attempt().end():
                    continue
                if self._is_called_off():
                    await kill_run(run, self.fleet)
                elif self._measures and status.caught_up:
                    await self._stop_if_steady(supervisor)
            if run.attempt().has_started() and not (run.was_killed and self._is_called_off()):
                supervisor.index.catch_up()
                self.sweep.conclude(self.index, await self._judge(supervisor, status))

    async def _stop_if_steady(self, supervisor: Supervisor) -> None:
        (measured, _), status, run = self._measure(supervisor), supervisor.status, supervisor.run
        if (claim := self.sweep.claim(self.index)) and claim.measured != measured:
            self.sweep.set_claim(self.index, replace(claim, measured=measured), durable=False)
        if not measured.enough:
            return
        at, samples = self._first_enough = self._first_enough or (time.monotonic(), measured.samples)
        has_gone_on = measured.samples > samples and time.monotonic() - at >= _CONFIRM_S
        is_healthy = status.state == RunState.RUNNING and not any(process.exit_code for process in status.processes)
        if has_gone_on and is_healthy:
            reason = f"Its sweep stopped it, with {plural(measured.samples, 'sample')} of its speed."
            await end_attempts(run, self.fleet, End(RunState.SUCCEEDED, reason), [run.attempt()])

    @staticmethod
    def _measure(supervisor: Supervisor) -> tuple[Measurement, str | None]:
        index = supervisor.index.attempts[-1]
        found = index.series("speed")
        speeds = {series.rank or 0: series.values for series in found if series.unit == found[0].unit}
        whole_job = bool(found) and found[0].whole_job
        return measure(speeds, len(index.ranks), whole_job), found[0].unit if found else None

    async def _judge(self, supervisor: Supervisor, status: RunStatus) -> Outcome:
        attempt = supervisor.run.attempt()
        state = PointState.KILLED if status.state == RunState.UNKNOWN else PointState(status.state)
        claim = self.sweep.claim(self.index)
        outcome = Outcome(state, device=_device(attempt), seconds=time.time() - claim.began if claim else None)
        if self._is_adopted:
            outcome = replace(outcome, seconds=None)  # Nobody may have been there to stop it.
        measured, unit = self._measure(supervisor) if self._measures else (None, None)
        if claim and claim.measured and claim.measured.enough and status.reason and state == PointState.SUCCEEDED:
            measured = claim.measured  # What the workers logged while they were being ended does not count.
        if state == PointState.TIMED_OUT and self._is_adopted and measured and measured.enough:
            state = PointState.SUCCEEDED
        if state == PointState.TIMED_OUT:
            cause = f"it timed out after {duration(supervisor.run.job.timeout)}"
            if measured:
                cause += f"; {measured.cause or plural(measured.samples, 'sample') + ' gave no steady speed'}"
            return replace(outcome, cause=cause)
        if state != PointState.SUCCEEDED:
            return replace(outcome, cause=_cause(supervisor.run, status))
        if measured and measured.speed is None:
            return replace(outcome, state=PointState.FAILED, cause=measured.cause)
        outcome = replace(outcome, state=state, measured=measured, unit=unit)
        return replace(outcome, fetched=await self._fetch_profiles(attempt))

    async def _fetch_profiles(self, attempt: Attempt) -> list[str]:
        fetched = []
        for worker in attempt.plan.workers if self.sweep.plan.kind == SweepKind.SPARSE else ():
            if path := sparse.read_log(attempt.tail(worker)).profile:
                target = self.sweep.out / f"rank{worker.rank}" / os.path.basename(path)
                try:
                    await self._fetch(attempt, worker.host, path, target)
                except OSError as error:
                    raise InputError(f"Cannot write {target}: {error.strerror}. Give another --out.") from None
                fetched.append(str(target))
        return fetched

    async def _fetch(self, attempt: Attempt, host: int, path: str, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            with draft.open("wb") as file:
                async for piece in self.fleet.read(attempt.plan.hosts[host], path):
                    file.write(piece)
            if os.path.lexists(target):
                files.move_aside(target)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _device(attempt: Attempt) -> str | None:
    try:
        with attempt.log_path(attempt.plan.workers[0]).open("rb") as log:
            return device_in(log.read(1 << 16).decode("utf-8", "replace"))
    except OSError:
        return None


def _cause(run: StoredRun, status: RunStatus) -> str:
    """Our own programs say in one line why they refuse, and that is better than a diagnosis."""
    attempt = run.attempt()
    for process in attempt.plan.processes if run.job.workload else ():
        if found := _REFUSAL.search(attempt.tail(process, 4096)):
            return f"{attempt.plan.hosts[process.host].label}: {found[1]}"
    return _one_line(status.reason) or f"it {status.state}"


def _one_line(text: str) -> str:
    return " ".join(text.split("\n"))
