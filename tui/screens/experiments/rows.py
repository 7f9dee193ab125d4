"""Experiments and their stages as tables' rows."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from rich.text import Text

from rankwatch.metrics.names import better_of
from rankwatch.text import duration, number
from rankwatch.tui.theme import state_look, state_mark
from rankwatch.tui.widgets.table import Column
from rankwatch.workflows.experiments.view import ExperimentView, StageView, varying
from rankwatch.workflows.experiments.wording import state_word

_LOOKS_LIKE = {"waiting": "pending", "picking": "stalled", "interrupted": "unreachable", "stopped": "killed"}
_UUID_LENGTH = 36


def mark(state: str, word: str | None = None) -> Text:
    return state_mark(_LOOKS_LIKE.get(state, state), word or state_word(state))


def short_id(view: ExperimentView) -> str:
    is_uuid = len(view.id) == _UUID_LENGTH and view.id.count("-") == 4
    return view.id[:8] if is_uuid else view.id


def counts(views: Sequence[ExperimentView]) -> list[Text]:
    return [
        mark(state, f"{count} {state_word(state)}")
        for state, count in Counter(view.state for view in views).most_common()
    ]


def stage_state(stage: StageView) -> str:
    """A live stage is as its run is: stalled, say."""
    return stage.run.state if stage.state == "running" and stage.run and not stage.run.finished else stage.state


def _strip(view: ExperimentView) -> Text:
    looks = (state_look(_LOOKS_LIKE.get(state, state)) for state in map(stage_state, view.stages))
    return Text.assemble(*looks, (f" {view.current.name}" if view.current and view.state != "waiting" else "", "muted"))


def _parameter(key: str, view: ExperimentView) -> str:
    return view.parameters.get(key, "-")


def _parameter_order(key: str, view: ExperimentView) -> tuple[float, str]:
    try:
        return float(_parameter(key, view)), ""
    except ValueError:
        return float("inf"), _parameter(key, view)


def _widest(texts: Sequence[str | Text], least: int, most: int) -> int:
    return min(most, max([least, *map(len, texts)]))


def experiment_columns(views: Sequence[ExperimentView]) -> list[Column[ExperimentView]]:
    """`views` are ranked."""
    by = views[0].by if views else "test_loss"
    places = {view.key: place for place, view in enumerate(views, 1) if view.best_value is not None}

    def best(view: ExperimentView) -> Text:
        other = f" {view.by}" if view.best and view.by != by else ""
        return Text(number(view.best_value) + other, "bold good" if places.get(view.key) == 1 else "")

    title = "best loss" if better_of(by) != "max" else f"best {by.removeprefix('test_')}"[:16]
    parameters: list[Column[ExperimentView]] = [
        Column(
            key,
            partial(_parameter, key),
            _widest([key, *(_parameter(key, view) for view in views)], 2, 18),
            drop=2 + at,
            sort=partial(_parameter_order, key),
        )
        for at, key in enumerate(varying(views))
    ]
    return [
        Column("#", lambda view: Text(str(places.get(view.key, "")), "muted"), len(str(len(views))), right=True),
        Column("id", short_id, _widest(list(map(short_id, views)), 4, 24), sort=lambda view: view.id),
        Column("state", lambda view: mark(view.state), _widest([mark(view.state) for view in views], 5, 14)),
        Column("stages", _strip, _widest(list(map(_strip, views)), 6, 24), drop=1),
        Column(title, best, len(title), right=True, sort=lambda view: view.best_value),
        Column("at step", lambda view: number(view.best.step if view.best else None), 7, right=True, drop=90),
        *parameters,
        Column("host", lambda view: Text(view.host or "-", "muted"), 9, flex=1, drop=80),
    ]


def _hosts(stage: StageView) -> Text:
    hosts = [host.name for host in stage.run.hosts] if stage.run else []
    return Text(",".join(hosts) or "built in" * bool(stage.log and not stage.run), "muted")


def _figures(stage: StageView) -> Text:
    if stage.note:
        return Text(stage.note.replace("\n", " "), "warn")
    if not (run := stage.run):
        return Text()
    place = {"step": run.step} if run.epoch is None else {"epoch": run.epoch}
    known = place | {"loss": run.loss, "test loss": run.test_loss}
    return Text("  ".join(f"{name} {number(value)}" for name, value in known.items() if value is not None))


def stage_columns(stages: Sequence[StageView]) -> list[Column[StageView]]:
    return [
        Column("stage", lambda stage: stage.name, _widest([stage.name for stage in stages], 5, 24)),
        Column("state", lambda stage: mark(stage_state(stage)), 11),
        Column("time", lambda stage: duration(stage.run.elapsed_s if stage.run else None), 6, right=True),
        Column("hosts", _hosts, _widest(list(map(_hosts, stages)), 5, 20), drop=1),
        Column("run", lambda stage: Text(stage.run.id if stage.run else "", "muted"), 7, drop=2),
        Column("", _figures, _widest(list(map(_figures, stages)), 24, 44), flex=1),
    ]
