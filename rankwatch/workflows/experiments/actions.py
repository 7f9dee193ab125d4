"""What the user can do to an experiment that has been started."""

import asyncio
import os
import shutil
from dataclasses import replace

from rankwatch.backends.transport import Prompter
from rankwatch.errors import InputError, RankwatchError
from rankwatch.execution.connect import fleet_for
from rankwatch.execution.killing import kill_run
from rankwatch.snapshots.ranking import Snapshot
from rankwatch.store.run import StoredRun
from rankwatch.supervisor.link import refresh
from rankwatch.workflows.experiments.batch import is_driven, live_runs
from rankwatch.workflows.experiments.status import ExperimentStatus
from rankwatch.workflows.experiments.store import ACTIVE, Experiment, batch_lock
from rankwatch.workflows.experiments.wording import command_for, state_word

_DRIVER_S, _STATUS_S = 20, 5


def pick(status: ExperimentStatus, wanted: str) -> Snapshot:
    """End the pause of --pick. `wanted` is a step, a path, or `best`."""
    if not status.snapshots or status.finished:
        raise InputError(
            f"{status.label} is {state_word(status.state)}, and waits for no pick. Start or resume it with --pick."
        )
    usable = [each for each in status.snapshots if each.state == "ok"]
    path = status.best.path if wanted == "best" and status.best else wanted
    found = next((each for each in reversed(usable) if path in (str(each.step), each.path)), None)
    if found is None:
        steps = ", ".join(str(each.step) for each in usable[-20:])
        raise InputError(f"{status.label} has no whole snapshot {wanted!r}. Give a path, or one of the steps {steps}.")
    Experiment(status.key).ask("pick", found.path)
    return found


async def stop(experiments: list[Experiment], prompter: Prompter | None = None) -> list[str]:
    """Kill the stages that run, and start no more. Returns what survives or could not be reached."""
    active = [experiment for experiment in experiments if experiment.progress().state in ACTIVE]
    for experiment in active:  # All first, or one that waits would take the host of one that ends.
        experiment.ask("stop")
    runs = {run.id: run for experiment in active for run in live_runs(experiment)}
    runs |= {run.id: run for experiment in experiments for run in _unconfirmed_runs(experiment)}
    routes: dict[object, list[StoredRun]] = {}
    for run in runs.values():
        routes.setdefault((run.job.transport, run.job.ssh_config, run.job.slurm_job), []).append(run)
    problems = await asyncio.gather(*(_kill_runs(alike, prompter) for alike in routes.values()))
    unconfirmed = await asyncio.gather(*map(_see_stopped, active))
    return [problem for some in (*problems, *unconfirmed) for problem in some]


def _unconfirmed_runs(experiment: Experiment) -> list[StoredRun]:
    """Those of its stages that have ended, but whose processes were not seen to be gone."""
    runs = filter(None, (stage.run for stage in experiment.progress().stages.values()))
    return [run for run in runs if (last := run.latest()) and last.cleanup() and not last.is_confirmed_gone()]


async def _kill_runs(runs: list[StoredRun], prompter: Prompter | None) -> list[str]:
    """The runs reach their hosts in the same way, so they share their logins."""
    async with fleet_for(runs[0].job, prompter) as fleet:
        problems = await asyncio.gather(*(kill_run(run, fleet) for run in runs))
        await asyncio.gather(*(refresh(run, fleet, patience_s=_STATUS_S) for run in runs))
    return [problem for some in problems for problem in some]


async def _see_stopped(experiment: Experiment) -> list[str]:
    plan = experiment.plan()
    for _ in range(_DRIVER_S * 10):
        has_driver, state = batch_lock(plan.batch).is_held(), experiment.progress()
        if state.state not in ACTIVE:
            return []
        if not has_driver:
            for stage in state.stages.values():
                stage.state = "stopped" if stage.state == "running" else stage.state
            experiment.save(replace(state, state="stopped", reason="It was stopped on request."))
            return []
        await asyncio.sleep(0.1)
    return [f"{plan.label} has not stopped yet. It starts no further stage."]


def resume(experiments: list[Experiment]) -> None:
    """Have those that failed or were stopped go on at their first unfinished stage, once they get a supervisor."""
    batches: dict[str, str] = {}
    for experiment in experiments:
        plan, state = experiment.plan(), experiment.progress()
        if state.state in ("failed", "stopped"):
            for name in plan.chosen:
                if state.stages[name].state != "succeeded":
                    state.stages[name].state = "waiting"
            # A new batch, since the supervisor of the old one may still be at work on others.
            plan = replace(plan, batch=batches.setdefault(plan.batch, os.urandom(6).hex()))
            host = state.host if state.folder else None
            experiment.begin(plan, replace(state, state="waiting", reason="", host=host), {})


def forget(experiment: Experiment) -> None:
    """Take it off the list. Its folder on the host and its stages' runs stay."""
    plan = experiment.plan()
    if is_driven(experiment) or live_runs(experiment):
        raise RankwatchError(f"{plan.label} is under way. End it first with {command_for(plan.label, '--stop')}.")
    (experiment.folder / "plan.json").unlink()
    shutil.rmtree(experiment.folder, ignore_errors=True)
