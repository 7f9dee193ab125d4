"""What was concluded about a stall or a failure. It is stored with the attempt's end, and printed by `why`."""

from enum import StrEnum

from msgspec import Struct

from rankwatch.job.plan import process_name


class Whose(StrEnum):
    """Whose fault a failure is."""

    CODE = "code"  # the job's program
    SETUP = "setup"  # its environment and limits: memory, quota, paths, addresses
    MACHINE = "machine"  # a host's hardware
    NETWORK = "network"


class CollectiveKind(StrEnum):
    MISSING = "missing"  # Some ranks have not called it.
    MISMATCH = "mismatch"  # Some ranks have made another call in its place.
    ALL_ARRIVED = "all-arrived"  # Every rank has called it, and it does not finish.


class Collective(Struct, frozen=True):
    """The call at the root of a hang. Ranks are global."""

    kind: CollectiveKind
    op: str
    seq: int
    group: tuple[int, ...]
    waiting: tuple[int, ...]
    missing: tuple[int, ...]


class Suspect(Struct, frozen=True):
    role: str  # "host" for a whole host, which has no rank
    rank: int | None
    host: str | None
    reason: str
    is_launcher: bool = False

    @property
    def who(self) -> str:
        return _who(self.role, self.rank, self.host, self.is_launcher)


class StackGroup(Struct, frozen=True):
    """Processes whose stacks are alike."""

    where: str
    members: tuple[tuple[str, int], ...]  # role and rank
    frames: tuple[str, ...]  # innermost first
    has_launchers: bool = False


class Failure(Struct, frozen=True):
    kind: str
    summary: str
    advice: str
    lines: tuple[str, ...] = ()
    rank: int | None = None
    secondary: bool = False  # caused by another rank's end
    role: str = "worker"
    host: str | None = None
    file: str | None = None  # for a log that something else wrote
    exit_code: int | None = None
    followed_by: tuple[str, ...] = ()  # the processes that failed after it
    whose: Whose | None = None
    is_launcher: bool = False

    @property
    def who(self) -> str:
        return _who(self.role, self.rank, self.host, self.is_launcher) or self.file or ""


class Diagnosis(Struct, frozen=True):
    suspects: tuple[Suspect, ...] = ()  # most likely first
    groups: tuple[StackGroup, ...] = ()  # largest first
    summary: str = ""  # where the ranks are
    failure: Failure | None = None  # the first one
    collective: Collective | None = None
    advice: str = ""  # the usual remedy for such a hang

    @property
    def whose(self) -> Whose | None:
        if self.collective and self.collective.kind == CollectiveKind.MISMATCH:
            return Whose.CODE
        return self.failure.whose if self.failure else None

    @property
    def headline(self) -> str:
        """The likeliest cause, in one sentence."""
        if self.suspects:
            text = f"{self.suspects[0].who}: {self.suspects[0].reason}"
        elif self.failure:
            text = f"{self.failure.who}: {self.failure.summary}"
        else:
            text = self.summary
        return text if text.endswith(".") else text + "."


def _who(role: str, rank: int | None, host: str | None, is_launcher: bool) -> str:
    process = None if rank is None else process_name(role, rank, is_launcher)
    return " on ".join(filter(None, [process, host]))
