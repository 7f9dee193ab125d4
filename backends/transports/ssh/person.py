"""Asking the user, when many logins may want to at once."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Hashable

from rankwatch.backends.transport import Prompter
from rankwatch.backends.transports.pacing import Clock
from rankwatch.text import printable


class Person:
    """What all logins share. Answers live in this process's memory, and nowhere else."""

    def __init__(self, prompter: Prompter | None) -> None:
        self.prompter = prompter
        self.was_needed = False
        self.passwords: dict[Hashable, str] = {}
        self.refusals = 0
        self.attention = asyncio.Lock()


class Conversation:
    """One login's questions. It keeps the person until it ends, so that the others can use an answer that worked."""

    def __init__(self, person: Person, clock: Clock, batch: bool) -> None:
        self.person = person
        self._clock = clock
        self._prompter = None if batch else person.prompter
        self._refusals = person.refusals
        self._has_attention = False

    @property
    def can_ask(self) -> bool:
        """One refusal answers for every login that was under way: nobody wants to cancel 64 times."""
        return self._prompter is not None and self._refusals == self.person.refusals

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wait for the person. Look again for the answer inside the block, before asking."""
        async with self._clock.stopped():
            if self._has_attention:
                yield
                return
            await self.person.attention.acquire()
            try:
                yield
            finally:
                if not self._has_attention:
                    self.person.attention.release()

    async def secret(self, prompt: str, echo: bool = False) -> str | None:
        if not (self._prompter and self.can_ask):
            return None
        answer = await self._prompter.secret(printable(prompt), echo)
        self._has_attention = answer is not None or self._has_attention
        self.person.refusals += answer is None
        return answer

    async def confirm(self, question: str) -> bool:
        if not (self._prompter and self.can_ask):
            return False
        agreed = await self._prompter.confirm(printable(question))
        self.person.refusals += not agreed
        return agreed

    def end(self) -> None:
        if self._has_attention:
            self._has_attention = False
            self.person.attention.release()
