"""Letting a key be answered first. The screen shares its thread with the work of keeping up with runs."""

import asyncio
import time

_ANSWER_S = 0.1
_MOST_S = 0.15  # A key that is held down must not stop the figures.
_since = -_ANSWER_S


def user_waits() -> None:
    """A key has come, or a result is about to be shown. Any thread may call this."""
    global _since
    _since = time.monotonic()


async def give_way() -> None:
    """Await this before work that takes more than a few milliseconds."""
    latest = time.monotonic() + _MOST_S
    while (left := min(_since + _ANSWER_S, latest) - time.monotonic()) > 0:
        await asyncio.sleep(left)
