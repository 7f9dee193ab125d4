"""A pipe to a child process."""

import asyncio
import contextlib
import subprocess
import threading
from typing import Self

from rankwatch.backends.transport import HostError
from rankwatch.backends.transports.streams import BufferedPipe
from rankwatch.hosts.host import Host

_EXIT_WAIT = 2.0


class ProcessPipe(BufferedPipe):
    """The child has a session of its own: Ctrl-C misses it, and it has no terminal to prompt on.

    Closing only ends its input and output, as a lost connection would. asyncio's own
    subprocesses are no use here, since they are killed when closed or collected.
    """

    _input: asyncio.WriteTransport
    _output: asyncio.ReadTransport
    _errors: asyncio.ReadTransport

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        super().__init__()
        self.process = process
        self._errors_ended = asyncio.Event()
        self._closed = False

    @classmethod
    async def start(cls, host: Host, argv: list[str], env: dict[str, str] | None = None) -> Self:
        pipe = subprocess.PIPE
        try:
            process = subprocess.Popen(argv, 0, stdin=pipe, stdout=pipe, stderr=pipe, env=env, start_new_session=True)
        except OSError as error:
            raise HostError(host, "bad set-up", f"cannot run {argv[0]} on this machine: {error.strerror}.") from None
        self = cls(process)
        loop = asyncio.get_running_loop()
        self._output, _ = await loop.connect_read_pipe(lambda: _Output(self), process.stdout)
        self._errors, _ = await loop.connect_read_pipe(lambda: _Errors(self), process.stderr)
        self._input, _ = await loop.connect_write_pipe(lambda: _Input(self), process.stdin)
        return self

    async def ending(self) -> tuple[int | None, str]:
        # Something that the child left behind may hold its standard error open.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_EXIT_WAIT):
                await self._errors_ended.wait()
                while self.process.poll() is None:
                    await asyncio.sleep(0.005)
        return self.process.poll(), self.errors

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self.drop()
        if not self._input.is_closing():
            self._input.abort()
        self._output.close()
        self._errors.close()
        if self.process.poll() is None:
            threading.Thread(target=self.process.wait, daemon=True).start()

    def _send(self, data: bytes) -> None:
        self._input.write(data)

    def _pause(self) -> None:
        self._output.pause_reading()

    def _resume(self) -> None:
        self._output.resume_reading()


class _Stream(asyncio.Protocol):
    def __init__(self, pipe: ProcessPipe) -> None:
        self.pipe = pipe


class _Output(_Stream):
    def data_received(self, data: bytes) -> None:
        self.pipe.on_output(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.pipe.on_output_end()


class _Errors(_Stream):
    def data_received(self, data: bytes) -> None:
        self.pipe.on_errors(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.pipe._errors_ended.set()


class _Input(_Stream):
    def pause_writing(self) -> None:
        self.pipe.writable.clear()

    def resume_writing(self) -> None:
        self.pipe.writable.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.pipe.on_input_end()
