"""A reader's state as bytes: a checksum, a line of JSON, and then the columns of its series."""

import json
import zlib
from array import array
from typing import NamedTuple

from msgspec import Struct

from rankwatch.metrics.parsing.position import Position
from rankwatch.metrics.parsing.recorder import Recorder, Total
from rankwatch.metrics.series import Better, Series
from rankwatch.metrics.source import Mention
from rankwatch.typed_json import from_json, to_json


class Tail(Struct):
    """What a reader remembers of the text that it read last."""

    unfinished: bytes = b""
    finished: bytes = b""  # the last whole line
    checksums: bytes = b""  # of the last different lines
    novel: int = 0


class _SeriesHeader(NamedTuple):
    points: int
    name: str
    unit: str | None
    rank: int | None
    whole_job: bool
    better: Better


class _Header(Struct, frozen=True):
    tail: Tail
    rank: int | None
    own_rank: int | None
    only: frozenset[str] | None
    progress: int
    step: float | None
    total: Total | None
    has_trained: bool
    format_name: str | None
    hosts: dict[str, int]
    positions: list[tuple[int | None, Position]]
    snapshots: list[Mention]
    series: list[_SeriesHeader]


def dump(recorder: Recorder, tail: Tail, fingerprint: int) -> bytes:
    """`fingerprint` stands for the rules that read the log. It seeds the checksum."""
    all_series = recorder.series.values()
    header = _Header(
        tail=tail,
        rank=recorder.rank,
        own_rank=recorder.own_rank,
        only=recorder.only,
        progress=recorder.progress,
        step=recorder.step,
        total=recorder.total,
        has_trained=recorder.has_trained,
        format_name=recorder.format_name,
        hosts=recorder.hosts,
        positions=list(recorder.positions.items()),
        snapshots=recorder.snapshots,
        series=[_SeriesHeader(len(s), s.name, s.unit, s.rank, s.whole_job, s.better) for s in all_series],
    )
    columns = (column for series in all_series for column in _columns(series))
    body = b"".join([json.dumps(to_json(header)).encode(), b"\n", *columns])
    return _checksum(body, fingerprint) + body


def load(recorder: Recorder, state: bytes, fingerprint: int) -> Tail:
    """Fill an empty recorder. Raises ValueError for a state that is damaged, or that other rules made."""
    if state[:4] != _checksum(memoryview(state)[4:], fingerprint):
        raise ValueError("the stored state is damaged, or was made by other rules")
    start = state.index(b"\n", 4) + 1
    header = from_json(json.loads(state[4:start]), _Header)
    recorder.rank, recorder.own_rank, recorder.only = header.rank, header.own_rank, header.only
    recorder.progress, recorder.step, recorder.total = header.progress, header.step, header.total
    recorder.format_name, recorder.hosts, recorder.has_trained = header.format_name, header.hosts, header.has_trained
    recorder.positions, recorder.snapshots = dict(header.positions), header.snapshots
    for points, name, unit, rank, whole_job, better in header.series:
        series = recorder.series[name, rank] = Series(name, unit, rank, whole_job, better)
        for column in _columns(series):
            end = start + points * column.itemsize
            column.frombytes(memoryview(state)[start:end])
            start = end
    return header.tail


def _columns(series: Series) -> tuple["array[float]", ...]:
    return series.values, series.steps, series.epochs, series.times


def _checksum(body: bytes | memoryview, fingerprint: int) -> bytes:
    return zlib.crc32(body, fingerprint).to_bytes(4)
