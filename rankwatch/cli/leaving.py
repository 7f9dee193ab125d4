"""The two ways to leave work that goes on: a signal, and --detach."""

import asyncio
import os
import signal
from collections.abc import Callable

from rankwatch.errors import InputError
from rankwatch.job.job import in_batch_script


def on_leaving(leave: Callable[[int], None]) -> None:
    """Call `leave` with the signal's number on Ctrl-C, TERM or a hang-up. One that nohup ignores stays ignored."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, leave, number)


def check_can_detach() -> None:
    if in_batch_script(os.environ):
        raise InputError("--detach cannot be used in a batch script: when that ends, so does the job. Leave it out.")


def cancel_on_leaving(task: asyncio.Task[None]) -> list[int]:
    """The list gets the number of each signal that comes."""
    caught: list[int] = []

    def leave(number: int) -> None:
        caught.append(number)
        task.cancel()

    on_leaving(leave)
    return caught
