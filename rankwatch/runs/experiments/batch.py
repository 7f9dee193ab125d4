"""Starting experiments, and driving those that were started together: one, or a grid over its hosts."""

import asyncio
from dataclasses import replace

from rankwatch.backends.fleet import Fleet, each
from rankwatch.errors import InputError, RankwatchError
from rankwatch.hosts.host import Host
from rankwatch.runs.background import start_in_background
from rankwatch.runs.connect import fleet_for
from rankwatch.runs.experiments.driver import Driver
from rankwatch.runs.experiments.planning import Draft
from rankwatch.runs.experiments.store import ACTIVE, Experiment, Plan, StageState, State, all_experiments, batch_lock
from rankwatch.runs.listing import list_runs
from rankwatch.runs.store import find_run
from rankwatch.runs.view import last_known

_POLL_S = 1


def is_under_way(plan: Plan) -> bool:
    """Whether an experiment of that name has a driver, or a stage that lives."""
    experiment = Experiment(plan.key)
    if not experiment.exists():
        return False
    state = experiment.state()
    runs = filter(None, (stage.run for stage in state.stages.values()))
    is_driven = state.state in ACTIVE and batch_lock(experiment.plan().batch).is_held()
    return is_driven or any(not last_known(run).finished for run in runs)


def refuse_if_under_way(drafts: list[Draft]) -> None:
    if plan := next((draft.plan for draft in drafts if is_under_way(draft.plan)), None):
        raise InputError(
            f"{plan.label} is under way. `rankwatch experiments {plan.label} --resume` follows it, and --stop ends it."
        )


async def begin(drafts: list[Draft]) -> list[Experiment]:
    """Store the experiments. One with a host is set up; one that is under way as it was asked for is left be."""
    first = drafts[0]
    if (same := Experiment(first.plan.key)).exists() and first.goes_on and same.state().state in ACTIVE:
        return [same]
    refuse_if_under_way(drafts)
    experiments = []
    for draft in drafts:
        plan, experiment = draft.plan, Experiment(draft.plan.key)
        earlier = experiment.state() if plan.resumed else State()
        stages = earlier.stages | {name: StageState() for name in plan.chosen}
        if draft.goes_on and (cut_short := earlier.stages.get(plan.chosen[0])) and cut_short.state != "succeeded":
            stages[plan.chosen[0]] = take_up(cut_short)
        state = State(
            stages=stages, trainings=earlier.trainings, host=plan.pool[0] if plan.resumed and plan.pool else None
        )
        if state.host or not plan.pool:
            await draft.set_up.write()
            state.folder = draft.set_up.folder.path
        experiment.begin(plan, state, draft.copies)
        experiments.append(experiment)
    return experiments


def take_up(stage: StageState) -> StageState:
    """A stage that failed or was stopped, to be run again; its run counts if the user has restarted that meanwhile."""
    view = last_known(run) if (run := stage.run) else None
    return replace(stage, state="running" if view and (not view.finished or view.state == "succeeded") else "waiting")


def drive_in_background(batch: str) -> None:
    """Nothing happens if the batch has a driver."""
    start_in_background(batch_lock(batch), "experiments", batch)


async def supervise(batch: str, lock: int) -> None:
    if plans := [plan for _, plan in all_experiments() if plan.batch == batch]:
        async with fleet_for(plans[0].home) as fleet:
            await drive_batch(batch, fleet)


async def drive_batch(batch: str, fleet: Fleet) -> None:
    """With the batch's lock held. Returns when all its experiments have ended."""
    members = [experiment for experiment, plan in all_experiments() if plan.batch == batch]
    drivers = [driver for driver in (Driver(member, fleet) for member in members) if driver.state.state in ACTIVE]
    waiting = [driver for driver in drivers if driver.plan.pool and not driver.state.host]
    async with asyncio.TaskGroup() as group:
        for driver in drivers:
            if driver not in waiting:
                group.create_task(driver.drive())
        pool = await _reachable(waiting[0].plan.pool, fleet) if waiting else []
        while waiting:
            taken = {d.state.host.label for d in drivers if d.state.host and d.state.state in ("waiting", "running")}
            free = [host for host in pool if host.label not in taken]
            busy = _hosts_with_runs() if free else set()
            free = [host for host in free if host.label not in busy]
            for driver in list(waiting):
                if free or driver.experiment.asked("stop"):
                    driver.state.host = None if driver.experiment.asked("stop") else free.pop(0)
                    waiting.remove(driver)
                    group.create_task(driver.drive())
                elif not driver.state.reason:
                    driver.tell("waiting", "It waits for a host on which no other run is going.")
            await asyncio.sleep(_POLL_S if waiting else 0)


async def _reachable(pool: list[Host], fleet: Fleet) -> list[Host]:
    """With none, all of them: each experiment then fails, and says why."""
    links = await each(pool, fleet.link)
    return [host for host, link in zip(pool, links, strict=True) if not isinstance(link, RankwatchError)] or pool


def _hosts_with_runs() -> set[str]:
    live = (view for view in list_runs()[0] if view.state in ("starting", "running", "stalled"))
    return {host.label for view in live for host in find_run(view.id).job.hosts}
