"""A pipe over an SSH connection of its own."""

import asyncio
import contextlib

import asyncssh

from rankwatch.backends.transports.streams import BufferedPipe

_WINDOW = 4 << 20
_PACKET = 128 << 10
_EXIT_WAIT = 2.0


class ChannelPipe(BufferedPipe, asyncssh.SSHClientSession[bytes]):
    def __init__(self, connection: asyncssh.SSHClientConnection) -> None:
        super().__init__()
        self._connection = connection
        self._ended = asyncio.Event()

    async def start(self, command: str) -> None:
        self._channel, _ = await self._connection.create_session(
            lambda: self, command, request_pty=False, encoding=None, window=_WINDOW, max_pktsize=_PACKET
        )

    async def ending(self) -> tuple[int | None, str]:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._ended.wait(), _EXIT_WAIT)
        return self._channel.get_returncode(), self.errors

    def close(self) -> None:
        self.drop()
        self._connection.abort()

    def _send(self, data: bytes) -> None:
        self._channel.write(data)

    def _pause(self) -> None:
        self._channel.pause_reading()

    def _resume(self) -> None:
        self._channel.resume_reading()

    def data_received(self, data: bytes, datatype: asyncssh.DataType) -> None:
        if datatype is None:
            self.on_output(data)
        else:
            self.on_errors(data)

    def eof_received(self) -> bool:
        self.on_output_end()
        return True

    def pause_writing(self) -> None:
        self.writable.clear()

    def resume_writing(self) -> None:
        self.writable.set()

    def connection_lost(self, exc: Exception | None) -> None:
        if exc:
            self.on_errors(f"\n{exc}".encode())
        self.on_output_end()
        self.on_input_end()
        self._ended.set()
        self._connection.close()
