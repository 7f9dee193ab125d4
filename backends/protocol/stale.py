"""Listing, examining and ending processes by pid, whatever started them."""

from collections.abc import Sequence

from msgspec import Struct

from rankwatch.backends.protocol.ending import Survivor
from rankwatch.backends.protocol.facts import ProcessFacts
from rankwatch.backends.protocol.module import AgentModule, remote

Target = tuple[int, float]  # a pid and its start time


class ListedProcess(Struct, frozen=True):
    pid: int
    parent: int
    started: float
    command: str
    state: str
    age_s: float | None
    cpu_pct: float | None
    rss: int
    role: str | None
    rank: int | None
    world_size: int | None
    rendezvous: str | None
    launcher: bool
    started_here: bool  # through this name of the machine
    matches: bool
    attempt: tuple[str, ...] | None = None  # the run and the attempt's number, if rankwatch started it
    ending: str | None = None  # how that attempt ended
    top: int | None = None  # otherwise, the pid at the top of its tree


class Census(Struct, frozen=True):
    machine: str  # equal for two names that lead to the same processes
    newest: float  # the start time of the youngest process
    live: tuple[tuple[str, ...], ...]  # the attempts that go on
    processes: tuple[ListedProcess, ...]

    @property
    def live_runs(self) -> tuple[str, ...]:
        return tuple(sorted({attempt[0] for attempt in self.live if attempt}))


class Sample(Struct, frozen=True):
    stack: str
    wchan: str | None
    written: int  # the size of its output file


class Examined(ProcessFacts, frozen=True):
    looks: tuple[Sample, ...] = ()
    tail: str = ""


class Stale(AgentModule):
    name = "stale"

    @remote
    async def survey(self, match: str | None, abandoned: Sequence[str] = (), with_live: bool = False) -> Census:
        """What ended attempts left, and the jobs that match. `abandoned` are runs that the user has removed."""

    @remote
    async def of_slurm_job(self, job: str) -> Census:
        """What Slurm started for a job on this node. It must be asked from a step of that job."""

    @remote
    async def examine(self, targets: Sequence[Target], looks: int, pause: float) -> dict[str, Examined]:
        """By pid, for those that are still there. No signal is sent."""

    @remote
    async def end(self, targets: Sequence[Target], machine: str, newest: float, grace: float) -> list[Survivor]:
        """End them, and what they have started since the census."""
