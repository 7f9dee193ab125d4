"""From a request to plans: one, or one for each combination of a grid."""

import contextlib
import os
import time
from collections import Counter
from pathlib import Path

from msgspec import Struct

from rankwatch.backends.fleet import Fleet
from rankwatch.errors import InputError, did_you_mean
from rankwatch.job.options import make_job, merge
from rankwatch.profiles.recipe import load_recipe
from rankwatch.structs import replace
from rankwatch.typed_json import Document
from rankwatch.workflows.experiments import names
from rankwatch.workflows.experiments.folder import Folder, FolderRecord
from rankwatch.workflows.experiments.request import ExperimentRequest, StageRequest
from rankwatch.workflows.experiments.setting_up import SetUp, templates, work_out
from rankwatch.workflows.experiments.store import (
    Experiment,
    ExperimentPlan,
    ExperimentProgress,
    Stage,
    all_experiments,
    anchored,
)
from rankwatch.workflows.states import FINISHED, StageState, WorkflowState

_LARGEST_INPUT = 16 << 20  # more than a recipe accepts, so that it refuses what was cut off here
_HOST_KEYS = {"hosts", "hostfile"}


class Draft(Struct, frozen=True):
    """An experiment that has been checked, and of which nothing is written yet."""

    plan: ExperimentPlan
    copies: dict[str, bytes]
    set_up: SetUp  # in a grid, as if on its first hosts
    remarks: list[str]
    goes_on: bool
    """It is resumed as it was, so a stage that was cut short is taken up again."""


def outline(request: ExperimentRequest) -> ExperimentPlan:
    """What the plans share, as far as it is known with no host asked."""
    if request.resume_id is not None and request.grid:
        raise InputError("--grid makes new experiments, and --resume_experiment_id takes up one. Give one of them.")
    resume_id = None if request.resume_id is None else names.folder_name(request.resume_id, "id")
    earlier = _find_earlier(request, resume_id) if resume_id else None
    known = earlier.plan() if earlier else None
    group, model_dir = request.group, request.model_dir
    if known:
        group, model_dir = known.group, model_dir or anchored(known.model_dir, known.home.origin)
    if group is None or not model_dir:
        lacking = [f"--{flag}" for flag, value in ((names.GROUP, group), (names.MODEL_DIR, model_dir)) if not value]
        raise InputError(f"An experiment lives in MODEL_DIR/GROUP/ID. Give {' and '.join(lacking)}.")
    options = merge(known.options if known else {}, request.options)
    stages = [_stage(stage, merge(request.file_options, options)) for stage in request.stages]
    every = [stage.name for stage in stages]
    plan = ExperimentPlan(
        names.folder_name(group, "group"),
        resume_id or "",
        model_dir,
        stages,
        every if request.chosen is None else names.choose_stages(request.chosen, every),
        {},
        request.recipe,
        options=options,
        resumed=bool(resume_id),
        pick=request.pick,
        batch=os.urandom(6).hex(),
    )
    if request.pick and not any(stage.trains for stage in stages):
        raise InputError("--pick needs a stage that trains. Name it train, or give it `trains = true`.")
    if request.grid:
        pool = next((stage.job.hosts for stage in stages if not stage.has_own_hosts), plan.home.hosts[:1])
        if not 1 <= (count := 1 if request.hosts_each is None else request.hosts_each) <= len(pool):
            raise InputError(f"--hosts-per-experiment cannot be {count}. Give 1 to {len(pool)}, or add hosts.")
        return replace(plan.on(pool[:count]), pool=pool, hosts_each=count)
    if request.hosts_each is not None:
        raise InputError("--hosts-per-experiment goes with --grid. A single experiment uses all its hosts.")
    if earlier and (hosts := earlier.progress().hosts) and not request.options.keys() & _HOST_KEYS:
        return replace(plan.on(hosts), pool=hosts, hosts_each=len(hosts))
    # A recipe's programs are single processes.
    return plan.on(plan.home.hosts[:1]) if request.recipe else plan


def _stage(asked: StageRequest, common: Document) -> Stage:
    options = merge(common, asked.options)
    job = make_job({"command": ["-"]} | options, has_parameters=True)
    if job.uses_queue:
        raise InputError("--slurm and --wait are for a single run. Put the experiment in a batch script instead.")
    job = replace(job, command=options.get("command", []))
    return Stage(asked.name, job, asked.trains, asked.uses_best, bool(asked.options.keys() & _HOST_KEYS))


def _find_earlier(request: ExperimentRequest, wanted: str) -> Experiment | None:
    place = request.model_dir and anchored(request.model_dir, os.getcwd())
    found = {
        plan.label + " in " + plan.model_dir: experiment
        for experiment, plan in all_experiments()
        if (plan.id, plan.recipe) == (wanted, request.recipe)
        and request.group in (None, plan.group)
        and place in (None, anchored(plan.model_dir, plan.home.origin))
    }
    if len(found) > 1:
        raise InputError(f"{wanted} could be {' or '.join(found)}. Give --{names.GROUP} and --{names.MODEL_DIR}.")
    return next(iter(found.values()), None)


