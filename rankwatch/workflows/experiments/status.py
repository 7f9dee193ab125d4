"""An experiment at one instant, as screens and commands show it. No host is asked."""

import contextlib
import math
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from rankwatch.errors import InputError, RankwatchError, did_you_mean
from rankwatch.metrics.names import better_of
from rankwatch.snapshots.model import Snapshot
from rankwatch.snapshots.ranking import rank
from rankwatch.store.attempt import Attempt
from rankwatch.store.status import RunStatus, last_known
from rankwatch.typed_json import Document, to_json
from rankwatch.workflows.experiments.store import Experiment, ExperimentPlan, StageProgress, all_experiments, batch_lock
from rankwatch.workflows.states import FINISHED, StageState, WorkflowState, state_word


class StageStatus(Struct, frozen=True):
    name: str
    state: StageState
    run: RunStatus | None = None
    log: Path | None = None  # of the process that failed first, else rank 0's
    note: str = ""


class ExperimentStatus(Struct, frozen=True):
    key: str
    group: str
    id: str
    state: WorkflowState
    stages: list[StageStatus]
    chosen: list[str]
    parameters: dict[str, str]
    created: float
    reason: str = ""
    host: str | None = None
    folder: str | None = None
    by: str = "test_loss"
    best: Snapshot | None = None
    snapshots: list[Snapshot] = []
    trainings: list[str] = []

    @property
    def label(self) -> str:
        return f"{self.group}/{self.id}"

    @property
    def finished(self) -> bool:
        return self.state in FINISHED

    @property
    def best_value(self) -> float | None:
        return self.best.value if self.best else None

    @property
    def current(self) -> StageStatus | None:
        """The stage that runs, or at which it ended."""
        unfinished = (stage for stage in self.stages if stage.state not in (StageState.SUCCEEDED, StageState.SKIPPED))
        return next((stage for stage in unfinished if stage.name in self.chosen), None)

    @property
    def is_higher_better(self) -> bool:
        return better_of(self.by) == "max"

    def pickable(self) -> list[Snapshot]:
        """The whole snapshots, best first."""
        return [snapshot for snapshot in rank(self.snapshots, self.by) if snapshot.state == "ok"]

    def find_snapshot(self, wanted: str) -> Snapshot:
        """One to pick, by its step or its path, or the `best`."""
        if not self.snapshots or self.finished:
            state = state_word(self.state)
            raise InputError(f"{self.label} is {state}, and waits for no pick. Start or resume it with --pick.")
        usable = [snapshot for snapshot in self.snapshots if snapshot.state == "ok"]
        name = self.best.path if wanted == "best" and self.best else wanted
        for snapshot in reversed(usable):
            if name in (str(snapshot.step), snapshot.path):
                return snapshot
        steps = ", ".join(str(snapshot.step) for snapshot in usable[-20:])
        raise InputError(f"{self.label} has no complete snapshot {wanted!r}. Give a path, or one of the steps {steps}.")

    def to_json(self) -> Document:
        document: Document = {
            "experiment_id": self.id,
            "group": self.group,
            "model_dir": self.folder,
            "host": self.host,
            "state": self.state,
            "reason": self.reason,
            "stages": self.chosen,
            "stage_details": [
                {"name": stage.name, "state": stage.state, "run": stage.run and stage.run.id, "note": stage.note}
                | {"log": stage.log and str(stage.log)}
                for stage in self.stages
            ],
            "parameters": self.parameters,
        }
        if self.best:
            document |= {"best_snapshot": self.best.path, "by": self.by, "best_value": self.best.value}
            document |= {"best_loss": self.best.value} if "loss" in self.by else {}
        return document | ({"snapshots": to_json(self.snapshots)} if self.state == WorkflowState.PICKING else {})


