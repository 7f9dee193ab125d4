"""A reader's state as bytes: a checksum, a line of JSON, and then the columns of its series."""

import json
import zlib
from array import array
from dataclasses import astuple
from typing import TYPE_CHECKING

from rankwatch.metrics.parsing.recorder import Holder, Place
from rankwatch.metrics.series import Series
from rankwatch.metrics.source import Mention

if TYPE_CHECKING:
    from rankwatch.metrics.parsing.reader import LogReader

_PLAIN = ("rank", "own_rank", "progress", "novel", "step", "total", "is_total_stated", "format_name", "hosts")
_BYTES = ("unfinished", "finished", "recent")


def dump(reader: "LogReader") -> bytes:
    series = reader.series.values()
    head = {name: getattr(reader, name) for name in _PLAIN} | {name: getattr(reader, name).hex() for name in _BYTES}
    head["only"] = None if reader.only is None else sorted(reader.only)
    head["series"] = [(len(each), each.name, each.unit, each.rank, each.whole_job, each.better) for each in series]
    head["snapshots"] = list(map(astuple, reader.snapshots))
    head["places"] = [(rank, astuple(place)) for rank, place in reader.places.items()]
    body = b"".join([json.dumps(head).encode(), b"\n", *(column for each in series for column in _columns(each))])
    return _checksum(reader, body) + body


def load(reader: "LogReader", state: bytes) -> None:
    if state[:4] != _checksum(reader, memoryview(state)[4:]):
        raise ValueError("the stored state is damaged, or was made by other rules")
    at = state.index(b"\n", 4) + 1
    head = json.loads(state[4:at])
    vars(reader).update({name: head[name] for name in _PLAIN} | {name: bytes.fromhex(head[name]) for name in _BYTES})
    reader.only = None if head["only"] is None else frozenset(head["only"])
    reader.snapshots = [Mention(*fields) for fields in head["snapshots"]]
    reader.places = {rank: Place(*fields) for rank, fields in head["places"]}
    for place in reader.places.values():
        place.holders = {name: Holder(*fields) for name, fields in place.holders.items()}
    for count, *fields in head["series"]:
        series = Series(*fields)
        for column in _columns(series):
            column.frombytes(memoryview(state)[at : (at := at + count * column.itemsize)])
        reader.series[series.name, series.rank] = series


def _columns(series: Series) -> tuple["array[float]", ...]:
    return series.values, series.steps, series.epochs, series.times


def _checksum(reader: "LogReader", body: bytes | memoryview) -> bytes:
    return zlib.crc32(body, reader.formats.fingerprint).to_bytes(4)
