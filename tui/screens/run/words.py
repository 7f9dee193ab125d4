"""What a run's title bar and banner say."""

import re
from typing import NamedTuple

from rich.text import Text

from rankwatch.metrics.snapshot_names import counts_epochs
from rankwatch.snapshots.ranking import Snapshot
from rankwatch.store.status import RunStatus
from rankwatch.text import duration, number, plural, step_word
from rankwatch.tui.theme import Severity, state_mark
from rankwatch.tui.widgets.drawn import safe

_ALARMING = ("stalled", "failed", "timed-out")


class Notice(NamedTuple):
    severity: Severity
    sentence: str
    hints: list[tuple[str, str]]


def state_of(view: RunStatus) -> Text:
    word = view.state.upper() if view.state in _ALARMING else view.state
    if view.state == "stalled" and view.quiet_s is not None:
        word += f" {duration(view.quiet_s)}"
    mark = state_mark(view.state, word)
    mark.stylize("bold")
    return mark


def is_unsupervised(view: RunStatus) -> bool:
    return not (view.finished or view.supervised or view.state == "starting")


def size_of(view: RunStatus) -> str:
    return f"{plural(len(view.hosts), 'host')} {plural(len(view.workers), 'rank')}" if view.hosts else ""


def _figure(before: str, value: float | None, after: str = "", old: bool = False) -> Text:
    if value is None:
        return Text()
    return Text.assemble((before, "muted"), (number(value), "muted" if old else ""), (after, "muted"))


def _place(snapshot: Snapshot) -> str:
    return "epoch " * counts_epochs(snapshot.path) + str(snapshot.step)


def title_parts(view: RunStatus, best: Snapshot | None, room: int) -> list[Text]:
    """Those that fit, in the order of reading."""
    old, name = view.state == "unknown", safe(view.name, "bold")
    name.truncate(max(8, room // 4), overflow="ellipsis")
    unit = re.sub(r"/sec(ond)?$", "/s", view.speed_unit or "a second")
    # The lower its number, the longer a part stays.
    parts = [
        (0, name),
        (0, state_of(view)),
        (0, Text("unsupervised" * is_unsupervised(view), "warn")),
        (4 if view.attempt > 1 else 8, Text(f"attempt {view.attempt}", "muted")),
        (7, Text(size_of(view), "muted")),
        (3, _figure("epoch ", view.epoch, old=old)),
        (3 if view.epoch is None else 6, _figure(f"{step_word(view.epoch)} ", view.step, old=old)),
        (1, _figure("", view.speed, f" {unit[:20]}", old)),
        (2, _figure("loss ", view.loss, old=old)),
        (5, _figure("best ", best.value, f" @{_place(best)}" * (best.step is not None)) if best else Text()),
    ]
    parts = [part for part in parts if part[1]]
    while sum(text.cell_len + 2 for _, text in parts) > room and (last := max(rank for rank, _ in parts)):
        parts = [part for part in parts if part[0] != last]
    return [text for _, text in parts]


def notice_for(view: RunStatus, resumes_from: Snapshot | None, best: Snapshot | None) -> Notice | None:
    origin = f" from {_place(resumes_from)}" if resumes_from and resumes_from.step is not None else ""
    why, kill, restart = ("w", "why"), ("k", "kill"), ("r", f"restart{origin}")
    sentence = " ".join(dict.fromkeys(filter(None, [view.reason, *view.warnings[:2]])))
    sentence += f" ({len(view.warnings) - 2} more under Events.)" * (len(view.warnings) > 2)
    if view.state in _ALARMING:
        return Notice("warn" if view.state == "stalled" else "bad", sentence or view.state, [why, restart, kill])
    if view.state == "succeeded" and not view.warnings:
        saved = f" The best snapshot is {best.path.rpartition('/')[2]}." if best else ""
        return Notice("good", f"It finished in {duration(view.elapsed_s)}.{saved}", [("5", "see all")] * bool(best))
    if view.state == "killed":
        if view.warnings:
            return Notice("bad", sentence, [("k", "kill again")])
        return Notice("info", sentence + " All its processes are gone." * view.finished, [restart])
    if view.warnings or (view.state == "unknown" and view.caught_up):
        return Notice("warn", sentence, [("6", "see the hosts")] if any(host.problem for host in view.hosts) else [])
    return Notice("info", sentence, []) if sentence else None
