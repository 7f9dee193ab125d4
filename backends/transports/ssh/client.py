"""Answering a server's requests during one login."""

import re
from collections.abc import Callable

import asyncssh

from rankwatch.backends.transports.ssh.identities import Identities
from rankwatch.backends.transports.ssh.person import Conversation
from rankwatch.backends.transports.ssh.target import Target

_TRIES = 3
# Only a plain password is worth trying on another host. "One-time password" and the like are always asked.
_PASSWORD_PROMPT = re.compile(r"(\S+'s )?password( for \S+)?:\s*", re.IGNORECASE)


class Client(asyncssh.SSHClient):
    def __init__(self, target: Target, identities: Identities, conversation: Conversation, keys_only: bool) -> None:
        self.offered_key: asyncssh.SSHKey | None = None
        self.wanted_an_answer = False
        self.answered = False
        self.on_lost: Callable[[], None] = lambda: None
        self._identities = identities
        self._conversation = conversation
        self._who = f"{target.user}@{target.host.name}"
        # A jump host's password is never shown to the hosts behind it.
        self._realm = (target.user, target.route[:-1])
        self._tries_left = dict.fromkeys(("password", "challenge"), 0 if keys_only else _TRIES)
        self._offered_keys = False
        self._password: str | None = None
        self._passwords_tried: set[str] = set()

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        """Called for a key that is not known. It cannot wait for a person, so the login ends and starts again."""
        self.offered_key = key
        return False

    def connection_lost(self, exc: Exception | None) -> None:
        self.on_lost()

    def auth_completed(self) -> None:
        person = self._conversation.person
        person.was_needed |= self.answered
        if self._password is not None:
            person.passwords[self._realm] = self._password

    async def public_key_auth_requested(self) -> list[asyncssh.SSHKeyPair]:
        first, self._offered_keys = not self._offered_keys, True
        return await self._identities.pairs() if first else []

    async def password_auth_requested(self) -> str | None:
        return await self._ask_password() if self._may_try("password") else None

    def kbdint_auth_requested(self) -> str | None:
        # A server may offer this method and ask nothing. Trying it again would use up the server's MaxAuthTries.
        fruitless = self._tries_left["challenge"] < _TRIES and not self.answered
        return "" if not fruitless and self._may_try("challenge") else None

    async def kbdint_challenge_received(
        self, name: str, instructions: str, lang: str, prompts: "asyncssh.auth.KbdIntPrompts"
    ) -> list[str] | None:
        answers = []
        for prompt, echo in prompts:
            if not echo and _PASSWORD_PROMPT.fullmatch(prompt):
                answer = await self._ask_password()
            else:
                async with self._conversation.turn():
                    words = " ".join(f"({self._who}) {name} {instructions} {prompt}".split())
                    answer = await self._conversation.secret(f"{words} ", echo)
            if answer is None:
                return None
            self.answered = True
            answers.append(answer)
        return answers

    def _may_try(self, method: str) -> bool:
        self.wanted_an_answer = True
        self._tries_left[method] -= 1
        return self._tries_left[method] >= 0 and self._conversation.can_ask

    async def _ask_password(self) -> str | None:
        async with self._conversation.turn():
            password = self._conversation.person.passwords.get(self._realm)
            if password is None or password in self._passwords_tried:
                again = "Refused. " if self._passwords_tried else ""
                password = await self._conversation.secret(f"{again}Password for {self._who}: ")
        if password is not None:
            self.answered = True
            self._password = password
            self._passwords_tried.add(password)
        return password
