"""A supervisor as a process: starting it, and the socket beside its lock on which clients reach it."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from rankwatch import settings
from rankwatch.backends.transport import Prompter
from rankwatch.locks import Lock
from rankwatch.supervisor.channel import Channel, Declined, Progress, Request, Unavailable

Answer = TypeVar("Answer")
_LONGEST_SOCKET_PATH = 100


class Inheritance(Struct, frozen=True):
    """What a new supervisor gets from the process that starts it."""

    lock: int  # a descriptor, so that the lock is never free in between
    client: int | None = None  # a connected socket's descriptor
    asks: bool = False  # whether that client can answer a login's questions


class Hello(Request[object, None], frozen=True):
    """A request that is not repeatable waits for its answer, so this first shows that the other side is awake."""

    async def perform(self, target: object, progress: Progress) -> None:
        pass


class AskSecret(Request[Prompter | None, str | None], frozen=True):
    prompt: str
    echo: bool

    async def perform(self, target: Prompter | None, progress: Progress) -> str | None:
        return await _present(target).secret(self.prompt, self.echo)


class AskToConfirm(Request[Prompter | None, bool], frozen=True):
    question: str

    async def perform(self, target: Prompter | None, progress: Progress) -> bool:
        return await _present(target).confirm(self.question)


def _present(prompter: Prompter | None) -> Prompter:
    if prompter is None:
        raise Declined("Nobody is there to answer.")
    return prompter


def start_supervisor(lock: Lock, kind: str, name: str, asks: bool = False) -> socket.socket | None:
    """Start `rankwatch supervise KIND NAME`, and return a socket to it; or None if another holds the lock."""
    if not lock.take():
        return None
    assert lock.descriptor is not None
    ours, theirs = socket.socketpair()
    descriptors = ["--lock", str(lock.descriptor), "--client", str(theirs.fileno())]
    chosen = {"RANKWATCH_HOME": str(settings.home()), "RANKWATCH_SSH_CONFIG": settings.ssh_config() or ""}
    try:
        with theirs, open(lock.path.with_suffix(".log"), "ab") as log:
            subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "rankwatch",
                    "supervise",
                    kind,
                    name,
                    *descriptors,
                    *(["--asks"] if asks else []),
                ],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env=os.environ | chosen,
                pass_fds=[lock.descriptor, theirs.fileno()],
                start_new_session=True,
            )
    except OSError:
        ours.close()
        raise
    finally:
        lock.release()
    return ours


def start_unattended(lock: Lock, kind: str, name: str, asks: bool = False) -> None:
    """Start a supervisor that has no client, unless another holds the lock."""
    if connection := start_supervisor(lock, kind, name, asks):
        connection.close()


async def channel_over(connection: socket.socket, target: object) -> Channel:
    return Channel(*await asyncio.open_unix_connection(sock=connection), target)


async def connect(lock: Lock, prompter: Prompter | None) -> Channel | None:
    """A channel to the supervisor that holds the lock, if it is on this machine. It is silent if that is frozen."""
    try:
        with _socket_path(lock) as path:
            channel = Channel(*await asyncio.open_unix_connection(path), prompter)
    except OSError:
        return None
    try:
        with contextlib.suppress(Unavailable):
            await channel.ask(Hello())
    except BaseException:
        await channel.close()
        raise
    return channel


@contextlib.contextmanager
def _socket_path(lock: Lock) -> Iterator[str]:
    """A socket's path has a short limit, so a deep folder is reached through a link."""
    path = lock.path.with_suffix(".sock")
    if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH:
        yield str(path)
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder, "link").symlink_to(path.parent)
        yield f"{folder}/link/{path.name}"


class Clients:
    """Those connected to a supervisor. As a Prompter, it passes a login's question to the newest that can answer."""

    def __init__(self) -> None:
        self._channels: list[Channel] = []
        self._first: Channel | None = None

    def __bool__(self) -> bool:
        return any(channel.is_open for channel in self._channels)

    @contextlib.asynccontextmanager
    async def served(self, lock: Lock, target: object, first: int | None = None) -> AsyncIterator[None]:
        """Whoever calls this holds the lock. `first` is the descriptor of a client that is connected already."""

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._channels = [channel for channel in self._channels if channel.is_open]
            self._channels.append(Channel(reader, writer, target))

        server = None
        # Where no socket can be made, other clients follow the status that is published.
        with contextlib.suppress(OSError), _socket_path(lock) as path:
            server = await asyncio.start_unix_server(accept, path)
        if first is not None:
            self._first = await channel_over(socket.socket(fileno=first), target)
            self._channels.append(self._first)
        try:
            yield
        finally:
            if server:
                server.close()
                with contextlib.suppress(OSError):
                    lock.path.with_suffix(".sock").unlink()
            await asyncio.gather(*(channel.close() for channel in self._channels))

    async def until_first_leaves(self) -> None:
        if self._first:
            await self._first.until_closed()

    async def secret(self, prompt: str, echo: bool) -> str | None:
        return await self._ask(AskSecret(prompt, echo))

    async def confirm(self, question: str) -> bool:
        return bool(await self._ask(AskToConfirm(question)))

    async def _ask(self, question: Request[Prompter | None, Answer]) -> Answer | None:
        for channel in reversed(self._channels):
            with contextlib.suppress(Unavailable):
                return await channel.ask(question)
        return None


def inherit(lock: int, client: int | None, asks: bool) -> Inheritance:
    """The first thing that a new supervisor's process does."""
    for descriptor in filter(None, [lock, client]):
        os.set_inheritable(descriptor, False)
    # A scheduler's warnings reach every process of a job. Unlike SIG_IGN, a handler is not passed on to children.
    for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    return Inheritance(lock, client, asks)
