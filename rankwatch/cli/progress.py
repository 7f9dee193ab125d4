"""Showing how a slow step is getting on."""

import contextlib
import shutil
import sys
import time
from collections.abc import Iterator
from typing import Self

from rankwatch.cli import output
from rankwatch.text import printable

_REDRAW_S, _NEW_LINE_S = 0.1, 2


class Progress:
    """Call it with "doing: how far". A terminal gets one line, redrawn; anything else a line now and then."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._doing, self._at, self._is_aside = "", 0.0, False

    def __call__(self, text: str) -> None:
        doing, waited = text.partition(":")[0], time.monotonic() - self._at
        if self._is_aside or (doing == self._doing and waited < (_REDRAW_S if self._is_terminal else _NEW_LINE_S)):
            return
        self._doing, self._at = doing, time.monotonic()
        if self._is_terminal:
            self._draw(printable(text)[: shutil.get_terminal_size().columns - 1])
        else:
            output.say(text)

    def _draw(self, text: str) -> None:
        if self._is_terminal and self._doing:
            print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """Make room for a question."""
        self._draw("")
        self._is_aside = True
        try:
            yield
        finally:
            self._is_aside = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._draw("")
