"""How far a run has got, and how long the rest will take."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from rankwatch.metrics.names import counts_steps, is_test
from rankwatch.metrics.series import Series, whole
from rankwatch.metrics.source import Source

_RECENT_S = 300  # long enough to hold an evaluation or a save, which the rest of the run will have too
_FEWEST_POINTS = 5
_SHORTEST_SPAN_S = 2


def planned(sources: Sequence[Source], step: float | None) -> tuple[int | float | None, float | None]:
    """The total steps, and the seconds left after `step`. Either is None if it is not known."""
    source = next((source for source in sources if source.total_steps), None)
    if source is None or not source.total_steps or step is None or step > source.total_steps:
        return None, None
    pace = recent_pace(list(source.series.values()))
    return whole(source.total_steps), round((source.total_steps - step) / pace, 1) if pace else None


def recent_pace(series: Sequence[Series]) -> float | None:
    """Steps a second, by the times of a rank's latest points; failing that, as it printed them."""
    stepped = [found for found in series if found and not is_test(found.name) and math.isfinite(found.steps[-1])]
    speed = next((found for found in stepped if found.name == "speed" and counts_steps(found.unit)), None)
    timed = speed or max(stepped, key=len, default=None)
    if timed and (pace := _pace_by_time(timed)):
        return pace
    return speed.values[-1] if speed and 0 < speed.values[-1] < math.inf else None


def _pace_by_time(series: Series) -> float | None:
    times, steps = series.times, series.steps
    first = max(0, min(bisect_left(times, times[-1] - _RECENT_S), len(times) - _FEWEST_POINTS))
    # A backlog arrives at one time, and only its last point was new then.
    first = bisect_right(times, times[first]) - 1
    seconds, done = times[-1] - times[first], steps[-1] - steps[first]
    is_one_count = done == series.xs[-1] - series.xs[first]
    return done / seconds if seconds >= _SHORTEST_SPAN_S and done > 0 and is_one_count else None
