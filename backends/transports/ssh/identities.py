"""The user's keys and certificates, from files and from an agent."""

import asyncio
import contextlib
import copy
import os
from collections.abc import Awaitable, Callable
from pathlib import Path

import asyncssh

from rankwatch.backends.transports.ssh.person import Conversation
from rankwatch.backends.transports.ssh.target import Target

_USUAL_FILES = ("~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519")
_TRIES = 3


class KeyFile:
    """An IdentityFile, read once. It may be locked, or be only the public half of a key in the agent."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.private: asyncssh.SSHKey | None = None
        self.locked = False
        try:
            self.private = self._read(None)
        except (OSError, ValueError) as error:
            self.locked = str(error).startswith("Passphrase")
        self.public = self.private
        for source in (path, f"{path}.pub"):
            with contextlib.suppress(OSError, ValueError):
                self.public = self.public or asyncssh.read_public_key(source)

    async def unlock(self, conversation: Conversation) -> asyncssh.SSHKey | None:
        async with conversation.turn():
            for attempt in range(_TRIES):
                prompt = f"{'Wrong passphrase. ' if attempt else ''}Passphrase for {self.path}: "
                if self.private or not (passphrase := await conversation.secret(prompt)):
                    break
                with contextlib.suppress(OSError, ValueError):
                    self.public = self.private = await asyncio.to_thread(self._read, passphrase)
                    conversation.person.was_needed = True
        return self.private

    def _read(self, passphrase: str | None) -> asyncssh.SSHKey:
        # Checking the user's own RSA key for primality takes up to a second, and ssh does not do it either.
        return asyncssh.read_private_key(self.path, passphrase, unsafe_skip_rsa_key_validation=True)


class _LockedPair(asyncssh.SSHKeyPair):
    """Offers the public half, so that the passphrase is asked only for a key that the server would take."""

    def __init__(self, public: asyncssh.SSHKey, unlock: Callable[[], Awaitable[asyncssh.SSHKey | None]]) -> None:
        algorithms = public.sig_algorithms
        super().__init__(public.algorithm, public.algorithm, algorithms, algorithms, public.public_data, None)
        self._unlock = unlock

    async def sign_async(self, data: bytes) -> bytes:
        if key := await self._unlock():
            return key.sign(data, self.sig_algorithm)
        raise ValueError("the key stays locked")  # asyncssh goes on to the next key.


class Identities:
    """The keys that one login can offer, the agent's first."""

    def __init__(self, target: Target, files: dict[Path, KeyFile], conversation: Conversation) -> None:
        self._target = target
        self._conversation = conversation
        paths = target.paths("identityfile", *_USUAL_FILES)
        files.update({path: KeyFile(path) for path in paths if path not in files})
        self._files = [files[path] for path in paths]
        self._agent: asyncssh.SSHAgentClient | None = None
        self.still_locked: Path | None = None

    async def pairs(self) -> list[asyncssh.SSHKeyPair]:
        pairs = await self._from_agent()
        in_agent = {pair.key_public_data for pair in pairs}
        for file in self._files:
            if file.locked and not file.public:
                await self._unlock(file)
            if file.public and file.public.public_data not in in_agent:
                pairs += self._from_file(file, file.public)
        certified = []
        for certificate in self._certificates():
            for pair in pairs:
                if pair.public_data == certificate.key.public_data:
                    certified.append(copy.copy(pair))
                    certified[-1].set_certificate(certificate)
        return certified + pairs

    def close(self) -> None:
        if self._agent:
            self._agent.close()

    def _from_file(self, file: KeyFile, public: asyncssh.SSHKey) -> list[asyncssh.SSHKeyPair]:
        if file.private:
            return list(asyncssh.load_keypairs([file.private]))
        return [_LockedPair(public, lambda: self._unlock(file))] if file.locked else []

    async def _unlock(self, file: KeyFile) -> asyncssh.SSHKey | None:
        if not (key := await file.unlock(self._conversation)):
            self.still_locked = file.path
        return key

    async def _from_agent(self) -> list[asyncssh.SSHKeyPair]:
        if self._target.option("identityagent", "SSH_AUTH_SOCK") == "SSH_AUTH_SOCK":
            socket = os.environ.get("SSH_AUTH_SOCK")
        else:
            socket = next(map(str, self._target.paths("identityagent")), None)
        if not socket:
            return []
        self._agent = asyncssh.SSHAgentClient(socket)
        try:
            pairs = await self._agent.get_keys()
        except (OSError, ValueError):  # A socket left by an earlier login is common, and ssh goes on too.
            return []
        named = {file.public.public_data for file in self._files if file.public}
        others = [] if self._target.enabled("identitiesonly") else [p for p in pairs if _key_of(p) not in named]
        return [pair for pair in pairs if _key_of(pair) in named] + others

    def _certificates(self) -> list[asyncssh.SSHCertificate]:
        """Read for each login, since short-lived ones are renewed while a run goes on."""
        found = []
        for path in self._target.paths("certificatefile") or [Path(f"{file.path}-cert.pub") for file in self._files]:
            with contextlib.suppress(OSError, ValueError):
                found.append(asyncssh.read_certificate(path))
        return found


def _key_of(pair: asyncssh.SSHKeyPair) -> bytes:
    """An agent's certificate stands for the key inside it."""
    with contextlib.suppress(ValueError):
        return asyncssh.public_key.decode_ssh_certificate(pair.public_data).key.public_data
    return pair.key_public_data
