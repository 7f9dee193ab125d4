"""The links that one process has open: one for each host, made when first needed and again when lost."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Self, TypeVar

from rankwatch.backends.link import Link, NodeError
from rankwatch.backends.protocol.files import Files
from rankwatch.backends.transport import Transport
from rankwatch.errors import RankwatchError
from rankwatch.hosts.host import Host

T = TypeVar("T")
R = TypeVar("R")
_PIECE = 2 << 20


class Fleet:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self._links: dict[str, asyncio.Task[Link]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def link(self, host: Host) -> Link:
        """The open link to a host. Callers that ask at once share one login. Raises HostError."""
        opening = self._links.get(host.label)
        if opening is None or (opening.done() and not _is_open(opening)):
            opening = self._links[host.label] = asyncio.create_task(Link.open(self.transport, host))
            opening.add_done_callback(_is_open)  # Marks a failure as seen, even when every caller has left.
        return await asyncio.shield(opening)

    @property
    def needed_a_person(self) -> bool:
        return self.transport.needed_a_person

    def is_here(self, host: Host) -> bool:
        """Whether this process sees the host's own disk."""
        return host.is_local

    def is_connected(self, host: Host) -> bool:
        opening = self._links.get(host.label)
        return opening is not None and opening.done() and _is_open(opening)

    async def call(
        self, host: Host, op: str, data: bytes = b"", *, wait_s: float | None = 60, **arguments: object
    ) -> object:
        """For the stubs in backends/protocol. Use those."""
        return await (await self.link(host)).call(op, data, wait_s=wait_s, **arguments)

    async def read(self, host: Host, path: str, verify: bool = True) -> AsyncIterator[bytes]:
        """A file's bytes, in pieces. With `verify`, raises at the end unless they match its checksum on the host."""
        files, digest, offset = Files(self, host), hashlib.sha256(), 0
        while piece := await files.read(path, offset, _PIECE):
            digest.update(piece)
            offset += len(piece)
            yield piece
        if verify and digest.hexdigest() != await Files(self, host, wait_s=None).checksum(path):
            raise NodeError(host, f"{path} changed while it was being copied. Try again.")

    async def write(self, host: Host, path: str, content: bytes | AsyncIterator[bytes]) -> None:
        """Put a file on a host, making its folder. It appears whole and checked, or not at all."""
        files, digest, offset = Files(self, host), hashlib.sha256(), 0
        await files.write(path, 0)
        async for piece in _pieces(content) if isinstance(content, bytes) else content:
            await files.write(path, offset, piece)
            digest.update(piece)
            offset += len(piece)
        await Files(self, host, wait_s=None).commit(path, digest.hexdigest())

    async def close(self) -> None:
        links, self._links = list(self._links.values()), {}
        for opening in links:
            if opening.done() and _is_open(opening):
                opening.result().close()
            opening.cancel()
        await asyncio.gather(*links, return_exceptions=True)
        await self.transport.close()


def _is_open(opening: asyncio.Task[Link]) -> bool:
    return not opening.cancelled() and opening.exception() is None and not opening.result().lost.done()


async def _pieces(content: bytes) -> AsyncIterator[bytes]:
    for offset in range(0, len(content), _PIECE):
        yield content[offset : offset + _PIECE]


async def for_all(items: Iterable[T], action: Callable[[T], Awaitable[R]]) -> list[R | RankwatchError]:
    """Do something for all at once. Where it fails for one, that one's result is its RankwatchError."""

    async def attempt(item: T) -> R | RankwatchError:
        try:
            return await action(item)
        except RankwatchError as error:
            return error

    return await asyncio.gather(*map(attempt, items))


async def ask_each(hosts: Iterable[Host], ask: Callable[[Host], Awaitable[R]]) -> tuple[dict[Host, R], dict[Host, str]]:
    """As `for_all`: the answers by host, and the errors of the hosts that gave none."""
    hosts = list(hosts)
    replies = list(zip(hosts, await for_all(hosts, ask), strict=True))
    answers = {host: reply for host, reply in replies if not isinstance(reply, RankwatchError)}
    return answers, {host: str(reply) for host, reply in replies if host not in answers}
