"""Textual's terminal driver, made to outlive its terminal and to answer keys at once."""

import contextlib
import gc
import os
import signal
import sys
from typing import Any, TextIO

from textual import events, screen
from textual.drivers.linux_driver import LinuxDriver
from textual.message import Message

from rankwatch import courtesy

_FRAME_S = 1 / 240  # A key's answer may take two frames. None is drawn while nothing changes.
_THREAD_TURN_S = 0.001  # Keys are read, and frames written, by threads that wait this long for a busy one.


class _Forgiving:
    """Textual's writer thread dies of a failed write, and whoever writes next then waits for ever."""

    def __init__(self, file: TextIO) -> None:
        self._file = file

    def write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self._file.write(text)

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            self._file.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


class Driver(LinuxDriver):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._file = _Forgiving(self._file)  # type: ignore[arg-type, assignment]
        screen.UPDATE_PERIOD = _FRAME_S  # type: ignore[misc]
        sys.setswitchinterval(_THREAD_TURN_S)
        gc.freeze()  # What has been imported stays, and collections that skip it are short.
        gc.set_threshold(10_000, 20, 100)

    def process_message(self, message: Message) -> None:
        if isinstance(message, events.Key | events.MouseDown):
            courtesy.user_waits()
        super().process_message(message)

    def _run_input_thread(self) -> None:
        try:
            self.run_input_thread()
        except OSError:
            os.kill(os.getpid(), signal.SIGHUP)


def silence_closed_terminal() -> None:
    """What is printed from now on goes nowhere, instead of failing."""
    for descriptor in (1, 2):
        try:
            os.write(descriptor, b"")
        except OSError:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), descriptor)
