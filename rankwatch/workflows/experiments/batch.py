"""Starting experiments, and driving those that were started together: one, or a grid over its hosts."""

import asyncio
import contextlib
from dataclasses import replace

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.errors import InputError, RankwatchError
from rankwatch.execution.connect import fleet_for
from rankwatch.hosts.host import Host
from rankwatch.store.listing import RunListing
from rankwatch.store.run import StoredRun, find_run
from rankwatch.store.status import last_known
from rankwatch.supervisor.link import refresh, refresh_unsupervised
from rankwatch.supervisor.process import Inheritance, start_unattended
from rankwatch.workflows.experiments.planning import Draft
from rankwatch.workflows.experiments.stages import StageRunner
from rankwatch.workflows.experiments.store import (
    ACTIVE,
    Experiment,
    ExperimentProgress,
    StageProgress,
    all_experiments,
    batch_lock,
)
from rankwatch.workflows.experiments.wording import command_for

_POLL_S = 1


def is_driven(experiment: Experiment) -> bool:
    return (
        experiment.exists() and experiment.progress().state in ACTIVE and batch_lock(experiment.plan().batch).is_held()
    )


def live_runs(experiment: Experiment) -> list[StoredRun]:
    """Those of its stages that are not known to have ended."""
    runs = filter(None, (stage.run for stage in experiment.progress().stages.values()))
    return [run for run in runs if not run.is_closed() and not last_known(run).finished]


async def refuse_if_under_way(draft: Draft) -> None:
    experiment, label = Experiment(draft.plan.key), draft.plan.label
    statuses = [await refresh(run, draft.set_up.folder.fleet) for run in live_runs(experiment)]
    if is_driven(experiment) or not all(status.finished for status in statuses):
        raise InputError(f"{label} is under way. {command_for(label, '--resume')} follows it; --stop ends it.")


async def begin(drafts: list[Draft]) -> list[Experiment]:
    """Store the experiments, and set up those that have a host. One that is under way as asked for is left be."""
    same = Experiment(drafts[0].plan.key)
    if drafts[0].goes_on and (is_driven(same) or _has_nothing_to_take_up(same.progress(), drafts[0])):
        return [same]
    for draft in drafts:
        if not draft.goes_on:
            await refuse_if_under_way(draft)
    return [await _begin(draft) for draft in drafts]


def _has_nothing_to_take_up(state: ExperimentProgress, draft: Draft) -> bool:
    """Its supervisor died while it waited for a pick, or after the last stage. Beginning again would repeat stages."""
    succeeded = {name for name, stage in state.stages.items() if stage.state == "succeeded"}
    return state.state == "picking" or (state.state in ACTIVE and succeeded.issuperset(draft.plan.chosen))


async def _begin(draft: Draft) -> Experiment:
    plan, experiment = draft.plan, Experiment(draft.plan.key)
    earlier = experiment.progress() if plan.resumed else ExperimentProgress()
    state = ExperimentProgress(
        stages=earlier.stages | {name: StageProgress() for name in plan.chosen}, trainings=earlier.trainings
    )
    cut_short = earlier.stages.get(plan.chosen[0])
    if draft.goes_on and cut_short and cut_short.state != "succeeded":
        state.stages[plan.chosen[0]].run_id = cut_short.run_id
        plan = replace(plan, pick=plan.pick or (experiment.plan().pick and not earlier.is_picked))
    if plan.resumed or not plan.pool:
        await draft.set_up.write()
        state.folder, state.host = draft.set_up.folder.path, next(iter(plan.pool), None)
    experiment.begin(plan, state, draft.copies)
    return experiment


def drive_in_background(batch: str) -> None:
    """Nothing happens if the batch has a supervisor."""
    start_unattended(batch_lock(batch), "experiments", batch)


async def supervise(batch: str, inherited: Inheritance) -> None:
    if plans := [plan for _, plan in all_experiments() if plan.batch == batch]:
        async with fleet_for(plans[0].home) as fleet:
            await drive_batch(batch, fleet)


async def drive_batch(batch: str, fleet: Fleet) -> None:
    """With the batch's lock held. Returns when all its experiments have ended."""
    members = [experiment for experiment, plan in all_experiments() if plan.batch == batch]
    drivers = [
        driver for driver in (StageRunner(member, fleet) for member in members) if driver.progress.state in ACTIVE
    ]
    waiting = [driver for driver in drivers if driver.plan.pool and not driver.progress.host]
    async with asyncio.TaskGroup() as group:
        for driver in drivers:
            if driver not in waiting:
                group.create_task(driver.drive())
        pool = await _reachable(waiting[0].plan.pool, fleet) if waiting else []
        while waiting:
            taken = {
                d.progress.host.label for d in drivers if d.progress.host and d.progress.state in ("waiting", "running")
            }
            free = [host for host in pool if host.label not in taken]
            busy = await _hosts_with_runs(free) if free else set()
            free = [host for host in free if host.label not in busy]
            for driver in list(waiting):
                if free or driver.experiment.asked("stop"):
                    driver.progress.host = None if driver.experiment.asked("stop") else free.pop(0)
                    waiting.remove(driver)
                    group.create_task(driver.drive())
                elif not driver.progress.reason:
                    driver.tell("waiting", "It waits for a host on which no other run is going.")
            await asyncio.sleep(_POLL_S if waiting else 0)


async def _reachable(pool: list[Host], fleet: Fleet) -> list[Host]:
    """With none, all of them: each experiment then fails, and says why."""
    links = await for_all(pool, fleet.link)
    return [host for host, link in zip(pool, links, strict=True) if not isinstance(link, RankwatchError)] or pool


async def _hosts_with_runs(wanted: list[Host]) -> set[str]:
    """A run that nobody has reported on lately may well be going, so its hosts are asked."""
    labels, hosts = {host.label for host in wanted}, {}
    statuses = [status for status in RunListing().read()[0] if not status.finished]
    for status in statuses:
        with contextlib.suppress(InputError):  # It may have been removed just now.
            hosts[status.id] = labels.intersection(host.label for host in find_run(status.id).job.hosts)
    statuses = [status for status in statuses if hosts.get(status.id)]
    known = [status for status in statuses if status.state != "unknown"]
    known += await refresh_unsupervised([status for status in statuses if status.state == "unknown"])
    live = [status for status in known if not status.finished and (status.supervised or status.state != "unknown")]
    return {label for status in live for label in hosts[status.id]}
