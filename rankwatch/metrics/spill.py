"""Keeping the middles of long series in a temporary file, so that a huge log is printed whole in bounded memory."""

import contextlib
import os
import tempfile
from array import array
from collections.abc import Iterable
from functools import partial
from typing import IO

from rankwatch.metrics.series import Columns, Series, Stretch

_MOST_POINTS = 3_000_000  # of 32 bytes each
_KEPT = 16  # at each end of a series: a reader looks at its first and last points


class SpillFile:
    """Whoever is given these series must read their points with `Series.pieces`."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None

    def relieve(self, all_series: Iterable[Series]) -> None:
        """Does nothing while they are small, or if the temporary folder is full."""
        long = [series for series in all_series if len(series) > 4 * _KEPT]
        if sum(map(len, long)) > _MOST_POINTS:
            with contextlib.suppress(OSError):
                for series in long:
                    self._put(series)

    def _put(self, series: Series) -> None:
        import numpy as np

        file = self._file = self._file or tempfile.TemporaryFile(buffering=0, prefix="rankwatch-")  # noqa: SIM115
        start, end = series.spilled[-1].place if series.spilled else _KEPT, len(series) - _KEPT
        offset = file.seek(0, os.SEEK_END)
        for column in (series.values, series.steps, series.epochs):
            if file.write(column[start:end]) < (end - start) * column.itemsize:
                return  # The disk is full.
        steps = np.array(series.steps[start - 1 : end + 1])
        falls = bool((steps[1:] < steps[:-1]).any())
        series.spill(Stretch(start, end - start, falls, partial(_load, file, offset, end - start)))


def _load(file: IO[bytes], offset: int, points: int) -> Columns:
    columns = Columns(array("d"), array("d"), array("d"))
    file.seek(offset)
    for column in columns:
        column.fromfile(file, points)
    return columns
