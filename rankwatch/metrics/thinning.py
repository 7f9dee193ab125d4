"""Keeping a long series small, without losing what a plot of it would show."""

from array import array
from collections.abc import Sequence

from rankwatch.metrics.series import Series
from rankwatch.metrics.source import Mention


def thin(series: Series, most: int, snapshots: Sequence[Mention] = ()) -> None:
    """Cut a series to about half of `most` points. Each stretch of x keeps its lowest and highest; the newest stay."""
    import numpy as np

    recent = most // 8
    columns = (series.values, series.xs, series.steps, series.epochs, series.times)
    values, xs = (np.array(column)[:-recent] for column in columns[:2])
    xs = np.cumsum(np.abs(np.diff(xs, prepend=xs[0])))  # A restart may go back.
    starts = np.unique(np.searchsorted(xs, np.linspace(xs[0], xs[-1], most // 6, endpoint=False)))
    stretch = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(xs)))
    kept = [np.array([0]), np.arange(len(xs), len(series))]
    for extreme in (np.fmin, np.maximum):  # The second keeps a NaN, which a plot shows as a gap.
        wanted = extreme.reduceat(values, starts)[stretch]
        found = np.flatnonzero((values == wanted) | (np.isnan(values) & np.isnan(wanted)))
        kept.append(found[np.unique(stretch[found], return_index=True)[1]])
    # Snapshots may be ranked by this series.
    saved_at = [step for saved in snapshots[-recent:] for step in (saved.step, saved.at_step) if step is not None]
    kept.append(np.flatnonzero(np.isin(np.array(series.steps), saved_at))[-recent:])
    indexes = np.unique(np.concatenate(kept))
    for column in columns:
        column[:] = array("d", np.array(column)[indexes].tobytes())
