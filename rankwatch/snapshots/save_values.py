"""The test result of a save that the probe reported, where the log does not name it."""

import os
from functools import lru_cache

from rankwatch.metrics.parsing.formats import Formats
from rankwatch.metrics.parsing.reader import LogReader
from rankwatch.metrics.probe.saves import Save
from rankwatch.metrics.snapshot_names import numbers_in
from rankwatch.snapshots.claims import Claim
from rankwatch.snapshots.values import Values
from rankwatch.store.attempt import Attempt

_WINDOW = 1 << 20  # How much of the log is read on each side of a save.


def value_of_save(claim: Claim, name: str, attempt: Attempt, values: Values, formats: Formats, by: str) -> float | None:
    """What the rank printed between the optimizer steps around a save is about the saved model, however it counts."""
    save, rank = claim.save, claim.mention.rank or 0
    assert save, "only the probe's claims have a save"
    logs = range(claim.log - rank, claim.log - rank + len(attempt.plan.workers))
    step, named = save.begun.step, numbers_in(name)
    if save.begun.trainer and step is not None and (value := values.at_step(step, logs)) is not None:
        return value
    if save.begun.trainer == "lightning":
        return None  # Its progress bar goes on showing an earlier result.
    printed = _printed_around(str(attempt.log_path(attempt.plan.workers[rank])), save, formats, by)
    # A few lines alone may be read into another series than they are in the whole log.
    if printed is not None and values.has(printed, claim.log):
        return printed
    # Epochs are counted from 0 here and from 1 there, so a name must not overrule the log's silence.
    was_not_tested = save.begun.log_from is not None and values.is_printed(claim.log)
    if named.shown is not None and not was_not_tested:
        return values.of_name(name)
    step = next((count for count in (named.step, None if named.epoch else named.bare, step) if count is not None), None)
    return None if step is None else values.at_step(step, logs)


def _printed_around(log: str, save: Save, formats: Formats, by: str) -> float | None:
    start, middle = save.begun.log_from, save.begun.log_at
    if start is None or middle is None or not os.path.exists(log):
        return None
    if before := _values_in(log, max(start, middle - _WINDOW), min(middle, os.path.getsize(log)), formats, by):
        return before[-1]
    end = min(middle + _WINDOW, os.path.getsize(log), middle + _WINDOW if save.log_to is None else save.log_to)
    after = _values_in(log, middle, end, formats, by)
    return after[0] if after else None


@lru_cache(1 << 14)
def _values_in(log: str, start: int, end: int, formats: Formats, by: str) -> tuple[float, ...]:
    if end <= start:
        return ()
    reader = LogReader(formats, 0)
    with open(log, "rb") as file:
        reader.feed(os.pread(file.fileno(), end - start, start))
    reader.finish()
    return tuple(series.values) if (series := reader.series.get((by, 0))) else ()