async def draft(request: ExperimentRequest, shared: ExperimentPlan, fleet: Fleet) -> list[Draft]:
    """Raises InputError for whatever is wrong with any of them."""
    drafts = [await _draft(request, shared, request.given | point, fleet) for point in request.combinations()]
    ((commonest, count),) = Counter(one.plan.id for one in drafts).most_common(1)
    if count > 1:
        used = names.used_in(request.directory_format or "")
        keys = "".join(f"_{{{key}}}" for key in request.grid if key not in used) or "a separator"
        raise InputError(f"{count} combinations would share the id {commonest}. Add {keys} to --directory_format.")
    return drafts


async def _draft(request: ExperimentRequest, shared: ExperimentPlan, given: dict[str, str], fleet: Fleet) -> Draft:
    recipe, folder = load_recipe(request.recipe), await Folder.find(fleet, shared)
    record = await folder.record() if shared.resumed else None
    known = experiment.plan() if (experiment := Experiment(shared.key)).exists() else None
    progress = experiment.progress()
    # One that was still waiting for a host has no folder yet.
    kept = record.parameters if record else known.parameters if known else {}
    stored = {key: value for key, value in kept.items() if recipe.is_parameter(key)}
    parameters = recipe.check(request.defaults | stored | given)
    entries = await folder.entries() if record else []
    copied = {
        name: parameters[name]
        for name, file in recipe.inputs.items()
        if name in parameters and (name in given or file not in entries)
    }
    copies = {
        name: request.piped[path]
        if path in request.piped
        else await _read_input(name, path, shared.home.origin, folder)
        for name, path in copied.items()
    }
    new_id = shared.id or names.new_id(request.directory_format, parameters | {names.GROUP: shared.group})
    plan = replace(shared, id=new_id, parameters=parameters, copied=copied, created=time.time())
    is_repeated = known and (known.asked or known.chosen) == plan.chosen and progress.state not in FINISHED
    takes_up = request.chosen is None or bool(is_repeated)
    if record and takes_up:
        plan = _from_first_unfinished(plan, record, known, progress)
    not_found = f"There is no experiment in {folder.path} on {folder.host.label}"
    is_new = plan.resumed and not record
    hint = did_you_mean(plan.id, [other.id for _, other in all_experiments() if other.id != plan.id]) if is_new else ""
    try:
        set_up = await work_out(plan, fleet, copies)
        needs_earlier_training = not plan.trains and any(stage.uses_best for stage in plan.chosen_stages)
        if is_new and needs_earlier_training and not await folder.logs():
            raise InputError("These stages need its best snapshot, so train first.")
        if (host := Experiment(plan.key).progress().host) in plan.pool[1:] and host:
            await work_out(plan.on([host]), fleet, copies)  # The id may be taken there.
    except InputError as error:
        raise InputError(f"{not_found} to resume.{hint} {error}" if is_new else str(error)) from None
    remarks = [f"{not_found}, so it starts anew.{hint}"] if is_new else []
    # An edited job file may put a new stage before the one that still runs.
    is_at_first = all(
        stage.state != StageState.RUNNING for name, stage in progress.stages.items() if name != plan.chosen[0]
    )
    goes_on = bool(record) and takes_up and is_at_first and set_up.record.parameters == stored
    return Draft(plan, copies, set_up, remarks + _unused(request, plan, given), goes_on)


def _from_first_unfinished(
    plan: ExperimentPlan, record: FolderRecord, known: ExperimentPlan | None, progress: ExperimentProgress
) -> ExperimentPlan:
    """With the stages from the first that has not succeeded; with all of them if there is none."""
    asked = plan.chosen
    succeeded = {name for name, state in record.stages.items() if state == "succeeded"}
    if known and progress.state != WorkflowState.SUCCEEDED:
        left_out = {stage.name for stage in known.stages}.difference(known.asked or known.chosen)
        asked = [name for name in asked if name not in left_out] or asked
        succeeded = {name for name, stage in progress.stages.items() if stage.state == StageState.SUCCEEDED}
    first = next((at for at, name in enumerate(asked) if name not in succeeded), 0)
    return replace(plan, chosen=asked[first:], asked=asked)


def _unused(request: ExperimentRequest, plan: ExperimentPlan, given: dict[str, str]) -> list[str]:
    texts = [request.directory_format or "", *(text for stage in plan.stages for text in templates(stage.job))]
    used = {name for text in texts for name in names.used_in(text)}
    unused = [] if plan.recipe else [name for name in given if name not in used]
    return [f"No stage uses {{{name}}}, so it only goes into config.txt." for name in unused]


def with_piped_inputs(request: ExperimentRequest) -> ExperimentRequest:
    """Read what a shell hands over as a descriptor, as with `<(...)`. The supervisor does not inherit those."""
    piped = {}
    for name in load_recipe(request.recipe).inputs:
        if (path := request.given.get(name, "")).startswith(("/dev/", "/proc/self/")):
            with contextlib.suppress(OSError), open(path, "rb") as file:  # `_read_input` reports a failure.
                piped[path] = file.read(_LARGEST_INPUT)
    return replace(request, piped=piped)


async def _read_input(parameter: str, path: str, origin: str, folder: Folder) -> bytes:
    """From this machine if it has the file, else from the host."""
    try:
        try:
            with Path(origin, os.path.expanduser(path)).open("rb") as file:
                return file.read(_LARGEST_INPUT)
        except FileNotFoundError:
            return await folder.read(folder.absolute(path), _LARGEST_INPUT)
    except OSError as error:
        places = "" if folder.host.is_local else f", here or on {folder.host.label}"
        raise InputError(f"--{parameter}: cannot read {path}{places}: {error.strerror}. Check the path.") from None
