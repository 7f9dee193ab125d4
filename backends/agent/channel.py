"""The agent's way back to rankwatch, shared by its threads."""

import _thread

from . import wire
from .light import suppress

_lock = _thread.allocate_lock()


def send(message: wire.Message, data: bytes = b"") -> None:
    frame = wire.encode(message, data)
    # When nobody listens any more, the input ends too, and that ends the agent.
    with _lock, suppress(OSError):
        wire.write_all(1, frame)
