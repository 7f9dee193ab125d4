"""What was concluded about a stall or a failure. It is stored with the attempt's end, and printed by `why`."""

from dataclasses import dataclass

from rankwatch.job.plan import process_name


@dataclass(frozen=True)
class Suspect:
    role: str  # "host" for a whole host, which has no rank
    rank: int | None
    host: str | None
    reason: str

    @property
    def who(self) -> str:
        return _who(self.role, self.rank, self.host)


@dataclass(frozen=True)
class StackGroup:
    """Processes whose stacks are alike."""

    where: str
    members: tuple[tuple[str, int], ...]  # role and rank
    frames: tuple[str, ...]  # innermost first


@dataclass(frozen=True)
class Failure:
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

    @property
    def who(self) -> str:
        return _who(self.role, self.rank, self.host) or self.file or ""


@dataclass(frozen=True)
class Diagnosis:
    suspects: tuple[Suspect, ...] = ()  # most likely first
    groups: tuple[StackGroup, ...] = ()  # largest first
    summary: str = ""  # where the ranks are
    failure: Failure | None = None  # the first one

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


def _who(role: str, rank: int | None, host: str | None) -> str:
    process = None if rank is None else process_name(role, rank)
    return " on ".join(filter(None, [process, host]))
