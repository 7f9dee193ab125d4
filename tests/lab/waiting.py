"""Waiting for a condition, never for a time."""

import asyncio
import time


def until(condition, timeout=60):
    """Return the first true value of `condition()`."""
    for pause in _pauses(timeout):
        if value := condition():
            return value
        time.sleep(pause)
    raise AssertionError(f"Still false after {timeout} s: {condition}")


async def eventually(condition, timeout=60):
    """`until`, for tests whose event loop must keep running."""
    for pause in _pauses(timeout):
        if value := condition():
            return value
        await asyncio.sleep(pause)
    raise AssertionError(f"Still false after {timeout} s: {condition}")


def _pauses(timeout):
    deadline = time.monotonic() + timeout
    pause = 0.01
    while time.monotonic() < deadline:
        yield pause
        pause = min(pause * 1.5, 0.25)
