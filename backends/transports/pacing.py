"""How many logins run at once, how long one may take, and when it is tried again."""

import asyncio
import contextlib
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from rankwatch.backends.transport import HostError

T = TypeVar("T")

LOGIN_TIMEOUT = 10
SESSION_TIMEOUT = 30  # After the login, PAM may still be mounting a home folder.
# A connection is given up after this many unanswered probes, and one more interval: 9 s.
KEEPALIVE_INTERVAL = 3
KEEPALIVE_PROBES = 2
LOGINS_PER_SERVER = 8  # sshd starts to drop logins at 10 pending.
LOGINS_AT_ONCE = 32
_RETRY_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.0, 1.5, 2.0)


class Dropped(HostError):
    """The server hung up before the login ended, as a busy sshd does."""


class Gate:
    """Lets a few in at a time. One who lingers stops counting, so a dead host holds nobody up."""

    def __init__(self, slots: int, patience: float) -> None:
        self._slots = asyncio.Semaphore(slots)
        self._patience = patience

    @contextlib.asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        await self._slots.acquire()
        with contextlib.ExitStack() as held:
            held.callback(self._slots.release)
            timer = asyncio.get_running_loop().call_later(self._patience, held.close)
            try:
                yield
            finally:
                timer.cancel()


async def retrying(login: Callable[[], Awaitable[T]]) -> T:
    for pause in _RETRY_PAUSES:
        with contextlib.suppress(Dropped):
            return await login()
        await asyncio.sleep(pause * random.uniform(0.5, 1.5))
    return await login()


class Clock:
    """The time that a login has left. It runs only while we wait for the host, not for a slot or a person."""

    def __init__(self, seconds: float) -> None:
        self._left = seconds
        self._timeout: asyncio.Timeout | None = None

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._left) as self._timeout:
                yield
        finally:
            self._note_time_left()
            self._timeout = None

    @contextlib.asynccontextmanager
    async def stopped(self) -> AsyncIterator[None]:
        timeout = self._timeout
        if timeout and not timeout.expired():
            self._note_time_left()
            timeout.reschedule(None)
        try:
            yield
        finally:
            if timeout and timeout is self._timeout and not timeout.expired():
                timeout.reschedule(asyncio.get_running_loop().time() + self._left)

    def _note_time_left(self) -> None:
        if self._timeout and (deadline := self._timeout.when()) is not None:
            self._left = deadline - asyncio.get_running_loop().time()
