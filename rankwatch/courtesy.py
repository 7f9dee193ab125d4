"""Letting a key be answered first. The screen shares its thread with the work of keeping up with runs."""

import asyncio
import time

_ANSWER_S = 0.1
_MOST_S = 0.15  # A key that is held down must not stop the figures.
_pressed = -_ANSWER_S


def note_input() -> None:
    """Any thread may call this."""
    global _pressed
    _pressed = time.monotonic()


async def give_way() -> None:
    """Await this before work that takes more than a few milliseconds."""
    latest = time.monotonic() + _MOST_S
    while (left := min(_pressed + _ANSWER_S, latest) - time.monotonic()) > 0:
        await asyncio.sleep(left)
