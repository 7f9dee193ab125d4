"""An experiment at one instant, as screens and commands show it. No host is asked."""

import contextlib
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rankwatch.errors import InputError, RankwatchError, did_you_mean
from rankwatch.metrics.names import better_of
from rankwatch.snapshots.ranking import Snapshot
from rankwatch.store.attempt import Attempt
from rankwatch.store.status import RunStatus, last_known
from rankwatch.workflows.experiments.store import (
    ACTIVE,
    Experiment,
    ExperimentPlan,
    StageProgress,
    all_experiments,
    batch_lock,
)


@dataclass(frozen=True)
class StageStatus:
    name: str
    state: str  # as in StageProgress, or skipped: not chosen, or after one that failed
    run: RunStatus | None = None
    log: Path | None = None  # of the process that failed first, else rank 0's
    note: str = ""


@dataclass(frozen=True)
class ExperimentStatus:
    key: str
    group: str
    id: str
    state: str  # as in ExperimentProgress, or interrupted: it is not over, and has no supervisor
    stages: list[StageStatus]
    chosen: list[str]
    parameters: dict[str, str]
    created: float
    reason: str = ""
    host: str | None = None
    folder: str | None = None
    by: str = "test_loss"
    best: Snapshot | None = None
    snapshots: list[Snapshot] = field(default_factory=list)
    trainings: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.group}/{self.id}"

    @property
    def finished(self) -> bool:
        return self.state not in (*ACTIVE, "interrupted")

    @property
    def best_value(self) -> float | None:
        return self.best.value if self.best else None

    @property
    def current(self) -> StageStatus | None:
        """The stage that runs, or at which it ended."""
        return next((s for s in self.stages if s.name in self.chosen and s.state not in ("succeeded", "skipped")), None)

    def to_json(self) -> dict[str, Any]:
        document: dict[str, Any] = {
            "experiment_id": self.id,
            "group": self.group,
            "model_dir": self.folder,
            "host": self.host,
            "state": self.state,
            "reason": self.reason,
            "stages": self.chosen,
            "stage_details": [
                {"name": each.name, "state": each.state, "run": each.run and each.run.id, "note": each.note}
                | {"log": each.log and str(each.log)}
                for each in self.stages
            ],
            "parameters": self.parameters,
        }
        if self.best:
            document |= {"best_snapshot": self.best.path, "by": self.by, "best_value": self.best.value}
            document |= {"best_loss": self.best.value} if "loss" in self.by else {}
        return document | ({"snapshots": list(map(asdict, self.snapshots))} if self.state == "picking" else {})


def status_of(experiment: Experiment, plan: ExperimentPlan | None = None) -> ExperimentStatus:
    plan = plan or experiment.plan()
    # The lock first: a supervisor stores the end, and then lets go.
    is_driven, state = batch_lock(plan.batch).is_held(), experiment.progress()
    is_active = state.state in ACTIVE
    stages = [_stage(experiment, stage.name, state.stages.get(stage.name), is_active) for stage in plan.stages]
    is_lost = is_active and not is_driven
    has_host = state.host or not plan.pool
    return ExperimentStatus(
        experiment.key,
        plan.group,
        plan.id,
        "interrupted" if is_lost else state.state,
        stages,
        plan.chosen,
        plan.parameters,
        plan.created,
        "Its supervisor has ended, so no further stage starts." if is_lost else state.reason,
        (plan.on(state.host) if state.host else plan).home.hosts[0].label if has_host else None,
        state.folder,
        state.by,
        state.best,
        state.snapshots,
        state.trainings,
    )


def _stage(experiment: Experiment, name: str, stage: StageProgress | None, is_active: bool) -> StageStatus:
    if stage is None or (stage.state == "waiting" and not is_active):
        return StageStatus(name, "skipped")
    run, own_log = stage.run, experiment.log_path(name)
    attempt, status = (run.latest(), last_known(run)) if run else (None, None)
    has_own_log = stage.state == "succeeded" and own_log.exists()
    log = _telling_log(attempt, status) if attempt and status else own_log if has_own_log else None
    return StageStatus(name, stage.state, status, log, stage.note)


def _telling_log(attempt: Attempt, status: RunStatus) -> Path:
    failure, plan = status.failure, attempt.plan
    failed = (each for each in plan.processes if failure and (each.role, each.rank) == (failure.role, failure.rank))
    return attempt.log_path(next(failed, plan.workers[0]))


def list_experiments(group: str | None = None) -> list[ExperimentStatus]:
    """Oldest first."""
    statuses = []
    for experiment, plan in all_experiments():
        with contextlib.suppress(RankwatchError):
            statuses += [status_of(experiment, plan)] if group in (None, plan.group) else []
    return statuses


def unsupervised_labels() -> list[str]:
    """Much cheaper than the statuses."""
    labels = []
    for experiment, plan in all_experiments():
        with contextlib.suppress(RankwatchError):
            if not batch_lock(plan.batch).is_held() and experiment.progress().state in ACTIVE:
                labels.append(plan.label)
    return labels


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
        return status.by != "test_loss", -status.best_value if better_of(status.by) == "max" else status.best_value

    return sorted(statuses, key=lambda status: (place(status), status.created, status.id))


def varying(statuses: Iterable[ExperimentStatus]) -> list[str]:
    """The parameters in which these differ."""
    sets = [status.parameters for status in statuses]
    keys = dict.fromkeys(key for parameters in sets for key in parameters)
    return [key for key in keys if len({parameters.get(key) for parameters in sets}) > 1]
