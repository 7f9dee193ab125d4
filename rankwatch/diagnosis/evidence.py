"""What is known of a job's processes."""

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import TypeVar

from msgspec import Struct

from rankwatch.backends.protocol.facts import Child
from rankwatch.diagnosis.failures import ends_in_traceback, explain_process
from rankwatch.diagnosis.stacks import Stack, parse_dump
from rankwatch.store.diagnosis import Failure

K = TypeVar("K", bound=Hashable)
_BUSY_PCT = 20  # A spinning rank on a crowded host gets far less than a whole core.


class Evidence(Struct, frozen=True):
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
    stack: str = ""  # a dump by the probe, faulthandler or py-spy
    ended_ago: float | None = None
    is_launcher: bool = False
    is_found: bool = False  # A launcher started it, which need not tell us its exit code.
    gpu_pct: float | None = None
    children: tuple[Child, ...] = ()


class Process(Struct, frozen=True, eq=False, dict=True):
    """One process, with what its evidence amounts to."""

    seen: Evidence

    @cached_property
    def stack(self) -> Stack:
        return parse_dump(self.seen.stack)

    @cached_property
    def failure(self) -> Failure | None:
        if self.seen.state == "exited" and self.seen.exit_code:
            return explain_process(self.seen.tail, self.seen.exit_code)
        return explain_process(self.seen.tail, None) if has_raised(self.seen) else None

    @property
    def runs(self) -> bool:
        return self.seen.state == "running" and not self.failure

    @property
    def finished(self) -> bool:
        """Whether its program has come to an end with no error."""
        return (self.runs and self.stack.main_finished) or (self.seen.state == "exited" and self.seen.exit_code == 0)

    @property
    def has_left(self) -> bool:
        """Whether it has made its last collective."""
        return self.finished or self.stack.where == "destroy_process_group"

    @property
    def waits(self) -> bool:
        """Whether its stack shows it to wait for others, or it has died of that."""
        return self.failure.secondary if self.failure else self.runs and self.stack.waits

    @property
    def is_busy(self) -> bool:
        return (self.seen.cpu_pct or 0) >= _BUSY_PCT


Blame = list[tuple[Process, str]]
"""Suspects, the likeliest first, each with the reason."""


def has_raised(seen: Evidence) -> bool:
    """Whether it ended in a traceback with no exit code. One that is still in its program only printed it."""
    if seen.state not in ("running", "exited") or seen.exit_code is not None or not ends_in_traceback(seen.tail):
        return False
    stack = parse_dump(seen.stack)
    return stack.main_finished or not stack.frames


def grouped(processes: Iterable[Process], key: Callable[[Process], K]) -> dict[K, list[Process]]:
    """The largest group first."""
    groups: dict[K, list[Process]] = {}
    for process in processes:
        groups.setdefault(key(process), []).append(process)
    return dict(sorted(groups.items(), key=lambda item: -len(item[1])))
