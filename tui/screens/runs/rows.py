"""The columns of the list of runs, and the words on the one at the cursor."""

import shlex
from collections.abc import Callable, Mapping, Sequence

from rich.text import Text

from rankwatch.hosts.ranges import fold
from rankwatch.job.job import Job
from rankwatch.store.status import RunStatus
from rankwatch.text import duration, number, plural
from rankwatch.tui.screens.run.words import is_unsupervised
from rankwatch.tui.theme import STATES, state_look, state_mark
from rankwatch.tui.widgets.table import Column


def _ago(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{int(seconds // length)}{unit} ago"
    return "just now"


def columns(views: Sequence[RunStatus], doing: Mapping[str, str], now: float) -> list[Column[RunStatus]]:
    def figure(title: str, value: Callable[[RunStatus], float | None], drop: int) -> Column[RunStatus]:
        def cell(view: RunStatus) -> Text:
            return Text(number(value(view)), "muted" if view.state == "unknown" or value(view) is None else "")

        width = max([len(title), *(len(number(value(view))) for view in views)])
        return Column(title, cell, width, right=True, drop=drop, sort=value)

    def state(view: RunStatus) -> Text:
        return (
            state_mark("starting", doing[view.id].split()[0].rstrip(":"))
            if view.id in doing
            else state_mark(view.state)
        )

    def remark(view: RunStatus) -> Text:
        if is_unsupervised(view):
            return Text("unsupervised", "warn")
        return Text(view.reason or next(iter(view.warnings), ""), "muted")

    name_width = min(28, max([8, *(len(view.name) for view in views)]))
    return [
        Column("name", lambda v: Text(v.name, "" if v.finished else "bold"), name_width, sort=lambda v: v.name.lower()),
        Column(
            "id",
            lambda view: Text(view.id, "muted"),
            7,
            drop=4 if len({view.name for view in views}) == len(views) else 1,
        ),
        Column("state", state, 12, sort=lambda view: list(STATES).index(view.state)),
        figure("ranks", lambda view: len(view.workers) or None, 3),
        figure("attempt", lambda view: view.attempt, 7),
        *[figure("epoch", lambda view: view.epoch, 5)] * any(view.epoch for view in views),
        figure("step", lambda view: view.step, 5),
        figure("speed", lambda view: view.speed, 2),
        figure("loss", lambda view: view.loss, 1),
        figure("test loss", lambda view: view.test_loss, 6),
        Column("time", lambda view: duration(view.elapsed_s), 6, right=True, drop=2, sort=lambda view: view.elapsed_s),
        Column("started", lambda v: Text(_ago(now - v.created), "muted"), 8, right=True, sort=lambda v: v.created),
        Column("", remark, 20, flex=1, drop=8),
    ]


def details(view: RunStatus, job: Job) -> Text:
    size = f"{plural(len(view.workers), 'rank')} on " * bool(view.processes) + fold(host.label for host in job.hosts)
    facts = [size, f"profile {job.profile}", f"attempt {view.attempt}", *["unsupervised"] * is_unsupervised(view)]
    lines = [Text.assemble((view.reason, state_look(view.state)[1]))] * bool(view.reason)
    lines += [Text.assemble((warning, "warn")) for warning in view.warnings[:2]]
    lines += [Text(shlex.join([*filter(None, [job.workload]), *job.command]))]
    return Text("\n").join([*lines, Text.assemble((" · ".join(facts), "muted"))])
