"""How long the two training scripts here take, case by case. One job runs several cases, since starting is slow.

A case named `counted_CASE` does not sleep. It moves a clock that otherwise stands still, so load cannot blur it.
Import this before the framework, whose hooks then read that clock.
"""

import os
import random
import sys
import time

BATCHES, SLOW_RANK = 20, 2
COUNTED = "counted_"
RANK = int(os.environ.get("RANK", "0"))
WIDTH = int(os.environ.get("WIDTH", "8"))  # of the hidden layers

_real_clock = time.perf_counter
_counted: list[float] = []  # from the first counted case on: the time then, and all that was spent since
if any(word.startswith(COUNTED) for word in sys.argv[1:]):
    time.perf_counter = lambda: sum(_counted) or _real_clock()
clock = getattr(time, os.environ.get("CLOCK", "perf_counter"))


def length(case: str, batch: int) -> int:
    if case == "uneven":  # One rank is also dealt longer inputs than the others.
        return random.Random(f"{RANK} {batch}").randint(2, 24) + 10 * (RANK == SLOW_RANK)
    return 10


def spend(case: str, phase: str, input_length: int = 10) -> None:
    """A case that is named after a phase slows one rank in it."""
    seconds = 0.005 * input_length + 0.1 * (case.removeprefix(COUNTED) == phase and RANK == SLOW_RANK)
    if case.startswith(COUNTED):
        _counted.extend([seconds] if _counted else [_real_clock(), seconds])
    elif case != "no_sleep":
        time.sleep(seconds)
