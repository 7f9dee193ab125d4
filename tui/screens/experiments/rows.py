"""Experiments and their stages as tables' rows."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from rich.text import Text

from rankwatch.api.experiments import ExperimentStatus, StageState, StageStatus, varying
from rankwatch.api.workflows import WorkflowState, state_word
from rankwatch.text import duration, number
from rankwatch.tui.screens.workflow import LOOKS_LIKE, workflow_mark
from rankwatch.tui.theme import state_look
from rankwatch.tui.widgets.table import Column

_UUID_LENGTH = 36


def short_id(status: ExperimentStatus) -> str:
    is_uuid = len(status.id) == _UUID_LENGTH and status.id.count("-") == 4
    return status.id[:8] if is_uuid else status.id


def counts(statuses: Sequence[ExperimentStatus]) -> list[Text]:
    return [
        workflow_mark(state, f"{count} {state_word(state)}")
        for state, count in Counter(status.state for status in statuses).most_common()
    ]


def stage_state(stage: StageStatus) -> str:
    """A live stage is as its run is: stalled, say."""
    return (
        stage.run.state if stage.state == StageState.RUNNING and stage.run and not stage.run.finished else stage.state
    )


def _strip(status: ExperimentStatus) -> Text:
    looks = (state_look(LOOKS_LIKE.get(state, state)) for state in map(stage_state, status.stages))
    return Text.assemble(
        *looks, (f" {status.current.name}" if status.current and status.state != WorkflowState.WAITING else "", "muted")
    )


def _parameter(key: str, status: ExperimentStatus) -> str:
    return status.parameters.get(key, "-")


def _parameter_order(key: str, status: ExperimentStatus) -> tuple[float, str]:
    try:
        return float(_parameter(key, status)), ""
    except ValueError:
        return float("inf"), _parameter(key, status)


def _widest(texts: Sequence[str | Text], least: int, most: int) -> int:
    return min(most, max([least, *map(len, texts)]))


def experiment_columns(statuses: Sequence[ExperimentStatus]) -> list[Column[ExperimentStatus]]:
    """`statuses` are ranked."""
    by = statuses[0].by if statuses else "test_loss"
    places = {status.key: place for place, status in enumerate(statuses, 1) if status.best_value is not None}

    def best(status: ExperimentStatus) -> Text:
        other = f" {status.by}" if status.best and status.by != by else ""
        return Text(number(status.best_value) + other, "bold good" if places.get(status.key) == 1 else "")

    title = f"best {by.removeprefix('test_')}"[:16]
    parameters: list[Column[ExperimentStatus]] = [
        Column(
            key,
            partial(_parameter, key),
            _widest([key, *(_parameter(key, status) for status in statuses)], 2, 18),
            drop=2 + at,
            sort=partial(_parameter_order, key),
        )
        for at, key in enumerate(varying(statuses))
    ]
    return [
        Column("#", lambda status: Text(str(places.get(status.key, "")), "muted"), len(str(len(statuses))), right=True),
        Column("id", short_id, _widest(list(map(short_id, statuses)), 4, 24), sort=lambda status: status.id),
        Column(
            "state",
            lambda status: workflow_mark(status.state),
            _widest([workflow_mark(status.state) for status in statuses], 5, 14),
        ),
        Column("stages", _strip, _widest(list(map(_strip, statuses)), 6, 24), drop=1),
        Column(title, best, len(title), right=True, sort=lambda status: status.best_value),
        Column("at step", lambda status: number(status.best.step if status.best else None), 7, right=True, drop=90),
        *parameters,
        Column("host", lambda status: Text(status.host or "-", "muted"), 9, flex=1, drop=80),
    ]


def _hosts(stage: StageStatus) -> Text:
    hosts = [host.name for host in stage.run.hosts] if stage.run else []
    return Text(",".join(hosts) or ("built in" if stage.log and not stage.run else ""), "muted")


def _figures(stage: StageStatus) -> Text:
    if stage.note:
        return Text(stage.note.replace("\n", " "), "warn")
    if not (run := stage.run):
        return Text()
    place = {"step": run.step} if run.epoch is None else {"epoch": run.epoch}
    known = place | {"loss": run.loss, "test loss": run.test_loss}
    return Text("  ".join(f"{name} {number(value)}" for name, value in known.items() if value is not None))


def stage_columns(stages: Sequence[StageStatus]) -> list[Column[StageStatus]]:
    return [
        Column("stage", lambda stage: stage.name, _widest([stage.name for stage in stages], 5, 24)),
        Column("state", lambda stage: workflow_mark(stage_state(stage)), 11),
        Column("time", lambda stage: duration(stage.run.elapsed_s if stage.run else None), 6, right=True),
        Column("hosts", _hosts, _widest(list(map(_hosts, stages)), 5, 20), drop=1),
        Column("run", lambda stage: Text(stage.run.id if stage.run else "", "muted"), 7, drop=2),
        Column("", _figures, _widest(list(map(_figures, stages)), 24, 44), flex=1),
    ]
