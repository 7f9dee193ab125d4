"""Following a progress bar from one drawing to the next."""

from enum import Enum
from math import nan

from msgspec import Struct

_WINDOW_S = 10  # A bar's clock shows whole seconds, so a shorter window would be too coarse.


class Start(Enum):
    FROM_ZERO = "from zero"
    UNSURE = "unsure"  # Its first move was several steps: the job is either fast or resumed.
    RESUMED = "resumed"


class Bar(Struct):
    """After a resume, tqdm counts the skipped steps as just done, so its rate is far too high.

    The rate of such a bar is measured from its counts and its clock instead.
    """

    total: float = nan
    count: float = nan
    start: Start = Start.FROM_ZERO
    first_rate: float = nan
    window_count: float = nan
    window_seconds: float = nan

    def is_continued_by(self, count: float, total: float) -> bool:
        return total == self.total and count >= self.count

    def draw(self, count: float, seconds: float, rate: float, has_leapt: bool) -> float | None:
        """The true rate at this drawing, if it is known. `has_leapt`: the count came straight from 0."""
        is_first_move = not self.count > 0
        self.count = count
        if is_first_move and has_leapt and count < self.total:
            self.start, self.first_rate = Start.UNSURE, rate
            self.window_count, self.window_seconds = count, seconds
        moved = count - self.window_count
        if self.start is Start.UNSURE and moved > 0 and rate != self.first_rate:
            was_too_fast = self.first_rate > 1.5 * rate or self.window_count > 1.5 * moved + 1
            self.start = Start.RESUMED if was_too_fast else Start.FROM_ZERO
        if self.start is Start.FROM_ZERO:
            return rate
        elapsed = seconds - self.window_seconds
        if not (moved > 0 and elapsed >= _WINDOW_S):
            return None
        self.start, self.window_count, self.window_seconds = Start.RESUMED, count, seconds
        return round(moved / elapsed, 6)
