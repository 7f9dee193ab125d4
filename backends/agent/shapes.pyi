"""The dictionaries that the agent looks inside. Only checkers read this, and it is not sent to the nodes.

A reply that the agent only builds is a `Dict[str, object]`, and backends/protocol checks it as it arrives.
"""

from typing import NotRequired, TypeAlias, TypedDict

class Machine(TypedDict):
    hostname: str
    machine_id: NotRequired[str]  # The first release stored only the host name.
    boot_id: NotRequired[str]
    pid_namespace: NotRequired[str]
    uid: NotRequired[int]
    at: NotRequired[float]

class Part(TypedDict):
    root: str | None
    run: str
    attempt: int
    index: int
    token: str
    machine: NotRequired[Machine | None]

class Checks(TypedDict):
    programs: list[str]
    port: int | None
    port_is_optional: NotRequired[bool]
    defaults: NotRequired[list[str]]

class Command(TypedDict):
    key: str
    argv: list[str]
    env: dict[str, str]

class Identity(TypedDict, total=False):
    pid: int
    started: float | None  # None if it had already ended

class RankClaim(TypedDict):
    pid: int
    ticks: int
    at: float

class Record(Identity, total=False):
    size: int  # of its log
    grew: float
    exit_code: int
    ended: float
    ended_by: list[str]
    is_found: bool  # A worker started it, and not the keeper.
    claim: RankClaim

class Settings(TypedDict, total=False):
    timeout: float | None
    grace: float
    stacks: bool
    snapshot_dir: str | None

class State(Settings, total=False):
    format: int
    boot_id: str
    keeper: Identity
    processes: dict[str, Record]
    began: float
    looked: float
    cwd: str
    launching: bool

class Facts(TypedDict, total=False):
    marks: list[str]
    started: bool
    processes: dict[str, dict[str, object]]
    rebooted: bool
    keeper: bool
    age_s: float | None
    clock: float | None
    saves: int
    disk_full: bool
    disk_low: bool

class Claim(TypedDict):
    run: str
    attempt: int
    is_waiting: bool

class ClaimFile(TypedDict):
    claim: Claim
    boot_id: str
    pid: int
    started: float
    until_s: float | None
    linger_s: float

class ContainerClient(TypedDict, total=False):
    program: list[str]
    name: str | None
    detached: bool
    key: str
    env: dict[str, str]
    containers: list[str] | None

class GpuProcess(TypedDict):
    pid: int
    user: str | None
    mine: bool | None
    memory: int | None

class Gpu(TypedDict):
    index: int | None
    uuid: str | None
    name: str | None
    use_pct: int | None
    memory_used: int | None  # bytes
    memory_total: int | None
    temperature: int | None  # Celsius
    processes: list[GpuProcess] | None

class GpuReading(TypedDict):
    gpus: list[Gpu] | None
    problem: str | None  # why there are none
    age_s: float | None

# These arrive as lists.
Target: TypeAlias = tuple[int, float]  # a pid and its start time
SyncEntry: TypeAlias = tuple[str, str, str, int, float]
TailMark: TypeAlias = tuple[int, int, int, int, float]
