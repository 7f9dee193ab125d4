"""A run, in plain lines."""

from typing import TYPE_CHECKING

from rankwatch.cli import output
from rankwatch.store.status import ProcessStatus, RunStatus
from rankwatch.supervisor.background import goes_on as goes_on
from rankwatch.text import duration, exit_words, number, plural, size, step_word

if TYPE_CHECKING:
    from rankwatch.external.following.view import FileView


def figures(view: "RunStatus | FileView") -> str:
    known = [
        ("epoch ", view.epoch, ""),
        (f"{step_word(view.epoch)} ", view.step, ""),
        ("", view.speed, f" {view.speed_unit or 'a second'}"),
        ("loss ", view.loss, ""),
        ("test loss ", view.test_loss, ""),
    ]
    return "  ".join(f"{before}{number(value)}{after}" for before, value, after in known if value is not None)


def summary(view: RunStatus) -> str:
    attempt = f"attempt {view.attempt}" * (view.attempt > 1)
    return "  ".join(
        filter(None, [view.name, f"({view.id})", view.state, attempt, duration(view.elapsed_s), figures(view)])
    )


def details(view: RunStatus) -> list[str]:
    """The reason, the failure's last lines, and the warnings."""
    failure = view.failure
    last_words = [*(f"  | {line}" for line in failure.lines), failure.advice] if failure else []
    return list(filter(None, [view.reason, *last_words, *view.warnings]))


def print_run(view: RunStatus, as_json: bool, with_processes: bool = False) -> None:
    if as_json:
        output.print_json(view.to_json())
        return
    output.show("\n".join([summary(view), *details(view)]))
    if with_processes and view.processes:
        watched = "" if view.finished else ", supervised" if view.supervised else ", unsupervised"
        output.show(f"\n{plural(len(view.workers), 'worker')} on {plural(len(view.hosts), 'host')}{watched}")
        step = step_word(view.epoch).upper()
        header = ("ROLE", "RANK", "HOST", "PID", "STATE", step, "SPEED", "LOSS", "SILENT", "CPU", "MEM", "GPU")
        output.show_table(header, map(_row, view.processes))


def _row(process: ProcessStatus) -> list[object]:
    state = process.state if process.exit_code is None else exit_words(process.exit_code)
    cpu, gpu = (None if share is None else f"{share:.0f}%" for share in (process.cpu_pct, process.gpu_pct))
    silent = None if process.state in ("exited", "unreachable") else duration(process.silent_s)
    values = map(number, (process.step, process.speed, process.loss))
    return [process.role, process.rank, process.host, process.pid, state, *values, silent, cpu, size(process.rss), gpu]
