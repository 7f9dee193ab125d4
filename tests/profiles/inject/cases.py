"""How long the two training scripts here sleep, case by case. One job runs several cases, since starting is slow."""

import os
import random
import time

BATCHES, SLOW_RANK = 20, 2
RANK = int(os.environ.get("RANK", "0"))
WIDTH = int(os.environ.get("WIDTH", "8"))  # of the hidden layers
clock = getattr(time, os.environ.get("CLOCK", "perf_counter"))


def length(case: str, batch: int) -> int:
    if case == "uneven":  # One rank is also dealt longer inputs than the others.
        return random.Random(f"{RANK} {batch}").randint(2, 24) + 10 * (RANK == SLOW_RANK)
    return 10


def spend(case: str, phase: str, input_length: int = 10) -> None:
    """A case that is named after a phase slows one rank in it."""
    if case != "no_sleep":
        time.sleep(0.005 * input_length + 0.1 * (case == phase and RANK == SLOW_RANK))
