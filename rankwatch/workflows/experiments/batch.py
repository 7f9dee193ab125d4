"""The supervisor of a batch: the experiments that were started together, such as a grid over its hosts."""

import asyncio
import contextlib

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.errors import InputError, RankwatchError
from rankwatch.hosts.host import Host
from rankwatch.store.listing import RunListing
from rankwatch.store.run import find_run
from rankwatch.store.state import RunState
from rankwatch.supervisor.link import refresh_unsupervised
from rankwatch.supervisor.process import Inheritance
from rankwatch.workflows.experiments import beginning  # noqa: F401  (A request is known once its class is defined.)
from rankwatch.workflows.experiments.stages import StageRunner
from rankwatch.workflows.experiments.store import Experiment, ExperimentPlan, all_experiments, batch_lock
from rankwatch.workflows.states import WorkflowState
from rankwatch.workflows.supervising import supervise_workflows

_POLL_S = 1
_USES_ITS_HOSTS = (WorkflowState.WAITING, WorkflowState.RUNNING)


async def supervise(batch: str, inherited: Inheritance) -> None:
    def members() -> list[Experiment]:
        return [experiment for experiment, plan in all_experiments() if plan.batch == batch]

    lock = batch_lock(batch)
    await supervise_workflows(
        lock, Experiment.kind, batch, members, lambda fleet: _work_through(members(), fleet), inherited
    )
    if not members():  # Its set-up was refused.
        lock.path.with_suffix(".log").unlink(missing_ok=True)
        lock.path.unlink(missing_ok=True)


async def _work_through(experiments: list[Experiment], fleet: Fleet) -> None:
    runners = [StageRunner(experiment, fleet) for experiment in experiments if experiment.has_work()]
    waiting = [runner for runner in runners if runner.plan.pool and not runner.progress.host]
    async with asyncio.TaskGroup() as group:
        for runner in runners:
            if runner not in waiting:
                group.create_task(runner.run())
        pool = await _reachable(waiting[0].plan, fleet) if waiting else []
        while waiting:
            taken = [host for one in runners if one.progress.state in _USES_ITS_HOSTS for host in one.progress.hosts]
            free = [host for host in pool if host not in taken]
            busy = await _hosts_with_runs(free) if free else set()
            free = [host for host in free if host.label not in busy]
            for runner in list(waiting):
                count = 0 if runner.experiment.is_asked_to_stop() else runner.plan.hosts_each
                if len(free) >= count:
                    runner.progress.assign(free[:count])
                    del free[:count]
                    waiting.remove(runner)
                    group.create_task(runner.run())
                elif not runner.progress.reason:
                    wanted = "a host" if count == 1 else f"{count} hosts"
                    runner.set_state(WorkflowState.WAITING, f"It waits for {wanted} on which no other run is going.")
            await asyncio.sleep(_POLL_S if waiting else 0)


async def _reachable(plan: ExperimentPlan, fleet: Fleet) -> list[Host]:
    """With too few, the whole pool: an experiment then fails and says why, and does not wait for ever."""
    links = await for_all(plan.pool, fleet.link)
    reached = [host for host, link in zip(plan.pool, links, strict=True) if not isinstance(link, RankwatchError)]
    return reached if len(reached) >= plan.hosts_each else plan.pool


async def _hosts_with_runs(wanted: list[Host]) -> set[str]:
    """A run that nobody has reported on lately may well be going, so its hosts are asked."""
    labels, hosts = {host.label for host in wanted}, {}
    statuses = [status for status in RunListing().read()[0] if not status.finished]
    for status in statuses:
        with contextlib.suppress(InputError):  # It may have been removed just now.
            hosts[status.id] = labels.intersection(host.label for host in find_run(status.id).job.hosts)
    statuses = [status for status in statuses if hosts.get(status.id)]
    known = [status for status in statuses if status.state != RunState.UNKNOWN]
    known += await refresh_unsupervised([status for status in statuses if status.state == RunState.UNKNOWN])
    live = [
        status for status in known if not status.finished and (status.supervised or status.state != RunState.UNKNOWN)
    ]
    return {label for status in live for label in hosts[status.id]}
