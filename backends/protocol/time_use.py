"""Where the ranks' time goes, and what else their host is doing meanwhile."""

from typing import Literal

from msgspec import Struct

from rankwatch.backends.protocol.module import AgentModule, remote
from rankwatch.backends.protocol.part import Part


class Totals(Struct, frozen=True):
    samples: int
    seconds: float
    wait_s: float  # for other ranks, or for its GPU
    aside_s: float  # in an evaluation or a save
    cpu_s: float = 0
    queued_s: float = 0  # ready to run, with no CPU free


class SampledStack(Struct, frozen=True):
    activity: Literal["work", "wait", "aside", "engine"]
    seconds: float
    frames: tuple[int, ...]  # places in the rank's `frames`, the innermost first


class OtherProcess(Struct, frozen=True):
    pid: int
    name: str
    user: str | None = None
    cpus: tuple[int, ...] = ()  # those that it may run on
    cpu_pct: int = 0
    rss: int = 0


class RankGpu(Struct, frozen=True):
    index: int
    name: str | None
    others: tuple[OtherProcess, ...] = ()
    clock_mhz: int | None = None
    throttled_by: str | None = None


class RankSample(Struct, frozen=True):
    rank: int
    whole: Totals
    first_half: Totals
    steps: int
    step_s: float | None
    frames: tuple[tuple[str, str, int], ...] = ()  # function, file and line
    stacks: tuple[SampledStack, ...] = ()
    gc_s: float = 0
    disk_s: float = 0
    major_faults: int = 0
    input_size: float | None = None  # the mean number of values in a batch's first array
    cpus: tuple[int, ...] = ()
    gpu: RankGpu | None = None


class HostSample(Struct, frozen=True):
    ranks: tuple[RankSample, ...]
    others: tuple[OtherProcess, ...] = ()
    memory_total: int | None = None
    memory_available: int | None = None


class TimeUse(AgentModule):
    name = "time_use"

    @remote
    async def sample(self, part: Part, ranks: list[int], seconds: float) -> HostSample:
        """A rank whose probe does not answer is left out."""

    @remote
    async def set_tracing(self, part: Part, is_on: bool) -> None:
        """Each rank follows at the end of a step, within a second or so."""
