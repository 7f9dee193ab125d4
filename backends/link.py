"""One channel to the agent on one host: requests with replies, and streams of events."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import Callable

from rankwatch.backends.agent import loader, wire
from rankwatch.backends.packing import agent_payload
from rankwatch.backends.transport import HostError, Pipe, Transport
from rankwatch.errors import RankwatchError
from rankwatch.hosts.host import Host
from rankwatch.typed_json import to_json
from rankwatch.waiting import within

_COMMAND = ["python3", "-I", "-S", "-c", loader.FIRST_STAGE, "0", "rankwatch-agent"]
_HANDSHAKE_S = 30
_log = logging.getLogger(__name__)

Listener = Callable[[wire.Message, bytes], None]


class NodeError(RankwatchError):
    """The host was reached, and refused or failed a request."""

    def __init__(self, host: Host, detail: str) -> None:
        super().__init__(f"{host.label}: {detail}")
        self.host = host
        self.detail = detail


class Link:
    def __init__(self, host: Host, pipe: Pipe, first_bytes: bytes) -> None:
        self.host = host
        self.lost: asyncio.Future[HostError] = asyncio.get_running_loop().create_future()
        self._pipe = pipe
        self._ids = itertools.count(1)
        self._replies: dict[int, asyncio.Future[wire.Frame]] = {}
        self._listeners: dict[int, Listener] = {}
        self._outbox: asyncio.Queue[bytes] = asyncio.Queue()
        self._tasks = [asyncio.create_task(self._receive(first_bytes)), asyncio.create_task(self._send())]

    @classmethod
    async def open(cls, transport: Transport, host: Host) -> "Link":
        _log.debug("%s: connecting", host.label)
        pipe = await transport.open(host, _COMMAND)
        try:
            return cls(host, pipe, await within(_shake_hands(host, pipe), _HANDSHAKE_S))
        except BaseException as error:
            pipe.close()
            if isinstance(error, TimeoutError):
                advice = "A shell start-up file may be waiting for input, or the home folder's disk may hang."
                raise HostError(host, "unreachable", f"python3 did not answer in {_HANDSHAKE_S} s. {advice}") from None
            raise

    async def call(self, op: str, data: bytes = b"", *, wait_s: float | None = 60, **arguments: object) -> object:
        """Run `module.function` of the agent. Raises NodeError when it refuses, HostError when the host is lost."""
        if self.lost.done():
            raise self.lost.result()
        number = next(self._ids)
        self._replies[number] = asyncio.get_running_loop().create_future()
        self._outbox.put_nowait(wire.encode({"id": number, "op": op, "args": to_json(arguments)}, data))
        try:
            reply, returned = await within(self._replies[number], wait_s)
        except TimeoutError:
            raise HostError(self.host, "unreachable", f"no answer in {wait_s:.0f} s") from None
        finally:
            del self._replies[number]
        if "error" in reply:
            _log.debug("%s refused %s: %s", self.host.label, op, reply["error"])
            raise NodeError(self.host, reply["error"])
        return returned if reply.get("data") else reply.get("result")

    def tell(self, op: str, **arguments: object) -> None:
        """A request that needs no reply."""
        self._outbox.put_nowait(wire.encode({"op": op, "args": to_json(arguments)}))

    def listen(self, listener: Listener) -> int:
        """A new stream's number. The agent's events that carry it go to the listener."""
        stream = next(self._ids)
        self._listeners[stream] = listener
        return stream

    def ignore(self, stream: int) -> None:
        self._listeners.pop(stream, None)

    def close(self, why: str = "the connection was closed") -> None:
        if self.lost.done():
            return
        _log.debug("%s: %s", self.host.label, why)
        self.lost.set_result(HostError(self.host, "unreachable", why))
        for reply in self._replies.values():
            if not reply.done():
                reply.set_exception(self.lost.result())
        for task in self._tasks:
            task.cancel()
        self._pipe.close()

    async def _send(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                await self._pipe.write(await self._outbox.get())
        self.close("the connection was lost")

    async def _receive(self, received: bytes) -> None:
        decoder, why = wire.Decoder(), "the connection was lost"
        try:
            while True:
                for message, data in decoder.feed(received):
                    self._deliver(message, data)
                if not (received := await self._pipe.read()):
                    break
                await asyncio.sleep(0)  # A flood from this host must leave turns for the others.
        except (wire.WireError, OSError) as error:
            why = f"the connection broke: {error}"
        finally:
            self.close(why)

    def _deliver(self, message: wire.Message, data: bytes) -> None:
        if listener := self._listeners.get(message.get("stream", 0)):
            listener(message, data)
        elif (reply := self._replies.get(message.get("id", 0))) and not reply.done():
            reply.set_result((message, data))


async def _shake_hands(host: Host, pipe: Pipe) -> bytes:
    """Send the agent, and skip what the login's start-up files print. Returns what follows the marker."""
    with contextlib.suppress(OSError):  # Then the output ends too, and the ending says why.
        await pipe.write(agent_payload())
    seen = b""
    while received := await pipe.read():
        seen = seen[-4096:] + received
        if wire.MARKER in seen:
            return seen.partition(wire.MARKER)[2]
    status, complaint = await pipe.ending()
    said = (complaint.strip() or seen.decode(errors="replace").strip())[-300:]
    if status == 127 or ("python3" in said and ("not found" in said or "Unknown command" in said)):
        raise HostError(
            host, "no python3", "nodes need Python 3.6 or later as `python3` on the PATH of an SSH command."
        )
    if status is None:
        raise HostError(host, "unreachable", f"the connection was lost. {said}".strip())
    raise HostError(host, "bad set-up", f"python3 ended with exit status {status} before the agent started: {said}")
