"""A pipe to a command, on an SSH connection of its own."""

import asyncio
import contextlib
from typing import Self

import asyncssh

from rankwatch.backends.transports.ssh.target import Target
from rankwatch.backends.transports.streams import BufferedPipe
from rankwatch.waiting import within

_WINDOW = 8 << 20
_PACKET = 128 << 10
_EXIT_WAIT = 2.0


class ChannelPipe(BufferedPipe):
    _channel: asyncssh.SSHClientChannel[bytes]

    def __init__(self, connection: asyncssh.SSHClientConnection) -> None:
        super().__init__()
        self._connection = connection
        self.ended = asyncio.Event()

    @classmethod
    async def start(cls, connection: asyncssh.SSHClientConnection, target: Target, command: str) -> Self:
        self = cls(connection)
        self._channel, _ = await connection.create_session(
            lambda: _Session(self),
            command,
            env=[word for word in target.options.get("setenv", []) if "=" in word],
            send_env=target.options.get("sendenv", []),
            encoding=None,
            window=_WINDOW,
            max_pktsize=_PACKET,
        )
        return self

    async def ending(self) -> tuple[int | None, str]:
        with contextlib.suppress(TimeoutError):
            await within(self.ended.wait(), _EXIT_WAIT)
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


class _Session(asyncssh.SSHClientSession[bytes]):
    def __init__(self, pipe: ChannelPipe) -> None:
        self._pipe = pipe

    def data_received(self, data: bytes, datatype: int | None) -> None:
        if datatype is None:
            self._pipe.on_output(data)
        else:
            self._pipe.on_errors(data)

    def eof_received(self) -> bool:
        self._pipe.on_output_end()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._pipe.on_output_end()
        self._pipe.on_input_end()
        self._pipe.ended.set()

    def pause_writing(self) -> None:
        self._pipe.writable.clear()

    def resume_writing(self) -> None:
        self._pipe.writable.set()
