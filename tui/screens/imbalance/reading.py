"""Reading traces again and again, off the screen's thread."""

import time
from collections.abc import Callable, Sequence

from rankwatch.api.traces import Imbalance
from rankwatch.tui.screens.imbalance.drawings import Drawings, prepare

_EVERY_S = 1
_REST = 4  # times as long as the last reading took, so that a huge trace leaves the machine mostly idle


class Reading:
    """Ask `begin` on the screen's thread; if it says yes, call `read` in a worker."""

    def __init__(self, runs: Callable[[], Sequence[Imbalance]]) -> None:
        self._runs = runs
        self._due = 0.0
        self._last: Drawings | None = None

    def begin(self) -> bool:
        if time.monotonic() < self._due:
            return False
        self._due = float("inf")
        return True

    def read(self) -> Drawings:
        """The same object as before, if no trace has changed."""
        start = time.monotonic()
        try:
            runs = list(self._runs())
            if self._last is None or runs != [drawing.run for drawing in self._last.traces]:
                self._last = prepare(runs)
            return self._last
        finally:
            now = time.monotonic()
            self._due = now + max(_EVERY_S, _REST * (now - start))
