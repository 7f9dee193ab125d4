"""`rankwatch serve`: answering one laptop on the standard input and output, for as long as its connection lasts."""

import asyncio
import os
from collections.abc import Callable

from rankwatch import __version__
from rankwatch.supervisor.channel import Channel
from rankwatch.via.requests import Server

MARKER = b"\n\x00rankwatch serves "
"""Followed by the version and a newline. What start-up files print comes before it."""


async def serve(revive: Callable[[], object]) -> None:
    loop, reader, server = asyncio.get_running_loop(), asyncio.StreamReader(), Server(revive)
    # The channel gets descriptors of its own, so that nothing that is printed can get into it.
    incoming, outgoing = os.fdopen(os.dup(0), "rb", 0), os.fdopen(os.dup(1), "wb", 0)
    os.dup2(2, 1)
    outgoing.write(MARKER + f"{__version__}\n".encode())
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), incoming)
    transport, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), outgoing
    )
    await Channel(reader, asyncio.StreamWriter(transport, protocol, None, loop), server).until_closed()
    for handle in list(server.links):
        await server.leave(handle)
