"""What is remembered of one rank's log between its lines."""

from dataclasses import dataclass, field
from math import nan
from typing import NamedTuple

from rankwatch.metrics.parsing.bars import Bar


class Feed(NamedTuple):
    """The kind of line that fills a series."""

    priority: int
    fallback: str  # the series' name once a better kind of line takes this one
    profile: str
    sample: str


@dataclass(slots=True)
class Position:
    step: float = nan
    epoch: float = nan
    heading: float = nan  # an epoch that stood on a line of its own, and holds for the lines below it
    step_heading: float = nan  # likewise
    feeds: dict[str, Feed] = field(default_factory=dict)  # by series

    net: float = 0
    tested: list[str] = field(default_factory=list)  # the series given a value since the last test began
    tested_step: float = nan

    bar_count: float = nan  # of the bar drawn last, whatever it counts
    first_bar_count: float = nan  # the count that last followed a 0
    bar: Bar = field(default_factory=Bar)  # the last bar that showed a speed
    untitled_bars: int = 0
    is_bar_tentative: bool = False  # nothing has shown yet that `bar` counts training steps

    possible_settings: dict[str, float] = field(default_factory=dict)  # values held back, by their keys
    repeating_profile: str | None = None  # the next result of this profile repeats an earlier one
