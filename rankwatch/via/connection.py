"""A laptop's one channel to the machine that keeps its runs. It is opened when needed, and again when lost."""

import asyncio
import contextlib
import contextvars
import json
import shlex
import socket
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from importlib import metadata

from rankwatch import __version__
from rankwatch.backends.transport import HostError, Pipe, Prompter
from rankwatch.errors import RankwatchError
from rankwatch.execution.connect import fleet_over
from rankwatch.hosts.host import Host
from rankwatch.supervisor.channel import Channel, Declined, Progress, Unavailable
from rankwatch.supervisor.process import channel_over
from rankwatch.via.requests import Result, ViaRequest
from rankwatch.via.serving import MARKER
from rankwatch.waiting import within

_COMMAND = ["sh", "-c", 'PATH="$PATH:$HOME/.local/bin"; exec rankwatch serve']
_GREETING_S = 60
_NOT_FOUND = 127


class ConnectionLost(RankwatchError):
    pass


class Connection:
    """It lives on a thread of its own, so that plain calls and any event loop can share it."""

    def __init__(self, host: Host, transport: str, prompter: Prompter | None) -> None:
        self.host, self._transport = host, fleet_over(transport, prompter).transport
        self._context, self._loop = contextvars.copy_context(), asyncio.new_event_loop()
        self._channel: Channel | None = None
        self._opening = asyncio.Lock()
        self._pumps: set[asyncio.Task[None]] = set()
        threading.Thread(target=self._loop.run_forever, name="rankwatch via", daemon=True).start()

    @property
    def is_open(self) -> bool:
        return bool(self._channel and self._channel.is_open)

    def submit(self, request: ViaRequest[Result]) -> Future[Result]:
        return self._on_our_thread(self._ask(request, lambda _: None))

    async def ask(self, request: ViaRequest[Result], progress: Progress = lambda _: None) -> Result:
        caller, has_ended = asyncio.get_running_loop(), asyncio.Event()

        def tell(text: str) -> None:
            caller.call_soon_threadsafe(progress, text)

        async def ask() -> Result:
            try:
                return await self._ask(request, tell)
            finally:
                with contextlib.suppress(RuntimeError):  # The caller's loop may have closed.
                    caller.call_soon_threadsafe(has_ended.set)

        try:
            return await asyncio.wrap_future(self._on_our_thread(ask()))
        except asyncio.CancelledError:
            if not request.is_repeatable:  # It first undoes what it had begun.
                with contextlib.suppress(TimeoutError):
                    await within(has_ended.wait(), _GREETING_S)
            raise

    def close(self) -> None:
        async def close() -> None:
            if self._channel:
                await self._channel.close()
            await asyncio.gather(*self._pumps)
            await self._transport.close()

        self._on_our_thread(close()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _on_our_thread(self, work: Coroutine[object, object, Result]) -> Future[Result]:
        return self._context.copy().run(asyncio.run_coroutine_threadsafe, work, self._loop)

    async def _ask(self, request: ViaRequest[Result], progress: Progress) -> Result:
        for _ in range(2):
            channel = await self._open()
            try:
                return await channel.ask(request, progress)
            except Unavailable as error:
                await channel.close()
                if not (request.is_repeatable or isinstance(error, Declined)):
                    break
        raise ConnectionLost(
            f"The connection to {self.host.label} was lost. `rankwatch status` shows how the run stands."
        )

    async def _open(self) -> Channel:
        async with self._opening:
            if not (self._channel and self._channel.is_open):
                pipe = await self._transport.open(self.host, _COMMAND)
                try:
                    await within(self._await_greeting(pipe), _GREETING_S)
                except BaseException as error:
                    pipe.close()
                    if isinstance(error, TimeoutError):
                        raise HostError(
                            self.host, "unreachable", f"rankwatch did not answer in {_GREETING_S} s."
                        ) from None
                    raise
                ours, theirs = socket.socketpair()
                self._pumps.add(pump := asyncio.create_task(_pump(pipe, theirs)))
                pump.add_done_callback(self._pumps.discard)
                self._channel = await channel_over(ours, None)
            return self._channel

    async def _await_greeting(self, pipe: Pipe) -> None:
        seen = b""
        while not seen.partition(MARKER)[2].endswith(b"\n") and (received := await pipe.read()):
            seen = seen[-4096:] + received
        version = seen.partition(MARKER)[2].decode(errors="replace").strip()
        if version == __version__:
            return
        status, complaint = (0, "") if version else await pipe.ending()
        if status is None:
            raise HostError(self.host, "unreachable", f"the connection was lost. {complaint}".strip())
        if version:
            problem = f"it has rankwatch {version}"
        elif status == _NOT_FOUND:
            problem = "it has no rankwatch on its PATH or in ~/.local/bin"
        else:
            problem = f"its rankwatch is older, or broken ({complaint.strip()[-200:]})"
        remedy = f"--via needs version {__version__} there, on Python 3.11 or later. Install it with:"
        raise HostError(self.host, "bad set-up", f"{problem}. {remedy}\n  {self._install_command()}")

    def _install_command(self) -> str:
        """From where this copy came."""
        ssh, source = shlex.join(self._transport.shell_command(self.host)), f"rankwatch=={__version__}"
        origin = {}
        with contextlib.suppress(metadata.PackageNotFoundError):
            origin = json.loads(metadata.distribution("rankwatch").read_text("direct_url.json") or "{}")
        install = "python3 -m pip install --user --upgrade"
        if "vcs_info" in origin:
            source = f"git+{origin['url']}@{origin['vcs_info']['commit_id']}"
        elif "dir_info" in origin:
            folder = shlex.quote(origin["url"].removeprefix("file://"))
            return f"git -C {folder} archive HEAD | {ssh} 'cd $(mktemp -d) && tar x && {install} .'"
        return f"{ssh} {shlex.quote(f'{install} {source}')}"


async def _pump(pipe: Pipe, connection: socket.socket) -> None:
    """Joins the pipe to a socket, until either ends."""
    reader, writer = await asyncio.open_unix_connection(sock=connection)

    async def inward() -> None:
        while data := await pipe.read():
            writer.write(data)
            await writer.drain()

    async def outward() -> None:
        while data := await reader.read(1 << 20):
            await pipe.write(data)

    tasks = [asyncio.create_task(inward()), asyncio.create_task(outward())]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    writer.close()
    pipe.close()
