"""Following a job in plain lines."""

import time
from collections.abc import Sequence

from rankwatch.cli import output

_FIRST_LINES_S, _RAREST_LINE_S = 2, 60


class Ticker:
    """News as it happens, and a line of figures: often at first, then once a minute."""

    def __init__(self, at_once: bool = True) -> None:
        self._began = time.monotonic()
        self._line, self._line_at = "", (self._began - _RAREST_LINE_S if at_once else self._began)
        self._warned: Sequence[str] = ()

    def say(self, text: str) -> None:
        output.say(f"{time.strftime('%H:%M:%S')}  {text}")
        output.end_if_unheard()

    def figures(self, line: str, news: Sequence[str] | None = None) -> None:
        """With `news`, which may be empty, the line is due now."""
        now = time.monotonic()
        pause = min(_RAREST_LINE_S, max(_FIRST_LINES_S, (now - self._began) / 10))
        if news is not None or now - self._line_at >= (pause if line != self._line else _RAREST_LINE_S):
            self._line, self._line_at = line, now
            self.say("\n".join([line, *(news or ())]))

    def warn(self, warnings: Sequence[str]) -> None:
        """Each once, for as long as it lasts."""
        for warning in warnings:
            if warning not in self._warned:
                self.say(warning)
        self._warned = warnings
