"""Asking each host the same thing again and again, each at its own pace."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from msgspec import Struct

from rankwatch.backends.link import NodeError
from rankwatch.backends.transport import HostError
from rankwatch.errors import RankwatchError
from rankwatch.execution.survey.connections import Connections
from rankwatch.hosts.host import Host

T = TypeVar("T")
_HOSTS_PER_SECOND = 50


class Failure(Struct, frozen=True):
    cause: str  # a few words
    detail: str  # with the remedy

    @classmethod
    def of(cls, error: RankwatchError) -> "Failure":
        if isinstance(error, HostError):
            return cls(error.cause, error.detail)
        return cls("failed", error.detail if isinstance(error, NodeError) else str(error))

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}"


class Rounds(Generic[T]):
    """Await `run`, and read the rest at any time. A host that fails keeps its last answer, which has its date."""

    def __init__(
        self, connections: Connections, hosts: Sequence[Host], ask: Callable[[Host], Awaitable[T]], every_s: float = 3
    ) -> None:
        self.hosts = hosts
        self.answers: dict[Host, T] = {}
        self.answered_at: dict[Host, float] = {}
        self.failures: dict[Host, Failure] = {}
        self.changes = 0
        self._connections, self._ask = connections, ask
        self._every_s = max(every_s, len(hosts) / _HOSTS_PER_SECOND)

    @property
    def awaited(self) -> list[Host]:
        """The hosts of which nothing is known yet."""
        return [host for host in self.hosts if host not in self.answers and host not in self.failures]

    def carry_on(self, earlier: "Rounds[T]", failures: bool) -> None:
        """Start from what is known. With `failures`, a login that was refused is not tried again."""
        for host in set(self.hosts).intersection(earlier.answers):
            if failures or host not in earlier.failures:
                self.answers[host], self.answered_at[host] = earlier.answers[host], earlier.answered_at[host]
        if failures:
            self.failures = {host: earlier.failures[host] for host in self.hosts if host in earlier.failures}

    async def run(self) -> None:
        await asyncio.gather(*map(self._keep_asking, self.hosts))

    async def _keep_asking(self, host: Host) -> None:
        # Trying a refused login again would ask the person again, or lock their account.
        while host not in self.failures or self.failures[host].cause in ("unreachable", "failed"):
            try:
                self.answers[host] = await self._connections.ask(host, lambda _: self._ask(host))
                self.answered_at[host] = time.monotonic()
                self.failures.pop(host, None)
            except RankwatchError as error:
                self.failures[host] = Failure.of(error)
            self.changes += 1
            await asyncio.sleep(self._every_s)
