"""What a run's title bar and banner say."""

from typing import NamedTuple

from rich.text import Text

from rankwatch.analysis.snapshots import Snapshot
from rankwatch.runs.view import RunView
from rankwatch.text import duration, number, plural
from rankwatch.tui.theme import Severity, state_mark
from rankwatch.tui.widgets.drawn import Words

_ALARMING = ("stalled", "failed", "timed-out")
_ROOMY = 130  # columns from which everything fits in the order of reading


class Notice(NamedTuple):
    severity: Severity
    sentence: str
    hints: list[tuple[str, str]]


def state_of(view: RunView) -> Text:
    word = view.state.upper() if view.state in _ALARMING else view.state
    if view.state == "stalled" and view.quiet_s is not None:
        word += f" {duration(view.quiet_s)}"
    mark = state_mark(view.state, word)
    mark.stylize("bold")
    return mark


def is_unsupervised(view: RunView) -> bool:
    return not (view.finished or view.supervised or view.state == "starting")


def size_of(view: RunView) -> str:
    return f"{plural(len(view.hosts), 'host')} {plural(len(view.workers), 'rank')}" if view.hosts else ""


def _figure(before: str, value: float | None, after: str = "", old: bool = False) -> Words:
    if value is None:
        return ""
    return Text.assemble((before, "muted"), (number(value), "muted" if old else ""), (after, "muted"))


def title_parts(view: RunView, best: Snapshot | None, width: int) -> list[Words]:
    """A narrow bar drops parts from its end, so there the figures come before the size."""
    old = view.state == "unknown"
    first: list[Words] = [Text(view.name, "bold"), state_of(view), Text("unsupervised" * is_unsupervised(view), "warn")]
    attempt, size = Text(f"attempt {view.attempt}", "muted"), Text(size_of(view), "muted")
    figures = [
        _figure("step ", view.step, old=old),
        _figure("", view.speed, f" {view.speed_unit or 'a second'}", old),
        _figure("loss ", view.loss, old=old),
        _figure("best ", best.value, "" if best.step is None else f" @{best.step}") if best else "",
    ]
    if width >= _ROOMY:
        return [*first, attempt, size, *figures]
    return [*first, attempt, *figures, size] if view.attempt > 1 else [*first, *figures, size]


def notice_for(view: RunView, resumes_from: Snapshot | None, best: Snapshot | None) -> Notice | None:
    step = resumes_from.step if resumes_from else None
    why, kill, restart = ("w", "why"), ("k", "kill"), ("r", "restart" if step is None else f"restart from {step}")
    sentence = " ".join(dict.fromkeys(filter(None, [view.reason, *view.warnings[:2]])))
    sentence += f" ({len(view.warnings) - 2} more under Events.)" * (len(view.warnings) > 2)
    if view.state in _ALARMING:
        return Notice("warn" if view.state == "stalled" else "bad", sentence or view.state, [why, restart, kill])
    if view.state == "succeeded" and not view.warnings:
        saved = f" The best snapshot is {best.path.rpartition('/')[2]}." if best else ""
        return Notice("good", f"It finished in {duration(view.elapsed_s)}.{saved}", [("5", "snapshots")] * bool(best))
    if view.state == "killed":
        if view.warnings:
            return Notice("bad", sentence, [("k", "kill again")])
        return Notice("info", sentence + " All its processes are gone." * view.finished, [restart])
    if view.warnings or (view.state == "unknown" and view.caught_up):
        return Notice("warn", sentence, [("6", "hosts")] if any(host.problem for host in view.hosts) else [])
    return Notice("info", sentence, []) if sentence else None
