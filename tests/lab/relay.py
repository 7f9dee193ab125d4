"""TCP relays that stand for a network which can fail."""

import asyncio
import contextlib
import socket
import threading


class Network:
    """One relay per host, on a thread of their own, so that plain and async tests can both use them."""

    def __init__(self, routes):
        self._relays = {name: _Relay(target) for name, target in routes.items()}
        self.addresses = {name: relay.address for name, relay in self._relays.items()}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        for host in self._relays:
            self.restore(host)
        return self

    def __exit__(self, *_):
        for host, relay in self._relays.items():
            self.cut(host)
            relay.claim.close()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def cut(self, host):
        """Drop the host's connections, and refuse new ones."""
        self._do(self._relays[host].cut())

    def freeze(self, host):
        """Pass nothing and say nothing, on old connections and new."""
        self._do(self._relays[host].freeze())

    def restore(self, host):
        self._do(self._relays[host].restore())

    def connections(self, host):
        """How many connections the host has ever been offered."""
        return self._relays[host].accepted

    def _do(self, step):
        asyncio.run_coroutine_threadsafe(step, self._loop).result()


class _Relay:
    def __init__(self, target):
        self._target = target
        # The claim keeps the port ours while the relay is cut.
        self.claim = socket.socket()
        self.claim.bind(("127.0.1.254", 0))
        self.address = (target[0], self.claim.getsockname()[1])
        self.accepted = 0
        self._server = None
        self._flowing = asyncio.Event()
        self._tasks = set()

    async def restore(self):
        self._flowing.set()
        self._server = self._server or await asyncio.start_server(self._accept, *self.address)

    async def freeze(self):
        await self.restore()
        self._flowing.clear()

    async def cut(self):
        if self._server:
            self._server.close()
            self._server = None
        for _ in range(5):  # Let connections that were just accepted reach `_serve`.
            await asyncio.sleep(0)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _accept(self, reader, writer):
        self.accepted += 1
        task = asyncio.create_task(self._serve(reader, writer))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _serve(self, reader, writer):
        with contextlib.ExitStack() as ends, contextlib.suppress(OSError):
            ends.callback(writer.transport.abort)
            await self._flowing.wait()
            far_reader, far_writer = await asyncio.open_connection(*self._target)
            ends.callback(far_writer.transport.abort)
            await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

    async def _copy(self, reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 18):
                await self._flowing.wait()
                writer.write(data)
                await writer.drain()
        await self._flowing.wait()
        writer.close()
