"""Taking one experiment through its stages. It may die at any instant: the next supervisor goes on from the store."""

import asyncio
from typing import Literal

from rankwatch import files
from rankwatch.backends.fleet import Fleet
from rankwatch.backends.transport import HostError
from rankwatch.errors import RankwatchError
from rankwatch.execution.killing import kill_run
from rankwatch.execution.launch.launcher import launch_first
from rankwatch.execution.resuming import can_resume
from rankwatch.job.job import Job
from rankwatch.profiles.recipe import load_recipe
from rankwatch.snapshots import listing as snapshots
from rankwatch.store.run import StoredRun, create_run
from rankwatch.store.state import RunState
from rankwatch.store.status import RunStatus
from rankwatch.structs import replace
from rankwatch.supervisor.link import ensure_supervisor, refresh
from rankwatch.supervisor.restarting import restart
from rankwatch.supervisor.supervising import supervising
from rankwatch.workflows.experiments.best import Ranking, rank_snapshots
from rankwatch.workflows.experiments.folder import Folder, FolderRecord, best_values
from rankwatch.workflows.experiments.setting_up import job_for, other_hosts, templates, work_out
from rankwatch.workflows.experiments.store import Experiment, Stage, StageProgress
from rankwatch.workflows.states import StageState, WorkflowState

_POLL_S, _KEEP_LOG_S, _RETRY_S = 0.2, 2, 10


class _Stopped(RankwatchError):
    """The user ended it."""


