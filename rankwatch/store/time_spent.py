"""Where a run's time went, over all its attempts."""

from msgspec import Struct


class TimeSpent(Struct, frozen=True):
    """The parts add up to `wall_s`. They are unknown for a job that has shown no steps."""

    wall_s: float
    starting_s: float | None = None
    training_s: float | None = None
    stalled_s: float | None = None
    restarting_s: float | None = None
    redone_s: float | None = None  # on steps that a restart threw away
