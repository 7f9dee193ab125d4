"""Whether a rank that makes no progress is at work, from two samples of it."""

import math
from enum import Enum, auto
from functools import cached_property

from msgspec import Struct

from rankwatch.backends.protocol.facts import Sample
from rankwatch.diagnosis.stacks import Stack, parse_dump

_BUSY_CPU, _SPINNING_CPU = 0.05, 0.6  # of a core
_BUSY_GPU_PCT = 10
# In bytes a second. A repeated warning stays below the first, and a tracker such as wandb below the others.
_MAIN_THREAD_IO, _SOME_IO, _HEAVY_IO = 1 << 10, 16 << 10, 128 << 10


class Activity(Enum):
    WORKING = auto()  # It is seen to get on.
    COMPUTING = auto()  # It is busy in one place in a library, as in a long operation; or it computes in bursts.
    SPINNING = auto()  # It is busy in one function of the job's, as in a loop that never ends.
    IDLE = auto()
    UNKNOWN = auto()


class Interval(Struct, frozen=True, dict=True):
    """One rank between two samples."""

    before: Sample
    after: Sample
    seconds: float
    job_wrote: bool = False  # A new line, or a growing file. It may be a heartbeat's.
    gpu_pct: float | None = None
    paused_s: float = math.inf  # since the job's last step or collective

    @cached_property
    def _stacks(self) -> tuple[Stack, Stack]:
        return parse_dump(self.before.stack), parse_dump(self.after.stack)

    @property
    def places(self) -> tuple[object, object]:
        """Where its main thread was, and is."""
        return self._stacks[0].key, self._stacks[1].key

    @property
    def _is_comparable(self) -> bool:
        return self._stacks[0].known == self._stacks[1].known

    @property
    def has_moved(self) -> bool:
        return self._is_comparable and self._stacks[0].key != self._stacks[1].key

    @cached_property
    def _children(self) -> list[tuple[Stack, Stack]]:
        earlier = {child.pid: child.stack for child in self.before.children}
        pairs = ((earlier.get(child.pid), child.stack) for child in self.after.children)
        return [(parse_dump(before), parse_dump(after)) for before, after in pairs if before and after]

    @cached_property
    def _may_await_helpers(self) -> bool:
        """If not, what its other threads and its children do is beside the point, as a tracker's upload is."""
        frames = self._stacks[1].frames
        has_new_child = any(child.age_s <= self.paused_s for child in self.after.children)
        return has_new_child or not frames or not frames[0].is_the_jobs

    @cached_property
    def _programs_cpu_s(self) -> float:
        """Of the children that give no stack."""
        earlier = {child.pid: child.cpu_s for child in self.before.children}
        return sum(child.cpu_s - earlier.get(child.pid, 0) for child in self.after.children if not child.stack)

    @property
    def _cpu_s(self) -> float:
        return self.after.cpu_s - self.before.cpu_s - (0 if self._may_await_helpers else self._programs_cpu_s)

    @property
    def _is_busy(self) -> bool:
        return self._cpu_s >= _BUSY_CPU * self.seconds or (self.gpu_pct or 0) >= _BUSY_GPU_PCT

    @property
    def _has_busy_program(self) -> bool:
        """A child such as a compiler is taken to get on while it computes."""
        return bool(self.after.stack) and self._programs_cpu_s >= _BUSY_CPU * self.seconds

    @property
    def _has_heavy_io(self) -> bool:
        return self.after.io - self.before.io >= _HEAVY_IO * self.seconds

    @property
    def _has_busy_helper(self) -> bool:
        has_busy_thread = self._is_busy and self._stacks[0].other_threads != self._stacks[1].other_threads
        return self._has_heavy_io or self._has_busy_program or (self._is_comparable and has_busy_thread)

    @property
    def _does_io(self) -> bool:
        """Whether its main thread does."""
        if self.before.main_io is None or self.after.main_io is None:
            return self._has_heavy_io
        moved = self.after.main_io - self.before.main_io
        is_the_writer = moved > 0 or self._stacks[1].runs_a_program
        return moved >= _MAIN_THREAD_IO * self.seconds or (self.job_wrote and is_the_writer)

    @property
    def shows_life(self) -> bool:
        """Any change at all. It is too weak to deny a stall, and enough to put off a kill."""
        has_io = self.after.io - self.before.io >= _SOME_IO * self.seconds
        computes_unseen = self._is_busy and not self._stacks[1].frames
        return (
            self.has_moved
            or has_io
            or computes_unseen
            or self._has_busy_helper
            or any(before.key != after.key for before, after in self._children)
        )

    def activity(self, is_new_place: bool) -> Activity:
        """`is_new_place` is false where it has been here before since its last step, as in a loop that polls."""
        if self._does_io or (self._may_await_helpers and self._has_busy_helper):
            return Activity.WORKING
        if not self._is_comparable:
            return Activity.UNKNOWN
        if not self._is_busy:
            return Activity.WORKING if self.has_moved and is_new_place else Activity.IDLE
        stacks = [self._stacks, *self._children]
        if any(old.calls != new.calls for old, new in stacks):
            return Activity.WORKING
        after = self._stacks[1]
        if not after.frames:
            return Activity.COMPUTING if after.main_finished else Activity.SPINNING
        in_library = not any(new.frames and new.frames[0].is_the_jobs for _, new in stacks)
        return Activity.COMPUTING if in_library or self._cpu_s < _SPINNING_CPU * self.seconds else Activity.SPINNING
