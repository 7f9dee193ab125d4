"""The table of a run's processes: its columns, and worst first."""

import math
from collections.abc import Callable, Iterable, Sequence

from rich.text import Text

from rankwatch.api.results import ProcessState, ProcessStatus, RunState, RunStatus
from rankwatch.job.plan import short_name
from rankwatch.text import duration, exit_words, number, percent, rank_speed, size, step_word
from rankwatch.tui.charts.sparkline import sparkline
from rankwatch.tui.safe_text import Words
from rankwatch.tui.theme import state_mark
from rankwatch.tui.widgets.table import Column

Key = tuple[str, int]
Trend = Callable[[int, int], Sequence[float]]
"""A rank's latest speeds, so many of them."""

_TROUBLE = {"stopped": 0, "unreachable": 2}
_OLD_S = 10
_SLOW = 0.8  # of the median speed


def key_of(process: ProcessStatus) -> Key:
    return process.role, process.rank


def _suspected(status: RunStatus) -> dict[tuple[str, int | None], int]:
    return {(suspect.role, suspect.rank): place for place, suspect in reversed(list(enumerate(status.suspects)))}


def _median(speeds: Iterable[float | None]) -> float:
    known = sorted(speed for speed in speeds if speed and speed < math.inf)
    return known[len(known) // 2] if known else 0


def worst_first(status: RunStatus) -> list[ProcessStatus]:
    """Suspects, then those in trouble, then clear laggards. The rest keep their order, so that rows do not dance."""
    suspected, last = _suspected(status), len(status.suspects)
    slow = _SLOW * _median(process.speed for process in status.processes)
    has_failed = status.state != RunState.SUCCEEDED and status.state != RunState.KILLED

    def badness(process: ProcessStatus) -> tuple[int, int, float]:
        trouble = 1 if process.exit_code and has_failed and process.role == "worker" else _TROUBLE.get(process.state, 3)
        speed = process.speed if process.speed is not None and process.speed < slow else slow
        return suspected.get((process.role, process.rank), last) if last else 0, trouble, speed

    return sorted(status.processes, key=badness)


def grid_states(status: RunStatus) -> list[str]:
    suspected = _suspected(status)
    alarm = "stalled" if status.state == RunState.STALLED else "failed"
    return [
        alarm
        if ("worker", process.rank) in suspected and process.state != ProcessState.STOPPED
        else process.shown_state
        for process in status.workers
    ]


def _state(process: ProcessStatus) -> Text:
    if process.exit_code is None:
        return state_mark(process.shown_state)
    return state_mark("exited", exit_words(process.exit_code))


def columns_for(status: RunStatus, trend: Trend, width: int) -> list[Column[ProcessStatus]]:
    """Only those of which something is known."""
    processes, suspected = status.processes, _suspected(status)
    limit, usual = status.stall_limit_s or _OLD_S, _median(process.speed for process in processes)
    cells = min(20, max(8, width - 120))

    def is_old(process: ProcessStatus) -> bool:
        is_quiet = process.role == "worker" and (process.silent_s or 0) > limit
        return status.state == RunState.UNKNOWN or process.state != ProcessState.RUNNING or is_quiet

    def figure(title: str, field: str, show: Callable[..., str], least: int, drop: int) -> Column[ProcessStatus]:
        def cell(process: ProcessStatus) -> Words:
            value = getattr(process, field)
            return Text(show(value), "muted" if value is None or is_old(process) else "")

        # A figure that is cut short may read as another.
        known = [value for process in processes if (value := getattr(process, field)) is not None]
        needed = max([least, *(len(show(value)) for value in [*known[:32], *known[-1:]])])
        return Column(title, cell, needed, right=True, drop=drop, sort=lambda process: getattr(process, field))

    def speed(process: ProcessStatus) -> Words:
        is_faint = process.speed is None or is_old(process)
        return Text(rank_speed(process.speed, process.steps_per_s), "muted" if is_faint else "")

    def name(process: ProcessStatus) -> Words:
        label = short_name(process.role, process.rank, process.is_launcher)
        if key_of(process) in suspected:
            return Text(f"!{label}", "bold bad")
        return Text(label, "" if process.role == "worker" else "muted")

    def silent(process: ProcessStatus) -> Words:
        if process.state in ("exited", "unreachable") or process.role != "worker" or process.silent_s is None:
            return Text("-", "muted")
        return Text(duration(process.silent_s), "warn" if process.silent_s > limit else "")

    def spark(process: ProcessStatus) -> Words:
        speeds = trend(process.rank, cells) if process.role == "worker" else ()
        # One scale for all, with the usual speed half-way up: a slow rank stands out, and jitter does not.
        line = sparkline(speeds, cells, top=2 * (usual or _median(speeds)))
        return Text(line, "muted" if is_old(process) else "accent")

    def state(process: ProcessStatus) -> Words:
        return (
            state_mark("unknown", f"was {process.state}")
            if status.state == RunState.UNKNOWN and process.state == ProcessState.RUNNING
            else _state(process)
        )

    host_width = min(24, max((len(host.name) for host in status.hosts), default=0))
    has_gpus = any(process.gpu_pct is not None or process.gpu_mem is not None for process in processes)
    has_speed = bool(usual or trend(0, 1) or not status.step)
    speed_width = max([5, *(len(speed(process)) for process in [*processes[:32], *processes[-1:]])])
    speeds = [
        Column("speed", speed, speed_width, right=True, sort=lambda process: process.speed),
        Column("trend", spark, cells, drop=3),
    ]
    renumbered = any(process.own_rank not in (None, process.rank) for process in processes)
    state_width = (
        13
        if status.state == RunState.UNKNOWN or any(process.state != ProcessState.RUNNING for process in processes)
        else 9
    )
    return [
        Column("rank", name, 9 if any(process.is_launcher for process in processes) else 5, right=True, sort=key_of),
        *([figure("logs as", "own_rank", number, 7, 5)] if renumbered else []),
        Column("host", lambda process: process.host, max(4, host_width), sort=lambda process: process.host),
        Column("state", state, state_width, sort=lambda process: process.shown_state),
        figure(step_word(status.epoch), "step", number, len(step_word(status.epoch)), 0),
        *(speeds if has_speed else []),
        figure("loss", "loss", number, 8, 2),
        Column("silent", silent, 6, right=True, drop=1, sort=lambda process: process.silent_s),
        figure("cpu", "cpu_pct", percent, 4, 4),
        figure("mem", "rss", size, 4, 7),
        *([figure("gpu", "gpu_pct", percent, 4, 2), figure("gpu mem", "gpu_mem", size, 7, 6)] if has_gpus else []),
        figure("pid", "pid", lambda pid: str(pid or "-"), 7, 8),
    ]
