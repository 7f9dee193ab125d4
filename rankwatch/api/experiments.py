"""Experiments: `pipeline` and `caffe`. A request says what is wanted, and `begin` checks and stores it."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from rankwatch.api.results import Prompter
from rankwatch.api.workflows import AsyncWorkflow
from rankwatch.errors import InputError, RankwatchError
from rankwatch.execution.connect import fleet_for
from rankwatch.metrics.logs.log_text import FileText as FileText
from rankwatch.profiles.caffe_recipe import parameters as caffe
from rankwatch.profiles.recipe import load_recipe
from rankwatch.structs import replace
from rankwatch.supervisor.channel import Unavailable
from rankwatch.supervisor.process import channel_over, start_supervisor
from rankwatch.workflows.experiments import beginning, planning
from rankwatch.workflows.experiments.beginning import DryRun as DryRun
from rankwatch.workflows.experiments.request import ExperimentRequest as ExperimentRequest
from rankwatch.workflows.experiments.request import StageRequest, read_file
from rankwatch.workflows.experiments.request import read_assignments as read_assignments
from rankwatch.workflows.experiments.request import read_grid as read_grid
from rankwatch.workflows.experiments.status import ExperimentStatus as ExperimentStatus
from rankwatch.workflows.experiments.status import StageStatus as StageStatus
from rankwatch.workflows.experiments.status import find_experiments as find_experiments
from rankwatch.workflows.experiments.status import list_experiments as list_experiments
from rankwatch.workflows.experiments.status import ranked as ranked
from rankwatch.workflows.experiments.status import status_of
from rankwatch.workflows.experiments.status import varying as varying
from rankwatch.workflows.experiments.store import Experiment, batch_lock
from rankwatch.workflows.experiments.store import command_for as command_for
from rankwatch.workflows.experiments.store import how_to_resume as how_to_resume
from rankwatch.workflows.states import StageState as StageState

CAFFE_PARAMETERS = caffe.PARAMETERS


class AsyncExperiments(AsyncWorkflow):
    """Some experiments of one group, by their statuses' keys. A supervisor acts on changes, after `attach`."""

    def __init__(self, keys: Sequence[str], prompter: Prompter | None = None) -> None:
        self.keys, self._experiments = keys, list(map(Experiment, keys))
        super().__init__(self._experiments, prompter)
        plan = self._experiments[0].plan()
        self.group, self.title = plan.group, plan.label if len(keys) == 1 else plan.group

    def command(self, flag: str) -> str:
        return command_for(self.title, flag)

    def statuses(self) -> list[ExperimentStatus]:
        """Of those that have not been forgotten. It waits for the disk, and asks no host."""
        return [status_of(experiment) for experiment in self._experiments if experiment.exists()]

    def resume(self) -> None:
        """Have those that failed or were stopped go on at their first unfinished stage."""
        batches: dict[str, str] = {}
        for experiment in self._experiments:
            # Each old batch gets a new name, since its supervisor may still be at work on others.
            experiment.resume(batches.setdefault(experiment.plan().batch, os.urandom(6).hex()))

    def forget(self) -> None:
        """Their folders on the hosts and their stages' runs stay."""
        for experiment in self._experiments:
            experiment.remove()


def experiment_status(key: str) -> ExperimentStatus:
    return status_of(Experiment(key))


def pick(status: ExperimentStatus, wanted: str) -> str:
    """End the pause of --pick. `wanted` is a step, a path, or `best`. Returns the snapshot's path."""
    path = status.find_snapshot(wanted).path
    Experiment(status.key).write("pick", path)
    return path


def pipeline_request(job_file: Path) -> ExperimentRequest:
    request = read_file(job_file)
    if not request.stages:
        raise InputError(f"{job_file} has no stages. Add a [[stage]] with a name and a command for each.")
    return replace(request, group=request.group or job_file.stem, model_dir=request.model_dir or "experiments")


def caffe_request(job_file: Path | None, given: Mapping[str, str]) -> ExperimentRequest:
    """`given` has some of CAFFE_PARAMETERS, and any `bb_CLASS` weights."""
    request = _read_caffe_file(job_file) if job_file else ExperimentRequest()
    stages = [
        StageRequest(
            name, {"per_host": 1, "profile": "caffe" if name == "train" else "plain"}, name == "train", name == "trt"
        )
        for name in caffe.STAGES
    ]
    given = {name.lower() if name.startswith(caffe.WEIGHT) else name: value for name, value in given.items()}
    return replace(request, recipe="caffe", stages=stages, given=given)


def _read_caffe_file(path: Path) -> ExperimentRequest:
    request = read_file(path, caffe.is_parameter)
    if request.stages:
        raise InputError(f"{path} lists stages of its own, so it is for `rankwatch pipeline`.")
    if "gpus" in request.file_options:
        raise InputError(
            f'{path}: Caffe is one process, however many GPUs it uses. Write gpu = "0,1" in place of gpus.'
        )
    beside = {
        name: path.parent / request.defaults[name] for name in load_recipe("caffe").inputs if name in request.defaults
    }
    found = {name: os.path.abspath(file) for name, file in beside.items() if file.exists()}
    return replace(request, defaults=request.defaults | found)


async def dry_run(
    request: ExperimentRequest, prompter: Prompter | None, progress: Callable[[str], None]
) -> tuple[list[DryRun], list[str]]:
    """Check the experiments and set them up, but store nothing here. Also returns what the user should know."""
    shared = planning.outline(request)
    progress(f"setting up on {shared.home.hosts[0].label}")
    async with fleet_for(shared.home, prompter) as fleet:
        drafts = await planning.draft(request, shared, fleet)
        return [await beginning.dry_run(draft) for draft in drafts], beginning.remarks_on(drafts)


async def begin(
    request: ExperimentRequest, prompter: Prompter | None, progress: Callable[[str], None]
) -> tuple[AsyncExperiments, list[str]]:
    """Check, set up and store the experiments; attaching starts them. Also returns what the user should know."""
    shared = planning.outline(request)
    progress(f"setting up on {shared.home.hosts[0].label}")
    lock = batch_lock(shared.batch)
    connection = start_supervisor(lock, Experiment.kind, shared.batch, asks=bool(prompter))
    assert connection  # The batch's name is new.
    with connection:
        channel = await channel_over(connection.dup(), prompter)
        try:
            stored = await channel.ask(beginning.Begin(planning.with_piped_inputs(request), shared))
        except Unavailable:
            raise RankwatchError(
                f"The supervisor died during the set-up. See {lock.path.with_suffix('.log')}."
            ) from None
        finally:
            await channel.close()
        experiments = AsyncExperiments(stored.keys, prompter)
        experiments.hold_back(shared.batch, connection.dup())
    return experiments, stored.remarks
