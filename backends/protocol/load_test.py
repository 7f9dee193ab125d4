"""Loading a host for a moment, to measure it. Rates are in bytes a second."""

from collections.abc import Sequence

from msgspec import Struct

from rankwatch.backends.protocol.module import AgentModule, remote


class Transfer(Struct, frozen=True):
    latency_s: float  # the best round trip
    rate: float


class Load(AgentModule):
    name = "load_test"

    @remote
    async def listen(self, token: str, address: str) -> int:
        """Open a port that serves only those who send this token."""

    @remote
    async def close(self, token: str) -> None:
        """Close that port."""

    @remote
    async def receive(self, token: str, address: str, port: int, seconds: float) -> Transfer:
        """Take data from another host's listener for this long."""

    @remote
    async def cpu(self, seconds: float) -> float:
        """What one core compresses while all cores do."""

    @remote
    async def disk(self, folders: Sequence[str], seconds: float) -> float:
        """Synced writes in the first of `folders`, or else in the temporary folder. No file is left."""

    @remote
    async def free_port(self) -> int:
        """One that no run of rankwatch's will take."""

    @remote
    async def output_of(
        self, command: Sequence[str], cwd: str, setup: str | None, conda: str | None, seconds: float
    ) -> str:
        """Run a command as a job would be run. Refuses with its last line if it fails."""
