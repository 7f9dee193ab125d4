"""Reading many TensorBoard records at once, by columns.

A plain record is a time, a step, and a summary that ends in its one value. Those of a tag have the same bytes between
the step and the value, so protocol buffers need only say once what those bytes mean.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rankwatch.metrics.structured.scalars import Scalars

Indexes = NDArray[np.intp]

_TIME_FIELD, _STEP_FIELD, _STEP_AT = 0x09, 0x10, 10
_LONGEST_STEP = 7  # bytes of seven bits, which a double holds exactly
_FEW_RECORDS = 16  # of one tag
_MOST_OTHERS = 1 / 200  # Each record that is not plain ends a run of columns.
_NOT_PLAIN = -1


class _Points(NamedTuple):
    values: NDArray[np.float64]
    steps: NDArray[np.float64]
    times: NDArray[np.float64]


def read_by_columns(
    records: list[bytes], scalars: Scalars, name_of: Callable[[bytes], str | None], read_one: Callable[[bytes], None]
) -> None:
    """The result is that of `read_one` on each. `name_of` is given a summary less its value, and knows plain ones."""
    sizes = np.fromiter(map(len, records), np.intp, len(records))
    ends = np.cumsum(sizes)
    starts, data = ends - sizes, np.frombuffer(b"".join([*records, bytes(32)]), np.uint8)
    steps, step_sizes = _steps(data, starts + _STEP_AT)
    is_framed = (data[starts] == _TIME_FIELD) & (data[starts + _STEP_AT - 1] == _STEP_FIELD) & (step_sizes > 0)
    numbered: dict[bytes, int] = defaultdict(count().__next__)
    cuts = np.where(is_framed, _STEP_AT + step_sizes, sizes).tolist()
    tags = np.array([numbered[record[cut:-4]] for record, cut in zip(records, cuts, strict=True)], np.intp)
    is_frequent = np.bincount(tags) >= _FEW_RECORDS
    names = {tag: name for summary, tag in numbered.items() if is_frequent[tag] and (name := name_of(summary))}
    tags[~np.isin(tags, list(names))] = _NOT_PLAIN
    others = np.flatnonzero(tags == _NOT_PLAIN).tolist()
    if len(others) > _MOST_OTHERS * len(records) or len(set(names.values())) < len(names):
        for record in records:
            read_one(record)
        return
    times = _numbers(data, starts + 1, "<f8")
    points = _Points(_numbers(data, ends - 4, "<f4"), steps, np.where(times == 0, np.nan, times))
    for before, after in pairwise([-1, *others, len(records)]):
        _add(scalars, names, points, [before + 1 + group for group in _groups(tags[before + 1 : after])], tags)
        if after < len(records):
            read_one(records[after])


def _steps(data: NDArray[np.uint8], starts: Indexes) -> tuple[NDArray[np.float64], Indexes]:
    """The variable-length numbers at these places, and their sizes: 0 where one is too long."""
    steps, sizes = np.zeros(len(starts)), np.zeros(len(starts), np.intp)
    for place in range(_LONGEST_STEP):
        byte, is_open = data[starts + place], sizes == 0
        steps += np.where(is_open, byte & 0x7F, 0) * 128.0**place
        sizes[is_open & (byte < 0x80)] = place + 1
    return steps, sizes


def _numbers(data: NDArray[np.uint8], starts: Indexes, layout: str) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):  # Any bits may be a NaN that signals.
        return sliding_window_view(data, np.dtype(layout).itemsize)[starts].view(layout).ravel().astype(np.float64)


def _groups(tags: Indexes) -> Iterator[Indexes]:
    order = np.argsort(tags, kind="stable")
    return filter(len, np.split(order, np.flatnonzero(np.diff(tags[order])) + 1))


def _add(scalars: Scalars, names: dict[int, str], points: _Points, groups: list[Indexes], tags: Indexes) -> None:
    """Series begin in the order of their first points, and are the latest in the order of their last."""
    for first in sorted(group[0] for group in groups):
        value, step, at = (float(column[first]) for column in points)
        scalars.add(names[tags[first]], value, step, np.nan, at)
    for group in sorted(groups, key=lambda group: group[-1]):
        values, steps = points.values[group], points.steps[group]
        new = group[1:][(values[1:] != values[:-1]) | (steps[1:] != steps[:-1])]
        scalars.extend(names[tags[group[0]]], *(column[new].tobytes() for column in points))
