"""The files in which an attempt's processes write their metrics."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from rankwatch.backends.protocol.module import AgentModule, remote
from rankwatch.backends.protocol.part import Part


class FoundFile(Struct, frozen=True):
    path: str
    rank: int  # whose it is; -1 for one that was only named
    size: int
    mtime: float


class OwnMetrics(AgentModule):
    name = "own_metrics"

    @remote
    async def look(self, part: Part, named: Sequence[str], known: Mapping[str, int], searches: bool) -> list[FoundFile]:
        """`known` gives the rank of each file found earlier. With `searches`, the working folder is gone through."""
