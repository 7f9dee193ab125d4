"""The runs that hold a machine or its GPUs, or wait for them."""

from msgspec import Struct

from rankwatch.backends.protocol.module import AgentModule, remote


class Claim(Struct, frozen=True):
    run: str
    attempt: int
    gpus: tuple[str, ...] | None  # by UUID where that is known; None for the whole machine
    since: float  # its place in the line
    is_waiting: bool = False
    user: str = ""  # The node fills it in.


class Claims(AgentModule):
    name = "claims"

    @remote
    async def look(self) -> list[object]:
        """Any user may write a claim, so the caller checks each."""

    @remote
    async def take(self, claim: Claim, index: int, unless_beside: list[str] | None = None) -> bool:
        """With `unless_beside`, it is refused if a run other than those holds anything there."""

    @remote
    async def release(self, run: str, index: int, attempt: int) -> None: ...
