"""Textual's terminal driver, made to outlive its terminal."""

import contextlib
import os
import signal
from typing import Any, TextIO

from textual.drivers.linux_driver import LinuxDriver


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

    def __getattr__(self, name: str) -> object:
        return getattr(self._file, name)


class Driver(LinuxDriver):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._file = _Forgiving(self._file)  # type: ignore[arg-type, assignment]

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
