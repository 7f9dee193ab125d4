"""Whether a job has been quiet for too long, by its own rhythm. Time is handed in, so clocks cannot mislead it."""

from statistics import median

from msgspec import Struct

SHORTEST_LIMIT_S = 10
START_UP_S = 180
SHORTEST_FIRM_S = 600
_SHORTEST_ALLOWANCE_S = 60
_GAPS_IN_LIMIT = 5
_BURST_S = 0.9  # The ranks' lines about one step count once.
_LONGEST_TICK_S = 3  # A longer wait between two looks is our own absence, as when a laptop sleeps.
_KEPT_GAPS, _KEPT_PAUSES = 40, 12
_STEPS_TO_START, _LINES_TO_START = 3, 20


class StallTimer(Struct):
    """Plain values only, so that it can be stored."""

    stall_after: float | None = None
    quiet_s: float = 0
    clock: float = 0
    beat_at: float = -_BURST_S
    steps: int = 0
    gaps: list[float] = []
    pauses: list[list[float]] = []  # length, when last seen, and until when it is allowed for
    excused: bool = False

    def tick(self, seconds: float, stepped: bool, shows_life: bool = False, excused: bool = False) -> None:
        """`stepped`: a step or a value was logged. `shows_life`: any other sign of life.

        `excused`: this quiet has a known cause, such as a stopped rank, and is no habit of the job's.
        """
        seconds = min(seconds, _LONGEST_TICK_S)
        self.clock += seconds
        self.quiet_s += seconds
        self.excused |= excused
        if not (stepped or shows_life):
            return
        if self.clock - self.beat_at >= _BURST_S:
            if not self.excused and self.beat_at >= 0:
                self._learn(self.quiet_s)
            self.steps += stepped
            self.beat_at = self.clock
        self.quiet_s, self.excused = 0, False

    def _learn(self, gap: float) -> None:
        if not self.is_starting and gap > self._usual_limit / 2:
            self._remember_pause(gap)
        self.gaps = [*self.gaps[1 - _KEPT_GAPS :], gap]

    def _remember_pause(self, length: float) -> None:
        """A pause seen once is allowed for briefly. One that comes back is allowed for until it is well overdue."""
        alike = [pause for pause in self.pauses if 0.5 <= pause[0] / length <= 2]
        period = self.clock - max(pause[1] for pause in alike) if alike else 0
        until = self.clock + max(_SHORTEST_ALLOWANCE_S, 4 * length, 3 * period)
        others = [pause for pause in self.pauses if pause not in alike]
        self.pauses = [*others[1 - _KEPT_PAUSES :], [length, self.clock, until]]

    @property
    def is_starting(self) -> bool:
        return self.steps < _STEPS_TO_START and len(self.gaps) < _LINES_TO_START

    @property
    def usual_gap_s(self) -> float:
        return median(self.gaps or [0])

    @property
    def _usual_limit(self) -> float:
        return max(SHORTEST_LIMIT_S, _GAPS_IN_LIMIT * self.usual_gap_s)

    @property
    def limit_s(self) -> float:
        """Quiet for longer than this is a stall."""
        if self.stall_after:
            return self.stall_after
        began = self.clock - self.quiet_s
        allowed = [2 * length for length, _, until in self.pauses if began < until]
        return max(self._usual_limit, START_UP_S if self.is_starting else 0, *allowed)

    @property
    def firm_s(self) -> float:
        """Quiet for longer than this, with no sign of life, is taken for a hang."""
        return max(SHORTEST_FIRM_S, 2 * self.limit_s, *(2 * pause[0] for pause in self.pauses))

    @property
    def is_overdue(self) -> bool:
        return self.quiet_s > self.limit_s
