"""A trend in a few cells."""

import math
from collections.abc import Sequence

_LEVELS = "▁▂▃▄▅▆▇"


def sparkline(values: Sequence[float | None], width: int, from_zero: bool = True, top: float = 0) -> str:
    """The last `width` values, newest at the right. Unknown is blank. A scale from zero keeps noise small.

    The scale reaches at least to `top`, if that is given.
    """
    known = [None if value is None or not math.isfinite(value) else value for value in values[-width:]] if width else []
    numbers = [value for value in known if value is not None]
    if from_zero:
        numbers.append(0)
    if 0 < top < math.inf:
        numbers.append(top)
    low, high = min(numbers, default=0), max(numbers, default=0)
    span = (high / 2 - low / 2) or 1  # halved, so that it cannot overflow
    cells = (" " if v is None else _LEVELS[round((v / 2 - low / 2) / span * (len(_LEVELS) - 1))] for v in known)
    return "".join(cells).rjust(width)