class StageRunner:
    """Whoever calls `run` holds the lock of the experiment's batch."""

    folder: Folder
    record: FolderRecord

    def __init__(self, experiment: Experiment, fleet: Fleet) -> None:
        self.experiment, self.fleet = experiment, fleet
        self.plan, self.progress = experiment.plan(), experiment.progress()
        self._followed: set[str] = set()

    def set_state(self, state: WorkflowState, reason: str = "") -> None:
        self.progress.state, self.progress.reason = state, reason
        if self.experiment.exists():
            self.experiment.save(self.progress)

    async def run(self) -> None:
        """Returns once the experiment has ended. A host that is lost between two stages is waited for."""
        self.plan = self.plan.on(self.progress.hosts) if self.progress.host else self.plan
        while True:
            try:
                await self._go_through_stages()
                return self.set_state(WorkflowState.SUCCEEDED)
            except HostError as error:
                if error.cause != "unreachable" or not self.progress.folder or self.experiment.is_asked_to_stop():
                    return self._end(error)
                self.set_state(WorkflowState.RUNNING, f"It waits for {error}")
                await asyncio.sleep(_RETRY_S)
            except (RankwatchError, OSError) as error:
                return self._end(error)

    def _end(self, error: Exception) -> None:
        is_stopped = isinstance(error, _Stopped) or self.experiment.is_asked_to_stop()
        state = WorkflowState.STOPPED if is_stopped else WorkflowState.FAILED
        reason = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        for name, stage in self.progress.stages.items():
            if stage.state == StageState.RUNNING:
                stage.state, reason = StageState(state), f"The stage {name} {state}. {reason}"
        self.set_state(state, reason)

    async def _go_through_stages(self) -> None:
        self._raise_if_stopped()
        self.set_state(WorkflowState.RUNNING)
        if not self.progress.folder:
            given = {name: self.experiment.copy_path(name).read_bytes() for name in self.plan.copied}
            set_up = await work_out(self.plan, self.fleet, given)
            await set_up.write()
            self.progress.folder = set_up.folder.path
        self.folder = await Folder.find(self.fleet, self.plan)
        self.record = await self.folder.record() or FolderRecord(self.plan.parameters)
        if self.plan.resumed and not self.plan.trains:
            await self._find_best()
        for stage in self.plan.chosen_stages:
            if self.progress.stages[stage.name].state != StageState.SUCCEEDED:
                await self._wait_for_pick(stage)
                self._raise_if_stopped()
                await self._run_stage(stage, self.progress.stages[stage.name])
        await self._wait_for_pick(None)

    def _raise_if_stopped(self) -> None:
        if self.experiment.is_asked_to_stop() or not self.experiment.exists():
            raise _Stopped("It was stopped on request.")

    async def _run_stage(self, stage: Stage, progress: StageProgress) -> None:
        progress.state = StageState.RUNNING
        self.set_state(WorkflowState.RUNNING)
        run = progress.run
        if run and not any(attempt.has_started() for attempt in run.attempts()) and not run.was_killed:
            await kill_run(run, self.fleet)  # An earlier supervisor died while it launched.
            run = None
        if not (run and await self._is_worth_following(run)):
            await self._mark(stage, "started")
            job = await self._prepare(stage, progress)
            run = await self._launch(stage, progress, job, run) if job.command else None
        if run:
            status = await self._follow(run, stage)
            if stage.trains:
                self.record.picked = snapshots.picked(run)
                self.progress.is_picked = bool(self.record.picked)
                await self._find_best()
            if status.state != RunState.SUCCEEDED:
                raise (_Stopped if status.state == RunState.KILLED else RankwatchError)(status.reason)
        await self._mark(stage, "succeeded")
        progress.state = StageState.SUCCEEDED
        self.set_state(WorkflowState.RUNNING)

    async def _is_worth_following(self, run: StoredRun) -> bool:
        """Not if it failed under an earlier supervisor, or with none: resuming means trying it again."""
        if run.id in self._followed:
            return True
        status = await refresh(run, self.fleet)
        return not status.finished or status.state == RunState.SUCCEEDED

    async def _mark(self, stage: Stage, state: Literal["started", "succeeded"]) -> None:
        # What came after it was made from its earlier output.
        for later in self.plan.stages[self.plan.stages.index(stage) + 1 :]:
            if later.name in self.record.stages:
                self.record.stages[later.name] = "started"
        self.record.stages[stage.name] = state
        await self.folder.save(self.record)

    async def _prepare(self, stage: Stage, progress: StageProgress) -> Job:
        values = self.folder.values(self.record.parameters) | (await self._best_for(stage) if stage.uses_best else {})
        prepared = await load_recipe(self.plan.recipe).prepare(stage.name, values, self.folder.read)
        await self.folder.put(prepared)
        progress.note = "\n".join(prepared.warnings)
        if prepared.log:
            lines = "".join(f"{line}\n" for line in (*prepared.log, *prepared.warnings))
            files.write_atomically(self.experiment.log_path(stage.name), lines)
        return await job_for(self.plan, stage, self.folder, values)

    async def _best_for(self, stage: Stage) -> dict[str, str]:
        ranking = await self._find_best()
        if not self.progress.best:
            raise ranking.why_none(self.folder, self.record.picked)
        if "best_loss" not in self.record.best and any("{best_loss}" in word for word in templates(stage.job)):
            raise RankwatchError(f"{{best_loss}} is unknown: the log gives no test loss for {self.progress.best.path}.")
        for host in stage.job.hosts:
            if host.label != self.folder.host.label:
                for file in self.progress.best.files:
                    await self.folder.bring(file.path, host)
        return self.record.best

    async def _launch(self, stage: Stage, progress: StageProgress, job: Job, earlier: StoredRun | None) -> StoredRun:
        if earlier and stage.trains and can_resume(earlier) and _is_same_work(earlier.job, job):
            async with supervising(earlier, self.fleet) as supervisor:
                progress.note = (await restart(supervisor)).description
            self.set_state(WorkflowState.RUNNING)
            return earlier
        run = create_run(job)
        progress.run_id = run.id
        if stage.trains:
            self.progress.trainings.append(run.id)
        self.set_state(WorkflowState.RUNNING)
        await launch_first(run, self.fleet)
        return run

    async def _follow(self, run: StoredRun, stage: Stage) -> RunStatus:
        self._followed.add(run.id)
        async with supervising(run, self.fleet) as supervisor:
            ending = asyncio.create_task(supervisor.until(lambda status: status.finished and status.caught_up))
            try:
                while not ending.done():
                    if self.experiment.is_asked_to_stop() and not run.was_killed:
                        await kill_run(run, self.fleet)
                    await asyncio.wait([ending], timeout=_KEEP_LOG_S)
                    is_last = ending.done()
                    try:
                        for attempt in run.attempts() if stage.trains else ():
                            await self.folder.keep_log(attempt)
                    except RankwatchError:
                        if is_last:  # Otherwise the next round makes up for it.
                            raise
            finally:
                ending.cancel()
        ensure_supervisor(run, self.fleet)
        return ending.result()

    async def _find_best(self) -> Ranking:
        training = next((stage for stage in self.plan.stages if stage.trains), self.plan.stages[0])
        ranking = await rank_snapshots(self.folder, training.job, self.folder.values(self.record.parameters))
        self.progress.by, self.progress.best = ranking.by, ranking.choice(self.record.picked)
        if (best := best_values(self.progress.best, ranking.by)) != self.record.best:
            self.record.best = best
            for host in (None, *other_hosts(self.plan, self.folder)):
                await self.folder.save(self.record, host)
        return ranking

    async def _wait_for_pick(self, before: Stage | None) -> None:
        """With --pick, wait for the user's choice once no training is left."""
        rest = self.plan.stages[self.plan.stages.index(before) :] if before else []
        if not self.plan.pick or self.progress.is_picked or any(stage.trains for stage in rest):
            return
        ranking = await self._find_best()
        self.progress.snapshots = ranking.snapshots
        usable = [snapshot.path for snapshot in ranking.snapshots if snapshot.state == "ok"]
        if not usable:
            raise ranking.why_none(self.folder, None)
        self.set_state(WorkflowState.PICKING, "It waits for you to pick a snapshot.")
        while (path := self._pick()) not in usable:
            self._raise_if_stopped()
            await asyncio.sleep(_POLL_S)
        self.record.picked = path
        await self.folder.save(self.record)
        await self._find_best()
        self.progress.is_picked, self.progress.snapshots = True, []
        self.set_state(WorkflowState.RUNNING)

    def _pick(self) -> str | None:
        """It may also be made on the training's own run."""
        trained = (self.progress.stages.get(stage.name) for stage in self.plan.stages if stage.trains)
        runs = filter(None, (stage.run for stage in trained if stage and stage.run_id in self.progress.trainings[-1:]))
        return self.experiment.read("pick", str) or next(map(snapshots.picked, runs), None)


def _is_same_work(earlier: Job, job: Job) -> bool:
    """From whichever terminal and folder each was given."""
    given_in = {name: getattr(earlier, name) for name in ("origin", "cwd", "ssh_config", "local_env")}
    return earlier == replace(job, **given_in)
