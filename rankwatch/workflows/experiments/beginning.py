"""Storing experiments that have been checked, or showing what they would run."""

from msgspec import Struct

from rankwatch.errors import InputError
from rankwatch.structs import replace
from rankwatch.supervisor.channel import Progress, Request
from rankwatch.supervisor.link import refresh
from rankwatch.text import plural
from rankwatch.workflows.experiments import planning
from rankwatch.workflows.experiments.best import rank_snapshots
from rankwatch.workflows.experiments.folder import best_values
from rankwatch.workflows.experiments.planning import Draft
from rankwatch.workflows.experiments.request import ExperimentRequest
from rankwatch.workflows.experiments.setting_up import job_for
from rankwatch.workflows.experiments.store import (
    Experiment,
    ExperimentPlan,
    ExperimentProgress,
    StageProgress,
    command_for,
)
from rankwatch.workflows.states import FINISHED, StageState, WorkflowState
from rankwatch.workflows.supervising import Links


class StageCommand(Struct, frozen=True):
    stage: str
    hosts: list[str]
    command: list[str]  # empty for a stage that is built in


class DryRun(Struct, frozen=True):
    experiment_id: str
    group: str
    model_dir: str
    stages: list[str]
    commands: list[StageCommand]
    best_snapshot: str | None
    best_loss: float | None


class Stored(Struct, frozen=True):
    keys: list[str]
    remarks: list[str]


class Begin(Request[Links, Stored], frozen=True):
    """Check, set up and store. The batch's supervisor does it, so that its logins serve the stages too."""

    request: ExperimentRequest
    shared: ExperimentPlan
    is_repeatable = False

    async def perform(self, target: Links, progress: Progress) -> Stored:
        drafts = await planning.draft(self.request, self.shared, target.fleet_for(self.shared.home))
        experiments, plan = await begin(drafts), drafts[0].plan
        if len(drafts) > 1:
            what = f"Group {plan.group}: {len(drafts)} experiments over {plural(len(plan.pool), 'host')}."
        else:
            what = f"Experiment {plan.label}, in {drafts[0].set_up.folder.path}: {', '.join(plan.chosen)}."
        return Stored([experiment.key for experiment in experiments], [*remarks_on(drafts), what])


def remarks_on(drafts: list[Draft]) -> list[str]:
    return list(dict.fromkeys(remark for draft in drafts for remark in draft.remarks))


async def refuse_if_under_way(draft: Draft) -> None:
    experiment, label = Experiment(draft.plan.key), draft.plan.label
    statuses = [await refresh(run, draft.set_up.folder.fleet) for run in experiment.live_runs()]
    if experiment.is_supervised() or not all(status.finished for status in statuses):
        raise InputError(f"{label} is under way. {command_for(label, '--resume')} follows it; --stop ends it.")


async def begin(drafts: list[Draft]) -> list[Experiment]:
    """Store the experiments, and set up those that have a host. One that is under way as asked for is left alone."""
    same = Experiment(drafts[0].plan.key)
    if drafts[0].goes_on and (same.is_supervised() or _needs_only_a_supervisor(same.progress(), drafts[0])):
        return [same]
    for draft in drafts:
        if not draft.goes_on:
            await refuse_if_under_way(draft)
    return [await _begin(draft) for draft in drafts]


def _needs_only_a_supervisor(progress: ExperimentProgress, draft: Draft) -> bool:
    """Its supervisor died while it waited for a pick, or after the last stage. Beginning again would repeat stages."""
    succeeded = {name for name, stage in progress.stages.items() if stage.state == StageState.SUCCEEDED}
    return progress.state == WorkflowState.PICKING or (
        progress.state not in FINISHED and succeeded.issuperset(draft.plan.chosen)
    )


async def _begin(draft: Draft) -> Experiment:
    plan, experiment = draft.plan, Experiment(draft.plan.key)
    earlier = experiment.progress() if plan.resumed else ExperimentProgress()
    progress = ExperimentProgress(
        stages=earlier.stages | {name: StageProgress() for name in plan.chosen}, trainings=earlier.trainings
    )
    cut_short = earlier.stages.get(plan.chosen[0])
    if draft.goes_on and cut_short and cut_short.state != StageState.SUCCEEDED:
        progress.stages[plan.chosen[0]].run_id = cut_short.run_id
        plan = replace(plan, pick=plan.pick or (experiment.plan().pick and not earlier.is_picked))
    if plan.resumed or not plan.pool:
        await draft.set_up.write()
        progress.folder = draft.set_up.folder.path
        progress.assign(plan.pool[: plan.hosts_each])
    experiment.begin(plan, progress, draft.copies)
    return experiment


async def dry_run(draft: Draft) -> DryRun:
    """The set-up is done, and nothing is stored here."""
    await refuse_if_under_way(draft)
    plan, folder, record = draft.plan, draft.set_up.folder, draft.set_up.record
    values, best = folder.values(record.parameters), {}
    if plan.resumed and not plan.trains:
        ranking = await rank_snapshots(folder, plan.home, values)
        best = record.best = best_values(ranking.choice(record.picked), ranking.by)
    await draft.set_up.write()
    jobs = {stage.name: await job_for(plan, stage, folder, values | best) for stage in plan.chosen_stages}
    commands = [StageCommand(name, [host.label for host in job.hosts], job.command) for name, job in jobs.items()]
    loss = float(best["best_loss"]) if "best_loss" in best else None
    return DryRun(plan.id, plan.group, folder.path, plan.chosen, commands, best.get("best_snapshot"), loss)
