"""Starting a part: its copy of `--sync`, its keeper, and its processes."""

from typing import Literal, NamedTuple

from msgspec import Struct

from rankwatch.backends.protocol.claims import Claim
from rankwatch.backends.protocol.gpus import GpuSurvey
from rankwatch.backends.protocol.module import AgentModule, remote
from rankwatch.backends.protocol.part import Machine, Part


class Checks(Struct, frozen=True):
    programs: list[str]
    port: int | None = None  # one to reserve; 0 for any
    port_is_optional: bool = False
    defaults: tuple[str, ...] = ()  # variables that the host may have set already


class Prepared(Struct, frozen=True):
    folder: str
    cwd: str
    port: int | None
    preset: tuple[str, ...]  # the defaults that it has set
    gpus: GpuSurvey
    logout_warning: str | None
    hostname: str
    machine: Machine


class Command(Struct, frozen=True):
    key: str
    argv: list[str]
    env: dict[str, str]


class KeeperSettings(Struct, frozen=True):
    timeout: float | None
    grace: float
    stacks: bool
    snapshot_dir: str | None


class Starting(AgentModule):
    name = "starting"

    @remote
    async def prepare(
        self,
        part: Part,
        folders: list[str] | None,
        env: dict[str, str],
        setup: str | None,
        conda: str | None,
        checks: Checks,
        data: bytes,
        stub_ranks: list[int] | None = None,
    ) -> Prepared:
        """Start a keeper, which checks the host and then waits. `data` is from `pack_files`."""

    @remote
    async def start(
        self, part: Part, processes: list[Command], settings: KeeperSettings, claim: Claim, linger_s: float
    ) -> dict[str, int]:
        """Returns the pids, by key. The claim lasts as long as the keeper, and `linger_s` more."""

    @remote
    async def abandon(self, part: Part) -> None: ...


class Daemons(Struct, frozen=True):
    commands: list[str] | None
    said: str = ""  # by mpirun, when it asked for none


class Launchers(AgentModule):
    name = "launchers"

    @remote
    async def daemons(self, part: Part, names: list[str], seconds: float) -> Daemons: ...


class SyncEntry(NamedTuple):
    path: str
    kind: Literal["file", "folder", "link"]
    content: str  # a file's checksum, or a link's target
    mode: int
    modified: float


class Piece(NamedTuple):
    checksum: str
    offset: int
    length: int


class SyncTarget(Struct, frozen=True):
    folder: str
    disk: str  # the same for hosts that share it
    is_there: bool


class Syncing(AgentModule):
    name = "syncing"

    @remote
    async def locate(self, part: Part) -> SyncTarget: ...

    @remote
    async def wait(self, part: Part) -> None:
        """Until a copy that another host has made shows here."""

    @remote
    async def begin(self, part: Part, entries: list[SyncEntry]) -> list[str]:
        """Returns the checksums of the contents that have to be sent."""

    @remote
    async def put(self, part: Part, pieces: list[Piece], data: bytes) -> None: ...

    @remote
    async def finish(self, part: Part) -> None: ...
