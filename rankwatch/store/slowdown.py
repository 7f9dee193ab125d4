"""A fall in a run's pace that has lasted."""

from msgspec import Struct


class Slowdown(Struct, frozen=True):
    since: float
    step: int  # at which it began
    usual_steps_per_s: float
    steps_per_s: float
    ranks: tuple[int, ...] = ()  # those that hold the others up
    sentence: str = ""