def status_of(experiment: Experiment, plan: ExperimentPlan | None = None) -> ExperimentStatus:
    plan = plan or experiment.plan()
    # The lock first: a supervisor stores the end, and then lets go.
    is_held, progress = batch_lock(plan.batch).is_held(), experiment.progress()
    is_active = progress.state not in FINISHED
    stages = [_stage(experiment, stage.name, progress.stages.get(stage.name), is_active) for stage in plan.stages]
    is_lost = is_active and not is_held
    has_host = progress.host or not plan.pool
    return ExperimentStatus(
        experiment.key,
        plan.group,
        plan.id,
        WorkflowState.INTERRUPTED if is_lost else progress.state,
        stages,
        plan.chosen,
        plan.parameters,
        plan.created,
        "Its supervisor has ended, so no further stage starts." if is_lost else progress.reason,
        (plan.on(progress.hosts) if progress.host else plan).home.hosts[0].label if has_host else None,
        progress.folder,
        progress.by,
        progress.best,
        progress.snapshots,
        progress.trainings,
    )


def _stage(experiment: Experiment, name: str, stage: StageProgress | None, is_active: bool) -> StageStatus:
    if stage is None or (stage.state == StageState.WAITING and not is_active):
        return StageStatus(name, StageState.SKIPPED)
    run, own_log = stage.run, experiment.log_path(name)
    attempt, status = (run.latest(), last_known(run)) if run else (None, None)
    has_own_log = stage.state == StageState.SUCCEEDED and own_log.exists()
    log = _telling_log(attempt, status) if attempt and status else own_log if has_own_log else None
    return StageStatus(name, stage.state, status, log, stage.note)


def _telling_log(attempt: Attempt, status: RunStatus) -> Path:
    failure, plan = status.failure, attempt.plan
    failed = (one for one in plan.processes if failure and (one.role, one.rank) == (failure.role, failure.rank))
    return attempt.log_path(next(failed, plan.workers[0]))


def list_experiments(group: str | None = None) -> list[ExperimentStatus]:
    """Oldest first."""
    statuses = []
    for experiment, plan in all_experiments():
        with contextlib.suppress(RankwatchError):
            statuses += [status_of(experiment, plan)] if group in (None, plan.group) else []
    return statuses


def find_experiments(text: str) -> list[ExperimentStatus]:
    """A group's; else the newest with this GROUP/ID or id; else the only one whose id starts so; or the `last`."""
    statuses = list_experiments()
    if group := [status for status in statuses if status.group == text]:
        return group
    if named := [status for status in statuses if text in ("last", status.label, status.id)]:
        if text != "last" and len({status.label for status in named}) > 1:
            raise InputError(
                f"{text!r} could be {', '.join(status.label for status in named[:5])}. Give the group too."
            )
        return named[-1:]
    starting = [status for status in statuses if text and (status.id.startswith(text) or status.label.startswith(text))]
    if len(starting) == 1:
        return starting
    if starting:
        raise InputError(f"{text!r} could be {', '.join(status.label for status in starting[:5])}. Give more of it.")
    hint = did_you_mean(text, [name for status in statuses for name in (status.group, status.label)])
    raise InputError(f"There is no group or experiment {text!r}.{hint} `rankwatch experiments` lists them.")


def ranked(statuses: Iterable[ExperimentStatus]) -> list[ExperimentStatus]:
    """Best first. Those with a loss come before those ranked by something else, and those with no result last."""

    def place(status: ExperimentStatus) -> tuple[float, float]:
        if status.best_value is None or not math.isfinite(status.best_value):
            return math.inf, 0
        return status.by != "test_loss", -status.best_value if status.is_higher_better else status.best_value

    return sorted(statuses, key=lambda status: (place(status), status.created, status.id))


def varying(statuses: Iterable[ExperimentStatus]) -> list[str]:
    """The parameters in which these differ."""
    sets = [status.parameters for status in statuses]
    keys = dict.fromkeys(key for parameters in sets for key in parameters)
    return [key for key in keys if len({parameters.get(key) for parameters in sets}) > 1]
