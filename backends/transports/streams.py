"""The buffering and back-pressure that every pipe shares."""

import asyncio
from abc import ABC, abstractmethod

_UNREAD_LIMIT = 1 << 20
_ERRORS_KEPT = 4096


class BufferedPipe(ABC):
    """Turns a transport's callbacks into `read` and `write`."""

    def __init__(self) -> None:
        self.writable = asyncio.Event()
        self.writable.set()
        self._readable = asyncio.Event()
        self._unread: list[bytes] = []
        self._unread_size = 0
        self._error_tail = b""
        self._output_ended = False
        self._input_ended = False

    async def read(self) -> bytes:
        while not self._unread and not self._output_ended:
            self._readable.clear()
            await self._readable.wait()
        data = b"".join(self._unread)
        self._unread, self._unread_size = [], 0
        if len(data) >= _UNREAD_LIMIT:
            self._resume()
        return data

    async def write(self, data: bytes) -> None:
        if not self._input_ended:
            self._send(data)
            await self.writable.wait()
        if self._input_ended:
            raise BrokenPipeError("the pipe has ended")

    async def skip_past(self, marker: bytes) -> bool:
        """Discard output up to the end of `marker`. False if the output ends first."""
        seen = b""
        while data := await self.read():
            seen = seen[-len(marker) :] + data
            _, found, rest = seen.partition(marker)
            if found:
                if rest:
                    self._unread.insert(0, rest)
                    self._unread_size += len(rest)
                return True
        return False

    @property
    def errors(self) -> str:
        return self._error_tail.decode(errors="replace").strip()

    def on_output(self, data: bytes) -> None:
        if data and not self._output_ended:
            self._unread.append(data)
            self._unread_size += len(data)
            self._readable.set()
            if self._unread_size >= _UNREAD_LIMIT:
                self._pause()

    def on_errors(self, data: bytes) -> None:
        self._error_tail = (self._error_tail + data)[-_ERRORS_KEPT:]

    def on_output_end(self) -> None:
        self._output_ended = True
        self._readable.set()

    def on_input_end(self) -> None:
        self._input_ended = True
        self.writable.set()

    def drop(self) -> None:
        """Wake whoever waits, and forget what was not read."""
        self._unread, self._unread_size = [], 0
        self.on_output_end()
        self.on_input_end()

    @abstractmethod
    def _send(self, data: bytes) -> None: ...

    @abstractmethod
    def _pause(self) -> None: ...

    @abstractmethod
    def _resume(self) -> None: ...
