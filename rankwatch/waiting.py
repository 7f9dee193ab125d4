"""Waiting with a time limit."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")


async def within(work: Awaitable[T], seconds: float | None) -> T:
    """Raises TimeoutError. Python 3.11's own `wait_for` loses a cancellation that comes just as the work ends."""
    async with asyncio.timeout(seconds):
        return await work
