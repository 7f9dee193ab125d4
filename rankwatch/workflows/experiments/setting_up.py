"""Making an experiment's files where its stages run, and filling in a stage's job."""

import contextlib
from collections.abc import Mapping

from msgspec import Struct

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.protocol.gpus import GpuUse
from rankwatch.backends.transport import HostError
from rankwatch.errors import InputError
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from rankwatch.job.options import check_resume_args
from rankwatch.profiles.recipe import InputFile, Prepared, load_recipe
from rankwatch.structs import replace
from rankwatch.workflows.experiments import names
from rankwatch.workflows.experiments.folder import Folder, FolderRecord
from rankwatch.workflows.experiments.store import ExperimentPlan, Stage


class SetUp(Struct, frozen=True):
    """Worked out in full before anything is written, so that a mistake leaves nothing half done."""

    plan: ExperimentPlan
    folder: Folder
    record: FolderRecord
    prepared: Prepared

    async def write(self) -> None:
        await self.folder.save(self.record)  # First, so that a set-up that is cut short is known to be ours.
        await self.folder.put(self.prepared)
        for host in other_hosts(self.plan, self.folder):
            await self.folder.put(self.prepared, host)
            await self.folder.save(self.record, host)


def other_hosts(plan: ExperimentPlan, folder: Folder) -> list[Host]:
    hosts = {host.label: host for stage in plan.chosen_stages for host in (*stage.job.hosts, *stage.job.spare)}
    return [host for label, host in hosts.items() if label != folder.host.label]


async def work_out(plan: ExperimentPlan, fleet: Fleet, given: Mapping[str, bytes]) -> SetUp:
    """`given` are the bytes of `plan.copied`. Raises InputError."""
    recipe, folder = load_recipe(plan.recipe), await Folder.find(fleet, plan)
    earlier = await folder.record() or FolderRecord()
    if not plan.resumed and (earlier.stages or await folder.logs()):
        raise InputError(
            f"A stage has run already in {folder.path} on {folder.host.label}. "
            f"Go on there with --resume_experiment_id {plan.id}, or choose another id."
        )
    parameters = {key: folder.absolute(text) if key in recipe.paths else text for key, text in plan.parameters.items()}
    record = replace(earlier, parameters=parameters)
    copies = {name: InputFile(data, plan.copied[name]) for name, data in given.items()}
    entries = await folder.entries() if plan.resumed else []
    for name, file in recipe.inputs.items():
        if name not in copies and file in entries:
            copies[name] = InputFile(await folder.read(file), f"{folder.path}/{file}")
    values = folder.values(parameters)
    for stage in plan.stages:
        check_resume_args(stage.job.resume_args or [], [*values, *names.BEST])
        for template in templates(stage.job) if stage.name in plan.chosen else ():
            known = [*values, *names.BEST] if stage.uses_best else values
            names.check_placeholders(template, known, f"The stage {stage.name}")
    prepared = recipe.set_up(values, copies, plan.chosen, record.stages)
    if not (entries or await folder.is_ours()):
        for host in (folder.host, *other_hosts(plan, folder)):
            with contextlib.suppress(HostError):  # Nothing can be written there either.
                await folder.check_free(prepared, host)
    return SetUp(plan, folder, record, prepared)


def templates(job: Job) -> list[str]:
    """Where placeholders may stand. Not in `setup`, which a shell reads."""
    return [*job.command, *job.env.values(), job.cwd or "", job.snapshot_dir or ""]


async def job_for(plan: ExperimentPlan, stage: Stage, folder: Folder, values: Mapping[str, str]) -> Job:
    """Its command is empty for a stage that is built into the recipe."""
    job, cwd = stage.job, stage.job.cwd and names.fill(stage.job.cwd, values)
    command = [names.fill(word, values) for word in job.command]
    if not command:
        has_gpu = stage.trains and bool((await GpuUse(folder.fleet, job.hosts[0]).survey()).gpus)
        command = load_recipe(plan.recipe).command(stage.name, values, has_gpu)
        cwd = cwd or (None if job.sync else folder.cwd)  # A recipe's paths are absolute, so any folder will do.
    snapshot_dir = job.snapshot_dir or ("{snapshots_dir}" if stage.trains else None)
    restart_values = {key: value for key, value in values.items() if key not in ("snapshot", "step")}
    return replace(
        job,
        command=command,
        cwd=cwd,
        name=f"{job.name or plan.group}-{stage.name}",
        env={name: names.fill(value, values) for name, value in job.env.items()},
        snapshot_dir=snapshot_dir and names.fill(snapshot_dir, values),
        resume_args=job.resume_args and [names.fill(word, restart_values) for word in job.resume_args],
        tags={"experiment": plan.key, "group": plan.group, "experiment_id": plan.id, "stage": stage.name},
    )
