"""The columns of the list of runs, and the words on the one at the cursor."""

import shlex
from collections.abc import Callable, Mapping, Sequence

from rich.text import Text

from rankwatch.api.results import RunState, RunStatus
from rankwatch.hosts.ranges import fold
from rankwatch.job.job import Job
from rankwatch.text import duration, number, plural
from rankwatch.tui.screens.run.words import is_unsupervised
from rankwatch.tui.theme import STATES, state_look, state_mark
from rankwatch.tui.widgets.table import Column

_BAR_CELLS = 10


def _ago(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{int(seconds // length)}{unit} ago"
    return "just now"


def columns(statuses: Sequence[RunStatus], doing: Mapping[str, str], now: float) -> list[Column[RunStatus]]:
    def figure(title: str, value: Callable[[RunStatus], float | None], drop: int) -> Column[RunStatus]:
        def cell(status: RunStatus) -> Text:
            return Text(
                number(value(status)), "muted" if status.state == RunState.UNKNOWN or value(status) is None else ""
            )

        width = max([len(title), *(len(number(value(status))) for status in statuses)])
        return Column(title, cell, width, right=True, drop=drop, sort=value)

    def state(status: RunStatus) -> Text:
        return (
            state_mark("starting", doing[status.id].split()[0].rstrip(":"))
            if status.id in doing
            else state_mark(status.state)
        )

    def remark(status: RunStatus) -> Text:
        if is_unsupervised(status):
            return Text("unsupervised", "warn")
        return Text(status.reason or next(iter(status.warnings), ""), "muted")

    def progress(status: RunStatus) -> Text:
        if status.progress is None:
            return Text()
        done, is_live = int(status.progress * _BAR_CELLS), status.state == RunState.RUNNING
        bar = ("━" * done, "accent" if is_live else "muted"), ("─" * (_BAR_CELLS - done), "faint")
        return Text.assemble(*bar, f" {int(status.progress * 100):3}%")

    left: Column[RunStatus] = Column(
        "left", lambda status: duration(status.eta_s), 6, right=True, drop=3, sort=lambda status: status.eta_s
    )
    planned = [Column("progress", progress, _BAR_CELLS + 5, drop=2, sort=lambda status: status.progress), left]
    has_plans = any(status.progress is not None for status in statuses)
    has_epochs = any(status.epoch for status in statuses)
    name_width = min(28, max([8, *(len(status.name) for status in statuses)]))
    return [
        Column("name", lambda v: Text(v.name, "" if v.finished else "bold"), name_width, sort=lambda v: v.name.lower()),
        Column(
            "id",
            lambda status: Text(status.id, "muted"),
            7,
            drop=4 if len({status.name for status in statuses}) == len(statuses) else 1,
        ),
        Column("state", state, 12, sort=lambda status: list(STATES).index(status.state)),
        figure("ranks", lambda status: len(status.workers) or None, 3),
        figure("attempt", lambda status: status.attempt, 7),
        *([figure("epoch", lambda status: status.epoch, 5)] if has_epochs else []),
        figure("step", lambda status: status.step, 5),
        *(planned if has_plans else []),
        figure("speed", lambda status: status.speed, 2),
        figure("loss", lambda status: status.loss, 1),
        figure("test loss", lambda status: status.test_loss, 6),
        Column(
            "time",
            lambda status: duration(status.wall_s),
            6,
            right=True,
            drop=2,
            sort=lambda status: status.wall_s,
        ),
        Column("started", lambda v: Text(_ago(now - v.created), "muted"), 8, right=True, sort=lambda v: v.created),
        Column("", remark, 20, flex=1, drop=8),
    ]


def details(status: RunStatus, job: Job) -> Text:
    hosts = fold(host.label for host in job.hosts)
    size = f"{plural(len(status.workers), 'rank')} on {hosts}" if status.processes else hosts
    facts = [size, f"profile {job.profile}", f"attempt {status.attempt}"]
    if is_unsupervised(status):
        facts.append("unsupervised")
    lines = [Text.assemble((status.reason, state_look(status.state)[1]))] if status.reason else []
    lines += [Text.assemble((warning, "warn")) for warning in status.warnings[:2]]
    lines += [Text(shlex.join([*filter(None, [job.workload]), *job.command]))]
    return Text("\n").join([*lines, Text.assemble((" · ".join(facts), "muted"))])
