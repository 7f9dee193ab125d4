"""What is known of a job's processes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Evidence:
    """One process. None is unknown."""

    role: str
    rank: int
    host: str
    state: str  # running, stopped, exited or unreachable
    exit_code: int | None = None
    os_state: str | None = None
    stopped_child: int | None = None
    cpu_pct: float | None = None
    wchan: str | None = None
    io_rate: float | None = None
    silent_s: float | None = None
    step: int | None = None
    has_printed: bool = False
    tail: str = ""
    stack: str = ""  # a dump by faulthandler or py-spy
    ended_ago: float | None = None
    is_launcher: bool = False
    is_found: bool = False  # A launcher started it, which need not tell us its exit code.
