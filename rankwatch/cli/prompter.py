"""Asking a login's questions on a plain terminal."""

import asyncio
import os
import select
import termios
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from rankwatch.api.client import AsyncClient
from rankwatch.api.results import terminal_holder
from rankwatch.cli.progress import Progress

_LOCAL_MODES = 3


class TerminalPrompter:
    """Asks on the controlling terminal, whatever standard input and output are. With none, it gives up.

    `aside` is entered around each question, to take a progress display out of the way.
    getpass cannot be cancelled: after Ctrl-C its thread would hold the terminal, with echo off.
    """

    def __init__(self, aside: Callable[[], AbstractContextManager[object]] = nullcontext) -> None:
        self._aside = aside

    async def secret(self, prompt: str, echo: bool) -> str | None:
        if holder := terminal_holder():
            return await holder.secret(prompt, echo)
        try:
            with open("/dev/tty", "r+b", buffering=0) as terminal, self._aside():
                return await _ask(terminal.fileno(), prompt, echo)
        except (OSError, termios.error):
            return None

    async def confirm(self, question: str) -> bool:
        if holder := terminal_holder():
            return await holder.confirm(question)
        answer = await self.secret(f"{question} [y/N] ", echo=True)
        return (answer or "").strip().lower() in ("y", "yes")


def prompter_for(progress: Progress | None = None) -> TerminalPrompter | None:
    """Someone to ask for a password, if there is a terminal."""
    if not os.isatty(0):
        return None
    return TerminalPrompter(progress.aside) if progress else TerminalPrompter()


async def _ask(terminal: int, prompt: str, echo: bool) -> str | None:
    before, during = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
    if not echo:
        during[_LOCAL_MODES] &= ~termios.ECHO
    termios.tcsetattr(terminal, termios.TCSAFLUSH, during)  # What was typed ahead is not an answer.
    line = b""
    try:
        os.write(terminal, prompt.encode())
        # The event loop cannot watch /dev/tty on macOS.
        while not select.select([terminal], [], [], 0)[0]:
            await asyncio.sleep(0.03)
        line = os.read(terminal, 4096)
    finally:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, before)
        if not (echo and line):
            os.write(terminal, b"\n")
    return line.decode(errors="replace").removesuffix("\n") if line else None


def client_for(progress: Progress | None = None, read_only: bool = False) -> AsyncClient:
    return AsyncClient(prompter_for(progress), read_only)
