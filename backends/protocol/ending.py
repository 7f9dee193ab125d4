"""Ending and signalling a part's processes."""

from msgspec import Struct

from rankwatch.backends.protocol.facts import Mark, PartEvidence, PartFacts
from rankwatch.backends.protocol.module import AgentModule, remote
from rankwatch.backends.protocol.part import Part


class Survivor(Struct, frozen=True):
    """A process that is still there after KILL."""

    pid: int
    state: str
    command: str = ""
    host: str = ""


class Killed(Struct, frozen=True):
    facts: PartFacts | None = None
    survivors: tuple[Survivor, ...] = ()
    doubt: str | None = None  # what the host still cannot vouch for, such as a container
    evidence: PartEvidence | None = None


class Ending(AgentModule):
    name = "ending"

    @remote
    async def kill(
        self, part: Part, reason: Mark, grace: float, key: str | None = None, evidence: bool = False
    ) -> Killed:
        """End the part, or the process with this key."""

    @remote
    async def send(self, part: Part, key: str, name: str) -> int | None:
        """Signal one process. Returns its pid, or None when it has ended."""

    @remote
    async def reach(self, part: Part) -> None:
        """Refuse if a kill would, because this is not the part's machine."""

    @remote
    async def warm_up(self) -> None:
        """Load what a kill needs, so that a later one is quick."""
