"""Asking hosts, with a time limit for each."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Self, TypeVar

from rankwatch.backends.transport import HostError, Prompter
from rankwatch.backends.transports.pacing import LOGINS_AT_ONCE, Gate
from rankwatch.execution.connect import fleet_over
from rankwatch.hosts.host import Host
from rankwatch.job.job import DEFAULT_TRANSPORT
from rankwatch.waiting import within

T = TypeVar("T")
TIMEOUT_S = 10


class TooSlow(HostError):
    """The login worked, and then the host's time ran out."""


class Connections:
    """To any hosts. Each opens when it is first needed."""

    def __init__(
        self, transport: str = DEFAULT_TRANSPORT, prompter: Prompter | None = None, timeout_s: float = TIMEOUT_S
    ):
        self.timeout_s = timeout_s
        self._person = _TimedPrompter(prompter) if prompter else None
        self.fleet = fleet_over(transport, self._person)
        self._gate = Gate(LOGINS_AT_ONCE, patience=2)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self.fleet.close()

    def shell_command(self, host: Host) -> list[str]:
        return self.fleet.transport.shell_command(host)

    async def ask(self, host: Host, question: Callable[[float], Awaitable[T]]) -> T:
        """Log in and await `question(seconds left)`, or raise HostError once the time is up.

        In a long list a host's time starts with its turn to log in, and the time that a person takes does not count.
        """
        began = time.monotonic()
        if not self.fleet.is_connected(host):
            async with self._gate.slot():
                began = await self._log_in(host)
        left = began + self.timeout_s - time.monotonic()
        try:
            return await within(question(left), left)
        except TimeoutError:
            detail = f"logged in, but it did not finish answering in {self.timeout_s:g} s. Is it overloaded?"
            raise TooSlow(host, "unreachable", detail) from None

    async def _log_in(self, host: Host) -> float:
        """Returns the moment from which the host's time counts."""
        began = time.monotonic()
        login = asyncio.ensure_future(self.fleet.link(host))
        try:
            while not login.done():
                left = began + self.timeout_s - time.monotonic()
                if left <= 0:
                    raise HostError(host, "unreachable", f"no answer in {self.timeout_s:g} s. Is it up?")
                await asyncio.wait([login], timeout=left)
                began = max(began, self._person.last_busy if self._person else began)
            login.result()
            return began
        finally:
            login.cancel()


class _TimedPrompter:
    """Notes when a question was last open, so that typing a password uses up no host's time."""

    def __init__(self, prompter: Prompter) -> None:
        self._prompter = prompter
        self._open = 0
        self._answered = -math.inf

    @property
    def last_busy(self) -> float:
        return time.monotonic() if self._open else self._answered

    async def secret(self, prompt: str, echo: bool) -> str | None:
        return await self._wait_for(self._prompter.secret(prompt, echo))

    async def confirm(self, question: str) -> bool:
        return await self._wait_for(self._prompter.confirm(question))

    async def _wait_for(self, answer: Awaitable[T]) -> T:
        self._open += 1
        try:
            return await answer
        finally:
            self._open -= 1
            self._answered = time.monotonic()
