"""Typed requests between a supervisor and a client, in both directions, over one socket."""

import asyncio
import contextlib
import inspect
import itertools
import traceback
from collections.abc import Callable
from typing import Any, ClassVar, Generic, Literal, TypeVar

from msgspec import Struct

from rankwatch.backends.agent import wire
from rankwatch.errors import InputError, RankwatchError, describe
from rankwatch.typed_json import Document, from_json, to_json

Target = TypeVar("Target")
Result = TypeVar("Result")
Progress = Callable[[str], None]

_BEAT_S, _PATIENCE_BEATS = 0.5, 8


class Unavailable(RankwatchError):
    """The other side has gone, does not answer, or cannot do this."""


class Declined(Unavailable):
    """Nothing of the request was done."""


_ERRORS = {error.__name__: error for error in (Declined, InputError, RankwatchError)}


class Request(Struct, Generic[Target, Result], frozen=True):
    """The annotation of `perform` gives the type of the answer."""

    kinds: ClassVar[dict[str, "type[Request[object, object]]"]] = {}
    is_repeatable: ClassVar[bool] = True
    """Whether it may be given up when the other side is silent, and done again elsewhere."""

    def __init_subclass__(cls) -> None:
        Request.kinds[cls.__name__] = cls  # type: ignore[assignment]

    async def perform(self, target: Target, progress: Progress) -> Result:
        raise NotImplementedError


class _Message(Struct, frozen=True):
    kind: Literal["request", "cancel", "progress", "result", "error", "beat"]
    id: int = 0
    name: str = ""  # of the request's class, or the error's
    body: object = None


class Channel:
    """The other side's requests are performed on `target`, and cancelled when that side leaves."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, target: object) -> None:
        self._writer, self._target = writer, target
        self._ids = itertools.count(1)
        self._asked: dict[int, tuple[asyncio.Future[_Message], Progress]] = {}
        self._performing: dict[int, asyncio.Task[None]] = {}
        self._silent_beats = 0  # counted in our own waits, so that a suspension of this process adds nothing
        self.is_open = True
        self._serving = asyncio.create_task(self._serve(reader))

    @property
    def is_silent(self) -> bool:
        """Whether the other side has stopped answering, as when it is frozen."""
        return self._silent_beats >= _PATIENCE_BEATS

    async def ask(self, request: Request[Target, Result], progress: Progress = lambda _: None) -> Result:
        if not self.is_open:
            raise Declined("It has gone.")
        number, reply = next(self._ids), asyncio.get_running_loop().create_future()
        self._asked[number] = (reply, progress)
        self._send(_Message("request", number, type(request).__name__, request))
        try:
            while not (await asyncio.wait([reply], timeout=_BEAT_S))[0]:
                if self.is_silent and request.is_repeatable:
                    raise Unavailable("It does not answer.")
        finally:
            if not reply.done():
                self._send(_Message("cancel", number))
                if not request.is_repeatable:  # It undoes what it has begun, and our caller reports on that.
                    await reply
            del self._asked[number]
        answer = reply.result()
        if answer.kind == "error":
            raise _ERRORS.get(answer.name, Unavailable)(answer.body)
        return result_of(request, answer.body)

    async def close(self) -> None:
        self._writer.transport.abort()  # Closing would wait for a frozen reader.
        await self.until_closed()

    async def until_closed(self) -> None:
        await asyncio.wait([self._serving])

    def _send(self, message: _Message) -> None:
        if not self._writer.is_closing():
            self._writer.write(wire.encode(to_json(message)))

    async def _serve(self, reader: asyncio.StreamReader) -> None:
        decoder, beating = wire.Decoder(), asyncio.create_task(self._beat())
        try:
            with contextlib.suppress(OSError, wire.WireError):
                while received := await reader.read(1 << 20):
                    self._silent_beats = 0
                    for document, _ in decoder.feed(received):
                        self._receive(document)
        finally:
            self.is_open = False
            self._writer.close()
            for reply, _ in self._asked.values():
                if not reply.done():
                    reply.set_result(_Message("error", body="It has gone."))
            tasks = [beating, *self._performing.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(_BEAT_S)
            self._silent_beats += bool(self._asked)
            if self._performing:
                self._send(_Message("beat"))

    def _receive(self, document: Document) -> None:
        message = from_json(document, _Message)
        if message.kind == "request":
            self._performing[message.id] = task = asyncio.create_task(self._perform(message))
            task.add_done_callback(lambda _: self._end(message.id))
        elif message.kind == "cancel" and message.id in self._performing:
            self._performing[message.id].cancel()
        elif message.kind == "progress" and message.id in self._asked:
            self._asked[message.id][1](str(message.body))
        elif message.kind in ("result", "error") and message.id in self._asked:
            with contextlib.suppress(asyncio.InvalidStateError):
                self._asked[message.id][0].set_result(message)

    def _end(self, number: int) -> None:
        if self._performing.pop(number).cancelled():
            self._send(_Message("error", number, RankwatchError.__name__, "It was interrupted."))

    async def _perform(self, message: _Message) -> None:
        def progress(text: str) -> None:
            self._send(_Message("progress", message.id, body=text))

        try:
            result = await request_named(message.name, message.body).perform(self._target, progress)
            self._send(_Message("result", message.id, body=result))
        except (RankwatchError, OSError) as error:
            name = next((name for name, kind in _ERRORS.items() if isinstance(error, kind)), RankwatchError.__name__)
            self._send(_Message("error", message.id, name, describe(error)))
        except Exception:
            bug = f"This is a bug in rankwatch:\n{traceback.format_exc()}"
            self._send(_Message("error", message.id, RankwatchError.__name__, bug))


def result_of(request: Request[Target, Result], body: object) -> Result:
    result: Result = from_json(body, inspect.signature(request.perform).return_annotation)
    return result


def request_named(name: str, body: object) -> Request[Any, object]:
    try:
        return from_json(body, Request.kinds[name])
    except (KeyError, ValueError):
        raise Declined("It is another version of rankwatch.") from None
