"""What a transport is: a pipe to one command on a host."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, Protocol

from rankwatch.errors import RankwatchError
from rankwatch.hosts.host import Host

Cause = Literal["unreachable", "login refused", "unknown host key", "changed host key", "no python3", "bad set-up"]


class HostError(RankwatchError):
    """A host could not be reached. `detail` says what was seen, and the remedy."""

    def __init__(self, host: Host, cause: Cause, detail: str) -> None:
        super().__init__(f"{host.label}: {cause}: {detail}")
        self.host = host
        self.cause = cause
        self.detail = detail


class Pipe(Protocol):
    """The standard input and output of a command on a host."""

    async def read(self) -> bytes:
        """The next bytes of output; empty once the command or the connection has ended."""

    async def write(self, data: bytes) -> None:
        """Send input, waiting while the other side is full. Raises OSError once the pipe has ended."""

    async def ending(self) -> tuple[int | None, str]:
        """After the output has ended: the exit status, if known, and the last of standard error.

        Raises HostError when the transport can tell that the command was never reached.
        """

    def close(self) -> None:
        """Drop the pipe now, without waiting for the other side."""


class Transport(ABC):
    @property
    def needed_a_person(self) -> bool:
        """Whether a login rested on an answer that was not stored, so that a supervisor cannot repeat it alone."""
        return False

    @abstractmethod
    def shell_command(self, host: Host) -> list[str]:
        """The command that gives the user an interactive shell on the host."""

    @abstractmethod
    async def open(self, host: Host, argv: list[str]) -> Pipe:
        """Start `argv`, which is ours and fixed, on the host. Raises HostError."""

    async def close(self) -> None:  # noqa: B027
        """Release what pipes share, such as a jump host's connection."""


class Prompter(Protocol):
    """Someone who can answer a login's questions."""

    async def secret(self, prompt: str, echo: bool) -> str | None:
        """A password, passphrase or one-time code; None to give up."""

    async def confirm(self, question: str) -> bool:
        """Whether to trust an unknown host key."""


_terminal_holders: list[Prompter] = []


@contextmanager
def holding_the_terminal(prompter: Prompter) -> Iterator[None]:
    """While a full-screen app has the process's one terminal, questions meant for the terminal go to its prompter."""
    _terminal_holders.append(prompter)
    try:
        yield
    finally:
        _terminal_holders.remove(prompter)


def terminal_holder() -> Prompter | None:
    return _terminal_holders[-1] if _terminal_holders else None
