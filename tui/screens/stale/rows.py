"""How stale jobs and their processes look."""

from collections.abc import Sequence

from rich.text import Text

from rankwatch import text
from rankwatch.api.stale import StaleJob, StaleProcess
from rankwatch.hosts.ranges import fold
from rankwatch.tui.safe_text import safe
from rankwatch.tui.widgets.table import Column

_STATES = {"R": ("running", "good"), "S": ("asleep", ""), "T": ("stopped", "bad"), "D": ("in I/O", "warn")}
_LISTED_COMMAND = 56


def _hosts(job: StaleJob) -> str:
    return fold(host.label for host in job.hosts)


def _age(job: StaleJob) -> float | None:
    return max((process.age_s for process in job.processes if process.age_s is not None), default=None)


def _cpu(job: StaleJob) -> float | None:
    known = [process.cpu_pct for process in job.processes if process.cpu_pct is not None]
    return sum(known) if known else None


def _memory(job: StaleJob) -> int:
    return sum(process.rss for process in job.processes)


def _short(command: str) -> str:
    """The folders in a command's paths would push out the names that tell it from others."""
    return " ".join(
        word.rstrip("/").rpartition("/")[2] if word.startswith("/") else word for word in command.split(" ")
    )


def job_columns(jobs: Sequence[StaleJob]) -> list[Column[StaleJob]]:
    return [
        Column("job", lambda job: Text(job.id, "bold"), 6),
        Column("hosts", _hosts, min(20, max([5, *(len(_hosts(job)) for job in jobs)]))),
        Column("procs", lambda job: str(len(job.processes)), 5, right=True, sort=lambda job: len(job.processes)),
        Column("age", lambda job: text.duration(_age(job)), 6, right=True, sort=_age),
        Column("cpu", lambda job: text.percent(_cpu(job)), 5, right=True, drop=2, sort=_cpu),
        Column("mem", lambda job: text.size(_memory(job)), 5, right=True, drop=1, sort=_memory),
        Column("command", lambda job: _short(job.command), 24, flex=3),
        Column("reason", lambda job: Text(job.reason, "muted"), 40, flex=1, drop=3),
    ]


def process_columns(job: StaleJob) -> list[Column[StaleProcess]]:
    branches = dict(zip(map(id, job.processes), _branches(job.processes), strict=True))
    columns: list[Column[StaleProcess]] = [
        Column("host", lambda p: p.host.label, min(16, max(4, *(len(host.label) for host in job.hosts)))),
        Column("pid", lambda p: str(p.pid), 7, right=True),
        Column("role", lambda p: p.title or "", max(4, *(len(p.title or "") for p in job.processes)), drop=1),
        Column("state", lambda p: Text(*_STATES.get(p.state, (p.state, ""))), 7),
        Column("age", lambda p: text.duration(p.age_s), 6, right=True, drop=2),
        Column("cpu", lambda p: text.percent(p.cpu_pct), 4, right=True),
        Column("mem", lambda p: text.size(p.rss), 4, right=True),
        Column("command", lambda p: Text.assemble((branches[id(p)], "muted"), _short(p.command)), 16, flex=1),
    ]
    return [column for column in columns if column.title != "role" or any(p.title for p in job.processes)]


def _branches(processes: Sequence[StaleProcess]) -> list[str]:
    """The lines to the left of each process. From the bottom up, it is known at which depths more follow."""
    drawn, more = [], set[int]()
    for process in reversed(processes):
        stems = "".join("│ " if depth in more else "  " for depth in range(1, process.depth))
        drawn.append(stems + ("├ " if process.depth in more else "└ ") if process.depth else "")
        more = {depth for depth in more if depth < process.depth} | {process.depth}
    return drawn[::-1]


def _cut(command: str) -> Text:
    line = safe(command)
    line.truncate(_LISTED_COMMAND, overflow="ellipsis")
    return line


def listing(processes: Sequence[StaleProcess]) -> Text:
    """Exactly what a kill will end."""
    width = max(len(process.host.label) for process in processes)
    lines = [
        Text.assemble((f"{process.host.label:{width}} {process.pid:7}  ", "muted"), _cut(_short(process.command)))
        for process in processes
    ]
    return Text("\n").join([Text("These will end, with whatever they have started since:\n"), *lines])
