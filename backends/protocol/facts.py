"""What a host says of its part's processes. Ages are on the host's own monotonic clock."""

from enum import StrEnum

from msgspec import Struct

from rankwatch.backends.protocol.module import AgentModule, remote
from rankwatch.backends.protocol.part import Part


class ProcessState(StrEnum):
    RUNNING = "running"
    STOPPED = "stopped"
    EXITED = "exited"
    UNREACHABLE = "unreachable"  # never said by a host


class Mark(StrEnum):
    """Why processes are ended. A host records it before it sends any signal."""

    KILL = "kill"
    TIMEOUT = "timeout"
    CLEANUP = "cleanup"


class Claim(Struct, frozen=True):
    """What a rank that a worker started, or that has another number than it was given, says of itself."""

    slot: int
    rank: int
    world_size: int


class ProcessFacts(Struct, frozen=True):
    """Of a process with all its descendants. None is unknown."""

    state: ProcessState
    pid: int | None = None
    size: int | None = None  # of its log
    silent_s: float | None = None
    os_state: str | None = None
    stopped_child: int | None = None
    wchan: str | None = None
    cpu_pct: float | None = None
    rss: int | None = None
    io_rate: float | None = None
    gpu_pct: int | float | None = None
    gpu_mem: int | None = None
    exit_code: int | None = None
    ended_by: tuple[Mark, ...] = ()  # empty if it ended by itself
    ended_ago: float | None = None
    claim: Claim | None = None
    is_superseded: bool = False  # It has ended, and its launcher has started ranks since.


class PartFacts(Struct, frozen=True):
    started: bool = False
    processes: dict[str, ProcessFacts] = {}  # by key
    marks: tuple[Mark, ...] = ()
    rebooted: bool = False
    age_s: float | None = None
    clock: float | None = None  # the host's monotonic time
    saves: int = 0  # grows while a file that may be a snapshot does
    disk_full: bool = False
    disk_low: bool = False
    behind: bool = False  # logs that were written before these facts have yet to be sent


class PartEvidence(Struct, frozen=True):
    """What a host saves by itself before a kill or a time-out."""

    facts: PartFacts
    stacks: dict[str, str]


class Child(Struct, frozen=True):
    pid: int
    name: str
    cpu_s: float = 0
    stack: str = ""  # only while its rank waits for a child
    age_s: float = 0


class Sample(Struct, frozen=True):
    """One look at a process. The counts are totals so far, with its descendants'."""

    stack: str = ""
    cpu_s: float = 0  # with its main thread's wait for a core
    io: int = 0
    main_io: int | None = None  # of its main thread alone
    children: tuple[Child, ...] = ()


class NcclStatus(Struct, frozen=True):
    report: str = ""  # RAS's JSON
    pids: dict[str, list[int]] = {}  # by key


class Sampling(AgentModule):
    name = "sampling"

    @remote
    async def take(self, part: Part) -> dict[str, Sample]:
        """By key. Unlike `Stacks.take`, it sends no signal and starts no program."""

    @remote
    async def nccl_status(self, part: Part) -> NcclStatus:
        """NCCL's RAS report on the whole job, if a process here serves one."""


class Facts(AgentModule):
    name = "facts"

    @remote
    async def measure(self, part: Part) -> PartFacts:
        """With rates taken over a short wait."""


class Stacks(AgentModule):
    name = "stacks"

    @remote
    async def take(self, part: Part) -> dict[str, str]:
        """A dump for each process that can give one, by key."""

    @remote
    async def saved(self, part: Part) -> PartEvidence | None:
        """What the keeper saved during a silence, or before a time-out."""
