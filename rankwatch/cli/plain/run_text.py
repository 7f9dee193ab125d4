"""A run, in plain lines."""

from typing import TYPE_CHECKING

from rankwatch.api.results import ProcessState, ProcessStatus, RunState, RunStatus
from rankwatch.cli import output
from rankwatch.text import duration, exit_words, number, plural, progress_bar, rank_speed, size, step_word, time_left

if TYPE_CHECKING:
    from rankwatch.api.followed import FileView


def figures(status: "RunStatus | FileView") -> str:
    known = [
        ("epoch ", status.epoch, ""),
        (f"{step_word(status.epoch)} ", status.step, ""),
        ("", status.speed, f" {status.speed_unit or 'a second'}"),
        ("loss ", status.loss, ""),
        ("test loss ", status.test_loss, ""),
    ]
    return "  ".join(f"{before}{number(value)}{after}" for before, value, after in known if value is not None)


def summary(status: RunStatus) -> str:
    attempt = f"attempt {status.attempt}" if status.attempt > 1 else ""
    elapsed = "" if status.started is None or status.state == RunState.QUEUED else duration(status.elapsed_s)
    parts = [status.name, f"({status.id})", status.state, attempt, elapsed, figures(status)]
    return "  ".join(filter(None, [*parts, progress(status)]))


def progress(status: "RunStatus | FileView") -> str:
    if status.progress is None:
        return ""
    bar = f"{progress_bar(status.progress)} of {number(status.total_steps)}"
    return ", ".join(filter(None, [bar, time_left(status.eta_s)]))


def details(status: RunStatus) -> list[str]:
    """The reason, the failure's last lines, and the warnings."""
    failure = status.failure
    last_words = [*(f"  | {line}" for line in failure.lines), failure.advice] if failure else []
    return list(filter(None, [status.reason, *last_words, *status.warnings]))


def _time_spent(status: RunStatus) -> str:
    """Only for a run that has lost time."""
    spent = status.time
    if not (spent and status.goodput is not None and (status.attempt > 1 or spent.stalled_s)):
        return ""
    lost = {"stalled": spent.stalled_s, "restarting": spent.restarting_s, "on work done twice": spent.redone_s}
    parts = ", ".join(f"{duration(seconds)} {name}" for name, seconds in lost.items() if seconds)
    return f"Of {duration(spent.wall_s)} in all, {status.goodput:.0%} was training; {parts}."


def print_run(status: RunStatus, as_json: bool, with_processes: bool = False) -> None:
    if as_json:
        output.print_json(status.to_json())
        return
    output.show("\n".join([summary(status), *details(status)]))
    if with_processes and (line := _time_spent(status)):
        output.show(line)
    if with_processes and status.processes:
        watched = "" if status.finished else ", supervised" if status.supervised else ", unsupervised"
        output.show(f"\n{plural(len(status.workers), 'worker')} on {plural(len(status.hosts), 'host')}{watched}")
        step = step_word(status.epoch).upper()
        header = ("ROLE", "RANK", "HOST", "PID", "STATE", step, "SPEED", "LOSS", "SILENT", "CPU", "MEM", "GPU")
        output.show_table(header, map(_row, status.processes))


def _row(process: ProcessStatus) -> list[object]:
    state = process.shown_state if process.exit_code is None else exit_words(process.exit_code)
    cpu, gpu = (None if share is None else f"{share:.0f}%" for share in (process.cpu_pct, process.gpu_pct))
    silent = None if process.state in (ProcessState.EXITED, ProcessState.UNREACHABLE) else duration(process.silent_s)
    values = number(process.step), rank_speed(process.speed, process.steps_per_s), number(process.loss)
    return [process.role, process.rank, process.host, process.pid, state, *values, silent, cpu, size(process.rss), gpu]
