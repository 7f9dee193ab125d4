"""Event files, written byte by byte; and reading any file in pieces."""

import struct

from google_crc32c import value as crc32c

from rankwatch.metrics.file_reader import FileReader
from rankwatch.metrics.parsing.catalog import log_formats
from rankwatch.metrics.series import whole


def _checksum(data):
    crc = crc32c(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, data):
    return bytes([number << 3 | 2]) + _varint(len(data)) + data


def record(step, body, at=1.7e9):
    event = b"\x09" + struct.pack("<d", at) + b"\x10" + _varint(step) + body
    length = struct.pack("<Q", len(event))
    return length + _checksum(length) + event + _checksum(event)


def scalar(tag, value, step, at=1.7e9):
    return record(step, _field(5, _field(1, _field(1, tag.encode()) + b"\x15" + struct.pack("<f", value))), at)


def purge(step):
    return record(step, _field(7, b"\x08\x01"))


def events(tag, steps, value=float):
    return b"".join(scalar(tag, value(step), step) for step in steps)


def read(data, name="file", piece=1 << 20, patterns=()):
    data = data.encode() if isinstance(data, str) else data
    reader = FileReader(name, log_formats(None, patterns))
    for start in range(0, len(data), piece):
        reader.feed(data[start : start + piece])
    reader.finish()
    return reader


def points(source):
    """By name: each point's step, or else its epoch, and its value."""
    return {
        series.name: [
            (whole(epoch) if whole(step) is None else whole(step), value)
            for step, epoch, value in zip(series.steps, series.epochs, series.values, strict=True)
        ]
        for series in source.series.values()
    }
