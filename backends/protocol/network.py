"""The addresses by which hosts reach each other."""

from dataclasses import dataclass

from rankwatch.backends.protocol.module import AgentModule, remote


@dataclass(frozen=True)
class NetworkIdentity:
    stack: str  # the same for two names of one machine
    addresses: tuple[str, ...]  # the likeliest to be reachable first


@dataclass(frozen=True)
class Route:
    own: str  # the host's own address on it
    answers: bool


class Network(AgentModule):
    name = "network"

    @remote
    async def identity(self) -> NetworkIdentity: ...

    @remote
    async def routes(self, addresses: tuple[str, ...], port: int, timeout: float = 2) -> dict[str, Route]:
        """For each of the addresses that has one."""
