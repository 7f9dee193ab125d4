"""What a ProbeReader has read, as bytes, so that the next one need not parse a week of records."""

import os

import msgspec
from msgspec import Struct

from rankwatch.metrics.probe.reader import ProbeReader
from rankwatch.metrics.probe.records import KINDS
from rankwatch.metrics.series import Series
from rankwatch.typed_json import Document, from_json, to_json

Columns = tuple[bytes, bytes, bytes, bytes]


class _State(Struct, frozen=True):
    offset: int
    records: dict[str, list[Document]]  # those that are kept in memory, by kind
    speed: Columns
    counted_speed: Columns
    values: dict[str, Columns]  # by the name that the job gave


def dump(probe: ProbeReader) -> bytes:
    records = {name: to_json(list(probe.records(kind))) for name, kind in KINDS.items()}
    values = {series.logged_as or "": _columns(series) for series in probe.source.values.series.values()}
    speeds = _columns(probe.source.speed), _columns(probe.counted.speed)
    return msgspec.msgpack.encode(_State(probe.offset, records, *speeds, values))


def load(path: str, rank: int, data: bytes) -> ProbeReader:
    """Raises ValueError for a state that is damaged, or that a version with other kinds of record made."""
    try:
        state = msgspec.msgpack.decode(data, type=_State)
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None
    if state.records.keys() != KINDS.keys() or (state.offset and state.offset > os.stat(path).st_size):
        raise ValueError("the stored state is of other records")
    probe = ProbeReader(path, rank)
    probe.offset = state.offset
    for name in state.values:
        probe.source.values.add(name, 0, 0, 0, 0)  # Makes the series, in their order. They are filled below.
    kept = [from_json(record, KINDS[name]) for name, records in state.records.items() for record in records]
    for record in sorted(kept, key=lambda record: record.at):
        probe.take(record)
    _fill(probe.source.speed, state.speed)
    _fill(probe.counted.speed, state.counted_speed)
    for series in probe.source.values.series.values():
        if columns := state.values.get(series.logged_as or ""):
            _fill(series, columns)
    return probe


def _columns(series: Series) -> Columns:
    return series.values.tobytes(), series.steps.tobytes(), series.epochs.tobytes(), series.times.tobytes()


def _fill(series: Series, columns: Columns) -> None:
    series.truncate(0)
    for column, data in zip((series.values, series.steps, series.epochs, series.times), columns, strict=True):
        column.frombytes(data)
