"""The addresses by which hosts reach each other."""

from msgspec import Struct

from rankwatch.backends.protocol.module import AgentModule, remote


class NetworkIdentity(Struct, frozen=True):
    stack: str  # the same for two names of one machine
    addresses: tuple[str, ...]  # the likeliest to be reachable first


class Route(Struct, frozen=True):
    own: str  # the host's own address on it
    answers: bool


class Network(AgentModule):
    name = "network"

    @remote
    async def identity(self) -> NetworkIdentity: ...

    @remote
    async def routes(self, addresses: tuple[str, ...], port: int, timeout: float = 2) -> dict[str, Route]:
        """For each of the addresses that has one."""
