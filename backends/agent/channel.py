"""The agent's way back to rankwatch, shared by its threads."""

import contextlib
import threading

from . import wire

_lock = threading.Lock()


def send(message: wire.Message, data: bytes = b"") -> None:
    frame = wire.encode(message, data)
    # When nobody listens any more, the input ends too, and that ends the agent.
    with _lock, contextlib.suppress(OSError):
        wire.write_all(1, frame)
