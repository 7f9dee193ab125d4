"""Following the structure of one snapshot file to its end. Nothing is loaded, and only headers are read."""

import json
import os
import stat
import struct
from typing import Any, BinaryIO, Callable, List, Optional, Set, Tuple

_ZIP_MAGIC = b"PK\x03\x04"
_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_MXNET_MAGIC = struct.pack("<Q", 0x112)
_MXNET_ARRAY_V1, _MXNET_ARRAY_V2, _MXNET_ARRAY_V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_MXNET_ITEM_SIZES = dict(enumerate((4, 8, 2, 1, 4, 1, 8, 1, 2, 2, 4, 8, 2)))
_MXNET_INDEX_ARRAYS = {0: 0, 1: 1, 2: 2}  # by storage type: dense, row-sparse, CSR
_MAX_JSON = 100 << 20
_MAX_FIELDS = 1 << 20

# These may hold any of several formats, but are never empty and never start with zeros.
_WEIGHTS = (".params", ".pt", ".pth", ".ckpt", ".distcp", ".pth.tar", "pytorch_model.bin")


class Unsound(Exception):
    """Its text says why."""


class _Reader:
    """A file that refuses to be read, or skipped, past its end."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.file = file
        self.size = size

    @property
    def left(self) -> int:
        return self.size - self.file.tell()

    def need(self, count: int) -> None:
        if count < 0:
            raise Unsound("damaged: it holds a negative length")
        if count > self.left:
            raise Unsound("cut off: it has {:,} bytes of at least {:,}".format(self.size, self.file.tell() + count))

    def skip(self, count: int) -> None:
        self.need(count)
        self.file.seek(count, os.SEEK_CUR)

    def read(self, count: int) -> bytes:
        self.need(count)
        data = self.file.read(count)
        if len(data) < count:
            raise Unsound("it shrank while it was read")
        return data

    def integer(self, width: int, signed: bool = False) -> int:
        return int.from_bytes(self.read(width), "little", signed=signed)

    def varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.integer(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise Unsound("damaged: it holds an endless number")

    def json(self, count: int) -> Any:
        if count > _MAX_JSON:
            raise Unsound("damaged: its header is too large")
        return json.loads(self.read(count).decode("utf-8-sig"))

    def end_after(self, count: int) -> None:
        self.skip(count)
        if self.left:
            raise Unsound("unfinished: its structure ends {:,} bytes before the file does".format(self.left))


def holds_weights(path: str) -> bool:
    """Whether the name promises data, so that an empty file is a fault."""
    return path.endswith(_WEIGHTS + tuple(_BY_SUFFIX))


def check_file(path: str, status: os.stat_result) -> Optional[str]:
    """The name of the format that was followed; None where it is unknown. Raises Unsound."""
    if not stat.S_ISREG(status.st_mode):
        raise Unsound("it is not a regular file")
    if not status.st_size:
        raise Unsound("it is empty")
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            name, check = _recognise(path, file.read(64))
            file.seek(0)
            if check:
                check(_Reader(file, status.st_size))
            return name
    except OSError as error:
        raise Unsound("it cannot be read: {}".format(error.strerror)) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Unsound("damaged: its header makes no sense") from None


def _recognise(path: str, head: bytes) -> Tuple[Optional[str], Optional[Callable[[_Reader], None]]]:
    if path.endswith(_WEIGHTS) and not any(head):
        raise Unsound("unfinished: it starts with zeros")
    # A .distcp file is many zip archives in a row, and only its folder's metadata knows how many.
    if not path.endswith(".distcp"):
        for magic, known in _BY_MAGIC.items():
            if head.startswith(magic) or magic.startswith(head):
                return known
    return next((known for suffix, known in _BY_SUFFIX.items() if path.endswith(suffix)), (None, None))


def _check_zip(reader: _Reader) -> None:
    import zipfile

    try:
        offsets = [entry.header_offset for entry in zipfile.ZipFile(reader.file).infolist()]
    except (zipfile.BadZipFile, NotImplementedError, struct.error):
        offsets = []
    # A directory whose entries start later is that of an archive stored inside this one.
    if min(offsets, default=-1) != 0:
        raise Unsound("cut off: the zip directory at its end is missing")


def _check_safetensors(reader: _Reader) -> None:
    tensors = reader.json(reader.integer(8))
    tensors.pop("__metadata__", None)
    reader.end_after(max((tensor["data_offsets"][1] for tensor in tensors.values()), default=0))


def _check_shard_index(reader: _Reader) -> None:
    for shard in sorted(set(reader.json(reader.size).get("weight_map", {}).values())):
        if not os.path.isfile(os.path.join(os.path.dirname(reader.file.name), shard)):
            raise Unsound("its shard {} is missing".format(shard))


def _check_json(reader: _Reader) -> None:
    try:
        reader.json(reader.size)
    except ValueError:
        raise Unsound("cut off: its JSON is not complete") from None


def _check_hdf5(reader: _Reader) -> None:
    start = 0
    while reader.read(8) != _HDF5_MAGIC:  # a user block of 512, 1024, ... bytes may come first
        start = max(512, 2 * start)
        reader.skip(start - reader.file.tell())
    header = reader.read(8)
    version = header[0]
    width = header[5] if version < 2 else header[1]
    if version >= 3 and header[3] & 1:
        raise Unsound("unfinished: its writer has not closed it")
    reader.file.seek(start + {0: 24, 1: 28}.get(version, 12) + 2 * width)
    end = reader.integer(width)
    reader.file.seek(0)
    reader.end_after(end)


def _protobuf_fields(reader: _Reader) -> Set[int]:
    """The numbers of the top-level fields."""
    numbers: Set[int] = set()
    for _ in range(_MAX_FIELDS):
        if not reader.left:
            return numbers
        number, wire_type = divmod(reader.varint(), 8)
        if number == 0 or wire_type not in (0, 1, 2, 5):
            break
        value = reader.varint() if wire_type in (0, 2) else 0
        reader.skip({0: 0, 1: 8, 2: value, 5: 4}[wire_type])
        numbers.add(number)
    raise Unsound("damaged at byte {:,}".format(reader.file.tell()))


def _check_caffemodel(reader: _Reader) -> None:
    """Protobuf has no end mark, so a cut exactly between two layers goes unseen."""
    if not _protobuf_fields(reader) & {2, 100}:  # `layers` in the old format, `layer` in the new
        raise Unsound("cut off: it holds no layer")


def _check_solverstate(reader: _Reader) -> None:
    if 4 not in _protobuf_fields(reader):  # current_step, which Caffe writes after the history
        raise Unsound("cut off: its last field is missing")


def _check_mxnet(reader: _Reader) -> None:
    reader.skip(16)
    arrays = reader.integer(8)
    for _ in range(arrays):
        _skip_mxnet_array(reader)
    names = reader.integer(8)
    if names not in (0, arrays):
        raise Unsound("damaged: it has {:,} names for {:,} arrays".format(names, arrays))
    for _ in range(names):
        reader.skip(reader.integer(8))
    reader.end_after(0)


def _skip_mxnet_array(reader: _Reader) -> None:
    magic = reader.integer(4)
    if magic == 0:  # the oldest format's empty array, or more likely a hole in the file
        raise Unsound("unfinished: it holds zeros where an array should start")
    indexes = _MXNET_INDEX_ARRAYS[reader.integer(4)] if magic in (_MXNET_ARRAY_V2, _MXNET_ARRAY_V3) else 0
    if indexes:
        _mxnet_shape(reader)  # The shape of what is stored, which MXNet may write before it knows it.
    is_oldest = not _MXNET_ARRAY_V1 <= magic <= _MXNET_ARRAY_V3  # that format starts with the number of axes
    shape = _mxnet_axes(reader, magic, 4) if is_oldest else _mxnet_shape(reader)
    if shape is None or (not shape and magic != _MXNET_ARRAY_V3):  # no axes is a scalar in V3, else no array
        return
    reader.skip(8)  # the device
    item_size, items, index_bytes = _MXNET_ITEM_SIZES[reader.integer(4)], _product(shape), 0
    for _ in range(indexes):
        index_size, entries = _MXNET_ITEM_SIZES[reader.integer(4)], _product(_mxnet_shape(reader) or [0])
        index_bytes += index_size * entries
        items = entries * (_product(shape[1:]) if indexes == 1 else 1)  # The last index counts rows, or values.
    reader.skip(item_size * items + index_bytes)


def _mxnet_shape(reader: _Reader) -> Optional[List[int]]:
    count = reader.integer(4, signed=True)
    return None if count == -1 else _mxnet_axes(reader, count, 8)


def _mxnet_axes(reader: _Reader, count: int, width: int) -> List[int]:
    if not 0 <= count <= 64:
        raise Unsound("damaged at byte {:,}".format(reader.file.tell()))
    return [reader.integer(width, signed=True) for _ in range(count)]


def _product(axes: List[int]) -> int:
    return axes[0] * _product(axes[1:]) if axes else 1


_BY_MAGIC = {
    _ZIP_MAGIC: ("zip", _check_zip),
    _HDF5_MAGIC: ("hdf5", _check_hdf5),
    _MXNET_MAGIC: ("mxnet", _check_mxnet),
}
_BY_SUFFIX = {
    ".caffemodel": ("caffemodel", _check_caffemodel),
    ".solverstate": ("solverstate", _check_solverstate),
    ".safetensors": ("safetensors", _check_safetensors),
    ".index.json": ("shard index", _check_shard_index),
    "trainer_state.json": ("json", _check_json),
    ".h5": _BY_MAGIC[_HDF5_MAGIC],
    ".hdf5": _BY_MAGIC[_HDF5_MAGIC],
    ".keras": _BY_MAGIC[_ZIP_MAGIC],
    ".npz": _BY_MAGIC[_ZIP_MAGIC],
}
