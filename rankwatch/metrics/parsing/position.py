"""What is remembered of one rank's log between its lines."""

from math import nan
from typing import NamedTuple

from msgspec import Struct, field

from rankwatch.metrics.parsing.bars import Bar


class Feed(NamedTuple):
    """The kind of line that fills a series."""

    priority: int
    fallback: str  # the series' name once a better kind of line takes this one
    profile: str
    sample: str


class Position(Struct):
    step: float = nan
    epoch: float = nan
    heading: float = nan  # an epoch that stood on a line of its own, and holds for the lines below it
    step_heading: float = nan  # likewise
    feeds: dict[str, Feed] = {}  # by series

    net: float = 0
    tested: list[str] = []  # the series given a value since the last test began
    tested_step: float = nan

    bar_count: float = nan  # of the bar drawn last, whatever it counts
    first_bar_count: float = nan  # the count that last followed a 0
    bar: Bar = field(default_factory=Bar)  # the last bar that showed a speed
    untitled_bars: int = 0
    is_bar_tentative: bool = False  # nothing has shown yet that `bar` counts training steps

    possible_settings: dict[str, float] = {}  # values held back, by their keys
    repeating_profile: str | None = None  # the next result of this profile repeats an earlier one
