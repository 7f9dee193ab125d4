"""What a run's title bar and banner say."""

import re
from typing import NamedTuple

from rich.text import Text

from rankwatch.api.results import RunState, RunStatus
from rankwatch.api.snapshots import Snapshot, counts_epochs
from rankwatch.text import duration, number, plural, step_word
from rankwatch.tui.safe_text import safe
from rankwatch.tui.theme import Severity, state_mark

_ALARMING = ("stalled", "failed", "timed-out")


class Notice(NamedTuple):
    severity: Severity
    sentence: str
    hints: list[tuple[str, str]]


def state_of(status: RunStatus) -> Text:
    word = status.state.upper() if status.state in _ALARMING else status.state
    if status.state == RunState.STALLED and status.quiet_s is not None:
        word += f" {duration(status.quiet_s)}"
    mark = state_mark(status.state, word)
    mark.stylize("bold")
    return mark


def is_unsupervised(status: RunStatus) -> bool:
    return not (status.finished or status.supervised or status.state == RunState.STARTING)


def size_of(status: RunStatus) -> str:
    return f"{plural(len(status.hosts), 'host')} {plural(len(status.workers), 'rank')}" if status.hosts else ""


def _figure(before: str, value: float | None, after: str = "", old: bool = False) -> Text:
    if value is None:
        return Text()
    return Text.assemble((before, "muted"), (number(value), "muted" if old else ""), (after, "muted"))


def _place(snapshot: Snapshot) -> str:
    return f"epoch {snapshot.step}" if counts_epochs(snapshot.path) else str(snapshot.step)


def title_parts(status: RunStatus, best: Snapshot | None, room: int) -> list[Text]:
    """Those that fit, in the order of reading."""
    old, name = status.state == RunState.UNKNOWN, safe(status.name, "bold")
    name.truncate(max(8, room // 4), overflow="ellipsis")
    unit = re.sub(r"/sec(ond)?$", "/s", status.speed_unit or "a second")
    # The lower its number, the longer a part stays.
    parts = [
        (0, name),
        (0, state_of(status)),
        (0, Text("unsupervised" if is_unsupervised(status) else "", "warn")),
        (4 if status.attempt > 1 else 8, Text(f"attempt {status.attempt}", "muted")),
        (7, Text(size_of(status), "muted")),
        (3, _figure("epoch ", status.epoch, old=old)),
        (3 if status.epoch is None else 6, _figure(f"{step_word(status.epoch)} ", status.step, old=old)),
        (1, _figure("", status.speed, f" {unit[:20]}", old)),
        (2, _figure("loss ", status.loss, old=old)),
        (5, _figure("best ", best.value, "" if best.step is None else f" @{_place(best)}") if best else Text()),
    ]
    parts = [part for part in parts if part[1]]
    while sum(text.cell_len + 2 for _, text in parts) > room and (last := max(rank for rank, _ in parts)):
        parts = [part for part in parts if part[0] != last]
    return [text for _, text in parts]


def notice_for(status: RunStatus, resumes_from: Snapshot | None, best: Snapshot | None) -> Notice | None:
    origin = f" from {_place(resumes_from)}" if resumes_from and resumes_from.step is not None else ""
    why, kill, restart = ("w", "why"), ("k", "kill"), ("r", f"restart{origin}")
    sentence = " ".join(dict.fromkeys(filter(None, [status.reason, *status.warnings[:2]])))
    if len(status.warnings) > 2:
        sentence += f" ({len(status.warnings) - 2} more under Events.)"
    if status.state in _ALARMING:
        return Notice(
            "warn" if status.state == RunState.STALLED else "bad", sentence or status.state, [why, restart, kill]
        )
    if status.state == RunState.SUCCEEDED and not status.warnings:
        saved = f" The best snapshot is {best.path.rpartition('/')[2]}." if best else ""
        return Notice("good", f"It finished in {duration(status.wall_s)}.{saved}", [("5", "see all")] if best else [])
    if status.state == RunState.QUEUED and sentence:
        return Notice("info", sentence, [kill])
    if status.state == RunState.KILLED:
        if status.warnings:
            return Notice("bad", sentence, [("k", "kill again")])
        return Notice("info", f"{sentence} All its processes are gone." if status.finished else sentence, [restart])
    if status.slowdown:
        return Notice("warn", sentence, [("W", "find out why")])
    if status.warnings or (status.state == RunState.UNKNOWN and status.caught_up):
        return Notice("warn", sentence, [("6", "see the hosts")] if any(host.problem for host in status.hosts) else [])
    return Notice("info", sentence, []) if sentence else None
