"""Loading this host's network, CPU and disk for a moment, to measure them. Rates are in bytes a second.

A client sends the test's token, and then single bytes: _PING is echoed, and _STREAM is answered with data until the
client hangs up. The receiver does the counting, so data that waits in a buffer is never counted as delivered.
"""

import contextlib
import hmac
import os
import socket
import tempfile
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from typing import Dict, List, Optional

from . import ports, shells
from .starting import behind_setup, first_folder
from .wire import Refusal, describe

_PING, _STREAM = b"p", b"s"
_STREAMS = 4  # One core cannot fill a fast link.
_PINGS = 20
_BLOCK = 1 << 20
_MOST_DISK_BLOCKS = 64
_WARM_UP_S = 0.1  # TCP starts slowly.
_TIMEOUT_S = 2
_LONGEST_STREAM_S = 10
_LONGEST_LISTEN_S = 900

_listeners: Dict[str, socket.socket] = {}  # by token


def listen(token: str, address: str) -> int:
    """Returns the port. It closes with `close`, with the agent, or after a quarter of an hour."""
    listener = _listeners[token] = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    listener.bind((address, 0))
    listener.listen(16)
    threading.Thread(target=_accept, args=(listener, token.encode()), daemon=True).start()
    timer = threading.Timer(_LONGEST_LISTEN_S, close, [token])
    timer.daemon = True
    timer.start()
    return int(listener.getsockname()[1])


def close(token: str) -> None:
    listener = _listeners.pop(token, None)
    if listener:
        with listener, contextlib.suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)  # Closing alone would not wake `accept`.


def _accept(listener: socket.socket, token: bytes) -> None:
    with contextlib.suppress(OSError):
        while True:
            threading.Thread(target=_serve, args=(listener.accept()[0], token), daemon=True).start()


def _serve(client: socket.socket, token: bytes) -> None:
    client.settimeout(_TIMEOUT_S)
    with client, client.makefile("rb") as requests, contextlib.suppress(OSError):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not hmac.compare_digest(requests.read(len(token)), token):
            return
        request = requests.read(1)
        while request == _PING:
            client.sendall(_PING)
            request = requests.read(1)
        block, deadline = bytes(_BLOCK), time.monotonic() + _LONGEST_STREAM_S
        while request == _STREAM and time.monotonic() < deadline:
            client.sendall(block)


def receive(token: str, address: str, port: int, seconds: float) -> Dict[str, float]:
    """From another host's listener: the best round trip, and the rate at which its data arrives."""
    try:
        with contextlib.ExitStack() as stack:
            with _connect(token, address, port) as connection:
                latency_s = min(_ping(connection) for _ in range(_PINGS))
            streams = [stack.enter_context(_connect(token, address, port)) for _ in range(_STREAMS)]
            start = time.monotonic() + _WARM_UP_S + 4 * latency_s
            with ThreadPoolExecutor(_STREAMS) as pool:
                received = sum(pool.map(lambda stream: _count(stream, start, start + seconds), streams))
    except OSError as error:
        raise Refusal("{} port {}: {}".format(address, port, describe(error))) from None
    return {"latency_s": latency_s, "rate": received / seconds}


def _connect(token: str, address: str, port: int) -> socket.socket:
    connection = socket.create_connection((address, port), _TIMEOUT_S)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.sendall(token.encode())
    return connection


def _ping(connection: socket.socket) -> float:
    began = time.perf_counter()
    connection.sendall(_PING)
    if connection.recv(1) != _PING:
        raise ConnectionError("it is not this test's listener")
    return time.perf_counter() - began


def _count(stream: socket.socket, start: float, end: float) -> int:
    stream.sendall(_STREAM)
    buffer, counted = bytearray(_BLOCK), 0
    with contextlib.suppress(socket.timeout):  # A stream that stalls has delivered what it has.
        while True:
            size, now = stream.recv_into(buffer), time.monotonic()
            if not size:
                raise ConnectionError("it hung up")
            if now > end:
                break
            if now > start:
                counted += size
    return counted


def cpu(seconds: float) -> float:
    """What one core compresses while all cores do. zlib lets go of the GIL."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    sample = " ".join(str(number * number) for number in range(50000)).encode()
    began = time.monotonic()

    def work(_: int) -> int:
        done = 0
        while time.monotonic() < began + seconds:
            zlib.compress(sample)
            done += len(sample)
        return done

    with ThreadPoolExecutor(cores) as pool:
        done = sum(pool.map(work, range(cores)))
    return done / cores / (time.monotonic() - began)


def disk(folders: List[str], seconds: float) -> float:
    """Synced writes to a file without a name, in the first of `folders`, or else in the temporary folder."""
    block, written = os.urandom(_BLOCK), 0
    with tempfile.TemporaryFile(dir=first_folder(folders) if folders else None) as file:
        began = time.monotonic()
        while written < _MOST_DISK_BLOCKS * _BLOCK and time.monotonic() < began + seconds:
            written += file.write(block * 4)
            file.flush()
            os.fsync(file.fileno())
        return written / (time.monotonic() - began)


def free_port() -> int:
    return ports.reserve_port(0)


def output_of(command: List[str], cwd: str, setup: Optional[str], conda: Optional[str], seconds: float) -> str:
    """Run a command as a job would be run."""
    command, environment = behind_setup(command, cwd, {}, setup, conda)
    status, said = shells.run(command, cwd, environment, seconds)
    if status is None:
        raise Refusal("it did not finish in {:.0f} s".format(seconds))
    if status:
        raise Refusal(said.strip().rpartition("\n")[2][-200:] or "exit status {}".format(status))
    return said
