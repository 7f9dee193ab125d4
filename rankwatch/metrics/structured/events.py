"""TensorBoard's event files. Each record is a length, its checksum, a protocol buffer, and that one's checksum."""

import functools
import math
import posixpath
import struct
from typing import Any

from google.protobuf.message import DecodeError
from google_crc32c import value as crc32c

from rankwatch.metrics.names import phase_of
from rankwatch.metrics.structured.common_names import words_of
from rankwatch.metrics.structured.scalars import Scalars
from rankwatch.protobuf_schema import message_class

_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
_LARGEST_RECORD = 16 << 20  # Larger ones hold graphs and pictures, and are passed over unread.
_HEADER_BYTES, _CHECKSUM_BYTES = _HEADER.size, _CHECKSUM.size
_MANY_RECORDS = 20_000  # Below this, importing NumPy costs more than it saves.
_PROBE = struct.pack("<f", math.pi)
_SESSION_START = 1
# Only the fields that scalars need. They are `simple_value` from PyTorch and TensorFlow 1, and tensors from the others.
_SCHEMA = {
    "Event": {"wall_time": (1, "double"), "step": (2, "int64"), "summary": (5, "Summary"), "session": (7, "Session")},
    "Session": {"status": (1, "int32")},
    "Summary": {"value": (1, "*Value")},
    "Value": {"tag": (1, "bytes"), "simple_value": (2, "float"), "tensor": (8, "Tensor"), "metadata": (9, "Metadata")},
    "Metadata": {"plugin": (1, "Plugin")},
    "Plugin": {"name": (1, "bytes")},
    "Tensor": {
        "dtype": (1, "int32"),
        "content": (4, "bytes"),
        "float_val": (5, "*float"),
        "double_val": (6, "*double"),
        "int_val": (7, "*int32"),
        "int64_val": (10, "*int64"),
    },
}
# By TensorFlow's number for a type: its layout in `content`, and the field that holds it otherwise.
_TYPES = {1: ("<f", "float_val"), 2: ("<d", "double_val"), 3: ("<i", "int_val"), 9: ("<q", "int64_val")}
_Event = message_class("Event", _SCHEMA)


def _masked(crc: int) -> int:
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


@functools.lru_cache(4096)
def _length_in(header: bytes) -> int | None:
    """None if its checksum is wrong."""
    length, checksum = _HEADER.unpack(header)
    return length if _masked(crc32c(header[:8])) == checksum else None


def is_event_file(start: bytes) -> bool:
    return len(start) >= _HEADER.size and start[4:8] == bytes(4) and _length_in(start[: _HEADER.size]) is not None


class EventDecoder:
    """A last record that is cut off waits for its rest. `phase` is from `phase_folder`."""

    def __init__(self, scalars: Scalars, path: str, phase: str) -> None:
        self.scalars, self._phase = scalars, phase
        self._folder = posixpath.basename(posixpath.dirname(path))
        self._event = _Event()
        self._unfinished, self._to_skip, self._is_lost = b"", 0, False
        self._names: dict[bytes, str] = {}
        self._other_plugins: set[bytes] = set()  # Only a tag's first value need say what it is.

    def feed(self, data: bytes, at: float) -> None:
        if self._is_lost:
            return
        records = self._whole_records(self._unfinished + data)
        if len(records) >= _MANY_RECORDS:
            from rankwatch.metrics.structured.event_columns import read_by_columns

            read_by_columns(records, self.scalars, self._plain_name, self._read)
            return
        for record in records:
            self._read(record)

    def _whole_records(self, data: bytes) -> list[bytes]:
        records, start, size = [], self._to_skip, len(data)
        while (body := start + _HEADER_BYTES) <= size:
            if (length := _length_in(data[start:body])) is None:
                self.scalars.complain("is damaged. What comes before the damage was read.")
                self._is_lost = True
                break
            end = body + length
            if length <= _LARGEST_RECORD:
                if end + _CHECKSUM_BYTES > size:
                    break
                if _masked(crc32c(record := data[body:end])) == _CHECKSUM.unpack_from(data, end)[0]:
                    records.append(record)
                else:
                    self.scalars.complain("has a damaged record, which was left out.")
            start = end + _CHECKSUM_BYTES
        self._unfinished, self._to_skip = data[start:], max(0, start - size)
        return records

    def finish(self) -> None:
        """A record that is cut off is usual, in the file of a job that runs or was killed."""

    def _read(self, record: bytes) -> None:
        event = self._event
        try:
            event.ParseFromString(record)
        except DecodeError:
            self.scalars.complain("has a record that is no TensorBoard event, which was left out.")
            return
        if not (values := event.summary.value):
            if event.session.status == _SESSION_START:  # as SummaryWriter(purge_step=N) writes
                self.scalars.drop_from(event.step)
            return
        for value in values:
            number = value.simple_value if value.HasField("simple_value") else self._in_tensor(value)
            if number is not None:
                name = self._names.get(tag := value.tag) or self._name_of(tag)
                self.scalars.add(name, number, event.step, math.nan, event.wall_time or math.nan)

    def _plain_name(self, summary: bytes) -> str | None:
        """Its series, if four more bytes are this summary's one value and the record holds nothing else."""
        try:
            event = _Event.FromString(summary + _PROBE)
        except DecodeError:
            return None
        if len(event.ListFields()) != 1 or len(event.summary.value) != 1:
            return None
        value = event.summary.value[0]
        return self._name_of(value.tag) if struct.pack("<f", value.simple_value) == _PROBE else None

    def _in_tensor(self, value: Any) -> float | None:
        if value.metadata.plugin.name not in (b"", b"scalars"):
            self._other_plugins.add(value.tag)
        tensor = value.tensor
        if tensor.dtype not in _TYPES or value.tag in self._other_plugins:
            return None
        layout, field = _TYPES[tensor.dtype]
        is_packed = len(tensor.content) == struct.calcsize(layout)
        numbers = struct.unpack(layout, tensor.content) if is_packed else getattr(tensor, field)
        return float(numbers[0]) if len(numbers) == 1 else None

    def _name_of(self, tag: bytes) -> str:
        name = tag.decode("utf-8", "replace")
        if self._folder.startswith(start := name.replace("/", "_") + "_"):
            name = f"{name}/{self._folder.removeprefix(start)}"  # `add_scalars` gives each of its lines a folder.
        elif self._phase and phase_of(self._phase) not in map(phase_of, words_of(name)):
            name = f"{self._phase}/{name}"
        self._names[tag] = name
        return name
