"""The user's word on which series is the loss, the test loss or the speed."""

from collections.abc import Mapping

from rankwatch.errors import InputError
from rankwatch.metrics.names import better_of, counts_steps
from rankwatch.metrics.series import Series
from rankwatch.metrics.source import SeriesKey
from rankwatch.store.run import StoredRun
from rankwatch.structs import replace

CHOOSABLE = ("loss", "test_loss", "speed")
Choices = Mapping[str, str]
"""By a common name: the series that stands for it."""

_DISPLACED = "default_"


def stored_choices(run: StoredRun) -> dict[str, str]:
    return run.read("series", dict[str, str]) or {}


def with_choice(choices: Choices, common: str, name: str) -> dict[str, str]:
    """Choosing the series that had the name at first takes the choice back."""
    if common not in CHOOSABLE:
        raise InputError(f"{common!r} cannot be chosen. Give one of {', '.join(CHOOSABLE)}.")
    if name in (common, _DISPLACED + common):
        return {other: chosen for other, chosen in choices.items() if other != common}
    if name in CHOOSABLE:
        name = choices.get(name, name)
    if common != "speed" and better_of(name) == "max":
        raise InputError(f"{name} is better when it is higher, so it is no loss. To rank snapshots by it, use --by.")
    return {**choices, common: name.removeprefix(_DISPLACED) if name.removeprefix(_DISPLACED) in CHOOSABLE else name}


def apply_choices(found: Mapping[SeriesKey, Series], choices: Choices) -> dict[SeriesKey, Series]:
    """A chosen series keeps its own name too. The one that it displaces becomes default_NAME."""
    named = {}
    for (name, rank), series in found.items():
        shown = _DISPLACED + name if name in choices else name
        named[shown, rank] = _renamed(series, shown)
        for common in (common for common, chosen in choices.items() if chosen == name):
            named[common, rank] = _renamed(series, common)
    return named


def _renamed(series: Series, name: str) -> Series:
    """It shares the columns, so it is for use before they grow."""
    if name == series.name:
        return series
    whole_job = series.whole_job or counts_steps(series.unit)
    logged_as = series.logged_as or series.name
    xs = series.xs  # Brought up to date here, since the two share it.
    return replace(series, name=name, better=better_of(name), whole_job=whole_job, logged_as=logged_as, _xs=xs)
